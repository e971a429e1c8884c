"""Local residual draws (Schenker and Taylor 1996), kept to the observed values.

A recipient is matched as by PMM. Where its donor is not near, the gap between their means is added to the
donor's value, and the nearest observed value is taken. Two steps serve recipients beyond all donors.
"""

import math

from fastmc_kernels.chained.chain import Chain, imputed, is_ignored, kept, missing_cases, observed_cases
from fastmc_kernels.chained.imputer import Imputer, Room, Shape
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine, unsigned, view
from fastmc_kernels.compiler.lanes import WIDTH, count, load, step_if
from fastmc_kernels.imputers.linear import linear_room
from fastmc_kernels.imputers.pmm import draw_means, fit_donors, fitted_means, recipient_means, take_donors
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import gather
from fastmc_kernels.numerics.sorting import CASES, MARGIN, SORTED, SPARE, sort_keys
from fastmc_kernels.sampling.truncated import random_index
from fastmc_kernels.status import OK, SINGULAR

_NEAR = 0.1  # of sigma
_CELL = 16  # more donors with one mean are enough for a bootstrap of their own
_TAIL = 5  # the observed values whose spread shows how far a tail goes on
_NEGLIGIBLE = 0.03  # of the standard error of the column's sum
# Of a longer column's sorted values, it keeps so many at each end, and twice as many evenly between.
_END = 2**13


@inlined
def workspace(shape: Shape) -> Room:
    """After the linear fit's numbers, it keeps whether it has sorted the observed values, and then those."""
    room = linear_room(shape)
    return Room(room.kept + 1 + min(shape.observed, 4 * _END), *room[1:])


@view
def _sorted_values(chain: Chain, j: int) -> Floats:
    return kept(chain, j)[-min(chain.columns[j].observed, 4 * _END) :]


@inlined
def _keep_sorted(ordered: Floats, n: int, out: Floats) -> None:
    skipped = n - len(out)
    for i in range(len(out)):
        out[i] = ordered[i + skipped * min(max(i - _END, 0), 2 * _END) // (2 * _END)]


@inlined
def fit(chain: Chain, j: int) -> int:
    donors, own = observed_cases(chain, j), kept(chain, j)
    is_sorted = len(own) - len(_sorted_values(chain, j)) - 1
    if not own[is_sorted]:
        values = chain.work.rows[0]
        gather(chain.values[j], donors, values)
        if not sort_keys(values, len(donors), chain.pool):
            return SINGULAR
        _keep_sorted(chain.pool.keys[SORTED][MARGIN:], len(donors), _sorted_values(chain, j))
        own[is_sorted] = True
    return fit_donors(chain, j)


@inlined
def _nearest(ordered: Floats, target: float) -> float:
    low, size = 0, len(ordered) - 1
    while size > 1:
        half = size >> 1
        low, size = low + step_if(ordered[unsigned(low + half)] <= target, half), size - half
    below, above = ordered[low], ordered[low + 1]
    return below if target - below <= above - target else above


@routine
def _keep_in_cells(chain: Chain, j: int) -> None:
    """A recipient whose predictors are those of many donors gets their mean, and so one of them.

    By the drawn coefficients, all such recipients would land just beside them, and share a few others.
    """
    keys, cells, found = chain.pool.keys[SORTED][MARGIN:], chain.pool.keys[SPARE], 0
    stop = chain.columns[j].observed - _CELL
    for start in range(0, stop, WIDTH):
        if count(load(keys, start) == load(keys, start + _CELL)):
            for i in range(start, min(start + WIDTH, stop)):
                if keys[i] == keys[i + _CELL] and (i == 0 or keys[i] != keys[i - 1]):
                    cells[found], found = keys[i], found + 1
    if found:
        cells[found], fitted, means = math.inf, fitted_means(chain), recipient_means(chain)
        for i, case in enumerate(missing_cases(chain, j)):
            own = fitted[case]
            means[i] = own if _nearest(cells[: found + 1], own) == own else means[i]


@inlined
def _from_end(side: int, place: int, n: int) -> int:
    """The position among n sorted things of the one that is `place` from the top (side 1) or the bottom."""
    return n - 1 - place if side > 0 else place


@routine
def _reweigh_outermost(rng: Generator, chain: Chain, j: int, side: int) -> None:
    """Where more recipients than donors share the outermost donors, match them with bootstrap weights.

    Otherwise the chance of those few residuals would be in every imputation, and in no standard error.
    """
    n, values, means = chain.columns[j].observed, imputed(chain, j), recipient_means(chain)
    k, keys, weights = min(chain.donors, n), chain.pool.keys[SORTED], chain.pool.keys[SPARE]
    left_out = keys[MARGIN + _from_end(side, k, n)]
    if left_out == keys[MARGIN + _from_end(side, k - 1, n)]:  # matching has weighed tied donors
        return
    border, sharing = 0.5 * side * (keys[MARGIN + _from_end(side, 0, n)] + left_out), 0
    for i in range(len(values)):
        sharing += side * means[i] > border and not is_ignored(chain, j, i)
    if sharing <= k:
        return
    weights[0] = 0.0
    for place in range(k):
        weights[place + 1] = weights[place] + rng.standard_exponential()
    for i in range(len(values)):
        if side * means[i] > border:
            point, place = rng.random() * weights[k], 0
            while place < k - 1 and weights[place + 1] <= point:
                place += 1
            chain.matched[i] = chain.pool.numbers[CASES, _from_end(side, place, n)]
            values[i] = chain.values[j, chain.matched[i]]


@routine
def _pass_on(rng: Generator, chain: Chain, j: int, side: int, excess: float, sigma: float) -> None:
    """Give what the end of the observed range cut off to the outermost recipients that have room for it.

    So the column's mean and slopes lose little. Each takes at most sigma, which is in the column's units.
    """
    n, values, means = chain.columns[j].observed, imputed(chain, j), recipient_means(chain)
    keys, ordered = chain.pool.keys[SORTED][MARGIN:], _sorted_values(chain, j)
    negligible = _NEGLIGIBLE * sigma * math.sqrt(n + len(values))
    outer, place = math.inf, 0
    while excess > negligible and place <= n // 2:
        inner, first = side * keys[_from_end(side, place, n)], random_index(rng, len(values))
        for turn in range(len(values)):
            i = (first + turn) % len(values)
            if inner < side * means[i] <= outer and excess > negligible and not is_ignored(chain, j, i):
                moved = _nearest(ordered, values[i] + side * min(excess, sigma))
                excess, values[i] = excess - side * (moved - values[i]), moved
        outer, place = inner, 2 * place + 1


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    sigma = draw_means(rng, chain, j)
    if math.isnan(sigma):
        return SINGULAR
    if chain.columns[j].delta == 0.0:
        _keep_in_cells(chain, j)
    take_donors(rng, chain, j)
    for side in (-1, 1):
        _reweigh_outermost(rng, chain, j, side)
    values, ordered, sd = imputed(chain, j), _sorted_values(chain, j), chain.rows[chain.columns[j].row].sd
    own_means, donor_means = recipient_means(chain), fitted_means(chain)
    # Values that crowd at an end mark a true floor or ceiling, beyond which nothing is lost.
    tail = min(_TAIL, len(ordered))
    low, low_tail, below = ordered[0], ordered[tail - 1] - ordered[0], 0.0
    high, high_tail, above = ordered[-1], ordered[-1] - ordered[-tail], 0.0
    for i in range(len(values)):
        gap = own_means[i] - donor_means[chain.matched[i]]
        if abs(gap) > _NEAR * sigma:
            target = values[i] + sd * gap
            values[i] = _nearest(ordered, target)
            if not is_ignored(chain, j, i):
                below += min(max(low - target, 0.0), low_tail)
                above += min(max(target - high, 0.0), high_tail)
    for side, excess in ((-1, below), (1, above)):
        _pass_on(rng, chain, j, side, excess, sd * sigma)
    return OK


_KINDS = Kind.NUMBERS | Kind.BINARY
LRD = Imputer("lrd", _KINDS, draw, fit, workspace, shifts=_KINDS, ranks=True)
