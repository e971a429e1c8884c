"""Logit, Firth and probit likelihoods, weighted, for outcomes between 0 and 1.

Each returns the objective at `work.theta` and leaves its gradient and information in `work`.
"""

import math

from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, count, load, maximum, splat, store, total, where
from fastmc_kernels.numerics.linalg import cholesky, fill, predict, project, solve_lower, weighted_cross
from fastmc_kernels.numerics.newton import RUNNING, Search, Workspace, advance, begin
from fastmc_kernels.numerics.special import expit, log, log_normal_cdf

GAUSSIAN = 0
LOGIT = 1
PROBIT = 2
FIRTH = 3

SCRATCH_ROWS = 3
_CASES_PER_LOG = 512 * WIDTH  # so many factors of at least 1/2 a lane can be multiplied without underflow


@routine
def _logit_terms(y: Floats, weight: Floats, n: int, rows: Floats) -> float:
    """From the linear predictor in row 0 to p, the residual and the curvature in rows 0 to 2."""
    value, product = splat(0.0), splat(1.0)
    for i in range(0, n, WIDTH):
        eta, outcome, w = load(rows, 0, i), load(y, i), load(weight, i)
        p, q = expit(eta)
        value += w * eta * where(eta > 0.0, outcome - 1.0, outcome)
        if count(w == 1.0) == WIDTH and (i + WIDTH) % _CASES_PER_LOG:
            product *= maximum(p, q)
        else:
            value += w * log(maximum(p, q))
            if (i + WIDTH) % _CASES_PER_LOG == 0:
                value, product = value + log(product), splat(1.0)
        store(rows, 0, i, p)
        store(rows, 1, i, w * (outcome * q - (1.0 - outcome) * p))
        store(rows, 2, i, w * p * q)
    return total(value + log(product))


@routine
def _probit_terms(y: Floats, weight: Floats, n: int, rows: Floats) -> float:
    """As for the logit, but row 0 takes the expected curvature."""
    value = splat(0.0)
    for i in range(0, n, WIDTH):
        eta, w = load(rows, 0, i), load(weight, i)
        ones = w * load(y, i)
        zeros = w - ones
        log_p, up = log_normal_cdf(eta)
        log_q, down = log_normal_cdf(-eta)
        value += ones * log_p + zeros * log_q
        store(rows, 0, i, w * up * down)
        store(rows, 1, i, ones * up - zeros * down)
        store(rows, 2, i, ones * up * (up + eta) + zeros * down * (down - eta))
    return total(value)


@routine
def _add_firth_penalty(x: Floats, n: int, work: Workspace) -> float:
    """Firth (1993): half the log determinant of the information, as h / 2 more of each outcome.

    The curvature takes that extra weight too; without it steps overshoot where h is near 1.
    """
    k, rows, inverse = len(x), work.rows, work.information
    weighted_cross(x, x, rows[2], n, work.information, 0, 0)
    if cholesky(work.information, k, 0.0, 0.0, work.factor) < k:
        return -math.inf
    penalty = 0.0
    for j in range(k):
        penalty -= math.log(work.factor[len(work.factor) - 1, j])
        fill(inverse[j], 0, k, 0.0)
        inverse[j, j] = 1.0
        solve_lower(work.factor, k, inverse[j])
    for i in range(0, n, WIDTH):
        length = splat(0.0)
        for t in range(k):
            whitened = splat(0.0)
            for j in range(t + 1):
                whitened += inverse[j, t] * load(x, j, i)
            length += whitened * whitened
        p, curvature = load(rows, 0, i), load(rows, 2, i)
        hat = curvature * length
        store(rows, 1, i, load(rows, 1, i) + hat * (0.5 - p))
        store(rows, 2, i, curvature + hat * p * (1.0 - p))
    return penalty


@routine
def binary_likelihood(family: int, x: Floats, y: Floats, weight: Floats, n: int, work: Workspace) -> float:
    predict(x, work.theta, n, work.rows[0])
    value = (
        _probit_terms(y, weight, n, work.rows) if family == PROBIT else _logit_terms(y, weight, n, work.rows)
    )
    if family == FIRTH:
        value += _add_firth_penalty(x, n, work)
    project(x, work.rows[1], n, work.gradient)
    weighted_cross(x, x, work.rows[2], n, work.information, 0, 0)
    return value


@routine
def maximise_binary(
    family: int, x: Floats, y: Floats, weight: Floats, n: int, work: Workspace, tolerance: float
) -> Search:
    """Newton's method from `work.theta`."""
    search = begin()
    while search.status == RUNNING:
        search = advance(search, binary_likelihood(family, x, y, weight, n, work), work, len(x), tolerance)
    return search
