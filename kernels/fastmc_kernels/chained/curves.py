"""The bends that an imputation model needs: a helper's square or logarithm, or a product with it.

A straight line through a curve does harm only if the holes lie elsewhere on the curve than the observed
cases. So a helper or its square must tell of the holes, and the bend must add to the straight lines in
telling of the values. The second test is sum(e q) / sqrt(sum(e^2 q^2)), of the residuals e of the values and
q of the bend, which a few extreme cases cannot pass.

A bend is what its curve adds to a straight line in its parts, and zero where a part is missing. So it never
changes in a chain, and imputed values cannot feed on their own squares.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.chained.drivers import evidence_on_holes, mean_cube
from fastmc_kernels.chained.helpers import add_to_basis, standardise, take_cases
from fastmc_kernels.chained.seen import count_seen
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, kernel, routine, setup, view
from fastmc_kernels.compiler.lanes import WIDTH, load, load_unpadded, splat, store, total, zero_rows
from fastmc_kernels.numerics.linalg import copy, fill

# A bend is a pair of columns to multiply, or LOGARITHM and a column.
LOGARITHM, NO_BEND = -1, -2
_TELLS_OF_HOLES = 9.21  # chi-squared with 2 df, at 0.01
_FALSE_CURVES, _FALSE_PRODUCTS = 0.01, 0.002  # the chances that a target gets one, if all is straight
_LEAST_CASES = 30
_CASES_PER_ROW = 5  # of what is allowed for
_MOST_BENDS = 8  # for one target
_MOST_MULTIPLIED = 4  # of the helpers that tell most of its holes
_TESTED_IN_ALL, _TESTED_AT_LEAST = 200, 6  # such helpers, over all targets and for each
_SKEWED = 0.8
_MARGIN = 0.02  # of the way from the short end to the mean, where a logarithm has no natural origin


class _Data(NamedTuple):
    """One replication, with scratch for one bend at a time."""

    values: Floats
    observed: Flags
    basis: Floats
    rows: Floats


@setup
def _scratch(n: int) -> tuple[Floats, Floats]:
    return zero_rows(4, n), zero_rows(3, n)


@view
def _standardised(data: _Data, c: int, place: int) -> Floats:
    standardise(data.values[c], data.observed[c], math.nan, data.rows[place])
    return data.rows[place]


@routine
def _skewness(data: _Data, c: int) -> float:
    n = data.values.shape[1]
    return mean_cube(_standardised(data, c, 0), n) * math.sqrt(count_seen(data.observed[c]) / n)


@routine
def _logarithm(data: _Data, c: int, out: Floats) -> None:
    """Of the distance from 0 if the short tail nears it, and else from just beyond that tail."""
    values, seen, side = data.values[c], data.observed[c], math.copysign(1.0, _skewness(data, c))
    least, whole = math.inf, 0.0
    for i in range(len(values)):
        if seen[i]:
            least, whole = min(least, side * values[i]), whole + side * values[i]
    gap = max(whole / max(count_seen(seen), 1) - least, 1e-150)
    margin = least if 0 < least < gap else _MARGIN * gap
    for i in range(len(values)):
        out[i] = math.log(side * values[i] - least + margin) if seen[i] else 0.0


@routine
def _bend(data: _Data, a: int, b: int) -> tuple[int, bool]:
    """Fill the basis with the constant, the parts and last the bend; returns the rank, and if it has one."""
    n, curve, first = data.values.shape[1], data.rows[2], b if a == LOGARITHM else a
    if a == LOGARITHM:
        _logarithm(data, b, curve)
    left = _standardised(data, first, 0)
    right = left if first == b else _standardised(data, b, 1)
    for i in range(0, n, WIDTH):
        has_both = load_unpadded(data.observed[first], i) * load_unpadded(data.observed[b], i)
        store(data.basis, 0, i, has_both)
        store(left, i, load(left, i) * has_both)
        store(right, i, load(right, i) * has_both)
        if a != LOGARITHM:
            store(curve, i, load(left, i) * load(right, i))
    rank = add_to_basis(data.basis, add_to_basis(data.basis, 0, data.basis[0], n), left, n)
    if first != b:
        rank = add_to_basis(data.basis, rank, right, n)
    whole = add_to_basis(data.basis, rank, curve, n)
    return whole, whole > rank


@kernel
def bend_values(values: Floats, observed: Flags, a: int, b: int) -> Floats:
    """(replications, rows)."""
    replications, _, n = values.shape
    out, (basis, rows) = np.zeros((replications, n)), _scratch(n)
    for r in range(replications):
        rank, is_bent = _bend(_Data(values[r], observed[r], basis, rows), a, b)
        if is_bent:
            copy(basis[rank - 1], out[r], n)
    return out


@routine
def _p_of_bend(
    data: _Data, j: int, bend: Integers, basis: Floats, rank: int, residual: Floats, n: int
) -> float:
    """Leaves in basis[rank] what the bend adds to the rows before it, in the n cases that have column j."""
    own_rank, is_bent = _bend(data, bend[0], bend[1])
    if not is_bent:
        return 1.0
    fill(basis[rank], 0, basis.shape[1], 0.0)
    take_cases(data.basis[own_rank - 1], data.observed[j], basis[rank])
    if add_to_basis(basis, rank, basis[rank], n) == rank:
        return 1.0
    sums = squares = splat(0.0)
    for i in range(0, n, WIDTH):
        products = load(residual, i) * load(basis, rank, i)
        sums, squares = sums + products, squares + products * products
    return math.erfc(abs(total(sums)) / math.sqrt(2 * total(squares) + 1e-300))


@routine
def _offer(bends: Integers, count: int, a: int, b: int) -> int:
    bends[count, 0], bends[count, 1] = min(a, b), max(a, b)
    return count + 1


@setup
def _drivers(evidence: Floats) -> Integers:
    """The columns that tell of the holes, the most telling first."""
    order, size = np.empty(len(evidence), np.int64), 0
    for c in range(len(evidence)):
        if evidence[c] > _TELLS_OF_HOLES:
            place = size
            while place > 0 and evidence[c] > evidence[order[place - 1]]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = c
            size += 1
    return order[:size]


@setup
def _offered(data: _Data, j: int, drivers: Integers, given: Integers) -> tuple[Integers, int]:
    """The bends worth a test, and how many of them, which come first, are curves of one column."""
    multiplied, count = drivers[:_MOST_MULTIPLIED], 0
    bends = np.empty((2 * len(drivers) + len(multiplied) * (len(multiplied) + len(given)), 2), np.int64)
    for c in drivers:
        count = _offer(bends, count, c, c)
        if abs(_skewness(data, c)) > _SKEWED:
            count = _offer(bends, count, LOGARITHM, c)
    curves = count
    for place, c in enumerate(multiplied):
        for partners in (multiplied[:place], given):
            for other in partners:
                if other != j:
                    count = _offer(bends, count, c, other)
    return bends[:count], curves


@setup
def _choose_bends(data: _Data, j: int, drivers: Integers, given: Integers, chosen: Integers) -> None:
    """Forward selection, beside straight lines in the given columns and the drivers."""
    n = count_seen(data.observed[j])
    if len(drivers) == 0 or n < _LEAST_CASES:
        return
    room = n // _CASES_PER_ROW
    basis, rank = zero_rows(min(len(given) + len(drivers), room) + _MOST_BENDS + 2, n), 1
    row, residual = basis[-1], zero_rows(1, n)[0]
    fill(basis[0], 0, n, 1.0)
    drivers, given = (
        drivers[: max(room // 2, room - len(given))],
        given[: room - min(len(drivers), room // 2)],
    )
    for straight in (drivers, given):
        for c in straight:
            if c != j:
                take_cases(_standardised(data, c, 0), data.observed[j], row)
                rank = add_to_basis(basis, rank, row, n)
    bends, curves = _offered(data, j, drivers, given)
    is_open = np.ones(len(bends), np.bool_)
    take_cases(_standardised(data, j, 0), data.observed[j], residual)
    for taken in range(_MOST_BENDS):
        if add_to_basis(basis, rank, residual, n) == rank:
            return
        copy(basis[rank], residual, n)
        best, least = -1, 1.0
        for t in range(len(bends)):
            if is_open[t]:
                level = _FALSE_CURVES / curves if t < curves else _FALSE_PRODUCTS / (len(bends) - curves)
                p_value = _p_of_bend(data, j, bends[t], basis, rank, residual, n)
                is_open[t] = p_value < _FALSE_CURVES  # a larger bend may hide a smaller one
                if p_value < min(level, least):
                    best, least = t, p_value
        if best < 0:
            return
        _p_of_bend(data, j, bends[best], basis, rank, residual, n)
        chosen[taken, 0], chosen[taken, 1] = bends[best, 0], bends[best, 1]
        is_open[best], rank = False, rank + 1


@kernel
def needed_bends(
    values: Floats, observed: Flags, candidates: Integers, targets: Integers, given: Integers
) -> tuple[Integers, Flags]:
    """The candidates' bends that each target needs beside `given`, and the columns that tell of its holes.

    They are (replications, targets, places, 2) and (replications, targets, columns).
    """
    replications, p, n = values.shape
    is_driver = np.zeros((replications, len(targets), p), np.bool_)
    chosen, (basis, rows) = np.full((replications, len(targets), _MOST_BENDS, 2), NO_BEND), _scratch(n)
    tested = max(_TESTED_IN_ALL // len(targets), _TESTED_AT_LEAST)
    for r in range(replications):
        data = _Data(values[r], observed[r], basis, rows)
        evidence = evidence_on_holes(values[r], observed[r], candidates, targets, rows[0])
        for t, j in enumerate(targets):
            drivers = _drivers(evidence[t])
            _choose_bends(data, j, drivers[:tested], given, chosen[r, t])
            for c in drivers:
                is_driver[r, t, c] = True
    return chosen, is_driver
