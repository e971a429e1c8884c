"""Chained equations with all their guards, for a study's replications and a user's table alike.

Each data set gets the model that suits it and a quick survey. Nearly always that finds nothing, and a whole
run of replications goes to the kernels in one call. The others are searched for dependencies one by one.
"""

import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.core.functions import Failure
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.methods.execution import Execution
from fastmc.methods.method import Setting
from fastmc.methods.mi.base import Drawer
from fastmc.methods.mi.bends import bend_notes
from fastmc.methods.mi.caveats import caveats, compatibility_notes
from fastmc.methods.mi.chain_run import NOT_FINITE, ChainImputations, ChainRun
from fastmc.methods.mi.choices import Choices, improper_notes
from fastmc.methods.mi.clusters import Clusters, fill_and_draw, find_clusters
from fastmc.methods.mi.facts import FactFinder, Facts
from fastmc.methods.mi.model import COMPUTED, ImputationModel
from fastmc.methods.mi.running import check_size
from fastmc.methods.selection import NO_EXCLUSION
from fastmc_kernels import IMPUTERS, SINGULAR
from fastmc_kernels.batches import survey_batch
from fastmc_kernels.chained.survey import UNSURE
from fastmc_kernels.compiler.jit import Integers
from fastmc_kernels.status import ERROR

_KEPT_MODELS = 32
_NOT_FINITE = UNSURE - 1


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
        self._finder = FactFinder(setting, choices)
        self._model_for = functools.lru_cache(_KEPT_MODELS)(self._build)
        self._runs_user_code = not all(map(IMPUTERS.is_built_in, choices.named_imputers))
        self._runs_user_code |= (
            any(analysis.runs_user_code for analysis in setting.regressions) and choices.compatible
        )
        self.model = self._model_for(self._finder.before_data())[0]
        if not self._finder.must_choose(setting.rows // 2):
            has_holes = np.isin(self.model.used, list(self.model.incomplete))
            check_size(self.model.plan, [column.name for column in self.model.columns], has_holes)

    def drawer(self) -> Drawer:
        columns, model = self._setting.columns, self.model
        imputers = {j: model.name_of_imputer(place, model.plan) for place, j in enumerate(model.used)}
        if self._choices.baseline is not None:  # also for holes that only the data will show
            imputers = dict.fromkeys(imputers, self._choices.baseline.name)
        if self._choices.cluster is not None:  # each data set decides
            imputers |= {
                j: "norm or lrd"
                for j, name in imputers.items()
                if name == "lrd" and not self._choices.imputer_of(j)
            }
        imputers |= dict.fromkeys(self._choices.knowledge.derived, COMPUTED)
        named = {columns[j].name: name for j, name in imputers.items() if j in self._setting.incomplete}
        notes = improper_notes(self._choices.named_imputers) + (
            (NO_EXCLUSION,) if model.lacks_exclusion else ()
        )
        return Drawer(self.draw, self.m, notes, not self._runs_user_code, self._runs_user_code, named)

    def _build(self, facts: Facts) -> tuple[ImputationModel, list[str]]:
        """A model, and the notes of every data set that gets it."""
        if refusal := facts.verdict.refusal(self._setting.columns):
            raise InputError(refusal)
        columns, cluster = self._setting.columns, self._choices.cluster
        if cluster is not None and facts.lacks_clusters:
            raise InputError(
                f"cluster: {columns[cluster].name!r} must have no missing values; drop those rows, "
                "or give each a label of its own"
            )
        model, notes = ImputationModel(self._setting, self._choices, facts), list[str]()
        if cluster is not None and facts.levels:
            notes += facts.levels.notes(columns[cluster], columns, facts.incomplete)
        elif cluster is not None:
            notes.append(
                f"{columns[cluster].name!r} makes one cluster, or one of each row, so it was not used"
            )
        if self._choices.baseline is None:
            for analysis in self._setting.regressions:
                notes += caveats(model, analysis, self._setting.columns)
            notes += compatibility_notes(model, self._setting.columns)
        if self._choices.auxiliary is None and not set(self._finder.candidates) <= set(facts.used):
            notes.append(
                "the rows cannot bear all other columns, so only those that tell more than chance helped"
            )
        notes += bend_notes(model.bends, self._setting.columns)
        for is_freed, consequence in (
            (True, "so polyreg imputed"),
            (False, "but polyreg would need too many coefficients, so name fewer predictors for"),
        ):
            if names := [self._setting.columns[j].name for j, own in model.freed.items() if own == is_freed]:
                notes.append(
                    f"the data contradict proportional odds, {consequence} {quoted(names, len(names))}"
                )
        notes += facts.verdict.notes(self._setting.columns)
        if model.lacks_exclusion and facts.verdict.left_out:
            notes.append(NO_EXCLUSION)
        return model, notes

    def draw(self, execution: Execution, batch: Batch) -> Imputations:
        cluster = self._choices.cluster
        clusters = [] if cluster is None else [find_clusters(batch, r, cluster) for r in range(len(batch))]
        return fill_and_draw(lambda filled: self._draw_filled(execution, filled, clusters), batch, clusters)

    def _draw_filled(
        self, execution: Execution, batch: Batch, clusters: Sequence[Clusters]
    ) -> ChainImputations:
        result = ChainImputations(**vars(Imputations.empty(batch, self.m)))
        for own, facts in _runs(self._finder.of(batch, clusters)):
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
            self._draw_with(execution, result.model, own, clusters, result)
        return result

    def _refuse(self, result: ChainImputations, own: slice, error: InputError) -> None:
        """An option that these data contradict is an error on a table, and in a study a failed fit."""
        result.status[own] = ERROR
        result.failures |= dict.fromkeys(range(own.start, own.stop), Failure.of(error))

    def _survey(self, model: ImputationModel, data: Batch) -> Integers:
        """For each replication the sweeps that it needs, or UNSURE, or _NOT_FINITE."""
        p, at_least = len(model.columns), self._asked or model.least_sweeps
        if self._choices.predicts:
            needed = survey_batch(data.values, data.observed, model.plan, model.anchored, p, at_least)
        else:
            needed = np.full(len(data), at_least)
        if terms := [*map(model.used.index, model.rescaled), *range(p, len(model.inputs))]:
            needed[~(np.abs(data.values[:, terms]) < 1e150).all(axis=(1, 2))] = _NOT_FINITE
        return needed

    def _draw_with(
        self,
        execution: Execution,
        model: ImputationModel,
        own: slice,
        clusters: Sequence[Clusters],
        result: ChainImputations,
    ) -> None:
        data = model.encode(result.batch[own].concealed() if self._runs_user_code else result.batch[own])
        needed = self._survey(model, data)
        # A replication that is not plain has a run to itself.
        for run, _ in _runs(np.where(needed > 0, -1, np.arange(len(data))).tolist()):
            first, verdict = own.start + run.start, needed[run.start]
            if verdict == _NOT_FINITE:
                result.status[first] = SINGULAR
                result.note(first, [NOT_FINITE])
                continue
            places = slice(first, own.start + run.stop)
            try:
                ChainRun(model, data[run], clusters[places], needed[run], self._asked, places, result).draw(
                    execution
                )
            except InputError as error:
                self._refuse(result, places, error)
