"""What a guided chain is told, and the completed values that it keeps for that."""

from typing import Annotated, NamedTuple

import numpy as np

from fastmc_kernels.chained.chain import Chain, imputed, missing_cases
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, Matrix, inlined, routine, setup
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.numerics.expressions import Program, evaluate

NONE = -1


class Programs(NamedTuple):
    """Expressions to evaluate one at a time. The t-th has the steps from starts[t] to starts[t + 1]."""

    operations: Integers
    operands: Floats
    starts: Integers
    reads: Annotated[Flags, 2]  # [t, j]: whether the t-th reads column j
    height: int


class Guide(NamedTuple):
    programs: Programs
    # By column of the chain:
    variables: Integers  # its number in the programs, or NONE
    labels: Matrix  # the value that each of its codes has there; NaN if it is not recoded
    passive: Integers  # the program that computes it, or NONE
    anchored: Flags  # whether no step may leave it out
    bounds: Matrix  # its least and its greatest imputation
    # By rule:
    rules: Integers  # the program whose value must lie within each row's limits
    is_skip: Flags  # whether it says where a column applies


class Completed(NamedTuple):
    """The variables that programs read, with the current imputations."""

    values: Matrix
    stack: Matrix


@inlined
def run_program(programs: Programs, t: int, variables: Floats, n: int, stack: Floats) -> None:
    """The value is the first row of `stack`."""
    first, stop = programs.starts[t], programs.starts[t + 1]
    program = Program(programs.operations[first:stop], programs.operands[first:stop], 1, programs.height)
    evaluate(program, variables, n, stack)


@inlined
def as_variable(guide: Guide, j: int, value: float) -> float:
    """What programs read, where the chain has this value in column j."""
    return value if np.isnan(guide.labels[j, 0]) else guide.labels[j, int(value)]


@setup
def new_completed(guide: Guide, values: Floats, observed: Flags) -> Completed:
    count, n = 0, values.shape[1]
    for variable in guide.variables:
        count += variable != NONE
    completed = Completed(zero_rows(count, n), zero_rows(guide.programs.height, n))
    for j, variable in enumerate(guide.variables):
        if variable != NONE:
            for i in range(n):
                if observed[j, i]:
                    completed.values[variable, i] = as_variable(guide, j, values[j, i])
    return completed


@routine
def complete_column(chain: Chain, guide: Guide, completed: Completed, j: int) -> None:
    """Bring a variable up to date with its column's imputations."""
    if guide.variables[j] != NONE:
        cases, values, out = missing_cases(chain, j), imputed(chain, j), completed.values[guide.variables[j]]
        for i in range(len(cases)):
            out[cases[i]] = as_variable(guide, j, values[i])
