"""Forward selection of the columns that tell more than chance of an incomplete column or of its holes.

A column's gain is Pillai's trace: the sum of its squared canonical correlations with the target, given the
columns that were allowed for. With w rows in the column, q in the target and d degrees of freedom,
(gain / w) / ((q - gain) / (d - w)) is referred to F(w q, (d - w) q).
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.chained.seen import take_seen
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, kernel, routine, setup, unsigned
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, splat, store, total, where, zero_rows
from fastmc_kernels.numerics.f_test import f_test
from fastmc_kernels.numerics.linalg import dot, fill, remove_component
from fastmc_kernels.numerics.spans import extend_above

_FALSE_CHOICES = 0.05  # the chance that a search takes any column that is noise
_FALSE_SHARE = 0.05  # of the columns that the screening takes
_FALSE_REST = 0.01  # the chance that all the rest are taken, if they are noise
_ROWS_PER_COEFFICIENT = 3
ROUNDING = 1e-9  # the mean square that it may leave of a standardised row


class _Search(NamedTuple):
    """Padded rows of n cases: the target's up to starts[0], then candidate c's from starts[c]."""

    rows: Floats
    starts: Integers
    n: int
    gains: Floats
    p_values: Floats


@routine
def standardise(values: Floats, observed: Flags, level: float, row: Floats) -> tuple[float, float]:
    """A number, or its dummy for a level that is not NaN, with mean square 1 and zero for its holes.

    Returns the mean that it subtracts, and the scale by which it then multiplies.
    """
    n = len(values)
    take_seen(values, observed, level, math.nan, row)
    sums = counts = squares = splat(0.0)
    for i in range(0, n, WIDTH):
        own = load(row, i)
        sums, counts = sums + where(own == own, own, 0.0), counts + where(own == own, 1.0, 0.0)
    mean = total(sums) / max(total(counts), 1.0)
    for i in range(0, n, WIDTH):
        own = load(row, i)
        own = where(own == own, own - mean, 0.0)
        store(row, i, own)
        squares += own * own
    scale = 1 / (math.sqrt(total(squares) / n) + 1e-150)
    for i in range(0, n, WIDTH):
        store(row, i, load(row, i) * scale)
    return mean, scale


@kernel
def standardised_rows(values: Floats, observed: Flags, owners: Integers, levels: Floats) -> Floats:
    """Row r is column owners[r], standardised with levels[r]."""
    design = zero_rows(len(owners), values.shape[1])
    for r in range(len(owners)):
        standardise(values[owners[r]], observed[owners[r]], levels[r], design[r])
    return design


@routine
def add_to_basis(basis: Floats, rank: int, row: Floats, n: int) -> int:
    """Add a standardised row's new part, if any, to `rank` orthonormal rows; returns the new rank."""
    for i in range(0, n, WIDTH):
        store(basis, rank, i, first_of(load(row, i), n - i))
    return rank + extend_above(basis, rank, n, ROUNDING * n, None)


@setup
def _basis(rows: Floats, start: int, stop: int, n: int) -> tuple[Floats, int]:
    basis, rank = zero_rows(stop - start, n), 0
    for r in range(start, stop):
        rank = add_to_basis(basis, rank, rows[r], n)
    return basis, rank


@setup
def _allow_for(search: _Search, rows: Floats, start: int, stop: int) -> int:
    """Take these rows out of all the search's; returns the degrees of freedom that it costs."""
    basis, rank = _basis(rows, start, stop, search.n)
    for r in range(len(search.rows)):
        for k in range(rank):
            remove_component(basis[k], search.rows[r], search.n)
    return rank


@routine
def _gain(rows: Floats, start: int, stop: int, target: Floats, outcomes: int, n: int) -> float:
    """Of orthogonal rows, for a target whose rows are orthogonal with mean square 1."""
    gain = 0.0
    for r in range(start, stop):
        length = dot(rows[r], rows[r], n)
        if length > ROUNDING * n:
            for k in range(outcomes):
                gain += dot(rows[r], target[k], n) ** 2 / (length * n)
    return gain


@routine
def _p_value(gain: float, width: int, outcomes: int, df: int) -> float:
    return f_test(gain, max(outcomes - gain, 1e-12), 1.0 * width * outcomes, 1.0 * (df - width) * outcomes)


@setup
def _test_each(search: _Search, df: int) -> None:
    rows, starts, n = search.rows, search.starts, search.n
    target, outcomes = _basis(rows, 0, starts[0], n)
    for c in range(len(search.gains)):
        width = starts[c + 1] - starts[c]
        if width == 1:
            search.gains[c] = _gain(rows, starts[c], starts[c + 1], target, outcomes, n)
        else:
            basis, rank = _basis(rows, starts[c], starts[c + 1], n)
            search.gains[c] = _gain(basis, 0, rank, target, outcomes, n)
        search.p_values[c] = _p_value(search.gains[c], width, outcomes, df)


@setup
def _test_the_rest(search: _Search, df: int) -> float:
    target, outcomes = _basis(search.rows, 0, search.starts[0], search.n)
    basis, rank = _basis(search.rows, search.starts[0], len(search.rows), search.n)
    return _p_value(_gain(basis, 0, rank, target, outcomes, search.n), rank, outcomes, df)


@routine
def _tells_more(search: _Search, a: int, b: int) -> bool:
    """What differs by rounding alone is a tie, which the earlier column wins."""
    own, other = np.float32(search.p_values[a]), np.float32(search.p_values[b])
    return bool(own < other or (own == other and search.gains[a] > search.gains[b] + 1e-9))


@setup
def _screened(search: _Search) -> Integers:
    """Those that pass Benjamini and Hochberg's rule, the most telling first."""
    order, size, passed = np.empty(len(search.gains), np.int64), 0, 0
    for c in range(len(order)):
        if search.p_values[c] <= _FALSE_SHARE:
            place = size
            while place > 0 and _tells_more(search, c, order[place - 1]):
                order[place] = order[place - 1]
                place -= 1
            order[place] = c
            size += 1
    for place in range(size):
        if search.p_values[order[place]] <= _FALSE_SHARE * (place + 1) / len(order):
            passed = place + 1
    return order[:passed]


@setup
def _select(search: _Search, df: int, room: int) -> Flags:
    """The candidates that tell more than chance, with at most `room` rows."""
    starts, count = search.starts, len(search.gains)
    chosen, all_fit = np.zeros(count, np.bool_), starts[count] - starts[0] <= room
    _test_each(search, df)
    # One that the others make redundant is still needed in the rows where those are missing.
    screened = _screened(search)
    while True:
        best = -1
        for c in range(count):
            is_open = not chosen[c] and starts[c + 1] - starts[c] <= room
            is_telling = search.p_values[c] <= _FALSE_CHOICES / count
            if is_open and is_telling and (best < 0 or _tells_more(search, c, best)):
                best = c
        if best < 0:
            break
        chosen[best] = True
        room -= starts[best + 1] - starts[best]
        df -= _allow_for(search, search.rows, starts[best], starts[best + 1])
        _test_each(search, df)
    for c in screened:
        if not chosen[c] and starts[c + 1] - starts[c] <= room:
            chosen[c] = True
            room -= starts[c + 1] - starts[c]
            if all_fit:
                df -= _allow_for(search, search.rows, starts[c], starts[c + 1])
    if all_fit and _test_the_rest(search, df) < _FALSE_REST:
        for c in range(count):
            chosen[c] = True
    return chosen


@routine
def take_cases(row: Floats, cases: Flags, out: Floats) -> None:
    """Each value is written, and kept only if it belongs, which spares a branch."""
    size, end = 0, len(cases)
    while end and not cases[end - 1]:
        end -= 1
    for i in range(end):
        out[unsigned(size)] = row[i]
        size += cases[i]


@routine
def _is_seen_in_holes(observed: Flags, c: int, j: int) -> bool:
    for i in range(observed.shape[1]):  # noqa: SIM110
        if observed[c, i] and not observed[j, i]:
            return True
    return False


@setup
def _choose_for(
    design: Floats, owners: Integers, observed: Flags, j: int, of_holes: bool, is_own: Flags, chosen: Flags
) -> None:
    cases, seen = np.ones(observed.shape[1], np.bool_) if of_holes else observed[j].copy(), 0
    for is_observed in observed[j]:
        seen += is_observed
    n, room, given, taken = len(cases) if of_holes else seen, seen // _ROWS_PER_COEFFICIENT, 1, 0
    # The design's rows that the search takes, and where each candidate starts among them.
    sources, starts = np.zeros(len(owners) + 1, np.int64), np.empty(len(owners) + 1, np.int64)
    size, count = int(of_holes), 0
    for r, owner in enumerate(owners):
        room -= is_own[owner] or chosen[owner]
        given += (is_own[owner] or chosen[owner]) and owner != j
        taken += chosen[owner]
        if owner == j and not of_holes:
            sources[size] = r
            size += 1
    for r, owner in enumerate(owners):
        if not (is_own[owner] or chosen[owner]) and _is_seen_in_holes(observed, owner, j):
            if r == 0 or owners[r - 1] != owner:
                starts[count] = size
                count += 1
            sources[size] = r
            size += 1
    if count == 0 or n == 0:
        return
    starts[count] = size
    search = _Search(zero_rows(size, n), starts, n, np.empty(count), np.empty(count))
    for place in range(size):
        take_cases(design[sources[place]], cases, search.rows[place])
    if of_holes:
        for i in range(n):
            search.rows[0, i] = 1.0 - observed[j, i]
    known, given = zero_rows(given, n), 1
    fill(known[0], 0, n, 1.0)
    for r, owner in enumerate(owners):
        if (is_own[owner] or chosen[owner]) and owner != j:
            take_cases(design[r], cases, known[given])
            given += 1
    df = n - _allow_for(search, known, 0, given)
    for c, is_chosen in enumerate(_select(search, df, max(room, 0 if taken else 1))):
        chosen[owners[sources[starts[c]]]] = is_chosen


@kernel
def choose_helpers(
    design: Floats, owners: Integers, observed: Flags, j: int, is_own: Flags, chosen: Flags
) -> None:
    """Mark in `chosen` the columns that tell of column j, and then those that tell of its holes.

    `design` has the `standardised_rows` of the candidates, and of the columns that `is_own` marks.
    """
    for of_holes in (False, True):
        _choose_for(design, owners, observed, j, of_holes, is_own, chosen)
