"""The least-squares prediction plus normal noise. It draws no parameters, so its intervals are too short."""

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.chained.imputer import Imputer
from fastmc_kernels.compiler.jit import Generator, inlined
from fastmc_kernels.imputers.linear import draw_normal, fit_linear, fitted_sigma, linear_room
from fastmc_kernels.kinds import Kind


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    return draw_normal(rng, chain, j, chain.work.theta, fitted_sigma(chain, j))


_KINDS = Kind.NUMBERS | Kind.BINARY
NORM_NOB = Imputer(
    "norm-nob", _KINDS, draw, fit_linear, linear_room, new_values=_KINDS, shifts=_KINDS, proper=False
)
