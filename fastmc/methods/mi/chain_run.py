"""Running the chains of some replications that share a model, and saying how they went."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastmc.analysis.cases import CompletedRows
from fastmc.analysis.fits import Details
from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.core.workers import one_blas_thread
from fastmc.errors import InputError
from fastmc.methods.execution import Execution
from fastmc.methods.mi.adjustments import adjustment_notes, collinearity_notes, crowding_notes
from fastmc.methods.mi.closer_look import PlannedChains
from fastmc.methods.mi.clusters import Clusters
from fastmc.methods.mi.mixing import mixing_notes, sweeps_note
from fastmc.methods.mi.model import COMPUTED, ImputationModel
from fastmc.methods.mi.running import (
    Outcome,
    chains_a_call,
    check_size,
    combined,
    describe_chains,
    load_imputers,
    run_pilot,
    run_plan,
    runner,
)
from fastmc.methods.mi.sweeps import PILOT_SWEEPS, compatible_sweeps
from fastmc_kernels import OK, STATUS_NAMES, TOO_FEW_ROWS
from fastmc_kernels.chained.chain import Schedule
from fastmc_kernels.chained.schedule import no_schedule
from fastmc_kernels.chained.survey import UNSURE
from fastmc_kernels.compiler.jit import Floats, Generator, Integers
from fastmc_kernels.guided_batches import NO_START, THE_ANALYSIS
from fastmc_kernels.imputers.in_python import calling_back
from fastmc_kernels.status import ERROR

NOT_FINITE = "a term of the model is not finite in some rows, as the log of 0 is not"
_PILOT_BRANCH = 2**32 - 1  # no group of analyses has this number


@dataclass
class ChainImputations(Imputations):
    """With the model of the last replication and, if the execution keeps them, its traces."""

    model: ImputationModel | None = None
    iterations: int = 0
    methods: dict[str, str] = field(default_factory=dict)  # each column's imputer
    is_exact: bool = False  # whether a chain is a single draw, with nothing to converge
    traces: dict[str, Floats] = field(default_factory=dict)  # of the columns that a chain imputed

    def mixing_notes(self) -> list[str]:
        return [] if self.is_exact else mixing_notes(self.traces)

    def note(self, r: int, notes: Iterable[str]) -> None:
        for note in notes:
            self.notes.setdefault(r, []).append(note)


def _cause(model: ImputationModel, status: int, culprit: int) -> str:
    """Why chains failed. A rule that cannot be met, or a broken imputer, is the user's to correct."""
    if culprit == THE_ANALYSIS:
        return (
            f"cannot impute to suit the analysis, whose fit to the completed data is {STATUS_NAMES[status]}"
        )
    if culprit >= len(model.columns):
        return NOT_FINITE
    name = model.columns[culprit].name
    if status == NO_START and model.guidance:
        raise InputError(f"no observed value of {name!r} lets one of the rows that lack it obey the rules")
    if not 0 < status < ERROR:
        raise InputError(f"the imputer of {name!r} returned {status}, which is not a status")
    advice = "it has too few observed values" if status == TOO_FEW_ROWS else "try another imputer"
    return f"cannot impute column {name!r} ({STATUS_NAMES[status]}): {advice}"


class ChainRun:
    """Plain replications, or one that needs a search: those at `own` in `result`, with `data` encoded.

    `needed` has what their survey found, and `asked` the user's number of sweeps, if any.
    """

    def __init__(
        self,
        model: ImputationModel,
        data: Batch,
        clusters: Sequence[Clusters],
        needed: Integers,
        asked: int | None,
        own: slice,
        result: ChainImputations,
    ) -> None:
        self._model, self._data, self._needed, self._asked = model, data, needed, asked
        self._own, self._result, self._batch = own, result, result.batch[own]
        self._run, self._planned, self._plan = runner(model.guidance, self._batch, clusters), None, model.plan
        if needed[0] == UNSURE:
            with one_blas_thread():
                self._planned = PlannedChains(model, data, self._run, model.choices.baseline is not None)
            self._plan = self._planned.plan
        has_holes = np.logical_not((self._planned.data if self._planned else data).observed.all(axis=(0, 2)))
        self._incomplete = int(has_holes.sum())
        check_size(self._plan, [column.name for column in model.columns], has_holes)
        if not model.effects:  # whose chains start with the imputers
            has_holes[[model.used.index(j) for j in model.samplers]] = False
        load_imputers(self._plan, has_holes)

    @property
    def _is_plain(self) -> bool:
        """Whether `run_plan` does all that a chain needs."""
        return not (self._model.guidance or (self._planned and self._planned.changes_values))

    @property
    def _schedule_and_data(self) -> tuple[Schedule, Batch]:
        return (self._planned.schedule, self._planned.data) if self._planned else (no_schedule(), self._data)

    def _work(self, rng: Generator, iterations: Integers, out: Floats, trace: Floats) -> Outcome:
        with calling_back(self._model.imputers):
            if self._planned and self._planned.changes_values:
                return self._planned.draw_and_restore(rng, iterations, out, trace)
            return self._run(rng, self._plan, *self._schedule_and_data, iterations, out, trace)

    def _decode(self, outcome: Outcome, values: Floats, shifts: bool = True) -> None:
        if self._model.recodes:
            for r in np.flatnonzero(outcome.status == OK).tolist():
                self._model.decode(values[r], self._data[r : r + 1], self._batch[r : r + 1], shifts)

    def _pilot(self, execution: Execution) -> Floats:
        """Each replication completed once, by a short chain."""
        outcome, out, _ = run_pilot(self._work, execution.branch(_PILOT_BRANCH).rng, self._data, PILOT_SWEEPS)
        self._decode(outcome, out, shifts=False)
        return next(CompletedRows(self._batch, self._result.left[self._own], out).pieces()).values

    def _iterations(self, execution: Execution) -> Integers:
        """Each replication's number of sweeps."""
        model, related, at_least = self._model, self._needed, self._asked or self._model.least_sweeps
        if self._planned:
            with calling_back(model.imputers), one_blas_thread():
                related = np.array([self._planned.arrange(execution.rng, at_least, self._asked is not None)])
            self._result.note(self._own.start, self._planned.notes)
        needed = related
        if model.target and model.samplers:
            completed = None if self._asked else self._pilot(execution)
            needed = np.maximum(related, compatible_sweeps(model.target, self._batch, completed))
        for r in np.flatnonzero(needed > at_least).tolist():
            if (is_related := needed[r] == related[r]) or self._asked:
                self._result.note(self._own.start + r, [sweeps_note(needed[r], self._asked, is_related)])
        return needed if self._asked is None else np.full(len(needed), self._asked)

    def _shares_a_fit(self) -> bool:
        """Whether one fit serves every chain."""
        planned = self._planned
        if not self._is_plain or (planned and planned.schedule.borrowed.any()):
            return False
        return (len(planned.schedule.columns) if planned else self._incomplete) <= 1

    def draw(self, execution: Execution) -> None:
        iterations, out, model = self._iterations(execution), self._result.values[self._own], self._model
        m, traced = out.shape[1], len(model.columns) if execution.keeps_traces else 0
        trace = np.full((m, iterations.max(), traced, 2), np.nan)
        rows, copies = self._data.values.shape[2], 2 if self._planned or model.guidance else 1
        chains = describe_chains(
            self._plan, rows, out, trace.shape[1], self._shares_a_fit(), copies, bool(model.samplers)
        )
        pilot = None
        if execution.keeps_traces and min(chains.together, m) == 1:  # each chain has a stream of its own
            if self._is_plain:
                chains = chains._replace(most_a_call=chains_a_call(self._plan, rows, trace.shape[1]))
            if self._planned and not chains.are_quick:
                pilot = self._planned.pilot_as_chain(trace.shape[1])

        def work(rng: Generator, some: slice) -> Outcome:
            if pilot and some.start == 0:
                out[:, :1, : pilot.values.shape[2]], trace[:1] = pilot.values, pilot.trace
                others = [work(rng, slice(1, some.stop))] if some.stop > 1 else []
                return combined([pilot.outcome, *others])
            if chains.most_a_call > 1:
                given = self._plan, *self._schedule_and_data, iterations
                return run_plan(rng, *given, out[:, some], trace[some], execution.states(some))
            return self._work(rng, iterations, out[:, some], trace[some])

        outcome = combined(execution.each_chain(work, chains))
        self._result.status[self._own], first = outcome.status, self._own.start
        for r in np.flatnonzero(outcome.adjusted.any(axis=(1, 2))).tolist():
            self._result.note(first + r, adjustment_notes(outcome.adjusted[r], model))
        for r in np.flatnonzero(outcome.status != OK).tolist():
            self._result.note(first + r, [_cause(model, outcome.status[r], outcome.culprit[r])])
        self._decode(outcome, out)
        if execution.keeps_traces:
            self._keep_traces(outcome, trace)

    def _keep_traces(self, outcome: Outcome, trace: Floats) -> None:
        model, result = self._model, self._result
        computed = self._planned.computed if self._planned else ()
        result.methods = {
            column.name: COMPUTED if place in computed else model.name_of_imputer(place, self._plan)
            for place, column in enumerate(model.columns)
        }
        result.methods |= {self._batch.columns[j].name: COMPUTED for j in model.choices.knowledge.derived}
        result.traces = {
            column.name: trace[:, :, place]
            for place, column in enumerate(model.columns)
            if not np.isnan(trace[0, 0, place, 0])
        }
        result.iterations, result.is_exact = (
            trace.shape[1],
            self._incomplete <= 1 and not (model.samplers or model.effects),
        )
        if model.choices.baseline is None and outcome.status[0] == OK:
            result.note(0, collinearity_notes(self._data, outcome.adjusted[0]))
            result.note(0, crowding_notes(self._data, self._plan))
            result.details = lambda r: Details(result.mixing_notes())
