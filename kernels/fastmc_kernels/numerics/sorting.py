"""Sorting donors by predicted mean, in linear time and without unpredictable branches.

Keys are dealt into as many buckets as there are keys, through a curve that flattens bell-shaped and
heavy-tailed samples alike. A crowded bucket is dealt again. Each key then lies within a few places
of its rank, which comparing it with its neighbours, eight at a time, gives exactly.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Floats, Indices, Matrix, inlined, routine, setup, signed
from fastmc_kernels.compiler.lanes import (
    WIDTH,
    first_of,
    highest,
    load,
    maximum,
    minimum,
    positions,
    splat,
    store,
    total,
    where,
    zero_rows,
)
from fastmc_kernels.numerics.linalg import mean_of

CROWDED = 2 * WIDTH
MARGIN = 3 * WIDTH  # infinite keys on both sides spare every loop its end tests

# The rows of Pool.keys. Each has MARGIN places before the first key.
SORTED, DEALT, WEIGHTS = range(3)
# The rows of Pool.numbers, which have no margin. Matching takes over the last two after the sort.
CASES, DEALT_CASES, SLOTS, STARTS, INNER_STARTS, PENDING = range(6)


class Pool(NamedTuple):
    keys: Matrix
    numbers: Annotated[Indices, 2]
    curve: Floats  # the centre and scale of the top-level buckets


@setup
def new_pool(n: int) -> Pool:
    keys = zero_rows(3, n + 2 * MARGIN)
    for i in range(MARGIN):
        keys[SORTED, i] = keys[DEALT, i] = -math.inf
    return Pool(keys, np.zeros((6, n + MARGIN), np.uint32), np.zeros(2))


@routine
def assign_buckets(
    keys: Floats, size: int, centre: float, scale: float, buckets: int, slots: Indices
) -> None:
    """The bucket of each key. Every operation is monotone, so rounding cannot reverse two keys."""
    half = 0.5 * buckets
    for i in range(0, size, WIDTH):
        distance = load(keys, i) - centre
        inward = half * (scale / (scale + abs(distance)))
        slot = where(distance < 0.0, inward, buckets - inward)
        store(slots, i, minimum(maximum(slot, 0.0), buckets - 1.0))


@routine
def _fit_curve(keys: Floats, size: int) -> tuple[float, float]:
    """The mean, and a multiple of the mean absolute deviation that is zero only for equal keys."""
    centre, sums = mean_of(keys, size), splat(0.0)
    for i in range(0, size, WIDTH):
        sums += first_of(abs(load(keys, i) - centre), size - i)
    return centre, 1.25 * total(sums) / size


@routine
def _deal(
    keys: Floats, cases: Indices, slots: Indices, starts: Indices, dealt: Floats, moved: Indices
) -> int:
    """A counting sort by slot. Bucket b begins at starts[b]; returns the size of the largest."""
    size = len(cases)
    for b in range(0, size + WIDTH, WIDTH):
        store(starts, b, 0.0)
    for i in range(size):
        starts[slots[i]] += 1
    largest = splat(0.0)
    for b in range(0, size, WIDTH):
        largest = maximum(largest, load(starts, b))
    end = 0
    for b in range(size + 1):
        starts[b] = end = end + starts[b]
    for i in range(size):
        slot = slots[i]
        starts[slot] = place = np.uint32(starts[slot] - 1)
        dealt[place], moved[place] = keys[i], cases[i]
    return int(highest(largest))


@inlined
def _queue_crowded(starts: Indices, size: int, offset: int, pending: Indices, waiting: int) -> int:
    for b in range(size):
        if starts[b + 1] > starts[b] + CROWDED:
            pending[waiting], pending[waiting + 1] = offset + starts[b], offset + starts[b + 1]
            waiting += 2
    return waiting


@routine
def _deal_crowded(pool: Pool, n: int) -> None:
    numbers = pool.numbers
    keys, cases, dealt = pool.keys[SORTED][MARGIN:], numbers[CASES], pool.keys[DEALT][MARGIN:]
    pending, slots, starts = numbers[PENDING], numbers[SLOTS], numbers[INNER_STARTS]
    waiting = _queue_crowded(numbers[STARTS], n, 0, pending, 0)
    while waiting:
        waiting -= 2
        first = signed(pending[waiting])
        size = pending[waiting + 1] - first
        part, moved = dealt[first:], numbers[DEALT_CASES][first:]
        centre, scale = _fit_curve(part, size)
        if scale > 0.0:
            for i in range(size):
                keys[i], cases[i] = part[i], moved[i]
            assign_buckets(keys, size, centre, scale, size, slots)
            if CROWDED < _deal(keys, cases[:size], slots, starts, part, moved) < size:
                waiting = _queue_crowded(starts, size, first, pending, waiting)


@routine
def sort_donors(keys: Floats, cases: Indices, pool: Pool) -> bool:
    """Sort one key per case into the pool's SORTED and CASES rows; False if a key is not finite."""
    n, numbers, slots = len(cases), pool.numbers, pool.numbers[SLOTS]
    centre, scale = _fit_curve(keys, n)
    if not math.isfinite(scale):
        return False
    pool.curve[0], pool.curve[1] = centre, scale if scale > 0.0 else 1.0
    dealt, ordered = pool.keys[DEALT][MARGIN:], pool.keys[SORTED][MARGIN:]
    assign_buckets(keys, n, centre, pool.curve[1], n, slots)
    largest = _deal(keys, cases, slots, numbers[STARTS], dealt, numbers[DEALT_CASES])
    if largest > CROWDED:
        _deal_crowded(pool, n)
    for i in range(n, n + MARGIN, WIDTH):
        store(dealt, i, math.inf)
        store(ordered, i, math.inf)

    reach = min(largest, CROWDED)
    for i in range(0, n, WIDTH):
        key, ahead, behind = load(dealt, i), positions(i), splat(0.0)
        for distance in range(1, reach):
            ahead = where(load(pool.keys, DEALT, MARGIN + i + distance) < key, ahead + 1.0, ahead)
            behind = where(load(pool.keys, DEALT, MARGIN + i - distance) > key, behind + 1.0, behind)
        store(slots, i, ahead - behind)
    for i in range(n):
        place = slots[i]
        ordered[place], numbers[CASES, place] = dealt[i], numbers[DEALT_CASES, i]
    return True
