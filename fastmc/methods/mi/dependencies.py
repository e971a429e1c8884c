"""Chained equations for columns that determine one another.

Where two such columns are missing in the same row, each merely repeats the other, and the chain
stays at its random start. So one member leaves the chain, and is computed afterwards. If the tie
is close but not exact, a first run without that member settles the others in those rows.
"""

import itertools

import numpy as np

from fastmc.core.batch import Batch, Column
from fastmc.errors import InputError
from fastmc.methods.mi.linear_search import EXACT, NEAR, Relation, find_relations
from fastmc.methods.mi.linear_system import LinearSystem
from fastmc.methods.mi.mixing import needed_iterations
from fastmc.methods.mi.model import Draws, ImputationModel
from fastmc.methods.mi.recodings import Recoding, find_dummies, find_recoding
from fastmc.own_data.arguments import quoted
from fastmc_kernels import HECKMAN, OK, POLYREG
from fastmc_kernels.compiler.jit import Flags, Floats, Generator


class _Run:
    """A model and its data, without the columns that `stand_ins` has as keys."""

    def __init__(
        self, model: ImputationModel, batch: Batch, values: Floats, stand_ins: dict[int, list[int]]
    ) -> None:
        self.model, self._values, self._absent = model.without(stand_ins), values, list(stand_ins)
        self._columns, self.holes = batch.columns, np.isnan(values)

    def draw(
        self, rng: Generator, iterations: int, trace: Floats | None, known: Floats | None = None
    ) -> tuple[Draws, Floats]:
        """Also returns the values, filled in but for the absent columns."""
        values = self._values.copy() if known is None else known
        absent, values[self._absent] = values[self._absent], 0.0
        holes = np.isnan(values)
        draws = self.model.draw(rng, Batch(self._columns, values[None], ~holes[None]), 1, iterations, trace)
        values[holes], values[self._absent] = draws.cells[0, 0], absent
        return draws, values


class DependentChains:
    """Draws one chain at a time. `protected` columns have options of their own, so they stay in it."""

    def __init__(self, model: ImputationModel, batch: Batch, protected: set[int]) -> None:
        self.model, self._batch, self._protected = model, batch, protected
        self._values = batch.values[0]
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
            if model.plan.delta[j] or model.plan.imputers[j] == HECKMAN:
                raise InputError(f"{self._names([j])} follows from {self._names(self.derived[j])}; drop one")
        self._main = _Run(self.model, self._batch, self._values, self.derived)
        self.model = self._main.model
        absent = self.derived | self._coarser | (self._near.derived if self._near else {})
        self._first = (
            _Run(self.model, self._batch, self._first_values, absent) if absent != self.derived else None
        )
        self._anchors = np.zeros(self._values.shape, bool)
        for j in absent.keys() - self.derived.keys():
            partners = [k for k in absent[j] if k not in absent]
            self._anchors[partners] = np.isnan(self._first_values[partners])

    def needed_iterations(self) -> int:
        """For the cells that are left to the chain."""
        holes = self._main.holes & ~self._anchors if self.is_needed else ~self._batch.observed[0]
        numeric = [j for j, c in enumerate(self._batch.columns) if c.levels <= 2 and j not in self.derived]
        return needed_iterations(self._values, holes, numeric)

    def _names(self, members: list[int]) -> str:
        return quoted(self._batch.columns[j].name for j in members)

    def _incomplete(self) -> list[int]:
        return [
            j for j in np.flatnonzero(np.isnan(self._values).any(axis=1)).tolist() if j not in self.derived
        ]

    def _own_values(self) -> Floats:
        """Copied only once a dependency is found, since they may be large."""
        if np.may_share_memory(self._values, self._batch.values):
            self._values = self._values.copy()
        return self._values

    def _is_wanted(self, members: list[int]) -> bool:
        """False if the user's choice of predictors keeps the members apart."""
        incomplete = [j for j in members if not self._batch.observed[0, j].all()]
        tied = sum(self.model.plan.predictors[j, members].sum() == len(members) - 1 for j in incomplete)
        return tied >= min(len(incomplete), 2)

    def _find_recodings(self) -> None:
        columns = self._batch.columns
        if not any(column.levels for column in columns):
            return
        order = sorted(self._incomplete(), key=lambda j: (j not in self._protected, not columns[j].coded))
        for source, target in itertools.permutations(order, 2):
            if {source, target} & (self.derived.keys() | self._coarser.keys()):
                continue
            recoding = find_recoding(self._values, columns, source, target)
            if recoding is None or not self._is_wanted([source, target]):
                continue
            values = self._own_values()
            recoding.apply(values)
            if len(set(recoding.results)) == len(recoding.keys):
                Recoding(
                    target,
                    source,
                    recoding.results[(by := recoding.results.argsort())],
                    recoding.keys[by],
                    False,
                ).apply(values)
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
        columns = list(self._batch.columns)
        skipped = self._protected | self._coarser.keys() | {r.source for r in self._recodings}
        binary = [j for j in self._incomplete() if columns[j].levels == 2 and j not in skipped]
        for members in filter(self._is_wanted, list(find_dummies(self._values, binary))):
            first, values = members[0], self._own_values()
            has_baseline = bool((values[members].sum(axis=0) == 0).any())
            codes = np.arange(len(members) + has_baseline, dtype=float)
            values[first] = (codes[has_baseline:] @ values[members]).round()
            for level, j in enumerate(members[1:], 1 + has_baseline):
                self._recodings.append(Recoding(first, j, codes, 1.0 * (codes == level), False))
                self.derived[j] = [first]
            self._merged[first] = 1.0 * (codes == has_baseline)
            columns[first] = Column(columns[first].name, tuple(codes), coded=True)
            self.model = self.model.without({})
            self.model.plan.levels[first], self.model.plan.imputers[first] = len(codes), POLYREG
            self.notes.append(
                f"{self._names(members)} exclude one another, so they were imputed as one factor"
            )
        self._batch = Batch(tuple(columns), self._batch.values, self._batch.observed)

    def _search(self, tolerance: float, skipped: set[int]) -> list[Relation]:
        numeric = [j for j, c in enumerate(self._batch.columns) if c.levels <= 2 and j not in skipped]
        targets = [j for j in reversed(self._incomplete()) if j in numeric]
        found = find_relations(self._values, numeric, targets, tolerance)
        return [relation for relation in found if self._is_wanted(relation[0])]

    def _find_exact(self) -> LinearSystem | None:
        # The wider search comes first because it nearly always finds nothing, and then it is the only one.
        self._close = self._search(NEAR, set(self.derived))
        relations = self._close and self._search(EXACT, set(self.derived))
        if not relations:
            return None
        system = LinearSystem(relations, self._own_values(), self._batch.columns)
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
        self._near = LinearSystem(relations, self._values, self._batch.columns)
        self._first_values = self._values.copy()
        self._near.deduce(self._first_values)
        self._near.choose_derived(self._first_values, self._protected)
        for members, _, _ in relations:
            self.notes.append(
                f"{self._names(sorted(members))} are nearly collinear, "
                "so rows that lack several of them were imputed in two steps"
            )

    def draw(self, rng: Generator, iterations: int, trace: Floats) -> Draws:
        known = None
        if self._first:
            draws, first = self._first.draw(rng, iterations, None)
            if draws.status[0] != OK:
                return draws
            if self._near:
                self._near.restore(rng, first, self._first.holes)
            known = np.where(self._anchors, first, self._values)
        draws, values = self._main.draw(rng, iterations, trace, known)
        if draws.status[0] != OK:
            return draws
        if self._exact:
            self._exact.restore(rng, values, self._main.holes)
        for recoding in reversed(self._recodings):
            recoding.apply(values)
        for j, own_values in self._merged.items():
            values[j] = own_values[values[j].astype(int)]
        missing: Flags = ~self._batch.observed[0]
        return Draws(values[missing][None, None], draws.status, draws.culprit, draws.adjusted)
