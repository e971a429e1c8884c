"""The normal regression that, once truncated to a column's bounds, has the moments of a linear fit.

Observed values lie within the bounds already. Truncating their own fit would push the mean inward.
In the design's units, b' and sigma' solve sum(x (x'b - m)) = 0 and mean(v + (x'b - m)^2) = sigma^2, where m
and v are the truncated mean and variance. Those are the likelihood equations of truncated regression.
"""

import math
from typing import NamedTuple

from fastmc_kernels.chained.chain import Chain, gather_rows, observed_cases, predictors_of
from fastmc_kernels.compiler.jit import Floats, inlined, routine, setup
from fastmc_kernels.compiler.lanes import (
    WIDTH,
    Lanes,
    first_of,
    load,
    maximum,
    splat,
    store,
    total,
    where,
    zero_row,
    zero_rows,
)
from fastmc_kernels.families.single_index import assemble
from fastmc_kernels.numerics.linalg import predict
from fastmc_kernels.numerics.newton import RUNNING, Workspace, advance, begin, new_workspace
from fastmc_kernels.numerics.special import exp, log, log_normal_cdf

_FAR = 1e6  # SDs of the column, which stand for no bound
_WHOLE_TAIL = 40.0  # SDs of the error
# Precisions of priors about b, whose draw may ask for means that no values within the bounds have.
_INTERCEPT_RIDGE, _SLOPE_RIDGE = 0.1, 2.0
_TOLERANCE = 1e-2  # a Newton decrement
_ROUNDS = 12
_SETTLED = 0.005  # of sigma
_WIDEST = 10.0  # times sigma, where the shape is as good as exponential or flat


class Target(NamedTuple):
    x: Floats
    coefficients: Floats
    means: Floats  # x'b
    n: int
    low: float
    high: float


@inlined
def _truncated_moments(low: Lanes, high: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The log probability, mean and variance of a standard normal between two points."""
    mirrored = low + high > 0.0  # so that the far end is in the lower tail
    near = where(mirrored, -low, high)
    far = maximum(where(mirrored, -high, low), -abs(near) - _WHOLE_TAIL)
    (log_near, near_ratio), (log_far, far_ratio) = log_normal_cdf(near), log_normal_cdf(far)
    cut_off = exp(log_far - log_near)
    at_near, at_far = near_ratio / (1.0 - cut_off), far_ratio * cut_off / (1.0 - cut_off)
    mean = at_far - at_near
    variance = maximum(1.0 + far * at_far - near * at_near - mean * mean, 0.0)
    return log_near + log(1.0 - cut_off), where(mirrored, -mean, mean), variance


@routine
def _evaluate(target: Target, sigma: float, work: Workspace) -> tuple[float, float]:
    """The log-likelihood of b' = sigma theta, with its derivatives in `work`; and the SD about x'b."""
    rows, value, squares = work.rows, splat(0.0), splat(0.0)
    predict(target.x, work.theta, target.n, rows[0])
    for i in range(0, target.n, WIDTH):
        eta, left = load(rows, 0, i), target.n - i
        log_mass, mean, variance = _truncated_moments(target.low / sigma - eta, target.high / sigma - eta)
        error = load(target.means, i) / sigma - eta
        value -= first_of(0.5 * error * error + log_mass, left)
        squares += first_of(variance + (error - mean) * (error - mean), left)
        store(rows, 1, i, first_of(error - mean, left))
        store(rows, 2, i, first_of(variance, left))
    assemble(target.x, target.n, work)
    penalty = 0.0
    for t in range(len(target.x)):
        distance = work.theta[t] - target.coefficients[t] / sigma
        ridge = _SLOPE_RIDGE if t else _INTERCEPT_RIDGE
        penalty += 0.5 * ridge * distance * distance
        work.gradient[t] -= ridge * distance
        work.information[t, t] += ridge
    return total(value) - penalty, sigma * math.sqrt(total(squares) / target.n)


@setup
def before_truncation(chain: Chain, j: int, coefficients: Floats, sigma: float) -> float:
    """Put b' in `chain.work.step`, which may be the `coefficients`; returns sigma'."""
    column = chain.columns[j]
    k, n, units = column.predictors, column.observed, chain.rows[column.row]
    low, high = (column.low - units.centre) * units.shrink, (column.high - units.centre) * units.shrink
    target = Target(zero_rows(k, n), coefficients, zero_row(n), n, max(low, -_FAR), min(high, _FAR))
    gather_rows(chain.design, predictors_of(chain, j), observed_cases(chain, j), target.x)
    predict(target.x, coefficients, n, target.means)
    work, wider, spread = new_workspace(k, 3, n), sigma, sigma
    for t in range(k):
        work.theta[t] = coefficients[t] / sigma
    for _ in range(_ROUNDS):
        wider, search = min(wider * sigma / spread, _WIDEST * sigma), begin()
        while search.status == RUNNING:
            value, spread = _evaluate(target, wider, work)
            search = advance(search, value, work, k, _TOLERANCE)
        if not abs(spread - sigma) > _SETTLED * sigma:
            break
    for t in range(k):
        chain.work.step[t] = wider * work.theta[t]
    return wider
