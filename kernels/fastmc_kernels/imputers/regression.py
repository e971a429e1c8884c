"""The least-squares prediction, without noise. It serves the single-imputation baselines."""

from fastmc_kernels.chained.chain import Chain, imputed
from fastmc_kernels.chained.imputer import Imputer
from fastmc_kernels.compiler.jit import Generator, inlined
from fastmc_kernels.imputers.linear import fit_linear, linear_room
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import predict
from fastmc_kernels.numerics.newton import draw_parameters
from fastmc_kernels.status import OK


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    column, values, means = chain.columns[j], imputed(chain, j), chain.work.rows[0]
    units = chain.rows[column.row]
    draw_parameters(rng, chain.work, column.predictors, sd=0.0)
    predict(chain.recipients[: column.predictors], chain.work.step, column.missing, means)
    for i in range(column.missing):
        values[i] = units.centre + units.sd * means[i] + column.delta
    return OK


_KINDS = Kind.NUMBERS | Kind.BINARY
REGRESSION = Imputer("regression", _KINDS, draw, fit_linear, linear_room, new_values=_KINDS, shifts=_KINDS)
