"""Which imputer fills which column, and from what."""

from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, routine
from fastmc_kernels.numerics.checks import check_length, check_vector

# REGRESSION fills in the fitted value, without noise.
PMM, NORM, REGRESSION, LOGREG, POLYREG, HECKMAN = range(6)
MOST_LEVELS = 1000


class Plan(NamedTuple):
    """One entry, or one row, per column of the data."""

    imputers: Integers
    levels: Integers  # 0 for a numeric column; else its values are the codes 0 to levels - 1
    predictors: Flags  # predictors[j, c]: column c helps to impute column j
    selection: Flags  # the same for the selection equation of a HECKMAN column
    delta: Floats  # added to the linear predictor of the missing values
    donors: int


@checked_kernel()
def default_plan(levels: Integers) -> Plan:
    """PMM with 5 donors for numeric columns, LOGREG or POLYREG for the rest, each from all others.

    The arrays are new, and may be edited in place.
    """
    p = len(levels)
    others = np.ones((p, p), np.bool_)
    imputers, own_levels = np.zeros(p, np.int64), np.zeros(p, np.int64)
    for j in range(p):
        others[j, j], own_levels[j] = False, levels[j]
        imputers[j] = PMM if levels[j] == 0 else LOGREG if levels[j] == 2 else POLYREG
    return Plan(imputers, own_levels, others, others.copy(), np.zeros(p), 5)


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
        if not PMM <= imputer <= HECKMAN:
            raise ValueError("an imputer must be PMM, NORM, REGRESSION, LOGREG, POLYREG or HECKMAN")
        if (imputer == LOGREG and levels != 2) or (imputer == POLYREG and levels == 0):
            raise ValueError("LOGREG needs a column of 2 levels, and POLYREG one of 2 or more")
        if levels > 2 and (imputer != POLYREG or plan.delta[j] != 0.0):
            raise ValueError("a column of more than 2 levels needs POLYREG, without delta")
