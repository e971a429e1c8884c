"""How many sweeps the holes of one row need to forget their random start."""

import math

import numpy as np

from fastmc_kernels.compiler.jit import Floats, Integers, kernel, routine, setup
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.numerics.linalg import cholesky
from fastmc_kernels.numerics.thinning import sampled_rows

MOST_ITERATIONS = 200
_MIXING_ROWS = 48


@routine
def _sweeps_for(roots: Floats, tolerated: float, at_least: int) -> int:
    """The sweeps after which the mean of (1 - root)^(2 sweeps) is tolerated."""
    low, high = at_least, max(at_least, MOST_ITERATIONS)
    while low < high:
        sweeps = low if low == at_least else (low + high) // 2  # the least is nearly always enough
        remaining = 0.0
        for root in roots:
            remaining += (1.0 - root) ** (2 * sweeps)
        if remaining / len(roots) > tolerated:
            low = sweeps + 1
        else:
            high = sweeps
    return low


@setup
def _rows_with_several_blocks(sample: Floats, n: int, blocks: Integers) -> Integers:
    """Those with holes in more than one block."""
    rows, size = np.empty(n + 1, np.int64), 0
    for i in range(n):
        last, several = -1, False
        for j in range(len(sample)):
            if math.isnan(sample[j, i]):
                several |= last >= 0 and blocks[j] != last
                last = blocks[j]
        rows[size] = i
        size += several
    return rows[:size]


@setup
def sweeps_by_bisection(
    precision: Floats, sample: Floats, n: int, blocks: Integers, cases: int, at_least: int
) -> int:
    """Each chosen row's least eigenvalue is bracketed, until the brackets settle the answer."""
    rows = _rows_with_several_blocks(sample, n, blocks)
    if len(rows) == 0:
        return at_least
    p, picks = len(sample), sampled_rows(len(rows), _MIXING_ROWS)
    chosen = len(picks)
    # What remains of the start, averaged over all rows, must be small beside a standard error.
    tolerated = min(0.01, 0.1 / math.sqrt(cases)) * n / len(rows)
    low, high, holes = np.zeros(chosen), np.ones(chosen), np.empty(p + 1, np.int64)
    shifted, factor = zero_rows(p, p), zero_rows(p + 1, p)
    for _ in range(40):
        for r in range(chosen):
            size, middle = 0, 0.5 * (low[r] + high[r])
            for j in range(p):
                holes[size] = j
                size += math.isnan(sample[j, rows[picks[r]]])
            for a in range(size):
                for b in range(a, size):
                    share = 1.0 - middle if blocks[holes[a]] == blocks[holes[b]] else 1.0
                    shifted[a, b] = share * precision[holes[a], holes[b]]
            if cholesky(shifted, size, 0.0, 0.0, factor) == size:
                low[r] = middle
            else:
                high[r] = middle
        if _sweeps_for(low, tolerated, at_least) == _sweeps_for(high, tolerated, at_least):
            break
    return _sweeps_for(low, tolerated, at_least)


@kernel
def needed_sweeps(precision: Floats, sample: Floats, blocks: Integers, cases: int, at_least: int) -> int:
    """The sweeps for so many cases, from a sample with NaN for its holes and the inverse of its correlations.

    Variables with the same number in `blocks` are drawn together. Within a row, blocks that predict one
    another well move slowly. For normal data, a sweep keeps about (1 - r)^2 of the start, where r is the
    least eigenvalue of the holes' precision matrix, relative to its diagonal blocks.
    """
    n = sample.shape[1]
    if n < 2 * len(sample):  # too few to judge by
        return at_least
    return sweeps_by_bisection(precision, sample, n, blocks, cases, at_least)
