"""The observed values of a batch's column, as padded rows."""

import math

from fastmc_kernels.compiler.jit import Flags, Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, load_unpadded, splat, store, total, where


@routine
def count_seen(observed: Flags) -> int:
    counts = splat(0.0)
    for i in range(0, len(observed), WIDTH):
        counts += load_unpadded(observed, i)
    return int(total(counts))


@routine
def take_seen(values: Floats, observed: Flags, level: float, hole: float, row: Floats) -> None:
    """A number, or its dummy for a level that is not NaN. The holes and the padding take `hole`."""
    for i in range(0, len(values), WIDTH):
        own = load_unpadded(values, i)
        if not math.isnan(level):
            own = where(own == level, 1.0, 0.0)
        store(row, i, where(load_unpadded(observed, i) > 0.0, own, hole))
