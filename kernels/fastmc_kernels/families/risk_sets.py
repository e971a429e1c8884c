"""The risk sets of censored times, with Efron's (1977) share for tied events.

Cases are sorted by stratum and from the latest time to the earliest, with tied events after the censored.
A sum over a risk set is then a running sum. The l-th of d tied events, counting from 0, is at risk with
(1 - l/d) of those events, so its sum lies between the running sums before and after them.
"""

from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Floats, Indices, routine, setup, signed
from fastmc_kernels.compiler.lanes import padded, zero_rows
from fastmc_kernels.numerics.linalg import fill
from fastmc_kernels.numerics.sorting import CASES, new_pool, sort_keys

MOST_STRATA = 2**20
# The rows that hold the sets: two of them have four rows of indices, and the last four the data.
_CARRY, _SHARE, _MEAN_WEIGHT, _INDICES, _WEIGHT, _OUTCOME, SET_ROWS = 0, 1, 2, 3, 5, 6, 9


class RiskSets(NamedTuple):
    order: Indices  # the cases, sorted
    carry: Floats  # by sorted case: 0 where a stratum begins, and else 1
    # By event:
    places: Indices  # among the sorted cases
    last: Indices  # the place of the last of its tied events
    before: Indices  # the place before the first; n if that begins a stratum
    share: Floats  # l/d
    weight: Floats  # the mean of the tied events' weights


@setup
def _sorted_cases(y: Floats, n: int) -> Indices:
    pool, keys = new_pool(n), zero_rows(1, n)[0]
    for i in range(n):
        keys[i] = -y[0, i]
    sort_keys(keys, n, pool)
    by_time = pool.numbers[CASES][:n]
    if len(y) < 3:
        return by_time
    strata = 0
    for i in range(n):
        if not (0 <= y[2, i] < MOST_STRATA and y[2, i] == int(y[2, i])):
            raise ValueError("a stratum must be a whole number from 0 to 2**20 - 1")
        strata = max(strata, int(y[2, i]) + 1)
    starts, order = np.zeros(strata + 1, np.int64), np.empty(n, np.uint32)
    for i in range(n):
        starts[int(y[2, i]) + 1] += 1
    for stratum in range(strata):
        starts[stratum + 1] += starts[stratum]
    for case in by_time:
        order[starts[int(y[2, case])]] = case
        starts[int(y[2, case])] += 1
    return order


@setup
def _find_sets(y: Floats, weight: Floats, n: int, rows: Floats, numbers: Indices) -> int:
    """Returns the number of events."""
    order, carry, share, mean_weight = numbers[3], rows[_CARRY], rows[_SHARE], rows[_MEAN_WEIGHT]
    for i, case in enumerate(_sorted_cases(y, n)):
        order[i] = case
    fill(carry, 1, n, 1.0)
    if len(y) > 2:
        for i in range(1, n):
            carry[i] = y[2, order[i]] == y[2, order[i - 1]]
    start = events = 0
    while start < n:
        stop = start + 1
        while stop < n and y[0, order[stop]] == y[0, order[start]] and carry[stop]:
            stop += 1
        first, tied_weight = stop, 0.0
        for i in range(stop - 1, start - 1, -1):
            case = order[i]
            if y[1, case] > 0.5 and weight[case] > 0.0:
                first -= 1
                order[i], order[first] = order[first], case
                tied_weight += weight[case]
        for i in range(first, stop):
            numbers[0, events], numbers[1, events] = i, stop - 1
            numbers[2, events] = first - 1 if carry[first] else n
            share[events], mean_weight[events] = (i - first) / (stop - first), tied_weight / (stop - first)
            events += 1
        start = stop
    fill(mean_weight, events, padded(events), 0.0)
    return events


@routine
def _keep(values: Floats, kept: Floats, n: int) -> bool:
    """Copy them; returns whether they were there already."""
    same = 0
    for i in range(n):
        same += kept[i] == values[i]
        kept[i] = values[i]
    return same == n


@setup
def risk_sets(y: Floats, weight: Floats, n: int, rows: Floats) -> RiskSets:
    """From the rows of y: time, event and any stratum. A case of weight 0 has no event.

    The sets lie in `rows` (SET_ROWS, more than n). Those are zero, or as an earlier call left them, whose
    sets serve again if its data were the same.
    """
    numbers = rows[_INDICES:_WEIGHT].view(np.uint32).reshape((4, rows.shape[1]))
    is_same, events = _keep(weight, rows[_WEIGHT], n), numbers[0][n : n + 1]
    for t in range(len(y)):
        is_same &= _keep(y[t], rows[_OUTCOME + t], n)
    if not is_same:
        events[0] = _find_sets(y, weight, n, rows, numbers)
    places, last, before = numbers[0][: signed(events[0])], numbers[1], numbers[2]
    return RiskSets(numbers[3][:n], rows[_CARRY], places, last, before, rows[_SHARE], rows[_MEAN_WEIGHT])


@routine
def sum_over_risk_sets(sets: RiskSets, values: Floats, out: Floats) -> None:
    """For each row of `values`, which has a spare place and is overwritten, each event's sum."""
    n, last_row = len(sets.order), len(values) - 1
    for top in range(0, len(values), 4):  # four at a time, since each sum waits for the one before
        a, b = values[top], values[min(top + 1, last_row)]
        c, d = values[min(top + 2, last_row)], values[min(top + 3, last_row)]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for i in range(n):
            carry = sets.carry[i]
            sum_a, sum_b = sum_a * carry + a[i], sum_b * carry + b[i]
            sum_c, sum_d = sum_c * carry + c[i], sum_d * carry + d[i]
            a[i], b[i], c[i], d[i] = sum_a, sum_b, sum_c, sum_d
    for j in range(len(values)):
        running, sums = values[j], out[j]
        running[n] = 0.0
        for e in range(len(sets.places)):
            whole = running[sets.last[e]]
            sums[e] = whole + sets.share[e] * (running[sets.before[e]] - whole)


@routine
def sum_over_events(sets: RiskSets, values: Floats, out: Floats) -> None:
    """For each sorted case, the sum of `values` over the events at which it is at risk."""
    n = len(sets.order)
    fill(out, 0, n + 1, 0.0)
    for e in range(len(sets.places)):
        out[sets.last[e]] += (1.0 - sets.share[e]) * values[e]
        if sets.share[e]:
            out[sets.before[e]] += sets.share[e] * values[e]
    running = out[n] = 0.0
    for i in range(n - 1, -1, -1):
        out[i] = running = running + out[i]
        if not sets.carry[i]:
            running = 0.0
