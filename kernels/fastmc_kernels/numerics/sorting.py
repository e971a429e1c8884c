"""Sorting numbers, such as donors' predicted means, without unpredictable branches.

Each key is rounded, and gives its last bits to the number of its case. A sorting network puts these *tags* in
order, so nothing else has to move. Then the keys are fetched, and the few that rounding confused are moved.
Few keys get tags of 32 bits. Many get 64 bits, and are first dealt into small buckets.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Floats, Indices, Matrix, inlined, routine, setup, signed, unsigned
from fastmc_kernels.compiler.lanes import (
    WIDTH,
    Lanes,
    add_bits,
    and_bits,
    count,
    first_of,
    floor,
    highest,
    load,
    maximum,
    minimum,
    positions,
    splat,
    step_if,
    store,
    subtract_bits,
    total,
    where,
    zero_rows,
)
from fastmc_kernels.compiler.networks import LONG_BLOCK, SHORT_BLOCK, sort_blocks

MARGIN = 3 * WIDTH  # infinite keys on both sides spare every loop its end tests
_MOST_SHORT = 4096
_LEAST_SHORT, _LAST_SHORT = -(2.0**31), 2.0**31 - 1.0
_BUCKET, _MOST_BUCKETS = 16, 2048  # the mean number of keys in one, while they all stay in the cache
_WHOLE = 2.0**52  # added to a whole number, it leaves that number in the last bits
_TINY = 1e-300  # keeps the tags of zero from being denormal, which a process may read as zero
_MOVES = 8  # for each key, beyond which the tags were too coarse

# The rows of Pool.keys. SORTED has MARGIN places before the first key, and SPARE is free after the sort.
SORTED, SPARE = range(2)
# The rows of Pool.numbers. All but the first are free after the sort.
CASES, _SLOTS, _STARTS, _EVERY = range(4)
_NUMBER_ROWS = 6  # as matching needs


class Pool(NamedTuple):
    keys: Matrix
    numbers: Annotated[Indices, 2]


@setup
def new_pool(n: int) -> Pool:
    keys = zero_rows(2, MARGIN + n + LONG_BLOCK + WIDTH)
    for i in range(MARGIN):
        keys[SORTED, i] = -math.inf
    return Pool(keys, zero_rows(_NUMBER_ROWS, (n + SHORT_BLOCK + WIDTH) // 2).view(np.uint32))


@inlined
def _extremes(keys: Floats, n: int) -> tuple[float, float]:
    """The least and the greatest; the latter is NaN if a key is not finite."""
    last = (n - 1) & -WIDTH
    low = high = other_low = other_high = where(positions(last) < n, load(keys, last), keys[0])
    nothing = other_nothing = 0.0 * low
    for i in range(0, last, 2 * WIDTH):  # two packs at once, for each step waits on the one before
        key, other = load(keys, i), load(keys, min(i + WIDTH, last - WIDTH))
        low, high, nothing = minimum(low, key), maximum(high, key), nothing + 0.0 * key
        other_low, other_high = minimum(other_low, other), maximum(other_high, other)
        other_nothing += 0.0 * other
    return -highest(-minimum(low, other_low)), highest(maximum(high, other_high)) + total(
        nothing + other_nothing
    )


@inlined
def _order_by_short_tags(keys: Floats, n: int, cases: Indices, spacing: int, pool: Pool) -> bool:
    """A tag is the key's slot in their range times `spacing`, with the case below it."""
    of_all, tags, size = pool.numbers[_SLOTS], pool.numbers[CASES], len(cases)
    low, high = _extremes(keys, n)
    if not high - low < math.inf:
        return False
    scale = (2.0**32 / spacing - 0.5) / (high - low + 1e-290)
    case = spacing - 1.0 + _LEAST_SHORT - positions(0)
    for i in range(0, n, WIDTH):
        store(of_all, i, floor((load(keys, i) - low) * scale) * spacing + case)
        case -= WIDTH
    for i in range(size & -WIDTH, (size + SHORT_BLOCK - 1) & -SHORT_BLOCK, WIDTH):
        store(tags, i, _LAST_SHORT)
    for i in range(size):
        tags[i] = of_all[cases[i]]
    sort_blocks(tags, size)
    ordered = pool.keys[SORTED][MARGIN:]
    for i in range(size):
        tags[i] = own = np.uint32(~tags[i] & (spacing - 1))
        ordered[i] = keys[own]
    return True


@inlined
def _as_bits(whole: Lanes) -> Lanes:
    return subtract_bits(whole + _WHOLE, _WHOLE)


@inlined
def _by_sign(key: Lanes, case: Lanes, spacing: int) -> Lanes:
    """The last bits that put equal keys in the reverse order of their cases; or the case, from those."""
    return where(key > 0.0, spacing - 1.0 - case, case)


@inlined
def _quantiles(keys: Floats, n: int, sample: Floats) -> tuple[float, float, float]:
    """A sample's median, and the distances from it to the lowest and the highest eighth."""
    for i in range(LONG_BLOCK):
        sample[i] = keys[i * n // LONG_BLOCK]
    sort_blocks(sample, LONG_BLOCK)
    centre = sample[LONG_BLOCK // 2]
    return centre, centre - sample[LONG_BLOCK // 8], sample[LONG_BLOCK - LONG_BLOCK // 8] - centre


@inlined
def _bucket(distance: Lanes, below: float, above: float, half: int) -> Lanes:
    """There are `half` on each side of the centre. They widen outward, which suits heavy tails too.

    Every operation is monotone.
    """
    scale = where(distance > 0.0, above + _TINY, below + _TINY)
    inward = floor(minimum(half * (scale / (scale + abs(distance))), half - 1.0))
    return where(distance > 0.0, 2.0 * half - 1.0 - inward, inward)


@inlined
def _deal(tags: Floats, cases: Indices, slots: Indices, starts: Indices, out: Floats) -> None:
    """A counting sort. `starts` has a place for each bucket, and one more."""
    for b in range(len(starts)):
        starts[b] = 0
    for case in cases:
        starts[slots[case]] += 1
    end = 0
    for b in range(len(starts)):
        starts[b] = end = end + signed(starts[b])
    for case in cases:
        starts[slots[case]] = place = np.uint32(starts[slots[case]] - 1)
        out[place] = tags[case]


@inlined
def _first_descent(keys: Floats, start: int, stop: int) -> int:
    """The first pack in which a key exceeds the next; at least `stop` if there is none."""
    while start < stop and not count(load(keys, start) > load(keys, start + 1)):
        start += WIDTH
    return start


@inlined
def _sort_buckets(tags: Floats, starts: Indices, firsts: Indices) -> None:
    """Neighbours share a block. What else a block covers is greater, so sorting it along does no harm."""
    groups, first = 0, -LONG_BLOCK - 1
    for b in range(len(starts) - 1):
        is_new = starts[b + 1] > first + LONG_BLOCK
        firsts[groups] = starts[b]
        groups, first = groups + is_new, first + step_if(is_new, starts[b] - first)
    firsts[groups] = starts[-1]
    for turn in range(2):  # a block would wait for the one that it overlaps
        for g in range(turn, groups, 2):
            group, size = tags[firsts[g] :], signed(firsts[g + 1] - firsts[g])
            if size <= LONG_BLOCK or _first_descent(group, 0, size) < size:  # ties are dealt in order
                sort_blocks(group, size)


@routine
def _order_by_long_tags(keys: Floats, n: int, cases: Indices, spacing: int, pool: Pool) -> bool:
    """A tag is the key itself, with the case in its last bits."""
    of_all, tags, size = pool.keys[SPARE], pool.keys[SORTED][MARGIN:], len(cases)
    mask, half = _as_bits(splat(spacing - 1)), min(size // _BUCKET, _MOST_BUCKETS) // 2 + 1
    slots, starts, order = pool.numbers[_SLOTS], pool.numbers[_STARTS][: 2 * half + 1], pool.numbers[CASES]
    (centre, below, above), case, nothing = _quantiles(keys, n, tags), positions(0), splat(0.0)
    for i in range(0, n, WIDTH):
        key = first_of(load(keys, i), n - i) + _TINY
        rounded = subtract_bits(key, and_bits(key, mask))
        store(of_all, i, add_bits(rounded, _as_bits(_by_sign(key, case, spacing))))
        store(slots, i, _bucket(rounded - centre, below, above, half))
        case, nothing = case + WIDTH, nothing + 0.0 * key
    if total(nothing) != 0.0:
        return False
    for i in range(size, size + LONG_BLOCK, WIDTH):
        store(tags, i, math.inf)
    _deal(of_all, cases, slots, starts, tags)
    _sort_buckets(tags, starts, slots)
    for i in range(0, size, WIDTH):
        tag = load(tags, i)
        store(order, i, _by_sign(tag, add_bits(and_bits(tag, mask), _WHOLE) - _WHOLE, spacing))
    for i in range(size):
        tags[i] = keys[order[i]]
    return True


@routine
def _insert(keys: Floats, cases: Indices, start: int, stop: int, gap: int) -> int:
    """Insertion sort of these keys among those a multiple of `gap` before them; returns the moves."""
    moves = 0
    for i in range(start, stop):
        key, case, place = keys[i], cases[i], i
        while place >= gap:
            before = unsigned(place - gap)
            if keys[before] < key or (keys[before] == key and cases[before] > case):
                break
            keys[place], cases[place] = keys[before], cases[before]
            place, moves = place - gap, moves + 1
        keys[place], cases[place] = key, case
    return moves


@inlined
def _settle(keys: Floats, cases: Indices, size: int) -> bool:
    """Finish sorting keys that are nearly in order; False if they are not."""
    moves, i = 0, _first_descent(keys, 0, size)
    while i < size and moves <= _MOVES * size:
        moves += _insert(keys, cases, i + 1, min(i + 1 + WIDTH, size), 1)
        i = _first_descent(keys, i + WIDTH, size)
    return i >= size


@routine
def sort_donors(keys: Floats, cases: Indices, pool: Pool) -> bool:
    """Sort keys[cases] into the pool's SORTED row, and the cases into CASES. These must ascend.

    Equal keys come in the reverse of their order. False if any key up to the last case is not finite.
    """
    ordered, order, size = pool.keys[SORTED][MARGIN:], pool.numbers[CASES], len(cases)
    for i in range(size, size + MARGIN, WIDTH):
        store(ordered, i, math.inf)
    if size == 0:
        return True
    n, spacing = signed(cases[size - 1]) + 1, 64
    while spacing < n:
        spacing *= 2
    is_short = n <= _MOST_SHORT
    if is_short and _order_by_short_tags(keys, n, cases, spacing, pool) and _settle(ordered, order, size):
        return True
    if not _order_by_long_tags(keys, n, cases, spacing, pool):
        return False
    if not _settle(ordered, order, size):  # they differ only in their last bits: Shell's (1959) sort
        gap = size
        while gap > 1:
            gap = gap // 3 + 1
            _insert(ordered, order, gap, size, gap)
    return True


@inlined
def sort_keys(keys: Floats, n: int, pool: Pool) -> bool:
    """`sort_donors` for all of the first n keys."""
    cases = pool.numbers[_EVERY][:n]
    for i in range(n):
        cases[i] = i
    return sort_donors(keys, cases, pool)
