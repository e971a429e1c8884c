"""Choosing the columns that help to impute, when nobody has named them.

All help while the rows can bear them. Beyond that, a column must tell more than chance would of an analysis's
incomplete column or of its holes, given the analysis's other columns and those already chosen.
"""

from collections.abc import Collection, Sequence

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc_kernels.compiler.jit import Flags, Floats, Integers

MOST_IMPUTED_LEVELS = 20  # of a factor that only helps; with more, its holes count as a level
_ROWS_PER_COEFFICIENT = 10
_ROWS_PER_CHOSEN_COEFFICIENT = 3
_LEAST_BEARABLE, _MOST_BEARABLE = 5, 50
_FALSE_CHOICES = 0.05  # the chance that a search takes any column that is noise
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


def _select(target: Floats, given: Floats, design: Floats, owners: Integers, room: int) -> list[int]:
    """Forward selection by F tests, among the columns that own the design's rows, of at most `room` rows."""
    from scipy.special import fdtrc

    columns, starts, widths = np.unique(owners, return_index=True, return_counts=True)
    chosen, df = list[int](), target.shape[1]
    newest = _basis(np.concatenate([np.ones((1, df)), given]))
    while len(columns):
        target, design = target - target @ newest.T @ newest, design - design @ newest.T @ newest
        unexplained, df = _basis(target), df - len(newest)
        lengths = np.einsum("ij,ij->i", design, design)
        gains = ((design @ unexplained.T) ** 2).sum(axis=1) / np.where(lengths > 1e-9 * df, lengths, np.inf)
        gains = gains[starts]
        for place in np.flatnonzero(widths > 1):
            gains[place] = ((_basis(design[owners == columns[place]]) @ unexplained.T) ** 2).sum()
        outcomes, left = len(unexplained), df - widths
        with np.errstate(all="ignore"):
            ratios = gains / widths / (np.maximum(outcomes - gains, 1e-12) / left)
            p_values = np.nan_to_num(fdtrc(widths * outcomes, left * outcomes, ratios), nan=1.0)
        p_values[widths > room] = 1.0
        best = np.lexsort((-gains.round(9), p_values.astype(np.float32)))[0]
        if p_values[best] > _FALSE_CHOICES / len(columns):
            break
        chosen.append(int(columns[best]))
        newest, room = _basis(design[owners == columns[best]]), room - widths[best]
    return chosen


def choose_auxiliary(batch: Batch, candidates: Sequence[int], own: Collection[int]) -> list[int]:
    """One replication's candidates that tell more than chance of the `own` columns or of their holes."""
    size = sum(width(batch.columns[j]) for j in candidates) * batch.values.shape[2]
    step = -(-size // _MOST_VALUES) | 1
    observed: Flags = batch.observed[0, :, ::step]
    (design, owners), (known, known_owners) = (
        _design(batch, candidates, step),
        _design(batch, sorted(own), step),
    )
    chosen = list[int]()
    for j in (j for j in sorted(own) if not observed[j].all()):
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
            chosen += _select(target[:, rows], given, design[offered][:, rows], owners[offered], int(left))
    return sorted(chosen)
