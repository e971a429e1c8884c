"""How a trial's imputations depart from MAR once they are drawn: toward a reference arm, and by a delta."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from fastmc.analysis.imputations import Imputations
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.core.columns import Column, by_position
from fastmc.core.functions import Failure
from fastmc.core.options import ByColumn, Listed, Options, at
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, Expression, add, constant, is_condition, read_expression
from fastmc.methods.execution import Execution
from fastmc.methods.method import Setting
from fastmc.methods.mi.apart import Draw
from fastmc.methods.mi.knowing import knowing
from fastmc.methods.mi.knowledge import Knowledge
from fastmc.methods.mi.reference import Reference, ReferenceModel
from fastmc.methods.visits import locate_visits
from fastmc_kernels.status import ERROR


@dataclass(frozen=True)
class Departures:
    """By the columns' positions. `shifts` has each row's delta."""

    visits: frozenset[int] = frozenset()
    reference: ReferenceModel | None = None
    shifts: Mapping[int, Expression] = field(default_factory=dict)
    conditions: Mapping[str, Expression] = field(default_factory=dict)  # in the shifts, by their texts

    @property
    def in_reference(self) -> frozenset[int]:
        """The columns of a reference's normal model, which are no mere helpers."""
        return self.visits | self.arms if self.reference else frozenset()

    @property
    def moved(self) -> frozenset[int]:
        return frozenset(self.shifts).union(self.reference.visits if self.reference else ())

    @property
    def arms(self) -> frozenset[int]:
        return frozenset([self.reference.arm] if self.reference else ())

    @property
    def read(self) -> frozenset[int]:
        """The columns that say whose imputations move."""
        return self.arms | Design(self.shifts.values()).inputs

    @property
    def named(self) -> frozenset[int]:
        return self.visits | self.read

    @property
    def notes(self) -> tuple[str, ...]:
        return (self.reference.note,) if self.reference else ()

    def supports(self, analysis: Regression) -> bool:
        return self.reference is None or self.reference.supports(analysis)

    def _refuse_holes(self, drawn: Imputations) -> None:
        """An error on a table, and in a study a failed fit."""
        batch = drawn.batch
        for j in sorted(self.read):
            for r in np.flatnonzero(~batch.observed[:, j].all(axis=1)).tolist():
                error = InputError(
                    f"{batch.columns[j].name!r} says whose imputations move, so it must be complete"
                )
                drawn.status[r], drawn.failures[r] = ERROR, Failure.of(error)

    def _shift(self, drawn: Imputations) -> None:
        holes, deltas = ~drawn.left, Design(self.shifts.values())(drawn.batch.values)
        places = holes.reshape(len(holes), -1).cumsum(axis=1).reshape(holes.shape) - 1
        for number, j in enumerate(self.shifts):
            own, rows = np.nonzero(holes[:, j])
            drawn.values[own, :, places[own, j, rows]] += deltas[own, number, rows, None]
        if self.conditions:
            is_met, texts = (
                Design(self.conditions.values())(drawn.batch.values).any(axis=2),
                list(self.conditions),
            )
            for r, number in np.argwhere(~is_met).tolist():
                drawn.notes.setdefault(r, []).insert(
                    0, f"no row has {texts[number]}, so its delta did nothing"
                )

    def after(self, under_mar: Draw, knowledge: Knowledge, m: int) -> Draw:
        """The whole draw. Groups are imputed apart before the move, and derived columns follow after it."""
        if not self.moved:
            return knowing(under_mar, knowledge, m)
        in_groups = knowing(under_mar, Knowledge(by=knowledge.by), m)

        def draw(execution: Execution, batch: Batch) -> Imputations:
            drawn = in_groups(execution, batch)
            self._refuse_holes(drawn)
            if self.reference:
                self.reference.move(execution, drawn)
            if self.shifts:
                self._shift(drawn)
            return drawn

        return knowing(draw, dataclasses.replace(knowledge, by=()), m)


def _read_reference(given: Any) -> Any:
    return given if given is None or isinstance(given, Reference) else Reference.read(given)


def _read_condition(text: str, columns: Sequence[Column]) -> Expression:
    if not is_condition(condition := read_expression(text, columns), columns):
        raise InputError(f'{text!r} is no condition, such as arm == 1 or arm == "drug"')
    return condition


def _shift_of(
    column: Column, given: float | Mapping[str, float], conditions: Mapping[str, Expression]
) -> Expression:
    """A number for all rows, or one for each condition."""
    if not isinstance(given, Mapping):
        return constant(given)
    if column.levels:
        raise InputError(f"a delta by condition shifts quantities, and {column.name!r} holds categories")
    return add([constant(0.0), *(conditions[text] * constant(delta) for text, delta in given.items())])


def _read_delta(given: Any) -> Any:
    """Pydantic would blame a mistake in a table on its not being a number."""
    try:
        return (
            {str(text): float(delta) for text, delta in given.items()}
            if isinstance(given, Mapping)
            else given
        )
    except (TypeError, ValueError):
        raise InputError(f"each condition takes a number, as in {{'arm == 1': -2}}; got {given!r}") from None


class TrialOptions(Options):
    visits: Listed = ()
    reference: Annotated[Reference | None, BeforeValidator(_read_reference)] = None
    delta: ByColumn[Annotated[float | dict[str, float], BeforeValidator(_read_delta)]] = Field(
        default_factory=dict
    )

    @property
    def arm_names(self) -> tuple[str, ...]:
        return (self.reference.arm,) if self.reference else ()

    def _conditions(self) -> list[str]:
        return [text for own in self.delta.values() if isinstance(own, Mapping) for text in own]

    def trial_terms(self) -> tuple[str, ...]:
        return (*self.delta, *self._conditions(), *self.visits, *self.arm_names)

    def departures(self, setting: Setting, knowledge: Knowledge) -> tuple[Departures, dict[int, float]]:
        """And the chains' own deltas. A column that moves later has zero, and so a shifted one's imputer."""
        columns, reference = setting.columns, None
        visits = locate_visits(self.visits, columns) if self.visits or self.reference else []
        if self.reference:
            with at("reference"):
                if knowledge.ignore:
                    raise InputError("its model is fitted to all rows, so it takes no ignore")
                reference = ReferenceModel(self.reference, visits, setting, knowledge)
        with at("delta"):
            given = by_position(self.delta, columns)
            # Within the chains, a visit's delta would change the effect that the reference takes away.
            later = set(reference.visits if reference else ())
            own = {
                j: delta for j, delta in given.items() if not isinstance(delta, Mapping) and j not in later
            }
            if complete := sorted(own.keys() - setting.incomplete):
                raise InputError(f"{columns[complete[0]].name} has no missing values to shift")
            conditions = {text: _read_condition(text, columns) for text in self._conditions()}
            shifts = {
                j: _shift_of(columns[j], delta, conditions) for j, delta in given.items() if j not in own
            }
            if shifts and setting.incomplete.isdisjoint(shifts):
                raise InputError(f"{columns[min(shifts)].name} has no missing values to shift")
        departures = Departures(frozenset(visits), reference, shifts, conditions)
        ruled = {*knowledge.bounds, *knowledge.applies, *Design(knowledge.applies.values()).inputs}
        if names := [columns[j].name for j in sorted(departures.moved & ruled)]:
            raise InputError(f"{quoted(names)} moves after it is drawn, so bounds and applies could not hold")
        return departures, dict.fromkeys(departures.moved, 0.0) | own
