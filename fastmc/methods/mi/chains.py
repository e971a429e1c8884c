"""Chained equations with all their guards, for a study's replications and a user's table alike.

Each data set gets the model that suits it and a quick survey. Nearly always that finds nothing, and a whole
run of replications goes to the kernels in one call. The others are searched for dependencies one by one.
"""

import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastmc.analysis.fits import Details
from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.core.functions import Failure
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.methods.execution import Execution
from fastmc.methods.method import Setting
from fastmc.methods.mi.adjustments import adjustment_notes, collinearity_notes
from fastmc.methods.mi.base import Drawer
from fastmc.methods.mi.choices import Choices, improper_notes
from fastmc.methods.mi.closer_look import PlannedChains
from fastmc.methods.mi.facts import FactFinder, Facts
from fastmc.methods.mi.mixing import DEFAULT_ITERATIONS, mixing_notes, sweeps_note
from fastmc.methods.mi.model import ImputationModel
from fastmc.methods.mi.running import Outcome, check_size, combined, describe_chains, load_imputers, run_plan
from fastmc.methods.selection import NO_EXCLUSION
from fastmc_kernels import IMPUTERS, OK, SINGULAR, STATUS_NAMES, TOO_FEW_ROWS
from fastmc_kernels.batches import survey_batch
from fastmc_kernels.chained.schedule import no_schedule
from fastmc_kernels.chained.survey import UNSURE
from fastmc_kernels.compiler.jit import Floats, Generator, Integers
from fastmc_kernels.imputers.in_python import calling_back
from fastmc_kernels.status import ERROR

_KEPT_MODELS = 32
_NOT_FINITE = UNSURE - 1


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


def _runs(keys: Iterable[Hashable]) -> Iterator[tuple[slice, Any]]:
    """The stretches of equal keys."""
    start = 0
    for key, members in itertools.groupby(keys):
        stop = start + len(list(members))
        yield slice(start, stop), key
        start = stop


class ChainedEquations:
    """Without `iterations`, each data set gets as many sweeps as it needs."""

    def __init__(self, setting: Setting, choices: Choices, m: int, iterations: int | None) -> None:
        self._setting, self._choices, self.m, self._asked = setting, choices, m, iterations
        self._at_least = iterations or DEFAULT_ITERATIONS
        self._finder = FactFinder(setting, choices)
        self._model_for = functools.lru_cache(_KEPT_MODELS)(self._build)
        self._runs_user_code = not all(map(IMPUTERS.is_built_in, choices.imputers.values()))
        self.model = self._model_for(self._finder.before_data())[0]
        if not self._finder.must_choose(setting.rows // 2):
            has_holes = np.isin(self.model.used, list(self.model.incomplete))
            check_size(self.model.plan, [column.name for column in self.model.columns], has_holes)

    def drawer(self) -> Drawer:
        notes: tuple[str, ...] = (NO_EXCLUSION,) if self.model.lacks_exclusion else ()
        pairs = zip(self.model.used, self.model.columns, self.model.imputers, strict=True)
        imputers = {
            column.name: imputer.name for j, column, imputer in pairs if j in self._setting.incomplete
        }
        notes += improper_notes(self._choices.imputers.values())
        return Drawer(self.draw, self.m, notes, not self._runs_user_code, self._runs_user_code, imputers)

    def _build(self, facts: Facts) -> tuple[ImputationModel, list[str]]:
        """A model, and the notes of every data set that gets it."""
        if refusal := facts.verdict.refusal(self._setting.columns):
            raise InputError(refusal)
        model, notes = ImputationModel(self._setting, self._choices, facts), []
        if self._choices.baseline is None:
            for analysis in self._setting.regressions:
                notes += model.caveats(analysis, self._setting.columns)
        if self._choices.auxiliary is None and not set(self._finder.candidates) <= set(facts.used):
            notes.append(
                "the rows cannot bear all other columns, so only those that tell more than chance helped"
            )
        if facts.squared:
            names = quoted((self._setting.columns[j].name for j in facts.squared), len(facts.squared))
            notes.append(f"related to the holes, and to the values by a curve, so also squared: {names}")
        notes += facts.verdict.notes(self._setting.columns)
        if model.lacks_exclusion and facts.verdict.left_out:
            notes.append(NO_EXCLUSION)
        return model, notes

    def draw(self, execution: Execution, batch: Batch) -> ChainImputations:
        result = ChainImputations(**vars(Imputations.empty(batch, self.m)))
        for own, facts in _runs(self._finder.of(batch)):
            try:
                result.model, notes = self._model_for(facts)
            except InputError as error:
                self._refuse(result, own, error)
                continue
            if untouched := sorted(set(range(len(batch.columns))) - set(facts.used) | facts.holes_as_level):
                if result.left is batch.observed:
                    result.left = batch.observed.copy()
                result.left[own, untouched] = True
            if notes:
                result.notes |= {r: list(notes) for r in range(own.start, own.stop)}
            self._draw_with(execution, result.model, own, result)
        return result

    def _refuse(self, result: ChainImputations, own: slice, error: InputError) -> None:
        """An option that these data contradict is an error on a table, and in a study a failed fit."""
        result.status[own] = ERROR
        result.failures |= dict.fromkeys(range(own.start, own.stop), Failure.of(error))

    def _survey(self, model: ImputationModel, data: Batch) -> Integers:
        """For each replication the sweeps that it needs, or UNSURE, or _NOT_FINITE."""
        p = len(model.columns)
        if self._choices.predicts:
            needed = survey_batch(data.values, data.observed, model.plan, model.anchored, p, self._at_least)
        else:
            needed = np.full(len(data), self._at_least)
        if model.derived.expressions:
            needed[~(np.abs(data.values[:, p:]) < 1e150).all(axis=(1, 2))] = _NOT_FINITE
        return needed

    def _draw_with(
        self, execution: Execution, model: ImputationModel, own: slice, result: ChainImputations
    ) -> None:
        data = model.encode(result.batch[own].concealed() if self._runs_user_code else result.batch[own])
        needed = self._survey(model, data)
        # A replication that is not plain has a run to itself.
        for run, _ in _runs(np.where(needed > 0, -1, np.arange(len(data))).tolist()):
            first, verdict = own.start + run.start, needed[run.start]
            if verdict == _NOT_FINITE:
                result.status[first] = SINGULAR
                result.note(first, ["a term of the model is not finite in some rows, as the log of 0 is not"])
                continue
            places = slice(first, own.start + run.stop)
            try:
                self._run(execution, model, data[run], needed[run], places, result)
            except InputError as error:
                self._refuse(result, places, error)

    def _run(
        self,
        execution: Execution,
        model: ImputationModel,
        data: Batch,
        needed: Integers,
        own: slice,
        result: ChainImputations,
    ) -> None:
        """Impute plain replications, or one that needs a search."""
        plan, planned, out = model.plan, None, result.values[own]
        if needed[0] == UNSURE:
            planned = PlannedChains(model, data, self._choices.baseline is not None)
            plan = planned.plan
        has_holes = np.logical_not((planned.data if planned else data).observed.all(axis=(0, 2)))
        check_size(plan, [column.name for column in model.columns], has_holes)
        load_imputers(plan, has_holes)
        if planned:
            with calling_back(model.imputers):
                needed = np.array([planned.arrange(execution.rng, self._at_least)])
            result.note(own.start, planned.notes)
        for r in np.flatnonzero(needed > self._at_least).tolist():
            result.note(own.start + r, [sweeps_note(needed[r], self._asked)])
        iterations = needed if self._asked is None else np.full(len(data), self._asked)

        traced = len(model.columns) if execution.keeps_traces else 0
        trace = np.full((self.m, iterations.max(), traced, 2), np.nan)

        def work(rng: Generator, chains: slice) -> Outcome:
            with calling_back(model.imputers):
                if planned:
                    return planned.draw(rng, iterations, out[:, chains], trace[chains])
                return run_plan(rng, plan, no_schedule(), data, iterations, out[:, chains], trace[chains])

        steps = len(planned.schedule.columns) if planned else int(has_holes.sum())
        share_a_fit = steps <= 1 and not (
            planned and (planned.changes_values or planned.schedule.borrowed.any())
        )
        rows, copies = data.values.shape[2], 2 if planned else 1
        chains = describe_chains(plan, rows, self.m, trace.shape[1], share_a_fit, copies)
        outcome = combined(execution.each_chain(work, chains))
        self._conclude(model, data, outcome, own, result)
        if execution.keeps_traces:
            computed = planned.computed if planned else ()
            result.methods = {
                column.name: "computed" if place in computed else model.name_of_imputer(place, plan)
                for place, column in enumerate(model.columns)
            }
            self._keep_traces(model, data, outcome, trace, result)
            result.is_exact = int(has_holes.sum()) <= 1

    def _conclude(
        self, model: ImputationModel, data: Batch, outcome: Outcome, own: slice, result: ChainImputations
    ) -> None:
        result.status[own] = outcome.status
        for r in np.flatnonzero(outcome.adjusted.any(axis=(1, 2))).tolist():
            result.note(own.start + r, adjustment_notes(outcome.adjusted[r], model))
        for r in np.flatnonzero(outcome.status != OK).tolist():
            status, name = outcome.status[r], model.columns[outcome.culprit[r]].name
            if not 0 < status < ERROR:
                raise InputError(f"the imputer of {name!r} returned {status}, which is not a status")
            advice = "it has too few observed values" if status == TOO_FEW_ROWS else "try another imputer"
            result.note(own.start + r, [f"cannot impute column {name!r} ({STATUS_NAMES[status]}): {advice}"])
        if model.recodes:
            for r in np.flatnonzero(outcome.status == OK).tolist():
                model.decode(result.values[own.start + r], data.observed[r])

    def _keep_traces(
        self, model: ImputationModel, data: Batch, outcome: Outcome, trace: Floats, result: ChainImputations
    ) -> None:
        traces = {
            column.name: trace[:, :, place]
            for place, column in enumerate(model.columns)
            if not np.isnan(trace[0, 0, place, 0])
        }
        result.iterations, result.traces = trace.shape[1], traces
        if self._choices.baseline is None and outcome.status[0] == OK:
            result.note(0, collinearity_notes(data, outcome.adjusted[0]))
            result.details = lambda r: Details(result.mixing_notes())
