"""A stack machine that turns variables into the columns of a design.

Formulas become programs once, in Python, so that a design can be rebuilt after every imputation
without leaving compiled code. Each expression leaves one row on the stack.
"""

import math
from typing import NamedTuple

from fastmc_kernels.compiler.jit import Floats, Integers, routine
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, store, where

VARIABLE, CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, EQUAL, GREATER, AT_LEAST = range(9)
POWER, LOG, EXP, SQRT, ABS = range(9, 14)


class Program(NamedTuple):
    operations: Integers
    operands: Floats  # the variable's number, or the constant
    outputs: int
    height: int  # of the stack, at its highest


@routine
def _arithmetic(operation: int, left: Floats, right: Floats, n: int) -> None:
    for i in range(0, n, WIDTH):
        a, b = load(left, i), load(right, i)
        if operation <= SUBTRACT:
            store(left, i, a + b if operation == ADD else a - b)
        elif operation <= DIVIDE:
            store(left, i, a * b if operation == MULTIPLY else a / b)
        else:
            holds = a == b if operation == EQUAL else a > b if operation == GREATER else a >= b
            store(left, i, where(holds, 1.0, 0.0))


@routine
def _function(operation: int, row: Floats, n: int) -> None:
    for i in range(n):
        if operation <= EXP:
            row[i] = math.log(row[i]) if operation == LOG else math.exp(row[i])
        else:
            row[i] = math.sqrt(row[i]) if operation == SQRT else abs(row[i])


@routine
def evaluate(program: Program, variables: Floats, n: int, stack: Floats) -> None:
    """Run the program on padded variables. Its outputs are the first rows of `stack`, zero past n."""
    if n == 0:
        return
    top = -1
    for step in range(len(program.operations)):
        operation, operand = program.operations[step], program.operands[step]
        if operation <= CONSTANT:
            top += 1
            for i in range(0, n, WIDTH):
                if operation == VARIABLE:
                    store(stack, top, i, load(variables, int(operand), i))
                else:
                    store(stack, top, i, operand)
        elif operation < POWER:
            top -= 1
            _arithmetic(operation, stack[top], stack[top + 1], n)
        elif operation == POWER:
            top -= 1
            for i in range(n):
                base, exponent = stack[top, i], stack[top + 1, i]
                stack[top, i] = base * base if exponent == 2.0 else math.pow(base, exponent)
        else:
            _function(operation, stack[top], n)
    last = (n - 1) & -WIDTH
    for row in range(program.outputs):
        store(stack, row, last, first_of(load(stack, row, last), n - last))
