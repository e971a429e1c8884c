"""How many sweeps a chain needs to forget its random start."""

import numpy as np

from fastmc.methods.mi.linear_search import precision_of, thinned
from fastmc_kernels.compiler.jit import Flags, Floats

MOST_ITERATIONS = 200
_TOLERATED = 0.01  # the share of the start that may remain, averaged over all rows
_ROWS = 48


def needed_iterations(values: Floats, holes: Flags, numeric: list[int]) -> int:
    """Within a row, holes that predict one another well move slowly.

    For normal data, a sweep keeps about (1 - r)^2 of the start, where r is the least eigenvalue of
    the holes' precision matrix with its diagonal scaled to 1.
    """
    holes = thinned(holes, numeric)
    counts = holes.sum(axis=0)
    rows = np.flatnonzero(counts > 1)
    if not len(rows) or len(counts) < 2 * len(numeric):  # too few rows to tell
        return 1
    precision = precision_of(thinned(values, numeric), floor=1 / MOST_ITERATIONS)
    precision /= np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    chosen = rows[:: -(-len(rows) // _ROWS)]
    size = counts[chosen].max()
    members = np.argsort(~holes[:, chosen].T, kind="stable")[:, :size]
    real = np.arange(size) < counts[chosen, None]
    blocks = precision[members[:, :, None], members[:, None, :]]
    least = np.linalg.eigvalsh(np.where(real[:, :, None] & real[:, None, :], blocks, np.eye(size)))[:, 0]
    remaining = (1 - least[:, None]) ** (2 * np.arange(1, MOST_ITERATIONS))
    return 1 + int(np.count_nonzero(remaining.mean(axis=0) * len(rows) / len(counts) > _TOLERATED))
