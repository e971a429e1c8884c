"""How much a column and its square tell of where another column is missing.

The evidence is the score statistic for the two terms in a logit of the holes, among the cases that have the
column. With orthogonal terms u that sum to zero, and s marking where the target is seen, in a share r of
those cases, it is the sum over the terms of (u's)^2 / (u'u r (1 - r)).
"""

import math

import numpy as np

from fastmc_kernels.chained.helpers import ROUNDING, standardise
from fastmc_kernels.chained.seen import count_seen
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, routine, setup
from fastmc_kernels.compiler.lanes import WIDTH, load, load_unpadded, splat, store, total, where, zero_rows
from fastmc_kernels.numerics.linalg import dot, fill, weighted_cross

_CASES, _CANDIDATES = 512, 20  # that are multiplied out at once, so that they stay in the cache
# A column's terms are z = (value - mean) * scale, and z^2 - offset - slope * z.
_TERMS = np.dtype([(name, "f8") for name in ("mean", "scale", "offset", "slope")])


@routine
def mean_cube(row: Floats, n: int) -> float:
    cubes = splat(0.0)
    for i in range(0, n, WIDTH):
        cubes += load(row, i) * load(row, i) * load(row, i)
    return total(cubes) / n


@routine
def _fill_terms(values: Floats, observed: Flags, terms: np.record, out: Floats) -> None:
    """Three rows: the constant and the two terms, all zero at the holes."""
    mean, scale, offset, slope = terms.mean, terms.scale, terms.offset, terms.slope
    for i in range(0, len(values), WIDTH):
        seen, z = load_unpadded(observed, i), (load_unpadded(values, i) - mean) * scale
        store(out, 0, i, seen)
        store(out, 1, i, where(seen > 0.0, z, 0.0))
        store(out, 2, i, where(seen > 0.0, z * (z - slope) - offset, 0.0))


@routine
def _score(sums: Floats, t: int, n: int) -> float:
    """From three rows' products with each target, then with 1, then with themselves.

    Rounding may leave a term off centre, or make one up for a column with only one or two values.
    """
    count, cases, explained = sums[0, t], sums[0, -2], 0.0
    if not 0 < count < cases:
        return 0.0
    for k in range(1, 3):
        mean = sums[k, -2] / cases
        squares = sums[k, -1] - cases * mean * mean
        if squares > ROUNDING * n:
            explained += (sums[k, t] - count * mean) ** 2 / squares
    return explained / (count / cases * (1 - count / cases))


@setup
def _sums(values: Floats, observed: Flags, candidates: Integers, targets: Integers, row: Floats) -> Floats:
    """What `_score` takes, for each candidate in turn."""
    n, terms = values.shape[1], np.zeros(len(candidates), _TERMS)
    for place, c in enumerate(candidates):
        own = terms[place]
        own.mean, own.scale = standardise(values[c], observed[c], math.nan, row)
        own.offset, own.slope = n / max(count_seen(observed[c]), 1), mean_cube(row, n)
    height, width = 3 * len(candidates), len(targets) + 1
    rows, seen = zero_rows(height, min(n, _CASES)), zero_rows(width, min(n, _CASES))
    products, sums = zero_rows(height + 1, width), np.zeros((height, width + 1))
    fill(seen[-1], 0, seen.shape[1], 1.0)
    for start in range(0, n, _CASES):
        stop = min(start + _CASES, n)
        for t, j in enumerate(targets):
            for i in range(start, stop, WIDTH):
                store(seen, t, i - start, load_unpadded(observed[j], i))
        for place, c in enumerate(candidates):
            _fill_terms(values[c][start:stop], observed[c][start:stop], terms[place], rows[3 * place :])
        weighted_cross(rows, seen, None, stop - start, products, 1, 0)
        for r in range(height):
            for t in range(width):
                sums[r, t] += products[r + 1, t]
            sums[r, width] += dot(rows[r], rows[r], stop - start)
    return sums


@setup
def evidence_on_holes(
    values: Floats, observed: Flags, candidates: Integers, targets: Integers, row: Floats
) -> Floats:
    """(targets, columns), with zero for a column that is no candidate. It overwrites the padded `row`."""
    evidence = np.zeros((len(targets), len(values)))
    for first in range(0, len(candidates), _CANDIDATES):
        some = candidates[first : first + _CANDIDATES]
        sums = _sums(values, observed, some, targets, row)
        for place, c in enumerate(some):
            for t in range(len(targets)):
                evidence[t, c] = _score(sums[3 * place :], t, values.shape[1])
    return evidence
