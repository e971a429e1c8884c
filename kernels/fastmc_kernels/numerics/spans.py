"""Orthonormal bases of designs that may hold redundant variables."""

import math

from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, store
from fastmc_kernels.numerics.linalg import dot, fill, remove_component

NOTHING_LEFT = 1e-22  # of a variable's sum of squares, when others determine it


@routine
def extend_basis(x: Floats, k: int, n: int, shares: Floats) -> bool:
    """Make row k of x (zero past n) one more of the orthonormal rows before it; False if they span it.

    The old row is `shares[: k + 1]` times the new rows.
    """
    fill(shares, 0, k + 1, 0.0)
    whole = dot(x[k], x[k], n)
    for _ in range(2):  # the second pass recovers what rounding lost
        for t in range(k):
            shares[t] += remove_component(x[t], x[k], n)
    rest = dot(x[k], x[k], n)
    if not rest > NOTHING_LEFT * whole:
        return False
    shares[k] = math.sqrt(rest / n)
    for i in range(0, n, WIDTH):
        store(x, k, i, load(x, k, i) / shares[k])
    return True
