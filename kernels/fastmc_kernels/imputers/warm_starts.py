"""Starting each iterative fit from the earlier fits of its column.

A first sweep sees the random start, so its fits lie apart from the later ones. An imputer of k parameters
keeps a start for each of the two, in its first 2k numbers.
"""

from fastmc_kernels.chained.chain import Chain, kept
from fastmc_kernels.compiler.jit import Floats, inlined, view
from fastmc_kernels.numerics.linalg import copy

_NEWEST_SHARE = 0.3


@view
def warm_start(chain: Chain, j: int, k: int) -> Floats:
    first = 0 if chain.columns[j].is_first_sweep else k
    return kept(chain, j)[first : first + k]


@inlined
def remember_fit(chain: Chain, j: int, k: int) -> None:
    """Fits scatter about a centre, so their running mean is a nearer start than the last one."""
    column, theta, start = chain.columns[j], chain.work.theta, warm_start(chain, j, k)
    if column.is_warm:
        for t in range(k):
            start[t] += (theta[t] - start[t]) * _NEWEST_SHARE
    else:
        copy(theta, kept(chain, j), k)
        copy(theta, kept(chain, j)[k:], k)
        column.is_warm = True
