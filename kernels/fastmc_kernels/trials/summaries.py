"""A trial reduced to the sufficient statistics of its patterns of visits.

The design is made orthonormal, and each visit is replaced by its standardised residual on that. Every visit
has coefficients of its own, so this changes only the units of the fit.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Flags, Floats, Integers, setup
from fastmc_kernels.compiler.lanes import padded, zero_rows
from fastmc_kernels.normal.coordinates import Coordinates, take_residual
from fastmc_kernels.normal.patterns import add_products, find_patterns
from fastmc_kernels.numerics.linalg import (
    cholesky,
    dot,
    fill,
    orthonormalise,
    solve_lower,
    solve_upper,
    weighted_cross,
)
from fastmc_kernels.numerics.spans import NOTHING_LEFT
from fastmc_kernels.status import OK, SINGULAR, TOO_FEW_ROWS

_NO_SPREAD = 1e-10  # of a term's sum of squares, left in the rows that have a visit
_IN_SPAN = 1e-16  # of a coefficient's squared length, outside the span of those rows


class Units(NamedTuple):
    """Modelled visit t is `visits[t]`, and its coefficients are basis' (centre[t] + scale[t] beta_t).

    A visit is not modelled if its terms fit it exactly, since it then says nothing of the others.
    """

    visits: Integers
    basis: Floats
    centre: Floats
    scale: Floats
    is_free: Flags  # (modelled visits, k): the entries of beta that are not held at zero
    is_estimable: Flags  # the same, of the original coefficients
    status: int


class Summaries(NamedTuple):
    """Pattern g has `counts[g]` patients, who attended the visits `attended[g, : sizes[g]]`."""

    products: Floats  # (patterns, k + visits, k + visits): of the terms, then the visits
    counts: Integers
    attended: Integers
    sizes: Integers
    pairs: Integers  # (parameters, 2): the visits s <= t that someone attended both of
    numbers: Integers  # (visits, visits): each pair's place there, or else one past the last
    is_free: Flags
    k: int
    visits: int


@setup
def _mark_estimable(gram: Floats, factor: Floats, basis: Floats, is_estimable: Flags) -> None:
    """Coefficient j is c' beta with c = basis[:, j], and is estimable if gram w = c has a solution."""
    k, w = len(basis), np.empty(len(basis))
    for j in range(k):
        for a in range(k):
            w[a] = basis[a, j]
        solve_lower(factor, k, w)
        solve_upper(factor, k, w)
        outside = length = 0.0
        for a in range(k):
            rest = basis[a, j]
            for b in range(k):
                rest -= gram[min(a, b), max(a, b)] * w[b]
            outside, length = outside + rest * rest, length + basis[a, j] * basis[a, j]
        is_estimable[j] = outside <= _IN_SPAN * length


@setup
def standardise(z: Floats, observed: Flags) -> Units:
    """z has the k terms and then the visits, zero in the holes; the modelled visits end up next to them."""
    visits, n = observed.shape
    k, modelled = len(z) - visits, 0
    source, scale = np.empty(visits, np.int64), np.empty(visits)
    basis, centre, gram, factor = zero_rows(k, k), zero_rows(visits, k), zero_rows(k, k), zero_rows(k + 1, k)
    is_free, is_estimable = np.ones((visits, k), np.bool_), np.ones((visits, k), np.bool_)
    scratch, status = zero_rows(3, max(n, k)), OK
    if n <= k or not orthonormalise(z[:k], n, basis):
        status = TOO_FEW_ROWS if n <= k else SINGULAR
        return Units(source[:0], basis, centre, scale, is_free, is_estimable, status)
    for t in range(visits):
        seen, row, count = scratch[2], z[k + modelled], 0
        for i in range(n):
            seen[i], row[i] = observed[t, i], z[k + t, i]
            count += observed[t, i]
        weighted_cross(z[:k], z[:k], seen, n, gram, 0, 0)
        rank, whole = cholesky(gram, k, 0.0, _NO_SPREAD * n, factor), dot(row, row, n)
        fill(centre[modelled], 0, k, 0.0)
        rest = take_residual(z[:k], seen, n, factor, row, centre[modelled], scratch)
        if not math.isfinite(rest):
            status = SINGULAR
        elif count > rank and rest > NOTHING_LEFT * whole:
            source[modelled], scale[modelled] = t, math.sqrt(rest / (count - rank))
            for i in range(n):
                row[i] /= scale[modelled]
            for j in range(k):
                is_free[modelled, j] = factor[k, j] > 0.0
            if rank < k:
                _mark_estimable(gram, factor, basis, is_estimable[modelled])
            modelled += 1
    if modelled == 0 and status == OK:
        status = TOO_FEW_ROWS
    return Units(source[:modelled], basis, centre, scale, is_free, is_estimable, status)


@setup
def summarise(z: Floats, observed: Flags, units: Units) -> Summaries:
    k, visits = len(units.basis), len(units.visits)
    p, source = k + visits, np.zeros(k + visits, np.int64)
    for t in range(visits):
        source[k + t] = units.visits[t]
    data = find_patterns(Coordinates(z[:p], k, units.centre, source, units.is_free, OK), observed)
    patterns = len(data.counts)
    products = zero_rows(patterns * p, p).reshape((patterns, p, padded(p)))
    attended, sizes = np.empty((patterns, visits), np.int64), np.zeros(patterns, np.int64)
    together = np.zeros((visits, visits), np.bool_)
    for g in range(patterns):
        add_products(data.rows, data.starts[g], data.starts[g + 1], 0, p, products[g])
        for t in range(visits):
            if observed[units.visits[t], data.order[data.starts[g]]]:
                attended[g, sizes[g]] = t
                sizes[g] += 1
                for a in range(sizes[g]):
                    together[attended[g, a], t] = True
    pairs, count = np.empty((visits * visits, 2), np.int64), 0
    for s in range(visits):
        for t in range(s, visits):
            pairs[count, 0], pairs[count, 1] = s, t
            count += together[s, t]
    numbers = np.full((visits, visits), count)
    for a in range(count):
        numbers[pairs[a, 0], pairs[a, 1]] = numbers[pairs[a, 1], pairs[a, 0]] = a
    return Summaries(products, data.counts, attended, sizes, pairs[:count], numbers, units.is_free, k, visits)
