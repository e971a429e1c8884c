"""The holes that dropout leaves, where those who stay also miss a visit now and then.

Such columns do not nest, and have too many patterns to draw each as a block. But in some order of them, most
holes are in a row's tail, which lacks everything from some column on. All tails can share their steps: each
column is drawn without the later ones, as in monotone data augmentation (Li 1988). Only the gaps before the
tails are left to be drawn one at a time.
"""

import numpy as np

from fastmc_kernels.compiler.jit import Flags


def find_tails(holes: Flags, candidates: Flags) -> dict[int, Flags]:
    """The columns in their order, each with the rows whose tail it is in. `holes` is (columns, rows).

    From the end, it takes the column that lengthens the most tails.
    """
    tails: dict[int, Flags] = {}
    left, rows = np.flatnonzero(candidates).tolist(), np.arange(holes.shape[1])
    while left and (counts := holes[np.ix_(np.array(left), rows)].sum(axis=1)).any():
        j = left.pop(int(counts.argmax()))
        rows, tails[j] = rows[holes[j, rows]], np.zeros(holes.shape[1], bool)
        tails[j][rows] = True
    return dict(reversed(tails.items()))
