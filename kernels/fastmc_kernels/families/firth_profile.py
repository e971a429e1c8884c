"""Profile intervals and tests for Firth's logit (Heinze and Schemper 2002).

The profile l(b) is the penalised log-likelihood with one coefficient held at b and the others at their best.
The penalty stays that of the whole model. With the deviance D(b) = 2 (max l - l(b)), the limits solve
D(b) = z^2, and the p value is the chi-squared tail of D(0).

The coefficient's column is orthonormalised last. The last of `work.theta` is then a multiple of the
coefficient, and Newton's method on the others leaves it alone.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Flags, Floats, Integers, kernel, routine
from fastmc_kernels.compiler.lanes import padded, zero_rows
from fastmc_kernels.families.family import SCRATCH_ROWS
from fastmc_kernels.families.firth import firth_likelihood
from fastmc_kernels.numerics.linalg import (
    copy,
    dot,
    fill,
    orthonormalise,
    predict,
    solve_lower,
    solve_upper,
)
from fastmc_kernels.numerics.newton import RUNNING, Workspace, advance, begin, new_workspace, variance_of
from fastmc_kernels.status import NOT_CONVERGED, OK

_DECREMENT = 1e-9  # about what an unfinished search leaves of the deviance
_NEAR_LIMIT = 1e-4  # in the root of the deviance; the step from there is still taken
_MOST_STEPS = 200
_SPARSE = 1.5  # the sum of p (1 - p) per coefficient below which the penalty can make several maxima
_MULTIPLES = (0.0, 0.5, 0.7, 1.5, 2.5, 4.0)  # of the free coefficients, as restarts
_SIDEWAYS = 0.3  # further restarts move one of them, by this share of their length
_HIGHER = 1e-6


class _Peak(NamedTuple):
    value: float
    se: float  # of the last of theta
    z: float  # the root of the deviance at a limit
    is_sparse: bool


@routine
def _root_deviance(peak: _Peak, value: float) -> float:
    return 0.0 if value > peak.value else math.sqrt(2.0 * (peak.value - value))


@routine
def _maximise(x: Floats, y: Floats, ones: Floats, n: int, work: Workspace, free: int) -> float:
    """The maximum over the first `free` of `work.theta`; NaN if the search fails."""
    search = begin()
    while search.status == RUNNING:
        search = advance(search, firth_likelihood(x, y, ones, n, work), work, free, _DECREMENT)
    return search.value if search.status == OK else math.nan


@routine
def _highest(
    x: Floats, y: Floats, ones: Floats, n: int, work: Workspace, value: float, spare: Floats
) -> float:
    """After a search that reached `value` with the last of theta held: the best of it and some restarts."""
    last, first, best = len(x) - 1, spare[0], spare[1]
    copy(work.theta, first, last)
    copy(work.theta, best, last)
    length = 0.0
    for t in range(last + 1):
        length = math.hypot(length, work.theta[t])
    for restart in range(len(_MULTIPLES) + 2 * last):
        copy(first, work.theta, last)
        if restart < 2 * last:
            work.theta[restart // 2] += (-_SIDEWAYS if restart % 2 else _SIDEWAYS) * length
        else:
            for t in range(last):
                work.theta[t] *= _MULTIPLES[restart - 2 * last]
        other = _maximise(x, y, ones, n, work, last)
        if other > value + _HIGHER:
            value = other
            copy(work.theta, best, last)
    copy(best, work.theta, last)
    return _maximise(x, y, ones, n, work, last)


@routine
def _remember(work: Workspace, last: int, point: Floats) -> None:
    """After a search: theta in row 0, and in row 1 how its best values move with the last one."""
    copy(work.theta, point[0], last + 1)
    for t in range(last):
        point[1, t] = -work.information[t, last]
    solve_lower(work.factor, last, point[1])
    solve_upper(work.factor, last, point[1])
    point[1, last] = 1.0


@routine
def _limit(
    x: Floats, y: Floats, ones: Floats, n: int, work: Workspace, peak: _Peak, side: float, room: Floats
) -> float:
    """Where the last of theta has the deviance z^2, below the peak (`side` -1) or above it (1).

    Newton's method within a bracket, on the root of the deviance, which is nearly linear.
    """
    last, point, wald = len(x) - 1, room[2:4], side * peak.z * peak.se
    for t in range(last + 1):
        point[0, t], point[1, t] = room[0, t], room[1, t]
    inside, outside, distance = 0.0, math.inf, 1.0  # in units of the Wald limit's distance
    for _ in range(_MOST_STEPS):
        for t in range(last + 1):
            work.theta[t] = point[0, t] + (distance - inside) * wald * point[1, t]
        value = _maximise(x, y, ones, n, work, last)
        if peak.is_sparse and abs(_root_deviance(peak, value) - peak.z) < _NEAR_LIMIT:
            value = _highest(x, y, ones, n, work, value, room[4:])
        if math.isnan(value):
            distance = 0.5 * (inside + distance)
            continue
        root = _root_deviance(peak, value)
        step = (root - peak.z) * root / (work.gradient[last] * wald)
        if abs(root - peak.z) < _NEAR_LIMIT:
            return room[0, last] + (distance + step) * wald
        if root < peak.z:
            _remember(work, last, point)
            inside = distance
        else:
            outside = distance
        if outside - inside < 1e-6 * inside:  # that end was judged by a lower maximum
            outside = math.inf
        distance += step
        if not inside < distance < min(outside, 2.0 * inside + 1.0):
            distance = min(0.5 * (inside + outside), 2.0 * inside + 1.0)
    return math.nan


@routine
def _profile_last(
    x: Floats, y: Floats, ones: Floats, n: int, work: Workspace, z: float, room: Floats
) -> tuple[float, float, float]:
    """The limits and the p value of the last of theta, which starts at the estimate.

    `room` has two rows each for the peak, for the last point within a limit, and for restarts.
    """
    k, last = len(x), len(x) - 1
    top = _maximise(x, y, ones, n, work, k)
    if math.isnan(top):
        return math.nan, math.nan, math.nan
    peak = _Peak(top, math.sqrt(variance_of(work, k, last)), z, dot(work.rows[2], ones, n) < _SPARSE * k)
    _remember(work, last, room)
    lower = _limit(x, y, ones, n, work, peak, -1.0, room)
    upper = _limit(x, y, ones, n, work, peak, 1.0, room)
    fill(work.theta, 0, k, 0.0)
    value = _maximise(x, y, ones, n, work, last)
    if peak.is_sparse:
        value = _highest(x, y, ones, n, work, value, room[4:])
    return lower, upper, math.erfc(_root_deviance(peak, value) / math.sqrt(2.0))


@routine
def _take_kept(values: Floats, keep: Flags, out: Floats) -> int:
    """Copy the kept values, and zeros to the end of their pack; returns their number."""
    n = 0
    for i in range(len(keep)):
        out[n] = values[i]
        n += keep[i]
    fill(out, n, padded(n), 0.0)
    return n


@kernel
def profile_batch(
    x: Floats, y: Floats, keep: Flags, estimate: Floats, z: float, status: Integers
) -> tuple[Floats, Floats]:
    """Limits (2, replications, k) and p values of the Firth fits `estimate` to the kept rows.

    x is (replications, k, rows). A failed fit is skipped, and a failed profile overwrites its `status`.
    """
    replications, k, rows = x.shape
    limits, p_value = np.full((2, replications, k), np.nan), np.full((replications, k), np.nan)
    design, rotated, cases = zero_rows(k, rows + 1), zero_rows(k, rows + 1), zero_rows(3, rows + 1)
    outcome, ones, eta = cases[0], cases[1], cases[2]
    work, basis, room = new_workspace(k + 1, SCRATCH_ROWS, rows), zero_rows(k, k), zero_rows(6, k)
    for r in range(replications):
        if status[r] != OK:
            continue
        n = _take_kept(y[r], keep[r], outcome)
        fill(ones, 0, n, 1.0)
        fill(ones, n, len(ones), 0.0)
        for j in range(k):
            _take_kept(x[r, j], keep[r], design[j])
        predict(design, estimate[r], n, eta)
        for j in range(k):
            for t in range(k):
                copy(design[(j + 1 + t) % k], rotated[t], padded(n))
            lower = upper = p = math.nan
            if orthonormalise(rotated, n, basis):
                for t in range(k):
                    work.theta[t] = dot(rotated[t], eta, n) / n
                lower, upper, p = _profile_last(rotated, outcome, ones, n, work, z, room)
            if math.isnan(lower + upper + p):
                status[r] = NOT_CONVERGED
                break
            unit = basis[k - 1, k - 1]
            limits[0, r, j], limits[1, r, j], p_value[r, j] = lower * unit, upper * unit, p
    return limits, p_value
