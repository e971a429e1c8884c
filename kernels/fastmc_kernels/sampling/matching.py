"""Predictive mean matching: one of the k nearest donors, chosen uniformly.

Donors that tie at the k-th distance share the places left, anew for each recipient. More than k
tied donors are drawn with Bayesian-bootstrap weights (Rubin 1981), which carry the donors' own
sampling error into the imputations.
"""

import math

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import (
    Floats,
    Generator,
    Indices,
    Integers,
    inlined,
    routine,
    signed,
    unsigned,
)
from fastmc_kernels.compiler.lanes import WIDTH, count, load, minimum, splat, step_if, store, where, zero_row
from fastmc_kernels.numerics.checks import MOST_ROWS, check_finite
from fastmc_kernels.numerics.sorting import (
    CASES,
    MARGIN,
    SLOTS,
    SORTED,
    STARTS,
    WEIGHTS,
    Pool,
    new_pool,
    sort_keys,
)
from fastmc_kernels.sampling.truncated import random_index

_RUN_START, _RUN_END = SLOTS, STARTS
_MOST_PARTS = 2 * WIDTH  # so that rounding their size up stays within the margin
_TOGETHER = 256  # recipients, whose donors stay in the cache from the search to the draw


@inlined
def _giving_way(keys: Floats, later: Floats, first: int, target: float) -> int:
    return count(target - load(keys, first) > load(later, first) - target)


@inlined
def _nearest_windows(keys: Floats, n: int, targets: Floats, size: int, k: int, out: Indices) -> None:
    """Where in `keys` the k nearest of each target begin.

    Key i gives way to key i + k for as long as that one is nearer, so those i are counted. It surely does if
    both are below the target. Such pairs are sought among evenly spaced keys, for eight targets at once, and
    then by bisections that advance in step. Only the next few keys need their distances.
    """
    later, places, enough = keys[k:], n - k, 2 * WIDTH - min(k, WIDTH)
    parts = min(places // enough + 1, _MOST_PARTS)
    left = (places + parts - 1) // parts
    for i in range(0, size, WIDTH):
        pack, start = load(targets, i), splat(MARGIN)
        for part in range(1, parts):
            start = where(later[unsigned(MARGIN + part * left - 1)] < pack, start + left, start)
        store(out, i, minimum(start, MARGIN + places - left))
    while left > enough:
        half = left >> 1
        for i in range(size):
            out[i] += step_if(later[unsigned(out[i] + half - 1)] < targets[i], half)
        left -= half
    for i in range(size):
        target, first, giving_way = targets[i], signed(out[i]), 2 * WIDTH
        while giving_way == 2 * WIDTH:
            giving_way = _giving_way(keys, later, first, target)
            giving_way += _giving_way(keys, later, first + WIDTH, target)
            first += giving_way
        out[i] = first


@routine
def _prepare_ties(rng: Generator, pool: Pool, n: int) -> None:
    """Mark the runs of equal keys, and draw cumulative bootstrap weights."""
    keys, weights, numbers = pool.keys[SORTED], pool.keys[WEIGHTS], pool.numbers
    start, end = 0, n
    for i in range(n):
        weights[i + 1] = weights[i] + rng.standard_exponential()
        back = n - 1 - i
        start = start if keys[MARGIN + i] == keys[MARGIN + i - 1] else i
        end = end if keys[MARGIN + back] == keys[MARGIN + back + 1] else back + 1
        numbers[_RUN_START, i], numbers[_RUN_END, back] = start, end


@routine
def _break_tie(rng: Generator, pool: Pool, target: float, first: int, k: int, chosen: int) -> int:
    """If `chosen` is at the k-th distance, draw again from all the donors that are."""
    keys, weights, numbers = pool.keys[SORTED][MARGIN:], pool.keys[WEIGHTS], pool.numbers
    last = first + k - 1
    distance = max(target - keys[first], keys[last] - target)
    right = last + 1 if keys[last + 1] - target == distance else last
    a, b = signed(numbers[_RUN_START, first]), signed(numbers[_RUN_END, first])
    c, d = signed(numbers[_RUN_START, right]), signed(numbers[_RUN_END, right])
    if target - keys[first] != distance:
        a = b = 0
    if keys[right] - target != distance or (a, b) == (c, d):
        c = d = 0
    if not (a <= chosen < b or c <= chosen < d):
        return chosen
    if b - a + d - c <= k:
        place = a + random_index(rng, b - a + d - c)
        return place if place < b else place - b + c

    mass = weights[b] - weights[a]
    point = rng.random() * (mass + weights[d] - weights[c])
    if point >= mass and d > c:
        point, a, b = point - mass, c, d
    point += weights[a]
    size = b - a
    while size > 1:
        half = size >> 1
        a += step_if(weights[unsigned(a + half)] <= point, half)
        size -= half
    return a


@routine
def match_sorted(
    rng: Generator, pool: Pool, n: int, targets: Floats, size: int, k: int, out: Indices
) -> None:
    """For each finite target, the case of one of its k nearest among the pool's n sorted donors."""
    k = min(k, n)
    keys = pool.keys[SORTED]
    ties_prepared = False
    for start in range(0, size, _TOGETHER):
        some, places, many = targets[start:], out[start:], min(size - start, _TOGETHER)
        _nearest_windows(keys, n, some, many, k, places)
        for i in range(many):
            target, first = some[i], signed(places[i])
            chosen = first - MARGIN + random_index(rng, k)
            after = keys[unsigned(first + k)]
            lowest = keys[unsigned(first)]
            tied = (keys[unsigned(first - 1)] == lowest) | (after == keys[unsigned(first + k - 1)])
            if tied | (after - target == target - lowest):
                if not ties_prepared:
                    _prepare_ties(rng, pool, n)
                    ties_prepared = True
                chosen = _break_tie(rng, pool, target, first - MARGIN, k, chosen)
            places[i] = chosen
    for i in range(size):  # apart from the draws, so that many can wait for memory at once
        out[i] = pool.numbers[CASES, out[i]]


@checked_kernel()
def match_donors(rng: Generator, donors: Floats, recipients: Floats, k: int) -> Integers:
    """For each recipient's predicted mean, the index of one of the k donors with the nearest ones.

    Neither vector need be sorted. k is capped at the number of donors. Each call is one imputation,
    with bootstrap weights of its own for tied donors.
    """
    n, size = len(donors), len(recipients)
    if not 0 < n <= MOST_ROWS:
        raise ValueError("there must be at least one donor, and at most 2**30")
    if k < 1:
        raise ValueError("k must be at least 1")
    check_finite(donors)
    check_finite(recipients)
    keys, targets, largest = zero_row(n), zero_row(size), 0.0
    for i in range(n):
        keys[i] = donors[i]
        largest = max(largest, abs(keys[i]))
    for i in range(size):
        targets[i] = recipients[i]
        largest = max(largest, abs(targets[i]))
    if largest > math.ldexp(1.0, 990):
        raise ValueError("predicted means must be smaller than 1e298 in size")
    pool, chosen = new_pool(n), np.empty(size + WIDTH, np.uint32)
    sort_keys(keys, n, pool)
    match_sorted(rng, pool, n, targets, size, signed(k), chosen)
    return chosen[:size].astype(np.int64)
