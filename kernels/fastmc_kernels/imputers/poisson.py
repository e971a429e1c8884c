"""Counts with log E(y) = x'b and the variance mean + dispersion mean^2.

b and the dispersion are those of a Bayesian bootstrap. A dispersion of 0 gives Poisson draws, and any other
negative binomial ones. Bounds truncate the fitted distribution as they do the draws.
The fitted rows are the predictors, the counts, and the weights.
"""

import math
from typing import NamedTuple

from fastmc_kernels.chained.chain import (
    Chain,
    gather_rows,
    imputed,
    kept,
    missing_cases,
    observed_cases,
    predictors_of,
)
from fastmc_kernels.chained.imputer import Imputer, Room, Shape
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, maximum, minimum, padded, splat, store, total, where
from fastmc_kernels.families.single_index import assemble
from fastmc_kernels.imputers.resampling import BOOTSTRAP_TOLERANCE, reweigh
from fastmc_kernels.imputers.weak_prior import add_prior, find_reaches
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import copy, fill, gather, mean_of, predict
from fastmc_kernels.numerics.newton import RUNNING, Workspace, advance, begin
from fastmc_kernels.numerics.special import exp, log
from fastmc_kernels.sampling.counts import draw_count, log_coefficient, truncated_moments
from fastmc_kernels.status import NOT_CONVERGED, OK

_LARGEST = -1  # kept after the reaches and the coefficients
_MOST = 1e12
_ROUNDING = 1e-6  # of a count that was computed from a total
_FARTHEST = 10.0  # times the largest observed count; beyond that a log link is not to be trusted
_LEAST_DISPERSION = 1e-4  # times the mean count
_LOWEST = -100.0  # of a log mean
_ROUNDS = 12
_SETTLED = 0.01  # of the variance at the mean count
_MEAN, _VARIANCE, _LOG_SUM = range(3, 6)  # after the rows of `assemble`


class Counts(NamedTuple):
    x: Floats
    y: Floats
    weight: Floats
    n: int
    reaches: Floats
    low: float
    high: float
    highest: float  # of a log mean


@inlined
def workspace(shape: Shape) -> Room:
    k = shape.predictors
    return Room(
        kept=2 * k + 1,
        parameters=k,
        scratch_rows=6,
        fitted_rows=k + 2,
        fitted_cases=shape.observed,
        recipient_rows=k,
    )


@inlined
def _data_of(chain: Chain, j: int) -> Counts:
    column, fitted, own = chain.columns[j], chain.fitted, kept(chain, j)
    k, farthest = column.predictors, _FARTHEST * (own[_LARGEST] + 1.0)
    highest = math.log(farthest if farthest < column.high else _MOST)
    return Counts(
        fitted[:k], fitted[k], fitted[k + 1], column.observed, own[:k], column.low, column.high, highest
    )


@inlined
def fit(chain: Chain, j: int) -> int:
    data, rows, own = _data_of(chain, j), predictors_of(chain, j), kept(chain, j)
    gather_rows(chain.design, rows, observed_cases(chain, j), data.x)
    gather_rows(chain.design, rows, missing_cases(chain, j), chain.recipients)
    gather(chain.values[j], observed_cases(chain, j), data.y)
    fill(data.weight, data.n, padded(data.n), 0.0)
    find_reaches(chain, j, data.reaches)
    for count in data.y[: data.n]:
        if not (0.0 <= count + _ROUNDING <= _MOST and abs(count - round(count)) < _ROUNDING):
            raise ValueError("poisson imputes counts, which are whole numbers from 0 to 1e12")
        own[_LARGEST] = max(own[_LARGEST], count)
    return OK


@inlined
def _find_moments(data: Counts, dispersion: float, rows: Floats) -> None:
    """From eta in row 0: each case's mean and variance, and the log of the sum of P(y) / P(0)."""
    for i in range(0, data.n, WIDTH):
        mean = exp(load(rows, 0, i))
        spread = 1.0 + dispersion * mean
        store(rows, _MEAN, i, mean)
        store(rows, _VARIANCE, i, mean * spread)
        store(rows, _LOG_SUM, i, log(spread) / dispersion if dispersion else mean)
    if data.low > 0.0 or data.high < math.inf:
        for i in range(data.n):
            moments = truncated_moments(rows[_MEAN, i], dispersion, data.low, data.high)
            rows[_MEAN, i], rows[_VARIANCE, i], rows[_LOG_SUM, i] = moments


@inlined
def _likelihood(data: Counts, dispersion: float, centre: float, work: Workspace) -> float:
    """The terms that depend on b. Taking eta from `centre` keeps the sum small beside its changes."""
    rows, value = work.rows, splat(0.0)
    predict(data.x, work.theta, data.n, rows[0])
    for i in range(0, data.n, WIDTH):
        store(rows, 0, i, minimum(maximum(load(rows, 0, i), _LOWEST), data.highest))
    _find_moments(data, dispersion, rows)
    for i in range(0, data.n, WIDTH):
        eta, y, w = load(rows, 0, i), load(data.y, i), load(data.weight, i)
        spread = 1.0 + dispersion * exp(eta)
        value += w * (y * (eta - centre - log(spread)) - load(rows, _LOG_SUM, i))
        share = where(eta < data.highest, w, 0.0) / spread
        store(rows, 1, i, share * (y - load(rows, _MEAN, i)))
        store(rows, 2, i, share * load(rows, _VARIANCE, i) / spread)
    assemble(data.x, data.n, work)
    return total(value) + add_prior(data.reaches, work)


@routine
def _maximise(data: Counts, dispersion: float, centre: float, work: Workspace) -> float:
    """The maximum, or -inf. With an upper bound it has all its terms, so that dispersions can be compared."""
    search = begin()
    while search.status == RUNNING:
        value = _likelihood(data, dispersion, centre, work)
        search = advance(search, value, work, len(data.x), BOOTSTRAP_TOLERANCE)
    value = search.value if search.status == OK else -math.inf
    if data.high < math.inf:
        for i in range(data.n):
            value += data.weight[i] * log_coefficient(data.y[i], dispersion)
    return value


@inlined
def _dispersion_step(data: Counts, rows: Floats) -> float:
    """After a fit, the slope of (y - mean)^2 - variance on mean^2, weighted to even out the variances."""
    for_lost_df = data.n / max(data.n - len(data.x), 0.5 * data.n)
    excess = squares = splat(0.0)
    for i in range(0, data.n, WIDTH):
        mean, variance = load(rows, _MEAN, i), load(rows, _VARIANCE, i)
        residual, spread = load(data.y, i) - mean, maximum(variance / mean, 1.0)
        w = load(data.weight, i) / (spread * spread)
        excess, squares = (
            excess + w * (for_lost_df * residual * residual - variance),
            squares + w * mean * mean,
        )
    return total(excess) / total(squares)


@inlined
def _fit_both(data: Counts, work: Workspace, coefficients: Floats) -> float:
    """Fit b and the dispersion in turn; returns the dispersion, or NaN.

    Counts that crowd at an upper bound have large residuals too, but a larger dispersion fits them worse.
    """
    usual = mean_of(data.y, data.n) + 0.5 / data.n
    fill(work.theta, 0, len(data.x), 0.0)
    work.theta[0] = centre = math.log(usual)
    dispersion, tried, to_beat = math.nan, 0.0, -math.inf
    for _ in range(_ROUNDS):
        value = _maximise(data, tried, centre, work)
        if not value > to_beat:
            break
        copy(work.theta, coefficients, len(data.x))
        dispersion, to_beat = tried, value if data.high < math.inf else -math.inf
        tried += _dispersion_step(data, work.rows)
        if tried * usual < _LEAST_DISPERSION:
            tried = 0.0
        if abs(tried - dispersion) * usual < _SETTLED * (1.0 + dispersion * usual):
            break
    return dispersion


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    data, values, eta = _data_of(chain, j), imputed(chain, j), chain.work.rows[0]
    coefficients = kept(chain, j)[len(data.x) :]
    reweigh(rng, data.n, data.weight)
    dispersion = _fit_both(data, chain.work, coefficients)
    if math.isnan(dispersion):
        return NOT_CONVERGED
    predict(chain.recipients[: len(data.x)], coefficients, len(values), eta)
    for i in range(len(values)):
        mean = math.exp(min(max(eta[i], _LOWEST), data.highest))
        values[i] = draw_count(rng, mean, dispersion, data.low, data.high)
    return OK


POISSON = Imputer("poisson", Kind.COUNT, draw, fit, workspace, new_values=Kind.COUNT)
