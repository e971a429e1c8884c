"""A sample of rows that is the same every time."""

import numpy as np

from fastmc_kernels.compiler.jit import Integers, kernel

SURVEYED_ROWS = 2000
_GOLDEN = 40503  # of 2**16; its multiples spread evenly, with no short period


@kernel
def sampled_rows(n: int, most: int) -> Integers:
    """All n, or one from each of up to `most` stretches.

    Its place in the stretch varies. With even spacing, forms or groups that take turns could go unseen.
    """
    step = max(-(-n // max(most, 1)), 1)
    rows = np.empty(n // step, np.int64)
    for i in range(len(rows)):
        rows[i] = i * step + (step * (i * _GOLDEN & 0xFFFF) >> 16)
    return rows
