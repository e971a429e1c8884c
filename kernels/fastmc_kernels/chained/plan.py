"""Which imputer fills which column, and from what."""

from typing import NamedTuple

from fastmc_kernels.chained.imputer import accepted_kinds, shifted_kinds
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, inlined, routine
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.checks import check_length, check_vector

MOST_LEVELS = 1000
_NUMBERS, _BINARY, _MORE_LEVELS = int(Kind.NUMBERS), int(Kind.BINARY), int(Kind.NOMINAL | Kind.ORDINAL)


class Plan(NamedTuple):
    """One entry, or one row, per column of the data."""

    imputers: Integers
    levels: Integers  # 0 for a numeric column; else its values are the codes 0 to levels - 1
    predictors: Flags  # predictors[j, c]: column c helps to impute column j
    selection: Flags  # the same for the selection equation of an imputer that has one
    delta: Floats  # added to the linear predictor of the missing values
    donors: int


@inlined
def _kinds_with(levels: int) -> int:
    if levels == 0:
        return _NUMBERS
    return _BINARY if levels == 2 else _MORE_LEVELS


@routine
def check_plan(plan: Plan, p: int) -> None:
    check_length(plan.imputers, p)
    check_length(plan.levels, p)
    check_vector(plan.delta, p)
    if plan.predictors.shape != (p, p) or plan.selection.shape != (p, p):
        raise ValueError("predictors and selection must have a row and a column for each column of the data")
    if plan.donors < 1:
        raise ValueError("donors must be at least 1")
    for j in range(p):
        imputer, levels = plan.imputers[j], plan.levels[j]
        if levels != 0 and not 2 <= levels <= MOST_LEVELS:
            raise ValueError("levels must be 0, for a numeric column, or from 2 to 1000")
        if not accepted_kinds(imputer):
            raise ValueError("an imputer must be the number of one, such as PMM or LOGREG")
        if not accepted_kinds(imputer) & _kinds_with(levels):
            raise ValueError("an imputer does not accept the number of levels that its column has")
        if plan.delta[j] != 0.0 and not shifted_kinds(imputer) & _kinds_with(levels):
            raise ValueError("a column has a delta that its imputer cannot apply, as with more than 2 levels")
