"""Rows grouped by the values that they lack, and each group's sufficient statistics."""

from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Flags, Floats, Integers, routine, setup
from fastmc_kernels.compiler.lanes import WIDTH, load, store, zero_rows
from fastmc_kernels.normal.coordinates import Coordinates
from fastmc_kernels.numerics.linalg import cholesky, copy, fill

_CHUNK = 128  # rows that are multiplied out while they are in the cache


class Patterns(NamedTuple):
    """Pattern g has `rows[starts[g] : starts[g + 1]]`, which stand for `counts[g]` of the n cases."""

    rows: Floats  # (rows, coordinates), zero in the holes
    starts: Integers
    counts: Integers
    holes: Integers  # (patterns, q): first those of the q incomplete coordinates that a pattern lacks
    lacks: Integers  # how many that is
    order: Integers  # the cases, by pattern
    n: int
    c: int
    q: int


@routine
def clear(matrix: Floats) -> None:
    for j in range(len(matrix)):
        fill(matrix[j], 0, matrix.shape[1], 0.0)


@routine
def add_products(rows: Floats, start: int, stop: int, first: int, p: int, out: Floats) -> None:
    """out[j - first, b] += the sum of rows[i, j] rows[i, b], for first <= j < p and start <= i < stop."""
    for low in range(start, stop, _CHUNK):
        for j in range(first, p, 2):
            other = min(j + 1, p - 1)
            for b in range(0, p, WIDTH):
                sums, others = load(out, j - first, b), load(out, other - first, b)
                for i in range(low, min(low + _CHUNK, stop)):
                    sums += rows[i, j] * load(rows, i, b)
                    others += rows[i, other] * load(rows, i, b)
                store(out, j - first, b, sums)
                store(out, other - first, b, others)


@setup
def _sorted_cases(observed: Flags, incomplete: Integers) -> Integers:
    """A radix sort, with one pass for each variable. Complete cases come first."""
    n = observed.shape[1]
    order, lacking = np.empty(n, np.int64), np.empty(n, np.int64)
    for i in range(n):
        order[i] = i
    for j in incomplete:
        have = lack = 0
        for i in range(n):
            case = order[have] = lacking[lack] = order[i]
            have += observed[j, case]
            lack += not observed[j, case]
        for i in range(lack):
            order[have + i] = lacking[i]
    return order


@setup
def find_patterns(coordinates: Coordinates, observed: Flags) -> Patterns:
    z, c, n = coordinates.z, coordinates.c, observed.shape[1]
    q, incomplete = len(z) - c, coordinates.source[c : len(z)]
    order, rows = _sorted_cases(observed, incomplete), zero_rows(n, c + q)
    starts, size = np.empty(n + 1, np.int64), 0
    for i in range(n):
        for b in range(c + q):
            rows[i, b] = z[b, order[i]]
        is_new = i == 0
        for j in incomplete:
            is_new |= observed[j, order[i]] != observed[j, order[max(i - 1, 0)]]
        starts[size] = i
        size += is_new
    starts[size] = n
    counts, lacks, holes = np.empty(size, np.int64), np.zeros(size, np.int64), np.empty((size, q), np.int64)
    for g in range(size):
        counts[g] = starts[g + 1] - starts[g]
        for j in range(q):
            holes[g, lacks[g]] = j
            lacks[g] += not observed[incomplete[j], order[starts[g]]]
    return Patterns(rows, starts[: size + 1], counts, holes, lacks, order, n, c, q)


@setup
def condensed(data: Patterns, with_holes: bool) -> Patterns:
    """The same likelihood from fewer rows: a large pattern becomes the Cholesky factor of its products.

    Without `with_holes`, only the complete cases do.
    """
    p, patterns = data.c + data.q, len(data.counts)
    starts, size = np.zeros(patterns + 1, np.int64), 0
    for g in range(patterns):
        size += min(data.counts[g], p) if with_holes or data.lacks[g] == 0 else data.counts[g]
    rows, gram, size = zero_rows(size, p), zero_rows(p + 1, p), 0
    for g in range(patterns):
        if data.counts[g] > p and (with_holes or data.lacks[g] == 0):
            clear(gram)
            add_products(data.rows, data.starts[g], data.starts[g + 1], 0, p, gram)
            cholesky(gram, p, 0.0, 1e-14 * data.counts[g], gram)
            for j in range(p):
                if gram[p, j] > 0.0:
                    rows[size, j] = 1.0 / gram[p, j]
                    for b in range(j + 1, p):
                        rows[size, b] = gram[j, b]
                    size += 1
        else:
            for i in range(data.starts[g], data.starts[g + 1]):
                copy(data.rows[i], rows[size], p)
                size += 1
        starts[g + 1] = size
    return Patterns(
        rows[:size], starts, data.counts, data.holes, data.lacks, data.order, data.n, data.c, data.q
    )
