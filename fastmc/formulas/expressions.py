"""Arithmetic on columns, compiled for the kernels' stack machine."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from fastmc.core.columns import Column, locate
from fastmc.errors import InputError, unknown
from fastmc.formulas.syntax import Node, parse
from fastmc_kernels import Kind
from fastmc_kernels.batches import evaluate_batch
from fastmc_kernels.compiler.jit import Floats
from fastmc_kernels.numerics import expressions as machine

Steps = tuple[tuple[int, float], ...]

_FUNCTIONS = {"log": machine.LOG, "exp": machine.EXP, "sqrt": machine.SQRT, "abs": machine.ABS}
_OPERATORS = {"/": machine.DIVIDE, "^": machine.POWER, ">": machine.GREATER, ">=": machine.AT_LEAST}
_COMPARISONS = (machine.EQUAL, machine.GREATER, machine.AT_LEAST)


@dataclass(frozen=True)
class Expression:
    """A product of factors, kept sorted, so that `a:b`, `b*a` and `I(a*b)` are equal. No factors is 1."""

    factors: tuple[Steps, ...] = ()

    def __mul__(self, other: "Expression") -> "Expression":
        return Expression(tuple(sorted(self.factors + other.factors)))

    @cached_property
    def steps(self) -> Steps:
        steps = [step for factor in self.factors for step in factor] or [(machine.CONSTANT, 1.0)]
        return (*steps, *[(machine.MULTIPLY, 0.0)] * (len(self.factors) - 1))

    @cached_property
    def inputs(self) -> frozenset[int]:
        return frozenset(int(operand) for operation, operand in self.steps if operation == machine.VARIABLE)

    @cached_property
    def column(self) -> int | None:
        """The column's position, if the expression is nothing but a column."""
        return min(self.inputs) if len(self.steps) == 1 and self.inputs else None

    def is_binary(self, columns: Sequence[Column]) -> bool:
        two_valued = [j for j in self.inputs if len(columns[j].labels) == 2]
        return self.steps[-1][0] in _COMPARISONS or any(
            self == indicator(j, columns[j], level) for j in two_valued for level in (0, 1)
        )

    def kind(self, columns: Sequence[Column]) -> Kind:
        if self.column is not None:
            return columns[self.column].kind
        return Kind.BINARY if self.is_binary(columns) else Kind.CONTINUOUS


def _apply(operation: int, *operands: Expression) -> Expression:
    return Expression(((*(step for operand in operands for step in operand.steps), (operation, 0.0)),))


def constant(value: float) -> Expression:
    return Expression((((machine.CONSTANT, value),),))


@cache
def variable(j: int) -> Expression:
    return Expression((((machine.VARIABLE, float(j)),),))


def indicator(j: int, column: Column, level: int) -> Expression:
    """1 where column j has its `level`-th label."""
    if len(column.labels) != 2:
        return _apply(machine.EQUAL, variable(j), constant(column.stored[level]))
    # Arithmetic, so that a fractional imputation keeps its meaning.
    own, other = column.stored[level], column.stored[1 - level]
    if (other, own) == (0, 1):
        return variable(j)
    return _apply(
        machine.DIVIDE, _apply(machine.SUBTRACT, variable(j), constant(other)), constant(own - other)
    )


def _equality(left: Node, right: Node, columns: Sequence[Column]) -> Expression:
    if left.kind == "name" and right.kind in ("text", "number"):
        j = locate(left.value, columns)
        if right.kind == "text" or columns[j].coded:
            label = right.value if right.kind == "text" else float(right.value)
            return indicator(j, columns[j], columns[j].find_label(label))
    return _apply(machine.EQUAL, translate(left, columns), translate(right, columns))


def translate(node: Node, columns: Sequence[Column]) -> Expression:
    """The arithmetic meaning of a syntax tree."""
    if node.kind == "number":
        return constant(float(node.value))
    if node.kind == "name":
        j = locate(node.value, columns)
        if columns[j].levels > 2:
            raise InputError(
                f"{node.value} is categorical, so it is not a number; "
                f"name one of its levels, as in {node.source}[{columns[j].labels[1]}]"
            )
        return variable(j)
    if node.kind in ("==", "!="):
        equal = _equality(node.parts[0], node.parts[1], columns)
        return equal if node.kind == "==" else _apply(machine.EQUAL, equal, constant(0.0))
    if node.kind == "call" and node.value not in ("I", *_FUNCTIONS):
        raise unknown("function", node.value, ["I", *_FUNCTIONS])
    if node.kind in ("text", "=") or (node.kind == "call" and len(node.parts) > 1):
        raise InputError(f"{node.source} is not arithmetic")

    for column in (columns[locate(part.value, columns)] for part in node.parts if part.kind == "name"):
        # Its codes 0 and 1 would silently stand in for labels that are themselves numbers.
        if column.coded and column.labels != (0, 1) and isinstance(column.labels[-1], numbers.Real):
            raise InputError(f"{column.name} is categorical, so {node.source} cannot use it as a number")

    first, *rest = (translate(part, columns) for part in node.parts)
    if node.kind == "call":
        return first if node.value == "I" else _apply(_FUNCTIONS[node.value], first)
    if node.kind == "negative":
        return first * constant(-1.0)
    if node.kind == "sum":
        for part in rest:
            first = _apply(machine.ADD, first, part)
        return first
    if node.kind in ("*", ":"):
        return first * rest[0]
    if node.kind == "^" and node.parts[0].kind == "name" and rest[0] in (constant(2.0), constant(3.0)):
        return first * first if rest[0] == constant(2.0) else first * first * first
    if node.kind in ("<", "<="):
        return _apply(_OPERATORS[node.kind.replace("<", ">")], rest[0], first)
    return _apply(_OPERATORS[node.kind], first, rest[0])


def read_expression(text: str, columns: Sequence[Column]) -> Expression:
    """A column's exact name, whatever it contains, or else an expression."""
    is_name = any(column.name == text for column in columns)
    return translate(Node("name", text, text) if is_name else parse(text), columns)


class Design:
    """Expressions that are evaluated together."""

    def __init__(self, expressions: Iterable[Expression]) -> None:
        self.expressions = tuple(expressions)
        self.inputs = frozenset(j for expression in self.expressions for j in expression.inputs)
        steps = [step for expression in self.expressions for step in expression.steps]
        height = highest = 0
        for operation, _ in steps:
            if operation <= machine.CONSTANT:
                height += 1
            elif operation <= machine.POWER:  # two operands give one result
                height -= 1
            highest = max(highest, height)
        self.program = machine.Program(
            np.array([operation for operation, _ in steps], np.int64),
            np.array([operand for _, operand in steps], np.float64),
            len(self.expressions),
            highest,
        )

    def __call__(self, values: Floats) -> Floats:
        """(replications, columns, rows) to (replications, expressions, rows)."""
        return evaluate_batch(self.program, values)


class LinearPredictor:
    """An intercept plus coefficients times expressions."""

    def __init__(self, intercept: float, coef: Mapping[str, float], columns: Sequence[Column]) -> None:
        self.intercept = intercept
        self.slopes: dict[Expression, float] = {}
        for text, value in coef.items():
            expression = read_expression(text, columns)
            if value:
                self.slopes[expression] = self.slopes.get(expression, 0.0) + value
        whole = constant(intercept)
        for expression, value in self.slopes.items():
            whole = _apply(machine.ADD, whole, expression * constant(value))
        self._design = Design([whole])
        self.inputs = self._design.inputs

    def __call__(self, values: Floats) -> Floats | float:
        return self._design(values)[:, 0] if self.slopes else self.intercept
