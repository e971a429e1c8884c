"""What the imputers on a linear model share: y = x'b + sigma e, in the design's standardised units."""

import math

from fastmc_kernels.chained.chain import Chain, imputed, kept
from fastmc_kernels.chained.gram import factor_predictors, observed_gram
from fastmc_kernels.chained.imputer import Room, Shape
from fastmc_kernels.compiler.jit import Floats, Generator, inlined
from fastmc_kernels.imputers.before_truncation import before_truncation
from fastmc_kernels.numerics.linalg import cholesky, predict, solve_lower, solve_upper
from fastmc_kernels.numerics.newton import draw_parameters
from fastmc_kernels.sampling.truncated import fill_truncated
from fastmc_kernels.status import OK, SINGULAR

# What a fit keeps, besides b in `work.theta`.
_SQUARES, _DF = range(2)
KEPT = 2
_EXACT = 1e-6  # a sigma that is only rounding


@inlined
def linear_room(shape: Shape) -> Room:
    rows = shape.predictors + 1
    gathers_observed = shape.missing > shape.observed or shape.has_parts > 0
    return Room(
        kept=KEPT,
        parameters=rows,
        scratch_rows=3,
        fitted_rows=rows if gathers_observed else 0,
        fitted_cases=shape.observed if gathers_observed else 0,
        recipient_rows=rows,
    )


@inlined
def fit_linear(chain: Chain, j: int) -> int:
    """Least squares on the observed cases."""
    observed_gram(chain, j)
    return solve_linear(chain, j)


@inlined
def solve_linear(chain: Chain, j: int) -> int:
    """Least squares from the Gram matrix of the predictors and the column, in `work.information`."""
    column, work, fit = chain.columns[j], chain.work, kept(chain, j)
    k = column.predictors
    fit[_DF] = column.observed - factor_predictors(chain, j)
    if fit[_DF] < 1:
        # Nothing is left to estimate the noise from. Slopes get a N(0, sigma^2 / k) prior: R^2 near 1/2.
        for t in range(1, k):
            work.information[t, t] += k
        cholesky(work.information, k, 0.0, 0.0, work.factor)
        fit[_DF], chain.adjusted[j, j] = column.observed - 1, True
    for t in range(k):
        work.theta[t] = work.information[t, k]
    fit[_SQUARES] = max(work.information[k, k] - solve_lower(work.factor, k, work.theta), 0.0)
    solve_upper(work.factor, k, work.theta)
    return OK if math.isfinite(fit[_SQUARES]) else SINGULAR


@inlined
def draw_posterior(rng: Generator, chain: Chain, j: int) -> float:
    """Draw sigma^2 = squares / chi^2(df), then b into `work.step`; returns sigma, or NaN if it is vast."""
    fit = kept(chain, j)
    sigma = math.sqrt(fit[_SQUARES] / rng.chisquare(fit[_DF]))
    draw_parameters(rng, chain.work, chain.columns[j].predictors, sigma)
    return sigma if sigma < 1e100 else math.nan


@inlined
def fitted_sigma(chain: Chain, j: int) -> float:
    fit = kept(chain, j)
    return math.sqrt(fit[_SQUARES] / fit[_DF])


@inlined
def draw_normal(rng: Generator, chain: Chain, j: int, coefficients: Floats, sigma: float) -> int:
    """Give each recipient a normal value about its prediction, truncated to the column's bounds."""
    column, values, means = chain.columns[j], imputed(chain, j), chain.work.rows[0]
    units, low, high = chain.rows[column.row], column.low, column.high
    if math.isnan(sigma):
        return SINGULAR
    is_bounded = low > -math.inf or high < math.inf
    if is_bounded and sigma > _EXACT:
        sigma = before_truncation(chain, j, coefficients, sigma)
        coefficients = chain.work.step
    predict(chain.recipients[: column.predictors], coefficients, column.missing, means)
    for i in range(column.missing):
        values[i] = units.centre + units.sd * (means[i] + sigma * rng.standard_normal()) + column.delta
    if not is_bounded:
        return OK
    for i in range(column.missing):
        if not low <= values[i] <= high:
            mean, sd = units.centre + units.sd * means[i] + column.delta, units.sd * sigma
            if sd > 0.0 and low < high:
                fill_truncated(rng, mean, sd, low, high, values[i : i + 1])
            else:  # the limit of a truncated normal as it narrows
                values[i] = min(max(mean, low), high)
    return OK
