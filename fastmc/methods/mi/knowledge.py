"""What a user knows about a table: derived columns, bounds, skip rules, groups, and rows to ignore."""

import graphlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fastmc.core.columns import Column, by_position, locate
from fastmc.core.options import ByColumn, Listed, Options, at
from fastmc.errors import InputError
from fastmc.formulas.expressions import Expression, indicator, is_condition, read_expression, variable
from fastmc.formulas.rewriting import factorise, has_steps, substitute

MOST_STEPS = 100_000  # of an expression, with the derived columns in it written out
UNBOUNDED = (-math.inf, math.inf)


def _read_bounds(given: Any) -> tuple[float, float]:
    try:
        low, high = (
            open_end if value is None else float(value)
            for value, open_end in zip(None if isinstance(given, str) else given, UNBOUNDED, strict=True)  # type: ignore[arg-type]
        )
    except (TypeError, ValueError):
        raise InputError(f"must be a lower and an upper bound, such as (0, 24), not {given!r}") from None
    if not low < high:
        raise InputError(f"the lower bound must be below the upper one, and {low:g} is not below {high:g}")
    return low, high


@dataclass(frozen=True)
class Knowledge:
    """By the columns' positions. In `derived` and `applies`, the derived columns are written out.

    A column's rule in `applies` includes those of the columns that it reads.
    """

    derived: Mapping[int, Expression] = field(default_factory=dict)
    bounds: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    applies: Mapping[int, Expression] = field(default_factory=dict)
    by: tuple[int, ...] = ()
    ignore: Expression | None = None
    stated: "Knowledge | None" = None  # with nothing written out, and each derived column after its parts

    def __bool__(self) -> bool:
        return bool(self.derived or self.bounds or self.applies or self.by or self.ignore)

    @cached_property
    def named(self) -> frozenset[int]:
        """The columns that must be imputed, for the rules to hold."""
        read = (j for own in (*self.derived.values(), *self.applies.values()) for j in own.inputs)
        return frozenset({*read, *self.bounds, *self.applies} - self.derived.keys())

    @cached_property
    def set_aside(self) -> frozenset[int]:
        """The columns that predict nothing as they are."""
        marker = () if self.ignore is None or self.ignore.column is None else (self.ignore.column,)
        return frozenset({*self.derived, *self.by, *marker})

    def written_out(self, expression: Expression) -> Expression:
        return substitute(expression, self.derived)

    def where_they_apply(self, expression: Expression, columns: frozenset[int]) -> Expression:
        """Times the rules of these columns, so that it is zero where one of them does not apply."""
        if not self.applies:
            return expression
        factors = {factor for j in columns & self.applies.keys() for factor in self.applies[j].factors}
        return expression * Expression(tuple(sorted(factors - set(expression.factors))))

    def within_a_group(self, expression: Expression) -> Expression:
        """Written out, and without the factors that its group settles."""
        term = self.written_out(expression)
        if not self.by:
            return term
        of_groups, rest = factorise(term, self.by)
        return rest if of_groups.inputs <= set(self.by) else term

    def as_term(self, expression: Expression) -> Expression:
        """As an imputation model sees it."""
        return self.within_a_group(self.where_they_apply(expression, expression.inputs))

    def stand_ins(self, j: int, column: Column) -> list[Expression]:
        """What predicts for a column with a skip rule: the rule, and the column where that holds."""
        levels = [indicator(j, column, level) for level in range(1, column.levels)]
        return [self.as_term(term) for term in (self.applies[j], *(levels or [variable(j)]))]

    def is_step(self, j: int) -> bool:
        """Whether a derived column jumps, so that its value cannot be solved for a part."""
        return has_steps(self.derived[j])


def _in_order(needs: Mapping[int, frozenset[int]], columns: Sequence[Column]) -> list[int]:
    try:
        return [j for j in graphlib.TopologicalSorter(needs).static_order() if j in needs]
    except graphlib.CycleError as error:
        circle = " needs ".join(repr(columns[j].name) for j in reversed(error.args[1]))
        raise InputError(f"the rules form a circle: {circle}") from None


def _check_numbers(option: str, positions: Mapping[int, Any], columns: Sequence[Column]) -> None:
    for j in positions:
        if columns[j].coded:
            raise InputError(f"{option}: {columns[j].name!r} is categorical, and it must hold numbers")


class KnowledgeOptions(Options):
    derived: ByColumn[str] = Field(default_factory=dict)
    bounds: ByColumn[Annotated[Any, BeforeValidator(_read_bounds)]] = Field(default_factory=dict)
    applies: ByColumn[str] = Field(default_factory=dict)
    by: Listed = ()
    ignore: str | None = None

    def mentioned(self) -> tuple[str, ...]:
        texts = (*self.derived.values(), *self.applies.values(), *filter(None, [self.ignore]))
        return (*self.derived, *self.bounds, *self.applies, *self.by, *texts)

    def _expressions(self, option: str, columns: Sequence[Column]) -> dict[int, Expression]:
        with at(option):
            texts = by_position(getattr(self, option), columns)
            read = {j: read_expression(text, columns) for j, text in texts.items()}
            for j, expression in read.items():
                if not expression.inputs:
                    raise InputError(f"{texts[j]!r} names no column")
                if option == "applies" and not is_condition(expression, columns):
                    raise InputError(f'{texts[j]!r} is no condition, such as age >= 16 or sex == "f"')
        return read

    def _ignored(self, columns: Sequence[Column]) -> Expression | None:
        if self.ignore is None:
            return None
        with at("ignore"):
            if not is_condition(expression := read_expression(self.ignore, columns), columns):
                raise InputError(f"{self.ignore!r} is no condition, and no column of true and false")
        return expression

    def knowledge(self, columns: Sequence[Column]) -> Knowledge:
        derived, applies = self._expressions("derived", columns), self._expressions("applies", columns)
        with at("bounds"):
            bounds = by_position(self.bounds, columns)
        with at("by"):
            by = tuple(locate(name, columns) for name in self.by)
        _check_numbers("derived", derived, columns)
        _check_numbers("bounds", bounds, columns)
        none = Expression()
        needs = {j: derived.get(j, none).inputs | applies.get(j, none).inputs for j in {*derived, *applies}}
        order, written = _in_order(needs, columns), dict[int, Expression]()
        for j in order:
            inherited = {factor for k in needs[j] & applies.keys() for factor in applies[k].factors}
            if factors := inherited.union(applies.get(j, none).factors):
                applies[j] = Expression(tuple(sorted(factors)))
            if j in derived:
                written[j] = substitute(derived[j], written)
                if len(written[j].steps) > MOST_STEPS:
                    raise InputError(f"derived: {columns[j].name!r} is too long when it is written out")
        stated = Knowledge({j: derived[j] for j in written}, applies=applies)
        rules = {j: substitute(rule, written) for j, rule in applies.items()}
        return Knowledge(written, bounds, rules, by, self._ignored(columns), stated)
