"""What public kernels do on entry. Numba checks no bounds, so nothing unchecked may go further."""

import math

from fastmc_kernels.compiler.jit import Flags, Floats, Integers, routine, setup
from fastmc_kernels.compiler.lanes import zero_rows

MOST_ROWS = 2**30  # row numbers are held in 32 bits


@routine
def check_finite(values: Floats) -> None:
    for value in values.flat:
        if not math.isfinite(value):
            raise ValueError("an input array holds NaN or an infinite value")


@routine
def check_design(x: Floats) -> None:
    if x.shape[1] == 0 or len(x) > MOST_ROWS:
        raise ValueError("a design or data matrix must have at least one column and at most 2**30 rows")
    check_finite(x)


@routine
def check_length(values: Floats | Integers | Flags, n: int) -> None:
    if len(values) != n:
        raise ValueError("shapes differ: each vector must have one entry per row, or per column, of the data")


@routine
def check_vector(values: Floats, n: int) -> None:
    check_length(values, n)
    check_finite(values)


@routine
def check_binary(y: Floats) -> None:
    for value in y.flat:
        if not 0.0 <= value <= 1.0:
            raise ValueError("a binary outcome must lie between 0 and 1")


@routine
def check_selection_data(x: Floats, z: Floats, y: Floats, observed: Flags, binary: bool) -> int:
    """Returns the number of observed outcomes."""
    check_design(x)
    check_design(z)
    check_length(y, len(x))
    check_length(observed, len(x))
    if len(z) != len(x):
        raise ValueError("x and z must have the same number of rows")
    seen = 0
    for i in range(len(x)):
        if observed[i]:
            seen += 1
            if not math.isfinite(y[i]) or (binary and y[i] != 0.0 and y[i] != 1.0):
                raise ValueError("an observed outcome must be finite, and 0 or 1 if it is binary")
    return seen


@setup
def to_rows(x: Floats) -> Floats:
    """A padded copy of x (n, k) with one variable to a row."""
    n, k = x.shape
    rows = zero_rows(k, n)
    for j in range(k):
        for i in range(n):
            rows[j, i] = x[i, j]
    return rows
