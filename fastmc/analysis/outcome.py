"""The left side of a formula, as the rows that a family fits."""

from collections.abc import Sequence
from typing import Any

from fastmc.core.columns import Column, kind_name, locate
from fastmc.errors import InputError
from fastmc.formulas.expressions import Expression, indicator, labels_as_numbers, rank, translate, variable
from fastmc.formulas.syntax import Node
from fastmc_kernels import FAMILIES, Family, Kind

MOST_GRADES = 100


def _parts(left: Node, family: Family) -> tuple[Node, ...]:
    for other in FAMILIES.named.values():
        if left.kind == "call" and left.value == other.wrapper != family.wrapper:
            raise InputError(f"{left.source} needs the family {other.name}, not {family.name}")
    if not family.wrapper:
        return (left,)
    if left.kind != "call" or left.value != family.wrapper or len(left.parts) != len(family.outcome):
        names = ["time", "event"] if family.has_event else [f"y{i + 1}" for i in range(len(family.outcome))]
        raise InputError(
            f"the family {family.name} needs an outcome such as {family.wrapper}({', '.join(names)})"
        )
    return left.parts


def _refusal(node: Node, kind: Kind, kinds: Kind, family: Family) -> InputError:
    if family.has_event and kinds == Kind.BINARY:
        return InputError(
            f"the event must have two values, and {node.source} has more, or one that is "
            f"neither 0 nor 1; name the cause, as in {family.wrapper}(time, {node.source} == 1)"
        )
    if Kind.COUNT in kinds and Kind.CONTINUOUS not in kinds and kind == Kind.CONTINUOUS:
        return InputError(
            f"the family {family.name} needs a column of counts, and {node.source} has negative or "
            "fractional values, or is no column; for a rate, put offset(log(exposure)) among the terms"
        )
    suitable = [
        name for name, other in FAMILIES.named.items() if kind in other.outcome[0] and not other.wrapper
    ]
    return InputError(
        f"the family {family.name} needs a {kind_name(kinds)} outcome, and {node.source} is not one; "
        f"use {' or '.join(suitable)}"
    )


def _read_part(node: Node, kinds: Kind, family: Family, columns: Sequence[Column]) -> Expression:
    if node.kind == "name":
        j = locate(node.value, columns)
        if columns[j].coded and columns[j].levels == 2 and Kind.BINARY in kinds:
            # Labels that are numbers count as those numbers, where the family can take them.
            as_number = translate(node, columns)
            if as_number.kind(columns) in kinds:
                return as_number
        is_lone_label = family.has_event and kinds == Kind.BINARY and columns[j].levels == 1
        if columns[j].kind in kinds or is_lone_label:  # the first label is never the event
            return variable(j)
        if len(columns[j].labels) == 2 and Kind.BINARY in kinds and Kind.COUNT not in kinds:
            return indicator(j, columns[j], 1)  # two numbers, of which the later is the event
        if columns[j].levels > 2 and family.has_event:
            raise _refusal(node, columns[j].kind, kinds, family)
    expression = translate(node, columns)
    if expression.kind(columns) not in kinds:
        raise _refusal(node, expression.kind(columns), kinds, family)
    return expression


def _read_grades(node: Node, family: Family, columns: Sequence[Column]) -> tuple[Expression, tuple[Any, ...]]:
    """The rank of an ordered outcome, and its labels from the lowest."""
    j = locate(node.value, columns) if node.kind == "name" else None
    if j is None or not 2 <= len(columns[j].labels) <= MOST_GRADES:
        raise InputError(
            f"the family {family.name} needs a column with 2 to {MOST_GRADES} ordered levels, "
            f"and {node.source} is not one"
        )
    column = columns[j]
    by = None if column.ordered else labels_as_numbers(column)
    if column.coded and not (column.ordered or by or column.levels == 2):
        raise InputError(
            f"the labels of {column.name} have no order; make it an ordered category, or code it with "
            f"numbers; on the command line, add --ordered {column.name}=LOWEST,...,HIGHEST"
        )
    order = sorted(range(len(column.labels)), key=(by or column.stored).__getitem__)
    return rank(j, column, by), tuple(column.labels[level] for level in order)


class Outcome:
    """`column` is its position, if it is one plain column. `factors` are those that count as labels."""

    def __init__(self, left: Node, family: Family, columns: Sequence[Column]) -> None:
        self.parts = parts = _parts(left, family)
        is_plain = len(parts) == 1 and parts[0].kind == "name"
        self.column = locate(parts[0].value, columns) if is_plain else None
        self.labels = () if self.column is None else columns[self.column].labels
        if family.has_levels:
            grade, self.labels = _read_grades(parts[0], family, columns)
            self.expressions = [grade]
        else:
            pairs = zip(parts, family.outcome, strict=True)
            self.expressions = [_read_part(part, kinds, family, columns) for part, kinds in pairs]
        self.inputs = frozenset(j for expression in self.expressions for j in expression.inputs)
        self.is_transformed = any(part.kind != "name" for part in parts[: 1 if family.has_event else None])
        self.factors = frozenset[int]()
        if family.has_event:
            self.factors = frozenset(j for j in self.expressions[1].inputs if columns[j].labels)
        elif is_plain and not family.outcome[0] & Kind.NUMBERS:
            self.factors = self.inputs
