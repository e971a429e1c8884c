"""Bayesian linear regression (Rubin 1987): parameters from their posterior, then a normal value."""

import math

from fastmc_kernels.chained.chain import Chain, imputed
from fastmc_kernels.chained.imputer import Imputer
from fastmc_kernels.compiler.jit import Generator, inlined
from fastmc_kernels.imputers.linear import draw_posterior, fit_linear, linear_room
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import predict
from fastmc_kernels.status import OK, SINGULAR


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    column, values, means = chain.columns[j], imputed(chain, j), chain.work.rows[0]
    sigma, units = draw_posterior(rng, chain, j), chain.rows[column.row]
    if math.isnan(sigma):
        return SINGULAR
    predict(chain.recipients[: column.predictors], chain.work.step, column.missing, means)
    for i in range(column.missing):
        values[i] = units.centre + units.sd * (means[i] + sigma * rng.standard_normal()) + column.delta
    return OK


_KINDS = Kind.NUMBERS | Kind.BINARY
NORM = Imputer("norm", _KINDS, draw, fit_linear, linear_room, new_values=_KINDS, shifts=_KINDS)
