"""Reference-based imputation: chained equations under MAR, whose draws after dropout are then moved.

The move comes from the visits' regression on the arm and the formula's terms alone. So auxiliary columns
sharpen the draws, and cannot take the treatment's effect out of the move. But one that was measured off
treatment would take it out of the draws too, and the data cannot tell such a column from a baseline measure.
So only those help that the user has vouched for, by naming them.
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from fastmc.analysis.fits import Details
from fastmc.analysis.imputations import Imputations
from fastmc.analysis.regression import Regression
from fastmc.core.columns import locate
from fastmc.core.options import Options
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, Expression, constant, indicator, variable
from fastmc.formulas.rewriting import has_steps, is_linear, substitute
from fastmc.methods.execution import Execution
from fastmc.methods.method import Setting
from fastmc.methods.mi.knowledge import Knowledge
from fastmc.methods.visits import after_baseline
from fastmc_kernels import OK, SINGULAR
from fastmc_kernels.trials.reference import COPY, INCREMENTS, JUMP, move_batch

_STRATEGIES = {
    "jump": (JUMP, "jump to reference"),
    "copy": (COPY, "copy reference"),
    "increments": (INCREMENTS, "copy increments in reference"),
}
_OWN_BRANCH = 2**32 - 3  # so that the chains' random numbers are those of MAR


class Reference(Options):
    strategy: Literal["jump", "copy", "increments"]
    arm: Annotated[str, BeforeValidator(str)]
    control: Any


class ReferenceModel:
    """`visits` are those that are moved, which a baseline among the formula's terms is not."""

    def __init__(self, given: Reference, listed: list[int], setting: Setting, knowledge: Knowledge) -> None:
        columns = self._columns = setting.columns
        self._given, self._listed, self._knowledge = given, frozenset(listed), knowledge
        self._incomplete = setting.incomplete if setting.holes_known else frozenset()
        self.arm = locate(given.arm, columns)
        arm = columns[self.arm]
        if len(arm.labels) < 2:
            raise InputError(f"the arm {arm.name!r} must have two or more levels")
        self._control = arm.stored[arm.find_label(given.control)]
        # A baseline may be all zeros, as a change is, and so look binary.
        if categorical := [columns[j].name for j in listed[1:] or listed if columns[j].levels]:
            raise InputError(
                f"it needs visits that hold quantities, and {quoted(categorical)} holds categories"
            )
        terms = [Expression(), *(indicator(self.arm, arm, level) for level in range(1, len(arm.labels)))]
        for analysis in setting.regressions:
            if problem := self._problem(analysis):
                raise InputError(problem)
            terms += self._terms_of(analysis)
        self._terms = list(dict.fromkeys(terms))
        in_control = (substitute(term, {self.arm: constant(self._control)}) for term in self._terms)
        self._design, self._has_formula = Design([*self._terms, *in_control]), bool(setting.regressions)
        self.visits = after_baseline(listed, self._design.inputs, columns)
        if not self.visits:
            raise InputError("every visit is among the formula's terms")

    def _outcome(self, analysis: Regression) -> Expression:
        return self._knowledge.written_out(analysis.y.expressions[0])

    def _problem(self, analysis: Regression) -> str | None:
        outcome = self._outcome(analysis)
        if outcome.inputs.isdisjoint(self._listed):
            if outcome.inputs.isdisjoint(self._incomplete):
                return None
            return (
                f"the outcome {analysis.outcome_text} is none of the visits, so it would stay as under MAR; "
                "write it in terms of them, as in I(y3 - y0), or state that in derived"
            )
        if analysis.family.not_negative or analysis.family.has_levels:
            return f"it imputes normal values, which the family {analysis.family.name} cannot take"
        if not (is_linear(outcome) or has_steps(outcome)):
            return (
                f"the visits are imputed as they are, not as in {analysis.outcome_text}; transform them first"
            )
        if analysis.weights:
            return "it compares the arms without weights, so the analysis can have none"
        return None

    def _terms_of(self, analysis: Regression) -> list[Expression]:
        """With any baseline that only the outcome has, as a change does."""
        inputs = self._outcome(analysis).inputs
        if inputs.isdisjoint(self._listed):
            return []
        terms = map(self._knowledge.written_out, analysis.x.expressions)
        return [*terms, *map(variable, sorted(inputs - self._listed))]

    def supports(self, analysis: Regression) -> bool:
        return not self._problem(analysis) and set(self._terms_of(analysis)) <= set(self._terms)

    @property
    def note(self) -> str:
        given, names = self._given, quoted(self._columns[j].name for j in self.visits)
        means = "the formula's terms" if self._has_formula else "no covariates, since there is no formula"
        others = sorted(
            self._incomplete - self._listed - self._design.inputs - self._knowledge.derived.keys()
        )
        unmoved = f"; {quoted(self._columns[j].name for j in others)} stay as under MAR" if others else ""
        return (
            f"{_STRATEGIES[given.strategy][1]} after dropout in {names}; "
            f"the arms are compared with {given.arm} = {given.control}, given {means}{unmoved}"
        )

    def move(self, execution: Execution, drawn: Imputations) -> None:
        batch = drawn.batch
        in_control = batch.values[:, self.arm, None] == self._control
        is_seen = (batch.observed[:, self.visits] & in_control).any(axis=2)
        for r in np.flatnonzero(~is_seen.all(axis=1) & (drawn.status == OK)).tolist():
            name = self._columns[self.visits[is_seen[r].argmin()]].name
            drawn.status[r], drawn.notes[r] = SINGULAR, [f"nobody in the control arm has {name!r}"]
            drawn.details = lambda _: Details(explains_failure=True)
        data = batch.values, batch.observed, drawn.left, drawn.values
        model = self._design.program, np.array(self.visits), _STRATEGIES[self._given.strategy][0]
        were_drawn = drawn.status == OK
        move_batch(execution.branch(_OWN_BRANCH).rng, *data, *model, drawn.status)
        for r in np.flatnonzero(were_drawn & (drawn.status != OK)).tolist():
            drawn.notes[r] = ["there are too few patients for so many visits and terms"]
