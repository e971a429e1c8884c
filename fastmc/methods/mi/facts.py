"""What an imputation model takes from the data: its columns, their holes, and the levels that were seen.

Nearly all replications of a study agree in these, and so share one model.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.formulas.expressions import Design, Expression, variable
from fastmc.formulas.rewriting import is_linear
from fastmc.methods.exclusions import Verdict, judge_columns
from fastmc.methods.method import Setting
from fastmc.methods.mi.apart import rows_of
from fastmc.methods.mi.auxiliary import (
    MOST_IMPUTED_LEVELS,
    bearable,
    choose_auxiliary,
    effective_rows,
    width,
)
from fastmc.methods.mi.bends import Bend, find_bends
from fastmc.methods.mi.choices import Choices
from fastmc.methods.mi.clusters import Clusters, find_clusters
from fastmc.methods.mi.compatibility import Target
from fastmc.methods.mi.levels import Levels, find_levels
from fastmc.methods.mi.odds import OddsCheck, ordered_by_default
from fastmc_kernels.compiler.jit import Floats, Integers


class Facts(NamedTuple):
    used: tuple[int, ...]
    incomplete: frozenset[int]
    # Columns, each with the position of a label that no row has.
    unseen: frozenset[tuple[int, int]] = frozenset()
    holes_as_level: frozenset[int] = frozenset()  # helping factors with too many levels to impute
    verdict: Verdict = Verdict()  # on the columns of a default selection equation
    bends: tuple[Bend, ...] = ()  # of helpers; they are predictors too
    disproportionate: frozenset[int] = frozenset()  # ordered columns that contradict proportional odds
    levels: Levels | None = None  # of data in clusters
    lacks_clusters: bool = False  # whether some row's is missing


def positions(values: Floats, stored: tuple[float, ...] | Floats) -> Integers:
    """Where each value is in `stored`; anywhere, for one that is not."""
    order = np.argsort(stored)
    return order[np.searchsorted(np.array(stored)[order], values).clip(max=len(stored) - 1)]


def _level_counts(batch: Batch, j: int, column: Column) -> Integers:
    """(replications, levels): the observed rows."""
    values, levels = batch.values[:, j], len(column.labels)
    codes = values if column.levels else positions(values, column.stored)
    codes = np.where(batch.observed[:, j], codes, levels).astype(np.int64)
    codes += (levels + 1) * np.arange(len(batch))[:, None]
    counts = np.bincount(codes.ravel(), minlength=len(batch) * (levels + 1))
    return counts.reshape(len(batch), levels + 1)[:, :levels]


class FactFinder:
    def __init__(self, setting: Setting, choices: Choices) -> None:
        self._setting, self._choices = setting, choices
        knowledge = choices.knowledge
        parts = (knowledge.derived[j].inputs for j in setting.analysed & knowledge.derived.keys())
        # The labels of clusters are no variable, unless a term or an option makes them one.
        groupings = {choices.cluster, *(analysis.cluster_column for analysis in setting.regressions)}
        groupings -= choices.named.union(*(analysis.covariates for analysis in setting.regressions))
        own = choices.in_equations.union(setting.analysed, choices.departures.in_reference, *parts)
        self._own = own - knowledge.derived.keys() - groupings
        self._required = (self._own | choices.named) - knowledge.derived.keys()
        targets = [Target(analysis, setting.columns, choices) for analysis in setting.regressions]
        # Where a derived column is observed, it is the best guide to its missing parts; but beside its own
        # term in a compatible model, it would hold them in place.
        is_plain = not any(
            target.needs_compatibility(setting.incomplete, setting.incomplete) for target in targets
        )
        self._guides = [
            j
            for j, rule in knowledge.derived.items()
            if not knowledge.is_step(j) and (is_plain or is_linear(rule) or j not in setting.analysed)
        ]
        offered = range(len(setting.columns)) if choices.auxiliary is None else choices.auxiliary
        self.candidates = [j for j in sorted(offered) if j not in self._own | knowledge.set_aside | groupings]
        is_chosen = choices.auxiliary is None
        self._candidate_width = sum(width(setting.columns[j]) for j in self.candidates) if is_chosen else 0
        # For each default selection equation: what it may leave out, the outcome's equation, the outcome.
        self._selections: list[tuple[set[int], Design | None, Design]] = []
        selected = {j for j, own in choices.imputers.items() if own.selection and j not in choices.selection}
        for j in sorted(selected):
            equation = choices.predictors.get(j, choices.outcome_terms.get(j))
            x = None if equation is None else Design(equation or [Expression()])
            if optional := {*self.candidates, *(self._own - x.inputs if x else ())} - selected:
                self._selections.append((optional, x, Design([variable(j)])))
        self._labelled = [
            j
            for j, column in enumerate(setting.columns)
            if column.levels or (column.labels and j in choices.factors | choices.imputers.keys())
        ]
        self._ordered = ordered_by_default(setting, choices)
        self._odds_check = functools.lru_cache(1)(functools.partial(OddsCheck, setting, choices))
        # Whether a column is complete decides if its interactions can be predictors.
        terms = [term for target in targets for term in target.terms]
        terms += [term for own in choices.selection.values() for term in own]
        in_products = frozenset(j for term in terms if term.column is None for j in term.inputs)
        self._watched = sorted(
            setting.incomplete & in_products if setting.holes_known else setting.incomplete
        )

    def _helpers(self, incomplete: frozenset[int]) -> list[int]:
        """The candidates, but for those that a baseline would have to impute and cannot."""
        baseline, columns = self._choices.baseline, self._setting.columns
        if baseline is None:
            return self.candidates
        return [j for j in self.candidates if j not in incomplete or columns[j].kind in baseline.kinds]

    def _facts(self, helpers: list[int], incomplete: frozenset[int]) -> Facts:
        columns = self._setting.columns
        many = [j for j in helpers if columns[j].levels > MOST_IMPUTED_LEVELS and j not in self._required]
        as_level = incomplete.intersection(many if self._choices.auxiliary is None else ())
        return Facts(
            tuple(sorted(self._required.union(helpers))), incomplete - as_level, holes_as_level=as_level
        )

    def before_data(self) -> Facts:
        """Those of a large data set, as far as they are known, by which a mistake shows before any work."""
        incomplete = self._setting.incomplete if self._setting.holes_known else frozenset()
        facts = self._facts(self._helpers(incomplete), incomplete)
        return facts._replace(lacks_clusters=self._choices.cluster in incomplete)

    def must_choose(self, observed_rows: Integers | int) -> np.ndarray:
        """Whether the candidates are more than so many rows can bear."""
        return self._candidate_width > bearable(observed_rows)

    def _with_odds_checked(self, facts: Facts, batch: Batch, r: int) -> Facts:
        if not (targets := self._ordered.intersection(facts.used, facts.incomplete)):
            return facts
        return facts._replace(disproportionate=self._odds_check(targets, facts.used).contradicted(batch, r))

    def _with_levels(self, facts: Facts, batch: Batch, clusters: Clusters) -> Facts:
        if not batch.observed[0, self._choices.cluster].all():
            return facts._replace(lacks_clusters=True)
        return facts._replace(levels=find_levels(batch, clusters, facts.used, frozenset(self._own)))

    def of(self, batch: Batch, clusters: Sequence[Clusters]) -> list[Facts]:
        """Those of each replication, which has its `clusters` if the data have any."""
        complete: dict[int, set[int]] = {}
        unseen: dict[int, set[tuple[int, int]]] = {}
        if self._watched:
            for r, place in np.argwhere(batch.observed[:, self._watched].all(axis=2)).tolist():
                complete.setdefault(r, set()).add(self._watched[place])
        for j in self._labelled:
            for r, level in np.argwhere(_level_counts(batch, j, batch.columns[j]) == 0).tolist():
                unseen.setdefault(r, set()).add((j, level))

        knowledge, must_choose = self._choices.knowledge, np.zeros(len(batch), bool)
        # With any knowledge, a batch has one replication.
        guides = [
            j
            for j in self._guides
            if (batch.observed[:, j] & ~batch.complete_rows(knowledge.derived[j].inputs)).any()
        ]
        if knowledge.ignore:
            batch = rows_of(batch, Design([knowledge.ignore])(batch.values)[0, 0] == 0)
            if self._choices.cluster is not None:
                clusters = [find_clusters(batch, 0, self._choices.cluster)]
        if self.must_choose(0):
            must_choose = self.must_choose(np.min([effective_rows(batch, j) for j in self._own], axis=0))

        curvable = self.candidates if self._choices.baseline is None and not self._selections else []
        targets = self._setting.incomplete & self._own if self._setting.analysed else self._setting.incomplete
        bends = find_bends(batch, curvable, targets, self._own)

        def find(r: int) -> Facts:
            own, incomplete = batch[r : r + 1], self._setting.incomplete - complete.get(r, set())
            helpers = self._helpers(incomplete)
            if must_choose[r]:
                helpers = choose_auxiliary(own, helpers, self._own)
            verdict = Verdict.joined(judge_columns(own, *selection) for selection in self._selections)
            own_bends = tuple(bend for bend in bends.get(r, ()) if bend.inputs <= self._own.union(helpers))
            return self._facts(helpers + guides, incomplete)._replace(
                unseen=frozenset(unseen.get(r, ())), verdict=verdict, bends=own_bends
            )

        usual = self._facts(self._helpers(self._setting.incomplete) + guides, self._setting.incomplete)
        is_special = must_choose | bool(self._selections)
        is_special[[*complete, *unseen, *bends]] = True
        found = [find(r) if is_own else usual for r, is_own in enumerate(is_special.tolist())]
        if clusters:
            found = [self._with_levels(facts, batch[r : r + 1], clusters[r]) for r, facts in enumerate(found)]
        if self._ordered:
            return [self._with_odds_checked(facts, batch, r) for r, facts in enumerate(found)]
        return found
