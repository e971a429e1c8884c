"""Predictive mean matching (Little 1988): a recipient takes the value of a donor with a similar mean.

Donors are predicted with the fitted coefficients, and recipients with a posterior draw of them.
"""

import math

from fastmc_kernels.chained.chain import Chain, imputed, observed_cases, predictors_of
from fastmc_kernels.chained.imputer import Imputer
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, view
from fastmc_kernels.imputers.linear import draw_posterior, fit_linear, linear_room
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import fill, predict, predict_from
from fastmc_kernels.numerics.sorting import sort_donors
from fastmc_kernels.sampling.matching import match_sorted
from fastmc_kernels.status import OK, SINGULAR


@view
def fitted_means(chain: Chain) -> Floats:
    """Those of all cases, less the intercept, in the design's units."""
    return chain.work.rows[0]


@view
def recipient_means(chain: Chain) -> Floats:
    """The same of the missing cases, by the drawn coefficients."""
    return chain.work.rows[2]


@inlined
def fit_donors(chain: Chain, j: int) -> int:
    """Sort the donors by their means, less the intercept.

    Predicting every case from the design is quicker than gathering the donors' rows of it.
    """
    if fit_linear(chain, j) != OK:
        return SINGULAR
    rows, means, n = predictors_of(chain, j), fitted_means(chain), chain.values.shape[1]
    if len(rows) > 1:
        predict_from(chain.design, rows[1:], chain.work.theta[1:], n, means)
    else:
        fill(means, 0, n, 0.0)
    return OK if sort_donors(means, observed_cases(chain, j), chain.pool) else SINGULAR


@inlined
def draw_means(rng: Generator, chain: Chain, j: int) -> float:
    """Predict the recipients by drawn coefficients; returns the drawn sigma, or NaN if that failed."""
    column, drawn, sigma = chain.columns[j], chain.work.step, draw_posterior(rng, chain, j)
    drawn[0] += column.delta * chain.rows[column.row].shrink - chain.work.theta[0]
    predict(chain.recipients[: column.predictors], drawn, column.missing, recipient_means(chain))
    return sigma


@inlined
def take_donors(rng: Generator, chain: Chain, j: int) -> None:
    """Give each recipient the value of a donor near its mean."""
    column, values, means = chain.columns[j], imputed(chain, j), recipient_means(chain)
    match_sorted(rng, chain.pool, column.observed, means, column.missing, chain.donors, chain.matched)
    for i in range(column.missing):
        values[i] = chain.values[j, chain.matched[i]]


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    if math.isnan(draw_means(rng, chain, j)):
        return SINGULAR
    take_donors(rng, chain, j)
    return OK


_KINDS = Kind.NUMBERS | Kind.BINARY
PMM = Imputer("pmm", _KINDS, draw, fit_donors, linear_room, shifts=_KINDS, ranks=True)
