"""The missing-indicator method: fill a covariate with its mean, and add its missingness as a term."""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, kernel
from fastmc_kernels.compiler.lanes import zero_row, zero_rows
from fastmc_kernels.numerics.spans import extend_basis
from fastmc_kernels.status import OK, TOO_FEW_ROWS


class IndicatorDesign(NamedTuple):
    """`design` has the filled columns, then the indicators; `marked` lists the column of each of these."""

    design: Floats
    marked: Integers
    status: int


@kernel
def with_indicators(values: Floats, observed: Flags, keep: Flags, columns: Integers, fills: Floats) -> Floats:
    """(replications, columns, rows) with the holes of `columns` filled, and a further column to mark each's.

    Where `fills` is NaN, the value is the mean of the kept rows.
    """
    replications, p, n = values.shape
    out = np.empty((replications, p + len(columns), n))
    for r in range(replications):
        for j in range(p):
            for i in range(n):
                out[r, j, i] = values[r, j, i]
        for e, j in enumerate(columns):
            whole, count = 0.0, 0
            for i in range(n):
                if keep[r, i] and observed[r, j, i]:
                    whole, count = whole + values[r, j, i], count + 1
            value = whole / max(count, 1) if math.isnan(fills[e]) else fills[e]
            for i in range(n):
                out[r, j, i] = values[r, j, i] if observed[r, j, i] else value
                out[r, p + e, i] = not observed[r, j, i]
    return out


@kernel
def independent_terms(design: Floats, keep: Flags) -> Flags:
    """(replications, terms): whether a term adds anything to those before it, in the kept rows."""
    replications, k, n = design.shape
    rows, shares, adds = zero_rows(k, n), zero_row(k), np.empty((replications, k), np.bool_)
    for r in range(replications):
        size = 0
        for j in range(k):
            for i in range(n):
                rows[size, i] = design[r, j, i] if keep[r, i] else 0.0
            adds[r, j] = extend_basis(rows, size, n, shares)
            size += adds[r, j]
    return adds


@checked_kernel("x")
def indicator_design(x: Floats) -> IndicatorDesign:
    """The design x (n, k), in which NaN marks a missing value, ready for a kernel such as `fit_regression`.

    Indicators that add nothing to the earlier ones, as of columns that are missing together, are left out.
    The status is TOO_FEW_ROWS if a column has no observed value.
    """
    n, k = x.shape
    values, observed, every = np.empty((1, k, n)), np.empty((1, k, n), np.bool_), np.ones((1, n), np.bool_)
    columns, status = np.empty(k, np.int64), OK
    for j in range(k):
        columns[j], count = j, 0
        for i in range(n):
            values[0, j, i] = x[i, j]
            observed[0, j, i] = not math.isnan(values[0, j, i])
            count += observed[0, j, i]
            if math.isinf(values[0, j, i]):
                raise ValueError("x holds an infinite value; mark a missing one with NaN")
        if count == 0:
            status = TOO_FEW_ROWS
    filled = with_indicators(values, observed, every, columns, np.full(k, np.nan))
    adds, size = independent_terms(filled[:, k:].copy(), every)[0], 0
    for j in range(k):
        columns[size] = j
        size += adds[j]
    design = np.empty((n, k + size))
    for j in range(k + size):
        for i in range(n):
            design[i, j] = filled[0, j if j < k else k + columns[j - k], i]
    return IndicatorDesign(design, columns[:size], status)
