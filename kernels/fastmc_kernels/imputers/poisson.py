"""Counts with log E(y) = x'b and the variance mean + dispersion mean^2.

b and the dispersion are those of a Bayesian bootstrap. A dispersion of 0 gives Poisson draws, and any other
negative binomial ones. The fitted rows are the predictors, the counts, and the weights.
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
from fastmc_kernels.compiler.lanes import WIDTH, load, minimum, padded, splat, store, total
from fastmc_kernels.families.single_index import assemble
from fastmc_kernels.imputers.resampling import BOOTSTRAP_TOLERANCE, reweigh
from fastmc_kernels.imputers.weak_prior import add_prior, find_reaches
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import fill, gather, mean_of, predict
from fastmc_kernels.numerics.newton import RUNNING, Workspace, advance, begin
from fastmc_kernels.numerics.special import exp, log
from fastmc_kernels.sampling.counts import draw_count
from fastmc_kernels.status import NOT_CONVERGED, OK

_LARGEST = -1  # kept after the reaches
_MOST = 1e12
_ROUNDING = 1e-6  # of a count that was computed from a total
_FARTHEST = 10.0  # times the largest observed count; beyond that a log link is not to be trusted
_LEAST_DISPERSION = 1e-6  # times the mean count
_OVERFLOWS = 100.0  # a log mean that only a step too long can reach
_REWEIGHINGS = 4
_REFITS = 2


class Counts(NamedTuple):
    x: Floats
    y: Floats
    weight: Floats
    n: int
    reaches: Floats


@inlined
def workspace(shape: Shape) -> Room:
    k = shape.predictors
    return Room(
        kept=k + 1,
        parameters=k,
        scratch_rows=3,
        fitted_rows=k + 2,
        fitted_cases=shape.observed,
        recipient_rows=k,
    )


@inlined
def _data_of(chain: Chain, j: int) -> Counts:
    k, fitted = chain.columns[j].predictors, chain.fitted
    return Counts(fitted[:k], fitted[k], fitted[k + 1], chain.columns[j].observed, kept(chain, j)[:k])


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
def _likelihood(data: Counts, dispersion: float, centre: float, work: Workspace) -> float:
    """The terms that depend on b. Taking eta from `centre` keeps the sum small beside its changes."""
    rows, value = work.rows, splat(0.0)
    predict(data.x, work.theta, data.n, rows[0])
    for i in range(0, data.n, WIDTH):
        eta, y, w = minimum(load(rows, 0, i), _OVERFLOWS), load(data.y, i), load(data.weight, i)
        mean = exp(eta)
        spread = 1.0 + dispersion * mean
        if dispersion:
            value += w * (y * (eta - centre - log(spread)) - log(spread) / dispersion)
        else:
            value += w * (y * (eta - centre) - mean)
        store(rows, 1, i, w * (y - mean) / spread)
        store(rows, 2, i, w * mean * (1.0 + dispersion * y) / (spread * spread))
    assemble(data.x, data.n, work)
    return total(value) + add_prior(data.reaches, work)


@routine
def _maximise(data: Counts, dispersion: float, centre: float, work: Workspace) -> int:
    search = begin()
    while search.status == RUNNING:
        value = _likelihood(data, dispersion, centre, work)
        search = advance(search, value, work, len(data.x), BOOTSTRAP_TOLERANCE)
    return search.status


@routine
def _dispersion(data: Counts, dispersion: float, work: Workspace) -> float:
    """The slope of (y - mean)^2 - mean on mean^2, by reweighted least squares (Carroll and Ruppert 1982)."""
    predict(data.x, work.theta, data.n, work.rows[0])
    for_lost_df = data.n / max(data.n - len(data.x), 0.5 * data.n)
    for _ in range(_REWEIGHINGS):
        excess = squares = splat(0.0)
        for i in range(0, data.n, WIDTH):
            mean = exp(minimum(load(work.rows, 0, i), _OVERFLOWS))
            residual, spread = load(data.y, i) - mean, 1.0 + dispersion * mean
            w = load(data.weight, i) / (spread * spread)
            excess, squares = (
                excess + w * (for_lost_df * residual * residual - mean),
                squares + w * mean * mean,
            )
        dispersion = max(total(excess) / total(squares), 0.0)
    return dispersion


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    column, work, data, values = chain.columns[j], chain.work, _data_of(chain, j), imputed(chain, j)
    reweigh(rng, data.n, data.weight)
    usual = mean_of(data.y, data.n) + 0.5 / data.n
    fill(work.theta, 0, len(data.x), 0.0)
    work.theta[0] = centre = math.log(usual)
    dispersion = 0.0
    for _ in range(_REFITS):
        if _maximise(data, dispersion, centre, work) != OK:
            return NOT_CONVERGED
        dispersion = _dispersion(data, dispersion, work)
        if dispersion * usual < _LEAST_DISPERSION:
            dispersion = 0.0
            break
    eta, highest = work.rows[0], math.log(_FARTHEST * (kept(chain, j)[_LARGEST] + 1.0))
    predict(chain.recipients[: len(data.x)], work.theta, len(values), eta)
    for i in range(len(values)):
        mean = math.exp(min(max(eta[i], -_OVERFLOWS), highest))
        values[i] = draw_count(rng, mean, dispersion, column.low, column.high)
    return OK


POISSON = Imputer("poisson", Kind.COUNT, draw, fit, workspace, new_values=Kind.COUNT)
