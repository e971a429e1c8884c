"""Bayesian linear regression (Rubin 1987): parameters from their posterior, then a normal value."""

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.chained.imputer import Imputer
from fastmc_kernels.compiler.jit import Generator, inlined
from fastmc_kernels.imputers.linear import draw_normal, draw_posterior, fit_linear, linear_room
from fastmc_kernels.kinds import Kind


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    sigma = draw_posterior(rng, chain, j)
    return draw_normal(rng, chain, j, chain.work.step, sigma)


_KINDS = Kind.NUMBERS | Kind.BINARY
NORM = Imputer("norm", _KINDS, draw, fit_linear, linear_room, new_values=_KINDS, shifts=_KINDS)
