"""Chained equations for columns that determine one another.

Where two such columns are missing in the same row, each merely repeats the other, and the chain
stays at its random start. So one member leaves the chain, and is computed afterwards. If the tie
is close but not exact, a first run without that member settles the others in those rows.
"""

import copy
import itertools
from collections.abc import Collection, Mapping

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.methods.mi.linear_search import EXACT, Relation, find_relations
from fastmc.methods.mi.linear_system import LinearSystem
from fastmc.methods.mi.mixing import needed_iterations
from fastmc.methods.mi.recodings import Recoding, find_dummies, find_recoding
from fastmc.methods.mi.running import Outcome, combined, run_plan
from fastmc_kernels import IMPUTERS, OK, Kind, Plan
from fastmc_kernels.chained.survey import NEAR
from fastmc_kernels.compiler.jit import Floats, Generator, Integers
from fastmc_kernels.imputers import DEFAULTS

_NO_TRACE = np.empty((1, 0, 0, 2))


def _without(plan: Plan, stand_ins: Mapping[int, Collection[int]]) -> Plan:
    """A copy in which these columns predict nothing; their stand-ins take their places."""
    plan = copy.deepcopy(plan)
    for flags in (plan.predictors, plan.selection):
        for j, members in stand_ins.items():
            flags[:, list(members)] |= flags[:, [j]]
        flags[:, list(stand_ins)] = False
        np.fill_diagonal(flags, False)
    return plan


class _Run:
    """A plan and its data, without the columns that `stand_ins` has as keys. `terms` are the derived ones."""

    def __init__(self, plan: Plan, values: Floats, terms: Floats, stand_ins: dict[int, list[int]]) -> None:
        self.plan, self.holes = _without(plan, stand_ins), np.isnan(values)
        self._values, self._terms, self._absent = values, terms, list(stand_ins)

    def draw(
        self, rng: Generator, iterations: Integers, trace: Floats, known: Floats | None = None
    ) -> tuple[Outcome, Floats]:
        """One chain. Also returns the values, filled in but for the absent columns."""
        values = np.concatenate([self._values if known is None else known, self._terms])
        absent, values[self._absent] = values[self._absent], 0.0
        holes = np.isnan(values)
        out = np.empty((1, 1, np.count_nonzero(holes)))
        outcome = run_plan(rng, self.plan, Batch((), values[None], ~holes[None]), iterations, out, trace)
        values[holes], values[self._absent] = out[0, 0], absent
        return outcome, values[: len(self._values)]


class DependentChains:
    """For one encoded replication. `protected` columns have options of their own, so they stay in it."""

    def __init__(self, plan: Plan, data: Batch, protected: set[int]) -> None:
        p = len(data.columns)
        self.plan, self._columns, self._protected = plan, data.columns, protected
        self._missing, terms = ~data.observed[0, :p], data.values[0, p:]
        self._values = np.where(self._missing, np.nan, data.values[0, :p])
        self.notes: list[str] = []
        self.derived: dict[int, list[int]] = {}
        self._recodings: list[Recoding] = []
        self._merged: dict[int, Floats] = {}
        self._coarser: dict[int, list[int]] = {}
        self._find_recodings()
        self._merge_dummies()
        self._exact = self._find_exact()
        self._near: LinearSystem | None = None
        self._first_values = self._values
        self._find_near()
        self.is_needed = bool(self.notes)
        if not self.is_needed:
            return
        for j in self.derived:
            if plan.delta[j] or IMPUTERS.records[plan.imputers[j]].selection:
                raise InputError(f"{self._names([j])} follows from {self._names(self.derived[j])}; drop one")
        self._main = _Run(self.plan, self._values, terms, self.derived)
        self.plan = self._main.plan
        absent = self.derived | self._coarser | (self._near.derived if self._near else {})
        self._first = _Run(self.plan, self._first_values, terms, absent) if absent != self.derived else None
        self._anchors = np.zeros(self._values.shape, bool)
        for j in absent.keys() - self.derived.keys():
            partners = [k for k in absent[j] if k not in absent]
            self._anchors[partners] = np.isnan(self._first_values[partners])

    def needed_iterations(self, at_least: int) -> int:
        """For the holes that are left to the chain."""
        holes = self._main.holes & ~self._anchors if self.is_needed else self._missing
        numeric = [j for j, c in enumerate(self._columns) if c.levels <= 2 and j not in self.derived]
        return needed_iterations(self._values, holes, numeric, at_least)

    def _names(self, members: list[int]) -> str:
        return quoted(self._columns[j].name for j in members)

    def _incomplete(self) -> list[int]:
        return [
            j for j in np.flatnonzero(np.isnan(self._values).any(axis=1)).tolist() if j not in self.derived
        ]

    def _is_wanted(self, members: list[int]) -> bool:
        """False if the user's choice of predictors keeps the members apart."""
        incomplete = [j for j in members if self._missing[j].any()]
        tied = sum(self.plan.predictors[j, members].sum() == len(members) - 1 for j in incomplete)
        return tied >= min(len(incomplete), 2)

    def _find_recodings(self) -> None:
        columns = self._columns
        if not any(column.levels for column in columns):
            return
        order = sorted(self._incomplete(), key=lambda j: (j not in self._protected, not columns[j].coded))
        for source, target in itertools.permutations(order, 2):
            if {source, target} & (self.derived.keys() | self._coarser.keys()):
                continue
            recoding = find_recoding(self._values, columns, source, target)
            if recoding is None or not self._is_wanted([source, target]):
                continue
            values = self._values
            recoding.apply(values)
            if len(set(recoding.results)) == len(recoding.keys):
                by = recoding.results.argsort()
                Recoding(target, source, recoding.results[by], recoding.keys[by], False).apply(values)
            same_holes = (np.isnan(values[source]) == np.isnan(values[target])).all()
            note = f"{self._names([target])} is a recoding of {self._names([source])}"
            if same_holes and target not in self._protected:
                self.derived[target] = [source]
                self._recodings.append(recoding)
                self.notes.append(f"{note}, so it was computed from it and predicts nothing")
            else:
                self._coarser[source] = [target]
                self.notes.append(
                    f"{note}, so it was computed from it where possible, and else imputed first"
                )

    def _merge_dummies(self) -> None:
        """One at a time, a factor's dummies could only change level by way of the baseline."""
        columns = list(self._columns)
        skipped = self._protected | self._coarser.keys() | {r.source for r in self._recodings}
        binary = [j for j in self._incomplete() if columns[j].levels == 2 and j not in skipped]
        for members in filter(self._is_wanted, list(find_dummies(self._values, binary))):
            first, values = members[0], self._values
            has_baseline = bool((values[members].sum(axis=0) == 0).any())
            codes = np.arange(len(members) + has_baseline, dtype=float)
            values[first] = (codes[has_baseline:] @ values[members]).round()
            for level, j in enumerate(members[1:], 1 + has_baseline):
                self._recodings.append(Recoding(first, j, codes, 1.0 * (codes == level), False))
                self.derived[j] = [first]
            self._merged[first] = 1.0 * (codes == has_baseline)
            columns[first] = Column(columns[first].name, tuple(codes), coded=True)
            self.plan = copy.deepcopy(self.plan)
            self.plan.levels[first], self.plan.imputers[first] = len(codes), DEFAULTS[Kind.NOMINAL]
            self.notes.append(
                f"{self._names(members)} exclude one another, so they were imputed as one factor"
            )
        self._columns = tuple(columns)

    def _search(self, tolerance: float, skipped: set[int]) -> list[Relation]:
        numeric = [j for j, c in enumerate(self._columns) if c.levels <= 2 and j not in skipped]
        targets = [j for j in reversed(self._incomplete()) if j in numeric]
        found = find_relations(self._values, numeric, targets, tolerance)
        return [relation for relation in found if self._is_wanted(relation[0])]

    def _find_exact(self) -> LinearSystem | None:
        # The wider search comes first because it nearly always finds nothing, and then it is the only one.
        self._close = self._search(NEAR, set(self.derived))
        relations = self._close and self._search(EXACT, set(self.derived))
        if not relations:
            return None
        system = LinearSystem(relations, self._values, self._columns)
        system.deduce(self._values)
        system.choose_derived(self._values, self._protected)
        self.derived |= system.derived
        for members, _, _ in relations:
            self.notes.append(
                f"{self._names(sorted(members))} are linearly dependent, "
                "so values that the others determine were computed"
            )
        for j, others in system.derived.items():
            self.notes.append(f"{self._names([j])} predicts nothing, and follows from {self._names(others)}")
        self._close = self._search(NEAR, set(self.derived))
        return system

    def _find_near(self) -> None:
        relations = [r for r in self._close if (np.isnan(self._values[r[0]]).sum(axis=0) > 1).any()]
        if not relations:
            return
        self._near = LinearSystem(relations, self._values, self._columns)
        self._first_values = self._values.copy()
        self._near.deduce(self._first_values)
        self._near.choose_derived(self._first_values, self._protected)
        for members, _, _ in relations:
            self.notes.append(
                f"{self._names(sorted(members))} are nearly collinear, "
                "so rows that lack several of them were imputed in two steps"
            )

    def _draw_one(self, rng: Generator, iterations: Integers, out: Floats, trace: Floats) -> Outcome:
        known = None
        if self._first:
            outcome, first = self._first.draw(rng, iterations, _NO_TRACE)
            if outcome.status[0] != OK:
                return outcome
            if self._near:
                self._near.restore(rng, first, self._first.holes)
            known = np.where(self._anchors, first, self._values)
        outcome, values = self._main.draw(rng, iterations, trace, known)
        if outcome.status[0] != OK:
            return outcome
        if self._exact:
            self._exact.restore(rng, values, self._main.holes)
        for recoding in reversed(self._recodings):
            recoding.apply(values)
        for j, own_values in self._merged.items():
            values[j] = own_values[values[j].astype(int)]
        imputed = values[self._missing]
        out[: len(imputed)] = imputed
        return outcome

    def draw(self, rng: Generator, iterations: Integers, out: Floats, trace: Floats) -> Outcome:
        """Fill `out` (chains, room), one chain at a time."""
        outcomes = (self._draw_one(rng, iterations, out[i], trace[i : i + 1]) for i in range(len(out)))
        return combined(outcomes)
