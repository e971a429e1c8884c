"""Predictive mean matching: one of the k nearest donors, chosen uniformly.

Donors that tie at the k-th distance share the places left, anew for each recipient. More than k
tied donors are drawn with Bayesian-bootstrap weights (Rubin 1981), which carry the donors' own
sampling error into the imputations. Those weights are never drawn: Polya's urn gives the same law.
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
    SORTED,
    Pool,
    new_pool,
    sort_keys,
)
from fastmc_kernels.sampling.truncated import random_index

# Rows of Pool.numbers: each donor's run of equal keys, where each run begins, and the runs' urns.
_RUN, _RUN_START, _URNS, _URN_START, _URN_END = range(CASES + 1, CASES + 6)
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
def _number_runs(pool: Pool, n: int) -> int:
    keys, runs, starts, run = pool.keys[SORTED], pool.numbers[_RUN], pool.numbers[_RUN_START], 0
    starts[0] = 0
    for i in range(n):
        runs[i], starts[unsigned(run + 1)] = run, i + 1
        run += keys[MARGIN + i] != keys[MARGIN + i + 1]
    return run


@routine
def _either_side(rng: Generator, pool: Pool, left: int, right: int, chosen: int) -> int:
    """Two donors are equally far away. If `chosen` is in the run of one, both runs get their share."""
    runs, starts = pool.numbers[_RUN], pool.numbers[_RUN_START]
    if runs[chosen] != runs[left] and runs[chosen] != runs[right]:
        return chosen
    below = signed(starts[runs[left] + 1] - starts[runs[left]])
    above = signed(starts[runs[right] + 1] - starts[runs[right]])
    return left if random_index(rng, below + above) < below else right


@routine
def _draw_within_runs(rng: Generator, pool: Pool, many: int, k: int, places: Indices) -> None:
    """Draw again from each place's run. One of more than k donors gains a copy of each that is drawn."""
    runs, starts, urns = pool.numbers[_RUN], pool.numbers[_RUN_START], pool.numbers[_URNS]
    firsts, ends = pool.numbers[_URN_START], pool.numbers[_URN_END]
    for run in range(many):
        ends[run] = 0
    for i in range(len(places)):
        places[i] = run = runs[places[i]]
        ends[run] += 1
    used = 0
    for run in range(many):
        firsts[run], ends[run], used = used, used, used + signed(ends[run])
    for i in range(len(places)):
        run = places[i]
        start, first, end = signed(starts[run]), signed(firsts[run]), signed(ends[run])
        donors = signed(starts[run + 1]) - start
        ball = random_index(rng, donors + step_if(donors > k, end - first))
        copied = signed(urns[unsigned(first + max(ball - donors, 0))])
        places[i] = urns[unsigned(end)] = start + ball + step_if(ball >= donors, copied - start - ball)
        ends[run] = end + 1


@routine
def match_sorted(
    rng: Generator, pool: Pool, n: int, targets: Floats, size: int, k: int, out: Indices
) -> None:
    """For each finite target, the case of one of its k nearest among the pool's n sorted donors.

    The pool must have room for as many keys as there are targets.
    """
    k, keys, equal = min(k, n), pool.keys[SORTED], 0
    for i in range(MARGIN, MARGIN + n, WIDTH):
        equal += count(load(keys, i + 1) - load(keys, i) == 0.0)  # the margin's differences are NaN
    runs = _number_runs(pool, n) if equal else 0
    for start in range(0, size, _TOGETHER):
        some, places, many = targets[start:], out[start:], min(size - start, _TOGETHER)
        _nearest_windows(keys, n, some, many, k, places)
        for i in range(many):
            first = signed(places[i]) - MARGIN
            chosen, reach = first + random_index(rng, k), some[i] - keys[places[i]]
            if keys[unsigned(places[i] + k)] - some[i] == reach and reach > 0.0:
                runs = runs or _number_runs(pool, n)
                chosen = _either_side(rng, pool, first, first + k, chosen)
            places[i] = chosen
    if equal:
        _draw_within_runs(rng, pool, runs, k, out[:size])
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
    pool, chosen = new_pool(max(n, size)), np.empty(size + WIDTH, np.uint32)
    sort_keys(keys, n, pool)
    match_sorted(rng, pool, n, targets, size, signed(k), chosen)
    return chosen[:size].astype(np.int64)
