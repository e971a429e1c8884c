"""An imputation model: an imputer and predictors for each column, as a plan for the kernels."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, Expression, variable
from fastmc.methods.method import Setting
from fastmc.methods.mi.choices import Choices, Terms
from fastmc.methods.mi.coding import code_column
from fastmc.methods.mi.facts import Facts, positions
from fastmc_kernels import IMPUTERS, Kind, Plan
from fastmc_kernels.compiler.jit import Flags, Floats
from fastmc_kernels.imputers import DEFAULTS

_HOLE = -1.0  # stands for a missing label, where that counts as a level


class ImputationModel:
    """By default a column is predicted from all others, and from the analyses' further terms.

    The chain's columns are `inputs`: first the data's columns in `used`, then the `derived` terms. `columns`,
    `imputers` and the plan go by these places; all else goes by the data's positions.
    """

    def __init__(self, setting: Setting, choices: Choices, facts: Facts) -> None:
        self._setting, self.used, self.incomplete = setting, facts.used, facts.incomplete
        self._codings = {}
        for j in self.used:
            column = setting.columns[j]
            stored = tuple(value for i, value in enumerate(column.stored) if (j, i) not in facts.unseen)
            if j in facts.holes_as_level:
                stored += (_HOLE,)
            self._codings[j] = code_column(j, column, stored, choices, j in self.incomplete)
        self.columns = tuple(coding.column for coding in self._codings.values())
        self.imputers = [coding.imputer for coding in self._codings.values()]
        self.protected = {
            place for place, j in enumerate(self.used) if j in choices.imputers or j in choices.delta
        }
        self._check_factors()

        equations = {j: self._as_inputs(terms) for j, terms in choices.outcome_terms.items()}
        predictors = {**equations, **choices.predictors}
        selection = {j: self._as_inputs(terms) for j, terms in choices.selection.items()}
        further = self._as_inputs(term for analysis in setting.regressions for term in analysis.x.expressions)
        further += [variable(j) * variable(j) for j in facts.squared]
        by_default = list(dict.fromkeys([*map(variable, self.used), *(further if choices.predicts else ())]))
        named = [term for terms in (*predictors.values(), *selection.values()) for term in terms]
        self.inputs = list(dict.fromkeys([*by_default, *named]))
        self.places = {expression: place for place, expression in enumerate(self.inputs)}
        self.derived = Design(self.inputs[len(self.used) :])
        if unusable := sorted(self.derived.inputs & self.incomplete):
            raise InputError(
                "a predictor that is an expression needs complete columns, "
                f"and {setting.columns[unusable[0]].name} is not"
            )

        extra, self.anchored = len(self.derived.expressions), np.zeros(len(self.inputs), bool)
        self.plan = Plan(
            np.array([*map(IMPUTERS.number, self.imputers)] + [DEFAULTS[Kind.CONTINUOUS]] * extra, np.int64),
            np.array([column.levels for column in self.columns] + [0] * extra, np.int64),
            self._matrix(predictors, len(by_default) if choices.predicts else 0),
            self._matrix(selection, len(by_default)),
            np.array([choices.delta.get(j, 0.0) for j in self.used] + [0.0] * extra, np.float64),
            choices.donors,
        )
        self.plan.selection[:, [bool(term.inputs & facts.verdict.left_out) for term in self.inputs]] = False

    def _check_factors(self) -> None:
        for j in {j for analysis in self._setting.regressions for j in analysis.factors} & self.incomplete:
            column, coding = self._setting.columns[j], self._codings[j]
            if len(column.labels) > 2 and coding.column.kind in coding.imputer.new_values:
                raise InputError(
                    f"{column.name!r} is a factor here, but {coding.imputer.name} imputes other values too"
                )

    def _as_inputs(self, terms: Iterable[Expression]) -> list[Expression]:
        """What an imputation model can take of an analysis's terms.

        A term of complete columns is taken as it is. One with an incomplete column changes from sweep
        to sweep, so its columns stand in for it; so does a categorical column for its dummies.
        """
        taken: list[Expression] = []
        for term in terms:
            is_dummy = len(term.inputs) == 1 and self._codings[min(term.inputs)].column.levels > 0
            if is_dummy or term.inputs & self.incomplete:
                taken += [variable(j) for j in sorted(term.inputs)]
            elif term.inputs:
                taken.append(term)
        return list(dict.fromkeys(taken))

    def _matrix(self, chosen: Terms, by_default: int) -> Flags:
        flags = np.zeros((len(self.inputs), len(self.inputs)), bool)
        flags[: len(self.used), :by_default] = True
        for place, j in enumerate(self.used):
            if j in chosen:
                flags[place] = False
                flags[place, [self.places[term] for term in chosen[j]]] = True
        np.fill_diagonal(flags, False)
        return flags

    @property
    def lacks_exclusion(self) -> bool:
        """Whether a selection equation has no column beyond its outcome's."""

        def columns_of(chosen: Flags) -> set[int]:
            return {j for place in np.flatnonzero(chosen) for j in self.inputs[place].inputs}

        return any(
            columns_of(self.plan.selection[place]) <= columns_of(self.plan.predictors[place])
            for place, j in enumerate(self.used)
            if self.imputers[place].needs_exclusion and j in self.incomplete
        )

    def name_of_imputer(self, place: int, plan: Plan) -> str:
        """That which `plan` has for a column, which may not be this model's."""
        is_own = plan.imputers[place] == self.plan.imputers[place]
        return (self.imputers[place] if is_own else IMPUTERS.records[plan.imputers[place]]).name

    def name_of(self, place: int) -> str:
        """For a message."""
        names = quoted(self._setting.columns[j].name for j in sorted(self.inputs[place].inputs))
        return names if place < len(self.used) else f"a term in {names}"

    def encode(self, batch: Batch) -> Batch:
        """The data as the chain takes them. The derived terms follow the `columns`."""
        values, observed = batch.values, batch.observed
        recoded = [(place, own.stored) for place, own in enumerate(self._codings.values()) if own.stored]
        if recoded or len(self.used) < len(batch.columns):
            values, observed = values.take(self.used, axis=1), observed.take(self.used, axis=1)
        for place, stored in recoded:
            if stored[-1] == _HOLE and batch.columns[self.used[place]].coded:
                values[:, place] = np.where(observed[:, place], values[:, place], _HOLE)
                observed[:, place] = True
            values[:, place] = positions(values[:, place], stored)
        if self.derived.expressions:
            derived = self.derived(batch.values)
            values = np.concatenate([values, derived], axis=1)
            observed = np.concatenate([observed, np.ones(derived.shape, bool)], axis=1)
        return Batch(self.columns, values, observed)

    def decode(self, imputed: Floats, observed: Flags) -> None:
        """Give one replication's (m, room) imputations the data's own values. `observed` is the chain's."""
        holes = np.count_nonzero(~observed, axis=1)
        for coding, size, end in zip(self._codings.values(), holes, np.cumsum(holes), strict=False):
            if coding.stored:
                imputed[:, end - size : end] = coding.decode(imputed[:, end - size : end])

    @property
    def recodes(self) -> bool:
        return any(coding.stored for coding in self._codings.values())

    def _unmodelled(self, analysis: Regression, columns: Sequence[Column]) -> Iterator[str]:
        """The terms that some imputed column of the analysis knows nothing of."""

        def knows(j: int, term: Expression) -> bool:
            if len(term.inputs) == 1:
                (k,) = term.inputs
                has_dummies = k in self._codings and self._codings[k].column.levels
                if has_dummies or len(columns[k].labels) == 2:  # they span every function of it
                    term = variable(k)
            if j not in self._codings or j not in self.incomplete or term.column == j:
                return True
            return term in self.places and self.plan.predictors[self.places[variable(j)], self.places[term]]

        for label, term in zip(analysis.terms, analysis.x.expressions, strict=False):
            needs = [(j, term) for j in analysis.y.inputs | term.inputs]
            needs += [(j, variable(outcome)) for j in term.inputs for outcome in analysis.y.inputs]
            if term.inputs and not all(knows(*need) for need in needs):
                yield label

    def caveats(self, analysis: Regression, columns: Sequence[Column]) -> list[str]:
        """Where the model falls short of an analysis, whose `columns` begin with the data's."""
        notes = []
        if unmodelled := list(self._unmodelled(analysis, columns)):
            notes.append(
                f"the imputation model lacks {quoted(unmodelled)}: such estimates are pulled toward zero"
            )
        if analysis.transforms_outcome and analysis.y.inputs & self.incomplete:
            notes.append(
                "the outcome was imputed before it was transformed; a column of its own fits it better"
            )
        return notes
