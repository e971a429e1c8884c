"""Imputing so that what is known of a table holds in every completed row."""

import dataclasses

import numpy as np

from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.core.frames import to_frame
from fastmc.core.functions import Failure
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, Expression
from fastmc.methods.execution import Execution
from fastmc.methods.mi.apart import Draw, draw_apart, draw_singly, rows_of
from fastmc.methods.mi.derivation import Derivation, check_derived, computed
from fastmc.methods.mi.knowledge import Knowledge
from fastmc_kernels import OK
from fastmc_kernels.compiler.jit import Flags, Floats, Generator
from fastmc_kernels.status import ERROR

_ROUNDS = 20  # of settling derived columns that share parts


def _is_false(rule: Expression, values: Floats) -> Flags:
    """The rows where it is known to be: where any of its conditions is."""
    return np.any([computed(Expression((factor,)), values) == 0 for factor in rule.factors], axis=0)


class _Table:
    """One replication, checked against the rules. `data` has the values that they settle too."""

    def __init__(self, knowledge: Knowledge, batch: Batch) -> None:
        self._knowledge, self._batch, self._columns = knowledge, batch, batch.columns
        values, self._stated = batch.concealed().values[0], knowledge.stated or knowledge
        for j, expression in self._stated.derived.items():
            check_derived(j, expression, batch.columns, values)
            values[j] = np.where(batch.observed[0, j], values[j], computed(expression, values))
        # Those that are recorded beside a hole in their parts.
        self._smooth = [
            Derivation(j, knowledge, batch.columns, values)
            for j, expression in knowledge.derived.items()
            if not knowledge.is_step(j)
            and (batch.observed[0, j] & ~batch.complete_rows(expression.inputs)).any()
        ]
        while sum(derivation.deduce(values) for derivation in self._smooth):
            pass
        self._derive(values)
        self._check(values)
        self.data = Batch(batch.columns, values[None], ~np.isnan(values[None]))

    def _derive(self, values: Floats) -> None:
        """Compute the derived columns, and blank what does not apply. Observed values stay."""
        holes = ~self._batch.observed[0]
        for j, expression in self._stated.derived.items():
            values[j, holes[j]] = computed(expression, values)[holes[j]]
        blanks = {j: holes[j] & _is_false(rule, values) for j, rule in self._stated.applies.items()}
        for j, rows in blanks.items():
            values[j, rows] = np.nan

    def _check(self, values: Floats) -> None:
        knowledge, names = self._knowledge, [column.name for column in self._columns]
        for j, (low, high) in knowledge.bounds.items():
            if len(rows := np.flatnonzero((values[j] < low) | (values[j] > high))):
                raise InputError(
                    f"bounds: the data contradict those of {names[j]!r} in {len(rows):,} of their rows; "
                    f"row {rows[0] + 1} has {values[j, rows[0]]:g}, outside {low:g} to {high:g}"
                )
        for j, rule in self._stated.applies.items():
            if len(rows := np.flatnonzero(~np.isnan(values[j]) & _is_false(rule, values))):
                raise InputError(
                    f"applies: the data contradict the rule for {names[j]!r} in {len(rows):,} of their rows; "
                    f"row {rows[0] + 1} has a value, although the rule is false there"
                )
        for option, columns in ("by", knowledge.by), ("ignore", (knowledge.ignore or Expression()).inputs):
            if incomplete := [names[j] for j in columns if np.isnan(values[j]).any()]:
                raise InputError(f"{option}: {quoted(incomplete)} must have no missing values")
        if knowledge.ignore and Design([knowledge.ignore])(values[None]).all():
            raise InputError("ignore leaves no row to fit the models to")

    def groups(self) -> list[tuple[Flags, Batch]]:
        by = list(self._knowledge.by)
        _, which = np.unique(self.data.values[0, by], axis=1, return_inverse=True)
        return [(rows, rows_of(self.data, rows)) for rows in which == np.arange(which.max() + 1)[:, None]]

    def finish(self, rng: Generator, drawn: Imputations) -> Imputations:
        """From imputations of `data` to those of the replication as it came."""
        batch, knowledge = self._batch, self._knowledge
        left = batch.observed | (drawn.left & ~self.data.observed)
        left[:, list(knowledge.derived)] = batch.observed[:, list(knowledge.derived)]
        values, was_missing = np.empty((1, drawn.m, batch.most_missing())), ~self.data.observed[0]
        for i in range(drawn.m if drawn.status[0] == OK else 0):
            completed = drawn.completed(0, i).values[0]
            for _ in range(_ROUNDS):
                for derivation in self._smooth:
                    derivation.settle(rng, completed, was_missing)
                if len(self._smooth) < 2 or not any(own.broken(completed).any() for own in self._smooth):
                    break
            for derivation in self._smooth:
                derivation.check_settled(completed)
            self._derive(completed)
            values[0, i, : np.count_nonzero(~left)] = completed[~left[0]]
        return dataclasses.replace(
            drawn, batch=batch, left=left, values=values, blank=frozenset(knowledge.applies)
        )


def _name_groups(draw: Draw, by: tuple[int, ...]) -> Draw:
    """The same, but a failure says in which group it was."""

    def named(execution: Execution, group: Batch) -> Imputations:
        drawn = draw(execution, group)
        if drawn.status[0] != OK and drawn.notes.get(0):
            row = to_frame(group.with_columns(sorted(by)), 0).iloc[0]
            where = " and ".join(f"{name} is {value}" for name, value in row.items())
            drawn.notes[0][-1] += f" where {where}"
        return drawn

    return named


def knowing(draw: Draw, knowledge: Knowledge, m: int) -> Draw:
    """Data that contradict a rule are an error on a table, and in a study a failed fit."""

    def draw_one(execution: Execution, batch: Batch) -> Imputations:
        try:
            table = _Table(knowledge, batch)
            if knowledge.by:
                drawn = draw_apart(_name_groups(draw, knowledge.by), execution, table.data, table.groups())
            else:
                drawn = draw(execution, table.data)
            return table.finish(execution.rng, drawn)
        except InputError as error:
            failed = Imputations.empty(batch, m)
            failed.status[0], failed.failures[0] = ERROR, Failure.of(error)
            return failed

    if not knowledge:
        return draw
    return lambda execution, batch: draw_singly(lambda r: draw_one(execution, batch[r : r + 1]), batch)
