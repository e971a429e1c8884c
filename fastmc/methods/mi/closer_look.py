"""The chains of one data set that the survey could not pass."""

from collections.abc import Sequence

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.methods.mi.blocks import Planner
from fastmc.methods.mi.dependencies import Dependencies
from fastmc.methods.mi.model import ImputationModel
from fastmc.methods.mi.running import Outcome, Pilot, Runner, combined, run_pilot
from fastmc_kernels import OK
from fastmc_kernels.chained.mixing import MOST_ITERATIONS
from fastmc_kernels.compiler.jit import Floats, Generator, Integers

_PILOT_SWEEPS = 5


class PlannedChains:
    """A baseline, whose imputations may be fractions, gets blocks but no search for dependencies."""

    def __init__(self, model: ImputationModel, data: Batch, run: Runner, is_baseline: bool) -> None:
        self._run = run
        self._pilot: Pilot | None = None  # if it ran on all rows, and changed no step
        self._model, self._p = model, len(data.columns)
        self._missing = ~data.observed[0, : self._p]
        self._found, of_clusters = Dependencies(model.plan, data, model.protected), model.cluster_level_places
        if not is_baseline:
            self._found.search(of_clusters, model.levels is None or model.levels.shows_relations)
            self._check_shifts()
        if model.anchored[list(self._found.derived)].any():  # its terms need it in the chain
            self._found = Dependencies(model.plan, data, model.protected)
        self.plan, self.notes = self._found.plan, self._found.notes
        values = np.concatenate([self._found.values, data.values[0, self._p :]])
        values[self._found.absent] = 0.0
        self.data = Batch(data.columns, values[None], ~np.isnan(values[None]))
        last = np.isin(range(len(values)), self._found.totals)
        inputs = [{model.place_of[j] for j in term.inputs} for term in model.inputs]
        self._planner = Planner(self.plan, self.data, last, model.anchored, inputs, of_clusters)
        for members in self._found.blocks:
            self._planner.join(members)
        self.schedule = self._planner.schedule()
        self.computed = {*self._found.derived, *np.flatnonzero(self.data.observed[0].all(axis=1)).tolist()}

    def _names(self, places: Sequence[int]) -> str:
        return quoted(self._model.columns[j].name for j in places)

    def _check_shifts(self) -> None:
        """A delta by condition comes after the chains, too late for a column that is computed within them."""
        model = self._model
        shifted = {model.used.index(j) for j in model.choices.departures.shifts}
        for place, parts in self._found.derived.items():
            if place not in shifted and shifted.intersection(parts) and model.is_wanted(place):
                raise InputError(
                    f"{self._names([place])} follows from {self._names(parts)}, and would not move with the "
                    "delta; give its formula in derived, or drop it"
                )

    def _filled(self, data: Batch, imputed: Floats) -> Floats:
        values, holes = data.values[0, : self._p].copy(), ~data.observed[0, : self._p]
        values.put(np.flatnonzero(holes), imputed[: np.count_nonzero(holes)])
        return values

    def _run_pilot(self, rng: Generator, sweeps: int) -> Floats | None:
        """The data as one chain completes them, in the rows that the planner reads; None if it fails."""
        may_sample = not (self._model.choices.knowledge or self._model.effects)  # which go by row
        sample, schedule, rows = self._planner.for_pilot(self.data, may_sample)
        pilot = run_pilot(
            lambda own, *rest: self._run(own, self.plan, schedule, sample, *rest), rng, sample, sweeps
        )
        if pilot.outcome.status[0] != OK:
            return None
        self._pilot = pilot if sample is self.data else None
        completed = np.zeros(self._missing.shape)
        completed[:, rows] = self._filled(sample, pilot.values[0, 0])
        return completed

    def _plan_by_pilots(self, rng: Generator, at_least: int, is_fixed: bool) -> int:
        sweeps, before = _PILOT_SWEEPS, self.schedule
        if (completed := self._run_pilot(rng, sweeps)) is None:
            return at_least
        closeness = self._planner.closeness(completed)
        for_rows = self._planner.arrange(completed, closeness, at_least)
        for_models = closeness.feedback_sweeps()
        self.schedule = self._planner.schedule()
        if not all(map(np.array_equal, before, self.schedule)):
            self._pilot = None
        # A pilot that was far too short shows the relations as weaker than they are.
        while not is_fixed and 2 * sweeps < for_models < MOST_ITERATIONS:
            sweeps = for_models
            if (completed := self._run_pilot(rng, sweeps)) is not None:
                for_models = max(for_models, self._planner.closeness(completed).feedback_sweeps())
        return max(for_rows, for_models)

    def arrange(self, rng: Generator, at_least: int, is_fixed: bool) -> int:
        """Plan the steps; returns the sweeps that they need, or only roughly if their number `is_fixed`.

        A pilot chain shows how the columns are related. Correlations from incomplete rows are too noisy.
        """
        needed, has_holes = at_least, np.logical_not(self.data.observed[0].all(axis=1))
        if np.count_nonzero(has_holes) > 1:
            needed = self._plan_by_pilots(rng, at_least, is_fixed)
        for members in self._planner.blocks:
            self.notes.append(
                f"{self._names(members)} are closely related, so each row's holes were drawn as a block"
            )
        if tails := list(self._planner.tails):
            self.notes.append(
                f"{self._names(tails)} are missing as by dropout, so each row's last holes were one block"
            )
        blind = self._planner.blind.copy()
        for j, c in np.argwhere(blind).tolist():
            blind[j, c] = not self._model.is_expected(j, c)
        for c in np.flatnonzero(blind.any(axis=0)).tolist():
            self.notes.append(
                f"{self._model.name_of(c)} is constant or lacks a level where "
                f"{self._names(np.flatnonzero(blind[:, c]).tolist())} is observed, "
                "so rows beyond that were imputed like the others; give applies if they were not asked"
            )
        return needed

    @property
    def changes_values(self) -> bool:
        return self._found.changes_values

    def pilot_as_chain(self, sweeps: int) -> Pilot | None:
        """The pilot, if it did just what a chain of so many sweeps would."""
        pilot = self._pilot
        return pilot if pilot and pilot.trace.shape[1] == sweeps and not self.changes_values else None

    def _draw_one(self, rng: Generator, iterations: Integers, out: Floats, trace: Floats) -> Outcome:
        drawn = np.empty((1, 1, self.data.most_missing()))
        outcome = self._run(rng, self.plan, self.schedule, self.data, iterations, drawn, trace)
        if outcome.status[0] == OK:
            values = self._filled(self.data, drawn[0, 0])
            self._found.restore(rng, values)
            imputed = values[self._missing]
            out[: len(imputed)] = imputed
        return outcome

    def draw_and_restore(self, rng: Generator, iterations: Integers, out: Floats, trace: Floats) -> Outcome:
        """Fill `out` (1, chains, room), with imputations among which the relations hold."""
        return combined(
            self._draw_one(rng, iterations, out[0, i], trace[i : i + 1]) for i in range(len(trace))
        )
