"""A quick look at a data set before its chains run: how many sweeps they need, and whether some columns
may determine others.

It costs a few passes over at most `_SAMPLE` rows, so that every replication of a study gets it. Matrices
have one variable to a row, with NaN for a missing value.
"""

import math

import numpy as np

from fastmc_kernels.compiler.jit import Flags, Floats, Integers, inlined, kernel, routine, setup
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, splat, store, total, where, zero_rows
from fastmc_kernels.numerics.linalg import cholesky, dot, solve_lower, weighted_cross

MOST_ITERATIONS = 200
UNSURE = -1
SPARE_ROWS = 10
RIDGE = 1e-13
# The share of a column's variance that the others leave unexplained, where it is nearly their function.
NEAR = 0.02
_SUSPECT = 0.25  # the same by pairwise correlations, which are noisy
_SAMPLE = 2000
_TOLERATED = 0.01  # the share of a chain's start that may remain, averaged over all rows
_MIXING_ROWS = 48


def thinning(n: int) -> int:
    """The step between sampled rows. It is odd, so that alternating groups are both seen."""
    return -(-n // _SAMPLE) | 1


_thinning = inlined(thinning)


@setup
def _correlation(values: Floats, n: int) -> Floats:
    """Pairwise, of the first n cases of padded rows. A constant column is uncorrelated with the rest."""
    p = len(values)
    centred, seen, out, pairs = zero_rows(p, n), zero_rows(p, n), zero_rows(p, p), zero_rows(p, p)
    for j in range(p):
        sums = counts = splat(0.0)
        for i in range(0, n, WIDTH):
            value = load(values, j, i)
            is_seen = first_of(where(value == value, 1.0, 0.0), n - i)
            store(seen, j, i, is_seen)
            sums, counts = sums + where(is_seen > 0.0, value, 0.0), counts + is_seen
        mean = total(sums) / max(total(counts), 1.0)
        for i in range(0, n, WIDTH):
            store(centred, j, i, where(load(seen, j, i) > 0.0, load(values, j, i) - mean, 0.0))
    weighted_cross(centred, centred, None, n, out, 0, 0)
    weighted_cross(seen, seen, None, n, pairs, 0, 0)
    sd = np.empty(p)
    for j in range(p):
        sd[j] = math.sqrt(out[j, j] / max(pairs[j, j], 1.0)) + 1e-150
    for a in range(p):
        out[a, a] = 1.0
        for b in range(a + 1, p):
            out[a, b] = out[b, a] = out[a, b] / max(pairs[a, b], 1.0) / sd[a] / sd[b]
    return out


@setup
def _padded(values: Floats) -> Floats:
    out = zero_rows(len(values), values.shape[1])
    for j in range(len(values)):
        for i in range(values.shape[1]):
            out[j, i] = values[j, i]
    return out


@kernel
def correlation(values: Floats) -> Floats:
    """The pairwise correlations of (p, n) values."""
    return _correlation(_padded(values), values.shape[1])[:, : len(values)]


@setup
def _screening(sample: Floats, n: int) -> tuple[Floats, float, float]:
    p, complete, size = len(sample), zero_rows(len(sample), n + 1), 0
    for i in range(n):
        is_complete = True
        for j in range(p):
            complete[j, size] = sample[j, i]
            is_complete &= not math.isnan(sample[j, i])
        size += is_complete
    if size >= 2 * p + SPARE_ROWS:
        return _correlation(complete, size), RIDGE, 2 * NEAR
    return _correlation(sample, n), 0.01, _SUSPECT


@kernel
def screening(sample: Floats) -> tuple[Floats, float, float]:
    """The correlations by which to look for linear relations: of the complete rows, if there are enough.

    Also returns a floor for their eigenvalues, and the unexplained share below which a column is suspect.
    """
    matrix, floor, suspect = _screening(_padded(sample), sample.shape[1])
    return matrix[:, : len(sample)], floor, suspect


@setup
def _inverse(matrix: Floats, floor: float) -> Floats:
    """The inverse; or no rows, if an eigenvalue is not above `floor`."""
    p = len(matrix)
    factor, root, inverse = zero_rows(p + 1, p), zero_rows(p, p), zero_rows(p, p)
    if cholesky(matrix, p, -floor, 0.0, factor) < p:
        return inverse[:0]
    cholesky(matrix, p, 0.0, 0.0, factor)
    for a in range(p):
        root[a, a] = 1.0
        solve_lower(factor, p, root[a])
        for b in range(a + 1):
            inverse[a, b] = inverse[b, a] = dot(root[a], root[b], p)
    return inverse


@routine
def _sweeps_for(roots: Floats, share: float, at_least: int) -> int:
    """The sweeps after which the mean of (1 - root)^(2 sweeps), times `share`, is tolerated."""
    low, high = at_least, max(at_least, MOST_ITERATIONS)
    while low < high:
        sweeps = low if low == at_least else (low + high) // 2  # the least is nearly always enough
        remaining = 0.0
        for root in roots:
            remaining += (1.0 - root) ** (2 * sweeps)
        if remaining / len(roots) * share > _TOLERATED:
            low = sweeps + 1
        else:
            high = sweeps
    return low


@setup
def _rows_with_several_holes(sample: Floats, n: int) -> Integers:
    """There are none if the cases are too few to judge by."""
    rows, size = np.empty(n + 1, np.int64), 0
    if n >= 2 * len(sample):
        for i in range(n):
            holes = 0
            for j in range(len(sample)):
                holes += math.isnan(sample[j, i])
            rows[size] = i
            size += holes > 1
    return rows[:size]


@setup
def _needed_sweeps(precision: Floats, sample: Floats, n: int, rows: Integers, at_least: int) -> int:
    """Each chosen row's least eigenvalue is bracketed by bisection, until the brackets settle the answer."""
    p, step = len(sample), -(-len(rows) // _MIXING_ROWS)
    chosen, share = -(-len(rows) // step), len(rows) / n
    low, high, holes, scale = np.zeros(chosen), np.ones(chosen), np.empty(p + 1, np.int64), np.empty(p)
    block, factor = zero_rows(p, p), zero_rows(p + 1, p)
    for j in range(p):
        scale[j] = 1.0 / math.sqrt(precision[j, j])
    for _ in range(40):
        for r in range(chosen):
            size, middle = 0, 0.5 * (low[r] + high[r])
            for j in range(p):
                holes[size] = j
                size += math.isnan(sample[j, rows[r * step]])
            for a in range(size):
                for b in range(a, size):
                    block[a, b] = precision[holes[a], holes[b]] * scale[holes[a]] * scale[holes[b]]
            if cholesky(block, size, -middle, 0.0, factor) == size:
                low[r] = middle
            else:
                high[r] = middle
        if _sweeps_for(low, share, at_least) == _sweeps_for(high, share, at_least):
            break
    return _sweeps_for(low, share, at_least)


@kernel
def needed_sweeps(precision: Floats, sample: Floats, at_least: int) -> int:
    """How many sweeps a chain needs to forget its start, given the inverse of the sample's correlations.

    Within a row, holes that predict one another well move slowly. For normal data, a sweep keeps about
    (1 - r)^2 of the start, where r is the least eigenvalue of their precision matrix, scaled to a
    diagonal of 1.
    """
    n = sample.shape[1]
    rows = _rows_with_several_holes(sample, n)
    return _needed_sweeps(precision, sample, n, rows, at_least) if len(rows) else at_least


@setup
def _may_be_linear(sample: Floats, n: int, is_incomplete: Flags) -> bool:
    if len(sample) < 2:
        return False
    matrix, floor, suspect = _screening(sample, n)
    precision = _inverse(matrix, floor)
    for j in range(len(sample)):
        if is_incomplete[j] and (len(precision) == 0 or precision[j, j] * suspect > 0.999):
            return True
    return False


@routine
def _may_recode(values: Floats, observed: Flags, source: int, target: int, bounds: Floats) -> bool:
    """Whether each level of the source goes with one value of the target. `bounds` has a place for each."""
    for level in range(len(bounds)):
        bounds[level] = math.nan
    for i in range(values.shape[1]):
        if observed[source, i] and observed[target, i]:
            level = int(values[source, i])
            if not math.isnan(bounds[level]) and bounds[level] != values[target, i]:
                return False
            bounds[level] = values[target, i]
    return True


@routine
def _may_group(values: Floats, observed: Flags, source: int, target: int, low: Floats, high: Floats) -> bool:
    """Whether the target's levels cut the numeric source into ranges. Each has a place in low and high."""
    for level in range(len(low)):
        low[level], high[level] = math.inf, -math.inf
    for i in range(values.shape[1]):
        if observed[source, i] and observed[target, i]:
            own, value = int(values[target, i]), values[source, i]
            low[own], high[own] = min(low[own], value), max(high[own], value)
            for other in range(len(low)):
                if other != own and low[other] <= high[own] and low[own] <= high[other]:
                    return False
    return True


@routine
def _may_be_dummies(values: Floats, observed: Flags, a: int, b: int) -> bool:
    """Whether two binary columns have the same holes, and are never 1 together."""
    for i in range(values.shape[1]):
        if observed[a, i] != observed[b, i] or (observed[a, i] and values[a, i] + values[b, i] == 2.0):
            return False
    return True


@setup
def _may_be_recoded(values: Floats, observed: Flags, levels: Integers, is_incomplete: Flags) -> bool:
    for a in range(len(levels)):
        if not (is_incomplete[a] and levels[a]):
            continue
        low, high = np.empty(levels[a]), np.empty(levels[a])
        for b in range(len(levels)):
            if b == a or not is_incomplete[b]:
                continue
            if _may_recode(values, observed, a, b, low):
                return True
            if levels[b] == 0 and _may_group(values, observed, b, a, low, high):
                return True
            if levels[a] == levels[b] == 2 and _may_be_dummies(values, observed, a, b):
                return True
    return False


@setup
def survey(values: Floats, observed: Flags, levels: Integers, at_least: int) -> int:
    """The sweeps that (p, n) data need, or UNSURE if they need a search for columns that determine others.

    The tests here are necessary conditions of all that such a search can find.
    """
    p, step = len(values), _thinning(values.shape[1])
    n, size = -(-values.shape[1] // step), 0
    sample, is_incomplete, has_holes = zero_rows(p, n), np.zeros(p, np.bool_), np.zeros(p, np.bool_)
    for j in range(p):
        for is_observed in observed[j]:
            if not is_observed:
                is_incomplete[j] = True
                break
        if levels[j] <= 2:
            for i in range(n):
                sample[size, i] = values[j, i * step] if observed[j, i * step] else math.nan
            has_holes[size] = is_incomplete[j]
            size += 1
    sample = sample[:size]
    if _may_be_recoded(values, observed, levels, is_incomplete) or _may_be_linear(sample, n, has_holes):
        return UNSURE
    rows = _rows_with_several_holes(sample, n)
    if len(rows) == 0:
        return at_least
    precision = _inverse(_correlation(sample, n), 1.0 / MOST_ITERATIONS)
    return _needed_sweeps(precision, sample, n, rows, at_least) if len(precision) else UNSURE
