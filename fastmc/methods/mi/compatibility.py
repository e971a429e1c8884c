"""Whether an analysis needs imputations made to suit it, and each column's part in them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fastmc.analysis.regression import Regression
from fastmc.core.columns import Column
from fastmc.formulas.expressions import Design, Expression, add, constant, indicator, variable
from fastmc.formulas.rewriting import has_steps, is_linear
from fastmc.methods.mi.choices import Choices
from fastmc_kernels import FAMILIES, IMPUTERS, LOGIT, Family, Imputer, Kind
from fastmc_kernels.compatible import state
from fastmc_kernels.imputers import LOGREG, NORM, POLR, POLYREG

MOST_ENUMERATED = 50  # levels of a covariate
FEW_VALUES = 8  # up to so many, the values of a numeric covariate are enumerated too


@dataclass(frozen=True)
class Hazard(Expression):
    """The Nelson-Aalen cumulative hazard at each row's time. Its factors only say what it reads."""

    time: Expression = field(kw_only=True)
    event: Expression = field(kw_only=True)


def is_spanned(term: Expression, columns: Sequence[Column], choices: Choices) -> bool:
    """Whether a model that is linear in the columns, and in their dummies, holds the term."""
    if len(term.inputs) == 1:
        (j,) = term.inputs
        if columns[j].levels or len(columns[j].labels) == 2 or (j in choices.factors and columns[j].labels):
            return True
    return is_linear(term)


def _family_of(analysis: Regression, columns: Sequence[Column]) -> Family:
    """A linear or Poisson model of a binary outcome is one of its mean alone. The logit stands in."""
    family, outcome = analysis.family, analysis.outcome.expressions[0]
    takes_more = len(family.outcome) == 1 and family.outcome[0] & Kind.NUMBERS
    return FAMILIES.records[LOGIT] if takes_more and outcome.kind(columns) == Kind.BINARY else family


class Target:
    """An analysis as imputation sees it: with derived columns written out, and an offset as a term."""

    def __init__(self, analysis: Regression, columns: Sequence[Column], choices: Choices) -> None:
        self.analysis, self.family, self._columns, self._choices = (
            analysis,
            _family_of(analysis, columns),
            columns,
            choices,
        )
        knowledge, stratum = choices.knowledge, analysis.predictors.stratum
        stated = [*analysis.x.expressions, *filter(None, [analysis.offset])]
        is_modelled = analysis.random and analysis.random.cluster == choices.cluster
        slopes = analysis.random.z.expressions if analysis.random and is_modelled else ()
        self.slopes = [knowledge.as_term(term) for term in slopes if term.inputs]  # that vary by cluster
        stated += slopes
        # A weighted estimate averages slopes that may differ with the weight.
        stated += [term * analysis.weights for term in stated if analysis.weights]
        self._ungated = [knowledge.within_a_group(term) for term in stated]
        terms = [knowledge.as_term(term) for term in stated]
        # It is fitted only where all its columns apply, and there each term has a slope of its own.
        if gated := analysis.x.inputs & knowledge.applies.keys():
            terms += [knowledge.within_a_group(knowledge.where_they_apply(term, gated)) for term in stated]
        self.terms, self.is_gated = [term for term in dict.fromkeys(terms) if term.inputs], bool(gated)
        self.outcome = [knowledge.written_out(part) for part in analysis.outcome.expressions]
        self.identity = (
            self.family,
            *self.outcome,
            stratum,
            frozenset(self.slopes),
        )  # of the likelihood, but for its terms
        self.stratum = knowledge.written_out(stratum) if stratum else None
        self.strata = self.stratum.inputs if self.stratum else frozenset()
        self.covariates = Design(self.terms).inputs | self.strata
        self.in_outcome = Design(self.outcome).inputs

    def _is_whole(self, part: Expression) -> bool:
        """Whether a part of the outcome tells as much as its one column."""
        if len(part.inputs) != 1:
            return False
        labels = self._columns[min(part.inputs)].labels
        has_causes = self.family.has_event and part is self.outcome[1] and len(labels) > 0
        return not has_steps(part) or len(labels) == 2 or self.family.has_levels or has_causes

    def is_curved(self, part: Expression) -> bool:
        return not (has_steps(part) or is_spanned(part, self._columns, self._choices))

    def needs_compatibility(self, incomplete: frozenset[int], skewed: frozenset[int] = frozenset()) -> bool:
        """In clusters, a `skewed` covariate's line on the outcome has another slope in each."""
        choices = self._choices
        if not choices.compatible or any(imputer.selection for imputer in choices.named_imputers):
            return False
        if choices.cluster is not None and not skewed.isdisjoint(self.covariates):
            return True
        if not self.family.suits_plain_imputation or self.is_curved(self.outcome[0]) or self.slopes:
            return not incomplete.isdisjoint(self.covariates | self.in_outcome)
        return any(
            term.inputs & incomplete and not is_spanned(term, self._columns, choices)
            for term in self._ungated
        )

    def few_valued(self) -> set[int]:
        """The numeric covariates that are drawn from among their listed values."""
        few = {j for j in self.covariates if 2 <= len(self._columns[j].labels) <= FEW_VALUES}
        return {j for j in few if self._choices.imputer_of(j) is None and j not in self._choices.delta}

    def hazard(self, incomplete: frozenset[int]) -> Hazard | None:
        """For a time that is complete."""
        if not self.family.has_event or self.outcome[0].inputs & incomplete:
            return None
        return Hazard(self.outcome[0].factors, time=self.outcome[0], event=self.outcome[1])

    def side(self, j: int) -> int:
        if j in self._choices.unvouched:
            return state.ASIDE
        if j in self.covariates:
            return (
                state.STRATUM if j in self.strata or j in self._choices.knowledge.applies else state.COVARIATE
            )
        is_outcome = any(part.inputs == {j} and self._is_whole(part) for part in self.outcome)
        return state.OUTCOME if is_outcome else state.AUXILIARY

    def rescale(self, incomplete: frozenset[int]) -> dict[int, Design]:
        """Have y imputed as the outcome has it, such as log(y); returns the column with that function."""
        part = self.outcome[0]
        if self.family.has_event or len(part.inputs) != 1 or not self.is_curved(part):
            return {}
        (j,) = part.inputs
        if j not in incomplete or j in self.covariates | self._choices.named or self._choices.imputer_of(j):
            return {}
        self.outcome = [variable(j), *self.outcome[1:]]
        return {j: Design([part])}

    def outcome_imputer(self, j: int) -> Imputer | None:
        """The family's own, for an outcome that is a plain column of the kind that this draws."""
        imputer, column = IMPUTERS.named.get(self.family.imputer), self._columns[j]
        if imputer is None or self.analysis.outcome_column != j or column.labels or j in self._choices.delta:
            return None
        draws_fractions = Kind.CONTINUOUS in imputer.kinds and column.kind in imputer.new_values
        return None if column.counts and draws_fractions else imputer

    def status(self) -> int | None:
        """The column whose labels are the ways in which a time can end."""
        if not self.family.has_event or len(self.outcome[1].inputs) != 1:
            return None
        (j,) = self.outcome[1].inputs
        return j if self._columns[j].labels else None

    def causes(self) -> list[list[Expression]]:
        """The outcome's rows, and those of each other way of ending. Censoring is one."""
        strata = [self.stratum] if self.stratum else []
        if not self.family.has_event:
            return [[*self.outcome, *strata]]
        (time, event), j = self.outcome, self.status()
        otherwise = add([constant(1.0), event * constant(-1.0)])
        if j is None:
            return [[time, own, *strata] for own in (event, otherwise)]
        column, values = self._columns[j], np.zeros((1, j + 1, len(self._columns[j].labels)))
        values[0, j] = column.stored
        is_event = (Design([event])(values)[0, 0] > 0.5).tolist()
        others = [indicator(j, column, level) for level, own in enumerate(is_event) if not own]
        # A drawn time has a model for each label, so labels that the event merges leave room for theirs.
        room = [constant(0.0)] * (sum(is_event) - 1)
        return [[time, own, *strata] for own in (event, *others, *room)]

    def sampler(self, j: int, seen: Column) -> int:
        """How an incomplete column is drawn, which the chain sees as `seen`.

        A named imputer that can serve as f(x | z) does so. Any other is simply obeyed.
        """
        choices, named = self._choices, self._choices.imputer_of(j)
        number = None if named is None else IMPUTERS.number(named)
        if self.outcome[0].column == j and self.status() is not None and j not in choices.named:
            is_drawn = named is None and not seen.levels and self.family.ratio == "hazard"
            return state.TIME if is_drawn else state.BY_IMPUTER
        if j not in self.covariates or j in self.strata | self.in_outcome or j in choices.predictors:
            return state.BY_IMPUTER
        if seen.levels:
            is_enumerated = number in (None, LOGREG, POLYREG, POLR) and seen.levels <= MOST_ENUMERATED
            return state.LEVEL if is_enumerated and j not in choices.delta else state.BY_IMPUTER
        if j in choices.delta and j in choices.knowledge.named:  # a shift afterwards could break a rule
            return state.BY_IMPUTER
        return {None: state.NUMBER, NORM: state.NORMAL_NUMBER}.get(number, state.BY_IMPUTER)
