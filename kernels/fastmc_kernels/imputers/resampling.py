"""Bootstrap samples, as weights of the cases."""

from fastmc_kernels.compiler.jit import Floats, Generator, inlined, unsigned
from fastmc_kernels.numerics.linalg import fill
from fastmc_kernels.sampling.truncated import random_index

# Near-perfect prediction makes a likelihood steep on one side and flat on the other, so a normal draw would
# put cases on the side that the data rule out. Its mark is a recipient whose log-odds are very uncertain.
PROBES = 8  # the recipients that are tried
WIDEST_VARIANCE = 4.0  # of their log-odds, beyond which parameters come from a bootstrap
BOOTSTRAP_TOLERANCE = 0.1  # a Newton decrement


@inlined
def resample(rng: Generator, n: int, weight: Floats) -> None:
    """How often each of n cases is in a sample of n, drawn with replacement."""
    fill(weight, 0, n, 0.0)
    for _ in range(n):
        weight[unsigned(random_index(rng, n))] += 1.0


@inlined
def reweigh(rng: Generator, n: int, weight: Floats) -> None:
    """Rubin's (1981) Bayesian bootstrap, in which no case drops out."""
    for i in range(n):
        weight[i] = rng.standard_exponential()
