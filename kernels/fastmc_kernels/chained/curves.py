"""Complete columns whose square an imputation model needs.

A straight line through a curve does harm only if the holes lie elsewhere on the curve than the observed
cases. So a column or its square must tell of the holes, and the square must add to the column in telling
of the values. The second test is sum(e q) / sqrt(sum(e^2 q^2)), of the residuals e of the values and q of
the square, which a few extreme cases cannot pass.
"""

import math

import numpy as np

from fastmc_kernels.chained.helpers import extend_basis, standardise, take_cases
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, kernel, routine, setup
from fastmc_kernels.compiler.lanes import zero_row, zero_rows
from fastmc_kernels.numerics.linalg import dot, fill

_TELLS_OF_HOLES = 9.21  # chi-squared with 2 df, at 0.01
_FALSE_CURVES = 0.01  # the chance that a target gets one, if all relations are straight
_LEAST_CASES = 30
_CASES_PER_ROW = 5  # of what is allowed for


@routine
def _parabola(values: Floats, observed: Flags, basis: Floats, row: Floats) -> int:
    """Follow the constant in basis[0] by the column and its square; returns the rank, 3 at most."""
    n = len(values)
    standardise(values, observed, math.nan, row)
    rank = extend_basis(basis, 1, row, n)
    for i in range(n):
        row[i] *= row[i]
    return extend_basis(basis, rank, row, n)


@routine
def _p_of_square(basis: Floats, rank: int, rows: Floats, n: int) -> float:
    """`rows` holds the column, its square and the target. `basis` needs room for two more rows."""
    rank = extend_basis(basis, rank, rows[0], n)
    if extend_basis(basis, rank, rows[2], n) == rank:
        return 1.0
    for i in range(n):
        rows[2, i] = basis[rank, i]
    if extend_basis(basis, rank, rows[1], n) == rank:
        return 1.0
    total, spread = 0.0, 1e-300
    for i in range(n):
        total += rows[2, i] * basis[rank, i]
        spread += (rows[2, i] * basis[rank, i]) ** 2
    return math.erfc(abs(total) / math.sqrt(2 * spread))


@setup
def _mark_curves(
    values: Floats, observed: Flags, j: int, suspects: Flags, given: Integers, is_curved: Flags
) -> None:
    n, tests, row = 0, 0, zero_row(values.shape[1])
    for is_observed in observed[j]:
        n += is_observed
    for is_suspect in suspects:
        tests += is_suspect
    if tests == 0 or n < _LEAST_CASES:
        return
    basis, rows, rank = zero_rows(min(len(given), n // _CASES_PER_ROW) + 3, n), zero_rows(3, n), 1
    fill(basis[0], 0, n, 1.0)
    for c in given:
        if c != j and rank < len(basis) - 2:
            standardise(values[c], observed[c], math.nan, row)
            take_cases(row, observed[j], rows[0])
            rank = extend_basis(basis, rank, rows[0], n)
    for c in range(len(suspects)):
        if suspects[c] and not is_curved[c]:
            for place, column in ((0, c), (2, j)):
                standardise(values[column], observed[column], math.nan, row)
                take_cases(row, observed[j], rows[place])
            for i in range(n):
                rows[1, i] = rows[0, i] ** 2
            is_curved[c] = _p_of_square(basis, rank, rows, n) < _FALSE_CURVES / tests


@kernel
def curved_columns(
    values: Floats, observed: Flags, candidates: Integers, targets: Integers, given: Integers
) -> Flags:
    """(replications, columns): the complete candidates whose square some target needs, beside `given`."""
    replications, p, n = values.shape
    is_curved, basis, row = np.zeros((replications, p), np.bool_), zero_rows(3, n), zero_row(n)
    holes, suspects = zero_rows(len(targets), n), np.empty((len(targets), p), np.bool_)
    fill(basis[0], 0, n, 1.0)
    for r in range(replications):
        suspects.fill(False)
        for t, j in enumerate(targets):
            for i in range(n):
                holes[t, i] = observed[r, j, i]
        for c in candidates:
            seen = 0
            for is_observed in observed[r, c]:
                seen += is_observed
            if seen == n and _parabola(values[r, c], observed[r, c], basis, row) == 3:
                for t in range(len(targets)):
                    count = dot(holes[t], basis[0], n)
                    explained = dot(holes[t], basis[1], n) ** 2 + dot(holes[t], basis[2], n) ** 2
                    suspects[t, c] = count < n and explained > _TELLS_OF_HOLES * count * (1 - count / n)
        for t, j in enumerate(targets):
            _mark_curves(values[r], observed[r], j, suspects[t], given, is_curved[r])
    return is_curved
