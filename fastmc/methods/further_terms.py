"""The columns outside the analyses as terms of the weighting models, in a form that these can always fit."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from fastmc.core.batch import Batch
from fastmc_kernels.compiler.jit import Flags, Floats

_FEWEST_ROWS = 5  # of a group with a term of its own
_HARDLY_ANY, _FEW = 0.02, 0.1  # shares of holes
_LEAST_RATIO = 0.25  # of the share of complete rows among a column's holes to that among all
_CHANCE = 0.01


@dataclass
class FurtherTerms:
    """What one replication cannot use is zero there. `unsound` marks those with rows that none stands for."""

    terms: list[Floats]  # each (replications, terms, rows)
    unsound: Flags
    notes: dict[int, list[str]] = field(default_factory=dict)

    def say(self, where: Flags, note: str) -> None:
        for r in np.flatnonzero(where).tolist():
            self.notes.setdefault(r, []).append(note)

    def after(self, own: Floats) -> Floats:
        return np.concatenate([own, *self.terms], axis=1) if self.terms else own


def _dummies(members: Flags, complete: Flags, counted: Flags) -> tuple[Floats, Flags, Flags]:
    """Of (replications, groups, rows). A group that is tiny or never complete joins the largest.

    Also marks those that did, and those among them that are not tiny.
    """
    rows, seen = ((members & own[:, None]).sum(axis=2) for own in (counted, complete))
    is_thin = (rows < _FEWEST_ROWS) | (seen == 0)
    has_term = ~is_thin
    has_term[np.arange(len(rows)), np.where(is_thin, 0, rows).argmax(axis=1)] = False
    return (
        (members & has_term[:, :, None]).astype(float),
        is_thin & (rows > 0),
        is_thin & (rows >= _FEWEST_ROWS),
    )


def _separates(values: Floats, complete: Flags, incomplete: Flags) -> Flags:
    """Whether the incomplete rows are all at or beyond one end of the complete ones, and some beyond it."""
    found = np.zeros(len(values), bool)
    for signed in (values, -values):
        end = np.where(complete, signed, -np.inf).max(axis=1, keepdims=True)
        found |= ~(incomplete & (signed < end)).any(axis=1) & (incomplete & (signed > end)).any(axis=1)
    return found


def _column_terms(batch: Batch, j: int, complete: Flags, counted: Flags, further: FurtherTerms) -> Floats:
    """A factor's holes are a level. A number's are filled with its mean, and have an indicator."""
    column, values, seen = batch.columns[j], batch.values[:, j], batch.observed[:, j]
    if column.levels:
        members = [seen & (values == stored) for stored in column.stored]
        terms, merged, never = _dummies(np.stack([*members, ~seen], axis=1), complete, counted)
        for level, label in enumerate(column.labels):
            group = f"{column.name} = {label}"
            further.say(
                merged[:, level] & ~never[:, level],
                f"{group} has too few rows for a term, so it joined the largest level",
            )
            further.say(
                never[:, level],
                f"no row with {group} is complete, so other levels stand for them, which may bias the fit",
            )
        further.unsound |= never[:, :-1].any(axis=1)
        return terms
    separates = _separates(values, complete & seen, counted & ~complete & seen)
    further.say(
        separates,
        f"left out, as it marks rows that are never complete, which may bias the fit: {column.name!r}",
    )
    further.unsound |= separates
    if seen.all():
        terms = values[:, None]
    else:
        mean = np.where(seen, values, 0.0).sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(
            1
        )
        marks, _, _ = _dummies(np.stack([seen, ~seen], axis=1), complete, counted)
        terms = np.concatenate([np.where(seen, values, mean)[:, None], marks], axis=1)
    return np.where(separates[:, None, None], 0.0, terms)


def _beats_chance(terms: Floats, given: Floats, complete: Flags) -> bool:
    """Whether the (terms, rows) tell of being complete, beyond the `given` ones, by a score test."""
    from scipy.special import chdtri

    if not (np.isfinite(given).all() and np.isfinite(terms).all() and complete.any() and not complete.all()):
        return False
    design = np.concatenate([given, terms]).T
    design = design - design.mean(axis=0)
    design /= np.abs(design).max(axis=0).clip(1e-300)
    target, squares, ranks = complete - complete.mean(), [], []
    for own in (design[:, : len(given)], design):
        slopes, _, rank, _ = np.linalg.lstsq(own, target, rcond=1e-9)
        squares.append(((target - own @ slopes) ** 2).sum())
        ranks.append(rank)
    gain = (len(target) - ranks[0]) * (squares[0] - squares[1])
    return bool(ranks[1] > ranks[0] and gain > squares[0] * chdtri(ranks[1] - ranks[0], _CHANCE))


def further_terms(
    batch: Batch,
    columns: Collection[int],
    named: Collection[int],
    given: Floats,
    complete: Flags,
    counted: Flags,
) -> FurtherTerms:
    """Beside the `given` terms, in the `counted` rows.

    An incomplete column is left out where its holes go with those of the analysis, since few rows would then
    stand for many. One with many holes that is not `named` must also tell more than chance.
    """
    further, complete = FurtherTerms([], np.zeros(len(batch), bool)), complete & counted
    rows, share = counted.sum(axis=1), complete.sum(axis=1) / counted.sum(axis=1).clip(1)
    each = {j: _column_terms(batch, j, complete, counted, further) for j in sorted(columns)}
    further.terms = list(each.values())
    is_whole = {j: batch.complete_rows([j]).sum(axis=1) == complete.shape[1] for j in each}
    for j in (j for j in each if not is_whole[j].all()):
        name, seen = batch.columns[j].name, batch.observed[:, j] & counted
        holes = rows - seen.sum(axis=1)
        is_shared = (complete & ~seen).sum(axis=1) < _LEAST_RATIO * share * holes
        is_shared &= (holes >= _FEWEST_ROWS) & (holes > _HARDLY_ANY * rows)
        is_idle = (holes > _FEW * rows) & ~is_shared & (j not in named)
        for r in np.flatnonzero(is_idle):
            others = np.concatenate([given[r], *(terms[r] for k, terms in each.items() if is_whole[k][r])])
            is_idle[r] = not _beats_chance(each[j][r][:, seen[r]], others[:, seen[r]], complete[r, seen[r]])
        each[j][is_shared | is_idle] = 0.0
        further.say(
            is_shared, f"left out, as it is mostly missing in rows that are incomplete anyway: {name!r}"
        )
        further.say(is_idle, f"left out, as it has many holes and tells no more than chance: {name!r}")
        further.say(
            (holes > 0) & ~is_shared & ~is_idle,
            f"{name!r} has holes, so it corrects for the rows that have it",
        )
    return further
