"""Choosing the columns that help to impute, when nobody has named them.

All help while the rows can bear them. Beyond that, a column must tell more than chance would of an analysis's
incomplete column or of its holes: given those already chosen, given the analysis's columns alone, or
together with all the rest.
"""

from collections.abc import Collection, Sequence

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.methods.mi.linear_search import sum_by_holes
from fastmc_kernels.compiler.jit import Flags, Floats, Integers

MOST_IMPUTED_LEVELS = 20  # of a factor that only helps; with more, its holes count as a level
_ROWS_PER_COEFFICIENT = 10
_ROWS_PER_CHOSEN_COEFFICIENT = 3
_LEAST_BEARABLE, _MOST_BEARABLE = 5, 200
_FALSE_CHOICES = 0.05  # the chance that a search takes any column that is noise
_FALSE_SHARE = 0.05  # of the columns that the screening takes
_FALSE_REST = 0.01  # the chance that all the rest are taken, if they are noise
_MOST_VALUES = 2**24  # of the candidates' design; larger ones are thinned


def width(column: Column) -> int:
    return max(column.levels - 1, 1)


def bearable(observed_rows: Integers | int) -> Integers:
    """How many coefficients the auxiliary columns may add without any choice."""
    return np.clip(np.asarray(observed_rows) // _ROWS_PER_COEFFICIENT, _LEAST_BEARABLE, _MOST_BEARABLE)


def _design(batch: Batch, members: Sequence[int], step: int) -> tuple[Floats, Integers]:
    """A standardised row for each number and dummy, with zero for its holes; and each row's column."""
    rows, owners = [np.empty((0, len(batch.values[0, 0, ::step])))], []
    for j in members:
        column, values = batch.columns[j], batch.values[0, j, ::step]
        rows.append(values == np.array(column.stored[1:])[:, None] if column.levels else values[None])
        owners += [j] * len(rows[-1])
    seen = batch.observed[0, owners, ::step]
    design = np.where(seen, np.concatenate(rows), 0.0)
    means = design.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    design = np.where(seen, design - means, 0.0)
    return design / (design.std(axis=1, keepdims=True) + 1e-150), np.array(owners, np.int64)


def _basis(rows: Floats) -> Floats:
    """Orthonormal rows with the same span. What rounding leaves of standardised rows counts as none."""
    sizes, directions = np.linalg.eigh(rows @ rows.T)
    kept = sizes > 1e-9 * rows.shape[1]
    return (directions[:, kept] / np.sqrt(sizes[kept])).T @ rows


def _without(rows: Floats, basis: Floats) -> Floats:
    return rows - rows @ basis.T @ basis


class _Evidence:
    """F tests of what the columns that own a design's rows add to the explanation of a target."""

    def __init__(self, target: Floats, given: Floats, design: Floats, owners: Integers) -> None:
        self._target, self._design, self._owners, self._df = target, design, owners, target.shape[1]
        self.columns, self._starts, self.widths = np.unique(owners, return_index=True, return_counts=True)
        self._allow_for(np.concatenate([np.ones((1, self._df)), given]))

    def _allow_for(self, rows: Floats) -> None:
        basis = _basis(rows)
        self._target, self._design = _without(self._target, basis), _without(self._design, basis)
        self._df -= len(basis)

    def take(self, columns: Sequence[int]) -> None:
        self._allow_for(self._design[np.isin(self._owners, columns)])

    def _p_values(self, gains: Floats, widths: Integers, outcomes: int) -> Floats:
        from scipy.special import fdtrc

        left = self._df - widths
        with np.errstate(all="ignore"):
            ratios = gains / widths / (np.maximum(outcomes - gains, 1e-12) / left)
            return np.nan_to_num(fdtrc(widths * outcomes, left * outcomes, ratios), nan=1.0)

    def ranked(self) -> tuple[Integers, Floats]:
        """The columns' places, the most telling first; and their p values in that order."""
        unexplained, design = _basis(self._target), self._design
        lengths = np.einsum("ij,ij->i", design, design)
        gains = ((design @ unexplained.T) ** 2).sum(axis=1)
        gains = (gains / np.where(lengths > 1e-9 * design.shape[1], lengths, np.inf))[self._starts]
        for place in np.flatnonzero(self.widths > 1):
            gains[place] = ((_basis(design[self._owners == self.columns[place]]) @ unexplained.T) ** 2).sum()
        p_values = self._p_values(gains, self.widths, len(unexplained))
        order = np.lexsort((-gains.round(9), p_values.astype(np.float32)))
        return order, p_values[order]

    def of_the_rest(self) -> float:
        unexplained, rest = _basis(self._target), _basis(self._design)
        gain = ((rest @ unexplained.T) ** 2).sum()
        return float(self._p_values(np.array([gain]), np.array([len(rest)]), len(unexplained))[0])


def _select(evidence: _Evidence, room: int) -> list[int]:
    """The columns that tell more than chance, with at most `room` coefficients."""
    columns, widths, chosen = evidence.columns, evidence.widths, list[int]()

    def fits(place: int) -> bool:
        return bool(place not in chosen and widths[[*chosen, place]].sum() <= room)

    # One that the others make redundant is still needed in the rows where those are missing.
    order, p_values = evidence.ranked()
    passes = np.flatnonzero(p_values <= _FALSE_SHARE * np.arange(1, len(order) + 1) / len(order))
    screened = order[: passes.max(initial=-1) + 1].tolist()
    while True:
        is_telling = p_values <= _FALSE_CHOICES / len(columns)
        if (best := next(filter(fits, order[is_telling].tolist()), None)) is None:
            break
        chosen.append(best)
        evidence.take([columns[best]])
        order, p_values = evidence.ranked()
    for place in screened:
        if fits(place):
            chosen.append(place)
    if widths.sum() <= room and len(chosen) < len(columns):
        evidence.take(columns[chosen].tolist())
        if evidence.of_the_rest() < _FALSE_REST:
            return columns.tolist()
    return columns[chosen].tolist()


def effective_rows(batch: Batch, j: int) -> Integers:
    """What each replication's observed rows of a column are worth, which is less if a level is rare."""
    seen, column = batch.observed[:, j], batch.columns[j]
    count = seen.sum(axis=1)
    if not column.levels:
        return count
    ones = (seen & (batch.values[:, j] == column.stored[-1])).sum(axis=1)
    worth = (
        4 * ones * (count - ones) // np.maximum(count, 1) if column.levels == 2 else count // width(column)
    )
    return np.where(seen.all(axis=1), count, worth)


def choose_auxiliary(batch: Batch, candidates: Sequence[int], own: Collection[int]) -> list[int]:
    """One replication's candidates that tell more than chance of the `own` columns or of their holes."""
    size = sum(width(batch.columns[j]) for j in candidates) * batch.values.shape[2]
    step = -(-size // _MOST_VALUES) | 1
    observed: Flags = batch.observed[0, :, ::step]
    (design, owners), (known, known_owners) = (
        _design(batch, candidates, step),
        _design(batch, sorted(own), step),
    )
    chosen, with_holes = list[int](), np.where(observed, batch.values[0, :, ::step], np.nan)
    for j in (j for j in sorted(own) if not observed[j].all()):
        if total := sum_by_holes(with_holes, j, np.setdiff1d([*candidates, *own], j)):
            chosen += [c for c in total[0] if c not in own and c not in chosen]
        holes = ~observed[j]
        room = np.count_nonzero(observed[j]) // _ROWS_PER_CHOSEN_COEFFICIENT - len(known)
        for target, rows in (
            (known[known_owners == j], observed[j]),
            (1.0 * holes[None], np.ones_like(holes)),
        ):
            is_chosen = np.isin(owners, chosen)
            offered = ~is_chosen & observed[np.ix_(owners, holes)].any(axis=1)
            given = np.concatenate([known[known_owners != j], design[is_chosen]])[:, rows]
            left = max(room - np.count_nonzero(is_chosen), 1 if not chosen else 0)
            if offered.any():
                evidence = _Evidence(target[:, rows], given, design[offered][:, rows], owners[offered])
                chosen += _select(evidence, int(left))
    return sorted(chosen)
