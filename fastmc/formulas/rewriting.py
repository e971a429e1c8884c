"""Questions about an expression's form, and expressions made from others."""

import math
from collections.abc import Collection, Mapping

from fastmc.formulas.expressions import Expression, Steps
from fastmc_kernels.numerics import expressions as machine


def substitute(expression: Expression, replacements: Mapping[int, Expression]) -> Expression:
    """With other expressions in place of some columns."""

    def rewritten(factor: Steps) -> Expression:
        steps: list[tuple[int, float]] = []
        for step in factor:
            is_replaced = step[0] == machine.VARIABLE and step[1] in replacements
            if is_replaced and len(factor) == 1:
                return replacements[int(step[1])]
            steps += replacements[int(step[1])].steps if is_replaced else [step]
        return Expression((tuple(steps),))

    if expression.inputs.isdisjoint(replacements):
        return expression
    return math.prod(map(rewritten, expression.factors), start=Expression())


def factorise(expression: Expression, columns: Collection[int]) -> tuple[Expression, Expression]:
    """The product of the factors that read any of these columns, and that of the rest."""
    reading = [factor for factor in expression.factors if Expression((factor,)).inputs.intersection(columns)]
    rest = [factor for factor in expression.factors if factor not in reading]
    return Expression(tuple(reading)), Expression(tuple(rest))


def is_linear(expression: Expression) -> bool:
    """Whether it is a constant plus multiples of columns."""
    degrees: list[float] = []
    for operation, _ in expression.steps:
        if operation <= machine.CONSTANT:
            degrees.append(1 if operation == machine.VARIABLE else 0)
            continue
        last = degrees.pop()
        first = degrees.pop() if operation <= machine.POWER else 0
        if operation in (machine.ADD, machine.SUBTRACT):
            degrees.append(max(first, last))
        elif operation == machine.MULTIPLY or (operation == machine.DIVIDE and not last):
            degrees.append(first + last)
        else:
            degrees.append(math.inf if first or last else 0)
    return degrees[0] <= 1


def has_steps(expression: Expression) -> bool:
    """Whether it has a comparison, and so jumps."""
    return any(machine.EQUAL <= operation <= machine.AT_LEAST for operation, _ in expression.steps)
