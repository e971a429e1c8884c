"""Least squares on a Bayesian bootstrap of the observed cases, then a normal value.

No case drops out of that bootstrap, so a rare level keeps its coefficient. The fitted rows are the
predictors, the column, and the weights.
"""

from fastmc_kernels.chained.chain import Chain, gather_rows, missing_cases, observed_cases
from fastmc_kernels.chained.imputer import Imputer, Room, Shape
from fastmc_kernels.compiler.jit import Generator, inlined
from fastmc_kernels.compiler.lanes import padded
from fastmc_kernels.imputers.linear import KEPT, draw_normal, fitted_sigma, solve_linear
from fastmc_kernels.imputers.resampling import reweigh
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import fill, mean_of, weighted_cross
from fastmc_kernels.status import OK, SINGULAR


@inlined
def workspace(shape: Shape) -> Room:
    rows = shape.predictors + 1
    return Room(
        kept=KEPT,
        parameters=rows,
        scratch_rows=1,
        fitted_rows=rows + 1,
        fitted_cases=shape.observed,
        recipient_rows=rows,
    )


@inlined
def fit(chain: Chain, j: int) -> int:
    rows = chain.predictor_rows[j][: chain.columns[j].predictors + 1]
    gather_rows(chain.design, rows, observed_cases(chain, j), chain.fitted)
    gather_rows(chain.design, rows, missing_cases(chain, j), chain.recipients)
    return OK


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    k, n = chain.columns[j].predictors, chain.columns[j].observed
    variables, weight = chain.fitted[: k + 1], chain.fitted[k + 1]
    reweigh(rng, n, weight)
    fill(weight, n, padded(n), 0.0)
    weighted_cross(variables, variables, weight, n, chain.work.information, 0, 0)
    if solve_linear(chain, j) != OK:
        return SINGULAR
    return draw_normal(rng, chain, j, chain.work.theta, fitted_sigma(chain, j) / mean_of(weight, n) ** 0.5)


_KINDS = Kind.NUMBERS | Kind.BINARY
NORM_BOOT = Imputer("norm-boot", _KINDS, draw, fit, workspace, new_values=_KINDS, shifts=_KINDS)
