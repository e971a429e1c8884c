"""What the observed values of a numeric covariate say of its support and its shape."""

import math

import numpy as np

from fastmc_kernels.chained.chain import Chain, observed_cases
from fastmc_kernels.compatible.state import (
    AUXILIARY,
    COVARIATE,
    GROUP,
    MOST_SEGMENTS,
    NORMAL_NUMBER,
    NUMBER,
    State,
)
from fastmc_kernels.compiler.jit import Floats, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, store
from fastmc_kernels.numerics.linalg import gather, mean_and_sd, mean_of
from fastmc_kernels.numerics.sorting import MARGIN, SORTED, sort_keys
from fastmc_kernels.numerics.yeo_johnson import (
    ANY_POWER,
    POWER_STEP,
    power_from_log,
    signed_log,
    step_power,
    within,
)

_LEAST_PILE, _SURE_PILE = 4, 0.03  # cases, and a share of all
_SKEWED = 2.5  # standard errors of a power from 1
_FINE = 4.0  # an SD from which on whole numbers are as good as continuous
_CASES_PER_SEGMENT = 25
_MOST_GROUPS = 8
_END = 0.02  # the share of cases at each end whose values have no say in the knots


def is_pile(cases: int, next_cases: int, n: int) -> bool:
    """Whether so many of n cases at an end, beside those of the next value, show that nothing lies beyond."""
    return cases >= _LEAST_PILE and (cases >= next_cases or cases >= _SURE_PILE * n)


_is_pile = inlined(is_pile)


@routine
def _likelihood(logs: Floats, n: int, power: float, out: Floats) -> float:
    """That of a normal model for the powers, which it leaves in `out`."""
    for i in range(0, n, WIDTH):
        store(out, i, power_from_log(load(logs, i), power))
    return n * ((power - 1.0) * mean_of(logs, n) - math.log(mean_and_sd(out, n)[1]))


@routine
def _find_bend(values: Floats, n: int, logs: Floats, powers: Floats) -> float:
    """The power that makes standardised values symmetric. Their powers are left in `powers`."""
    for i in range(0, n, WIDTH):
        store(logs, i, first_of(signed_log(load(values, i)), n - i))
    power, error = 1.0, 0.0
    for _ in range(4):
        below = _likelihood(logs, n, power - POWER_STEP, powers)
        above = _likelihood(logs, n, power + POWER_STEP, powers)
        stepped, error = step_power(power, below, _likelihood(logs, n, power, powers), above)
        change, power = abs(stepped - power), within(stepped, ANY_POWER)
        if change < POWER_STEP:  # the parabola is as good as exact there
            break
    power = power if abs(power - 1.0) > _SKEWED * error else 1.0
    _likelihood(logs, n, power, powers)
    return power


@routine
def _place_knots(values: Floats, powers: Floats, margin: np.record) -> None:
    """Among sorted values, half by equal counts and half by equal distances, so that gaps get some too."""
    n = len(values)
    room = MOST_SEGMENTS - margin.piles_low - margin.piles_high
    wanted, skipped = min(n // _CASES_PER_SEGMENT, room), int(_END * n)
    first, last = skipped, n - 1 - skipped
    if wanted < 2 or powers[last] == powers[first]:
        return
    reached = 0
    for i in range(first + 1, last):
        share = (i - first) / (last - first) + (powers[i] - powers[first]) / (powers[last] - powers[first])
        segment, knots = int(0.5 * share * wanted), margin.segments - 1
        is_new = (
            values[i] > (margin.knots[knots - 1] if knots else values[first]) and values[i] < values[last]
        )
        if segment > reached and is_new:
            margin.knots[knots], reached = values[i], segment
            margin.segments += 1


@routine
def _part_piles(row: np.record, margin: np.record) -> None:
    """Give each pile a segment of its own.

    Its latent values are drawn from the last h. In a segment with observed ones, they would outvote those,
    and h would be slow to forget its start.
    """
    half = 0.5 * margin.is_whole
    if margin.piles_low:
        for k in range(margin.segments - 1, 0, -1):
            margin.knots[k] = margin.knots[k - 1]
        margin.knots[0] = (margin.low + half - row.centre) * row.shrink
        margin.segments += 1
    if margin.piles_high:
        margin.knots[margin.segments - 1] = (margin.high - half - row.centre) * row.shrink
        margin.segments += 1


@routine
def _run_length(ordered: Floats, start: int, step: int) -> int:
    """How many equal values begin at a place."""
    place = start
    while 0 <= place < len(ordered) and ordered[place] == ordered[start]:
        place += step
    return abs(place - start)


@routine
def _find_support(ordered: Floats, bounds: Floats, margin: np.record) -> tuple[int, int]:
    """Returns the range of the sorted values that lie in no pile. What is never negative stays so."""
    n = len(ordered)
    first, stop = _run_length(ordered, 0, 1), n - _run_length(ordered, n - 1, -1)
    margin.piles_low = _is_pile(first, _run_length(ordered, first, 1), n)
    margin.piles_high = _is_pile(n - stop, _run_length(ordered, stop - 1, -1), n)
    if margin.piles_low:
        margin.low = ordered[0]
    elif ordered[0] >= 0.0 and bounds[0] == -math.inf:
        margin.low = 0.0
    if margin.piles_high:
        margin.high = ordered[-1]
    margin.is_whole, margin.has_two_values = True, first == stop
    for value in ordered:
        margin.is_whole &= value == math.floor(value)
    return first if margin.piles_low else 0, stop if margin.piles_high else len(ordered)


@routine
def find_groups(chain: Chain, state: State) -> None:
    """Tell the auxiliaries that are labels from those that are numbers.

    Many labels, such as sites, are no effect of the outcome. They become covariates, unless the outcome is
    made from them or some step is drawn without them.
    """
    for c, column in enumerate(chain.columns):
        is_covariate = column.levels > _MOST_GROUPS
        for program in state.analysis.outcomes.flat:
            is_covariate &= not state.guide.programs.reads[program, c]
        for left_out in chain.schedule.left_out:
            is_covariate &= not (left_out[c] and column.missing)
        if state.sides[c] == AUXILIARY and (column.levels or state.margins[c].has_two_values):
            state.sides[c] = COVARIATE if is_covariate else GROUP


@routine
def describe_margins(chain: Chain, state: State) -> None:
    """For each of the data's numeric columns."""
    for j, column in enumerate(chain.columns):
        margin, row, cases = state.margins[j], chain.rows[column.row], observed_cases(chain, j)
        margin.low, margin.high = state.guide.bounds[j, 0], state.guide.bounds[j, 1]
        margin.bend, margin.segments = 1.0, 1
        is_number = j < state.analysis.columns and not column.levels and row.sd > 0.0
        if not is_number or state.analysis.samplers[j] == NORMAL_NUMBER:
            continue
        values, logs, powers, n = state.latent[0], state.latent[1], state.latent[2], len(cases)
        gather(chain.values[j], cases, values)
        sort_keys(values, n, chain.pool)
        ordered = chain.pool.keys[SORTED][MARGIN : MARGIN + n]
        for i in range(n):
            values[i] = (ordered[i] - row.centre) * row.shrink
        margin.bend, margin.may_bend = _find_bend(values, n, logs, powers), True
        first, stop = _find_support(ordered, state.guide.bounds[j], margin)
        if state.analysis.samplers[j] == NUMBER:
            margin.is_coarse = margin.is_whole and row.sd < _FINE
            if first < stop:
                _place_knots(values[first:stop], powers[first:stop], margin)
            if margin.segments > 1:
                _part_piles(row, margin)
