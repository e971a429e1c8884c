"""Residuals whose SD differs between rows: log SD = d'z, in the columns z that clearly bear on it.

Taken as equal, the wider rows' residuals would be blamed on their imputations. d is fitted to the absolute
residuals by Fisher scoring, which outliers disturb less than they would the squares.
"""

import math

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.compatible.state import MOST_SPREAD_ROWS, State
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine, view
from fastmc_kernels.compiler.lanes import WIDTH, Lanes, load, maximum, minimum, splat, store, total
from fastmc_kernels.numerics.linalg import (
    cholesky,
    copy,
    dot,
    fill,
    predict,
    project,
    solve_lower,
    solve_upper,
    weighted_cross,
)
from fastmc_kernels.numerics.newton import draw_parameters
from fastmc_kernels.numerics.special import exp

_CLEAR = 3.5  # standard errors
_LEAST_WITNESSES = 50
_WIDEST = 2.5  # the most that a log SD differs from the usual one
_LARGEST_SCORE, _SCORINGS = 5.0, 6


@inlined
def within_reach(log_sd: Lanes) -> Lanes:
    return minimum(_WIDEST, maximum(-_WIDEST, log_sd))


@view
def witnesses(state: State, n: int) -> Floats:
    """The rows that must bear out a wider model: the whole ones, unless they are few.

    Imputations that have yet to fit their rows would call for one, and then be excused by it.
    """
    return state.is_whole if dot(state.is_whole, state.is_whole, n) >= _LEAST_WITNESSES else state.weight


@routine
def _evidence(row: Floats, weight: Floats, cases: float, sizes: Floats, n: int) -> float:
    """The squared z statistic of a row's relation to the centred, standardised sizes (Koenker 1981)."""
    sums = squares = products = splat(0.0)
    for i in range(0, n, WIDTH):
        weighted = load(weight, i) * load(row, i)
        sums, squares = sums + weighted, squares + weighted * load(row, i)
        products += weighted * load(sizes, i)
    spread = total(squares) - total(sums) ** 2 / cases
    return total(products) ** 2 / spread if spread > 1e-6 else 0.0


@routine
def _choose_rows(chain: Chain, state: State, residuals: Floats, size: int) -> int:
    """Stack the intercept, and the listed data rows with most evidence; returns their number."""
    n, rows, evidence, sizes = (
        chain.values.shape[1],
        state.spread_rows,
        state.work.gradient,
        state.spread_rows[-1],
    )
    weight = witnesses(state, n)
    cases = dot(weight, weight, n)
    for i in range(0, n, WIDTH):
        store(sizes, i, abs(load(residuals, i)) * load(weight, i))
    mean = state.small.theta[0] = dot(sizes, weight, n) / cases
    scale = 1.0 / math.sqrt(dot(sizes, sizes, n) / cases - mean**2)
    for i in range(0, n, WIDTH):
        store(sizes, i, (load(sizes, i) - mean) * scale)
    for t, r in enumerate(state.listed[:size]):
        is_data = 0 < r < len(chain.design) and chain.rows[r].column < state.analysis.columns
        evidence[t] = _evidence(chain.design[r], weight, cases, sizes, n) if is_data else 0.0
    for count in range(1, MOST_SPREAD_ROWS):
        best = 0
        for t in range(size):
            best = t if evidence[t] > evidence[best] else best
        if not evidence[best] > _CLEAR**2:
            return count
        state.spread_listed[count], evidence[best] = state.listed[best], 0.0
        copy(chain.design[state.listed[best]], rows[count], n)
    return MOST_SPREAD_ROWS


@routine
def draw_spread(
    rng: Generator, chain: Chain, state: State, residuals: Floats, size: int, out: Floats
) -> bool:
    """Put d in `out`, by the design's rows and without an intercept; returns whether any is not zero."""
    fill(out, 0, len(out), 0.0)
    k, n, work = _choose_rows(chain, state, residuals, size), chain.values.shape[1], state.small
    if k == 1:
        return False
    rows, scores, usual = state.spread_rows[:k], state.spread_rows[-1], work.theta[0]
    copy(chain.design[0], rows[0], n)
    weighted_cross(rows, rows, state.weight, n, work.information, 0, 0)
    cholesky(work.information, k, 0.0, 1e-9 * state.informing, work.factor)
    fill(work.theta, 0, k, 0.0)
    for _ in range(_SCORINGS):
        predict(rows, work.theta, n, scores)
        for i in range(0, n, WIDTH):
            score = abs(load(residuals, i)) * exp(-within_reach(load(scores, i))) / usual - 1.0
            store(scores, i, minimum(score, _LARGEST_SCORE) * load(state.weight, i))
        project(rows, scores, n, work.step)
        solve_lower(work.factor, k, work.step)
        solve_upper(work.factor, k, work.step)
        for t in range(k):
            work.theta[t] += work.step[t]
    draw_parameters(rng, work, k, math.sqrt(dot(scores, scores, n) / state.informing))
    for t in range(1, k):
        out[state.spread_listed[t]] = work.step[t]
    return True


@routine
def spread_by_row(chain: Chain, coefficients: Floats, out: Floats) -> None:
    """Each row's SD, relative to the usual one."""
    predict(chain.design, coefficients, chain.values.shape[1], out)
    for i in range(0, chain.values.shape[1], WIDTH):
        store(out, i, exp(within_reach(load(out, i))))
