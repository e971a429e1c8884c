"""Columns that are derived from others, and so must change when those do."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fastmc.core.columns import Column
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.formulas.expressions import Expression, variable
from fastmc.formulas.rewriting import substitute


@dataclass(frozen=True)
class Definitions:
    """`columns` begin with the analysis's. In `stated`, each derived column comes after its parts."""

    columns: tuple[Column, ...] = ()
    stated: Mapping[int, Expression] = field(default_factory=dict)

    @classmethod
    def of(
        cls, stated: Mapping[int, Expression], among: Sequence[Column], own: Sequence[Column]
    ) -> "Definitions":
        """From definitions `among` other columns, which match the analysis's `own` by name."""
        if not stated:
            return cls()
        names = {column.name for column in own}
        columns = (*own, *(column for column in among if column.name not in names))
        places = {column.name: j for j, column in enumerate(columns)}
        moved = {j: variable(places[column.name]) for j, column in enumerate(among)}
        return cls(columns, {places[among[j].name]: substitute(one, moved) for j, one in stated.items()})

    def written_out(self, down_to: Collection[int] = ()) -> dict[int, Expression]:
        """Each in terms of the columns `down_to`, and of those that are not derived."""
        written, replaced = dict[int, Expression](), dict[int, Expression]()
        for j, expression in self.stated.items():
            written[j] = substitute(expression, replaced)
            if j not in down_to:
                replaced[j] = written[j]
        return written

    def _names(self, positions: Collection[int]) -> str:
        return quoted([self.columns[j].name for j in sorted(positions)])

    def following(self, j: int, predictors: frozenset[int]) -> dict[int, Expression]:
        """The predictors that change with the predictor j, in terms of it and of those that do not."""
        written = self.written_out(predictors)
        if j in written and written[j].inputs <= predictors:
            raise InputError(
                f"{self.columns[j].name} is derived from {self._names(written[j].inputs)}, so it cannot "
                "change alone; ask for the effect of a column that it is derived from"
            )
        following = dict[int, Expression]()
        for k in (k for k in written if k in predictors):
            if j not in (expression := substitute(written[k], following)).inputs:
                continue
            if absent := expression.inputs - predictors:
                raise InputError(
                    f"{self.columns[k].name} is derived from {self.columns[j].name} and from "
                    f"{self._names(absent)}, which the formula lacks; write its expression in the formula"
                )
            following[k] = expression
        return following
