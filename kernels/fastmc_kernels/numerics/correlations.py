"""Correlations of data with one variable to a row, and NaN for a missing value."""

import math

import numpy as np

from fastmc_kernels.compiler.jit import Floats, kernel, setup
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, splat, store, total, where, zero_rows
from fastmc_kernels.numerics.linalg import cholesky, dot, solve_lower, weighted_cross


@setup
def presence(values: Floats, n: int) -> tuple[Floats, Floats]:
    """Of the first n cases of padded rows: 1 for each value that is there, and the cases of each pair."""
    p = len(values)
    seen, together = zero_rows(p, n), zero_rows(p, p)
    for j in range(p):
        for i in range(0, n, WIDTH):
            store(seen, j, i, first_of(where(load(values, j, i) == load(values, j, i), 1.0, 0.0), n - i))
    weighted_cross(seen, seen, None, n, together, 0, 0)
    for a in range(p):
        for b in range(a):
            together[a, b] = together[b, a]
    return seen, together


@setup
def pairwise(values: Floats, n: int) -> Floats:
    """Pairwise, of the first n cases of padded rows. A constant column is uncorrelated with the rest."""
    p = len(values)
    centred, out, (seen, pairs) = zero_rows(p, n), zero_rows(p, p), presence(values, n)
    for j in range(p):
        sums = splat(0.0)
        for i in range(0, n, WIDTH):
            sums += where(load(seen, j, i) > 0.0, load(values, j, i), 0.0)
        mean = total(sums) / max(pairs[j, j], 1.0)
        for i in range(0, n, WIDTH):
            store(centred, j, i, where(load(seen, j, i) > 0.0, load(values, j, i) - mean, 0.0))
    weighted_cross(centred, centred, None, n, out, 0, 0)
    sd = np.empty(p)
    for j in range(p):
        sd[j] = math.sqrt(out[j, j] / max(pairs[j, j], 1.0)) + 1e-150
    for a in range(p):
        out[a, a] = 1.0
        for b in range(a + 1, p):
            out[a, b] = out[b, a] = out[a, b] / max(pairs[a, b], 1.0) / sd[a] / sd[b]
    return out


@setup
def padded_copy(values: Floats) -> Floats:
    out = zero_rows(len(values), values.shape[1])
    for j in range(len(values)):
        for i in range(values.shape[1]):
            out[j, i] = values[j, i]
    return out


@kernel
def correlation(values: Floats) -> Floats:
    """The pairwise correlations of (p, n) values."""
    return pairwise(padded_copy(values), values.shape[1])[:, : len(values)]


@setup
def inverse_above(matrix: Floats, floor: float) -> Floats:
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
