"""Local residual draws (Schenker and Taylor 1996), kept to the observed values.

A recipient is matched as by PMM. Where its donor is not near, the gap between their means is added to the
donor's value, and the nearest observed value is taken.
"""

import math

from fastmc_kernels.chained.chain import Chain, imputed, kept, observed_cases
from fastmc_kernels.chained.imputer import Imputer, Room, Shape
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, view
from fastmc_kernels.imputers.pmm import fit_donors, fitted_means, match, matching_room, recipient_means
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import copy, gather
from fastmc_kernels.numerics.sorting import MARGIN, SORTED, sort_donors
from fastmc_kernels.status import OK, SINGULAR

_NEAR = 0.1  # of sigma


@inlined
def workspace(shape: Shape) -> Room:
    """After PMM's own numbers, it keeps whether it has sorted the observed values, and then those."""
    room = matching_room(shape)
    return Room(room.kept + 1 + shape.observed, *room[1:])


@view
def _sorted_values(chain: Chain, j: int) -> Floats:
    return kept(chain, j)[-chain.columns[j].observed :]


@inlined
def fit(chain: Chain, j: int) -> int:
    donors, own = observed_cases(chain, j), kept(chain, j)
    is_sorted = len(own) - len(donors) - 1
    if not own[is_sorted]:
        values = chain.work.rows[0]
        gather(chain.values[j], donors, values)
        if not sort_donors(values, donors, chain.pool):
            return SINGULAR
        copy(chain.pool.keys[SORTED][MARGIN:], _sorted_values(chain, j), len(donors))
        own[is_sorted] = True
    return fit_donors(chain, j)


@inlined
def _nearest(ordered: Floats, target: float) -> float:
    low, size = 0, len(ordered) - 1
    while size > 1:
        half = size >> 1
        low, size = low + half if ordered[low + half] <= target else low, size - half
    below, above = ordered[low], ordered[low + 1]
    return below if target - below <= above - target else above


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    sigma = match(rng, chain, j)
    if math.isnan(sigma):
        return SINGULAR
    values, ordered, sd = imputed(chain, j), _sorted_values(chain, j), chain.rows[chain.columns[j].row].sd
    own_means, donor_means = recipient_means(chain), fitted_means(chain)
    for i in range(len(values)):
        gap = own_means[i] - donor_means[chain.matched[i]]
        if abs(gap) > _NEAR * sigma:
            values[i] = _nearest(ordered, values[i] + sd * gap)
    return OK


_KINDS = Kind.NUMBERS | Kind.BINARY
LRD = Imputer("lrd", _KINDS, draw, fit, workspace, shifts=_KINDS, ranks=True)
