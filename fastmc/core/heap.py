"""Keeping the memory of short-lived arrays for the next ones."""

import functools

import numpy as np

_LARGEST_KEPT_BYTES = 32_000_000  # from a larger block, it learns nothing


@functools.cache
def keep_freed_arrays() -> None:
    """For loops that make and drop large arrays, each of whose pages would cost a fault every time.

    The C library of Linux keeps freed blocks up to the largest that it has seen freed, so it is shown one.
    That block is never touched, and costs nothing on any system.
    """
    np.empty(_LARGEST_KEPT_BYTES, np.uint8)
