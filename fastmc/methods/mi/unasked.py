"""Helping columns that a group was never asked, such as a follow-up question for women alone.

Imputed for that group, such a column would have to act there as it does elsewhere, and where it does not, its
slope shrinks for all. Nothing needs those imputations, so the group is imputed apart, without the column.
"""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.methods.execution import Execution
from fastmc.methods.method import Setting
from fastmc.methods.mi.apart import Draw, draw_apart, draw_singly, rows_of
from fastmc.methods.mi.auxiliary import choose_auxiliary, effective_rows, width
from fastmc.methods.mi.base import Drawer
from fastmc.methods.mi.choices import Choices
from fastmc_kernels import Plan
from fastmc_kernels.chained.survey import blind_spots
from fastmc_kernels.compiler.jit import Flags

_BY_CHANCE = 1e-4  # that all of a group's rows are holes
_KNOWN = 0.95  # the least share of rows whose group is known; the others' holes then stand for it
_LEAST_ROWS, _ROWS_PER_COEFFICIENT = 20, 5  # observed, of a column that a group imputes by itself


class _Split(NamedTuple):
    groups: list[Flags]  # of rows
    gates: dict[int, int]  # for each helper that divides them, the column that settles who was asked


_WHOLE = _Split([], {})


def _rows_not_asked(batch: Batch, j: int, gate: int) -> Flags | None:
    """Those with a value of `gate` that never goes with column j, if they are too many for chance."""
    values, is_known, is_seen = batch.values[0, gate], batch.observed[0, gate], batch.observed[0, j]
    rows = is_known & ~np.isin(values, values[is_known & is_seen])
    if is_known.mean() < _KNOWN or (1 - is_seen.mean()) ** np.count_nonzero(rows) > _BY_CHANCE:
        return None
    return rows | ~(is_known | is_seen)


class _Grouping:
    """`own` are the columns whose imputations matter."""

    def __init__(self, setting: Setting, own: frozenset[int], helpers: list[int], drawer: Drawer) -> None:
        self._own, self._helpers = own, helpers
        self._draw: Draw = drawer.draw
        coefficients = sum(width(setting.columns[j]) for j in own)
        self._least = max(_LEAST_ROWS, _ROWS_PER_COEFFICIENT * coefficients)
        p = len(setting.columns)
        outcomes = {j for analysis in setting.regressions for j in analysis.y.inputs}
        gates = np.zeros((p, p), bool)
        gates[np.ix_(helpers, sorted(set(range(p)) - outcomes))] = True
        np.fill_diagonal(gates, False)
        levels = np.array([column.levels for column in setting.columns], np.int64)
        self._plan = Plan(np.zeros(p, np.int64), levels, gates, gates, np.zeros(p), 1)

    def _stands_alone(self, batch: Batch, rows: Flags, gates: set[int]) -> bool:
        part = rows_of(batch, rows)
        incomplete = [j for j in self._own - gates if not part.observed[0, j].all()]
        return all(effective_rows(part, j)[0] >= self._least for j in incomplete)

    def _split(self, batch: Batch, suspects: Iterable[list[int]]) -> _Split:
        """For one replication, from pairs of a helper and a gate."""
        groups, gates = [np.ones(batch.values.shape[2], bool)], dict[int, int]()
        for j, gate in suspects:
            if j in gates or (rows := _rows_not_asked(batch, j, gate)) is None or rows.all():
                continue
            finer = [part for group in groups for part in (group & ~rows, group & rows) if part.any()]
            is_feasible = all(self._stands_alone(batch, part, {gate, *gates.values()}) for part in finer)
            if is_feasible and choose_auxiliary(rows_of(batch, ~rows), [j], self._own):
                groups, gates[j] = finer, gate
        return _Split(groups, gates)

    def _data_of(self, batch: Batch, rows: Flags) -> Batch:
        """A helper with too few values in these rows becomes a constant there, and keeps its holes."""
        part = rows_of(batch, rows)
        seen = part.observed[0, self._helpers]
        scarce = np.array(self._helpers)[(seen.sum(axis=1) < _LEAST_ROWS) & ~seen.all(axis=1)]
        part.values[0, scarce], part.observed[0, scarce] = 0.0, True
        return part

    def _draw_one(self, execution: Execution, batch: Batch, split: _Split) -> Imputations:
        groups, gates = split
        if not gates:
            return self._draw(execution, batch)
        parts = [(rows, self._data_of(batch, rows)) for rows in groups]
        result, columns = draw_apart(self._draw, execution, batch, parts), batch.columns
        expected = tuple(f"{columns[j].name!r} is constant" for j in (*gates, *gates.values()))
        result.notes[0] = [
            f"{columns[j].name!r} is never observed for some values of {columns[gate].name!r}, "
            "so those rows were imputed apart, without it"
            for j, gate in gates.items()
        ] + [note for note in result.notes[0] if not note.startswith(expected)]
        return result

    def draw(self, execution: Execution, batch: Batch) -> Imputations:
        pairs = zip(batch.values, batch.observed, strict=True)
        is_blind = np.array([blind_spots(values, observed, self._plan) for values, observed in pairs])
        splits = {
            r: self._split(batch[r : r + 1], np.argwhere(is_blind[r]).tolist())
            for r in np.flatnonzero(is_blind.any(axis=(1, 2))).tolist()
        }
        if not any(split.gates for split in splits.values()):
            return self._draw(execution, batch)
        return draw_singly(
            lambda r: self._draw_one(execution, batch[r : r + 1], splits.get(r, _WHOLE)), batch
        )


def sparing_the_unasked(drawer: Drawer, setting: Setting, choices: Choices) -> Drawer:
    """The same drawer, but for data sets in which a group was never asked a telling helper."""
    own = setting.analysed | choices.named | choices.knowledge.set_aside
    offered = setting.incomplete if choices.auxiliary is None else setting.incomplete & choices.auxiliary
    has_selection = any(imputer.selection for imputer in choices.imputers.values())
    if has_selection or not (setting.analysed and offered - own):
        return drawer
    return dataclasses.replace(drawer, draw=_Grouping(setting, own, sorted(offered - own), drawer).draw)
