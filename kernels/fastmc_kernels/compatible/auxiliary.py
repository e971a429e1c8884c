"""f(a | y, x, z): each auxiliary row is normal about a line in the analysis's rows and the earlier ones."""

import math

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.compatible.stacking import (
    cross,
    factor_first,
    is_independent,
    is_predictor,
    list_column,
    stack_listed,
)
from fastmc_kernels.compatible.state import AUXILIARY, OUTCOME, State
from fastmc_kernels.compiler.jit import Generator, routine
from fastmc_kernels.numerics.linalg import fill, solve_upper

_LEAST_DF = 5


@routine
def draw_auxiliary_models(rng: Generator, chain: Chain, state: State, step: int) -> int:
    """Draw those of the step's auxiliary rows that tell anything new; returns their number."""
    size, state.listed[0] = 1, 0
    for c, side in enumerate(state.analysis.sides):
        if side <= OUTCOME:
            size = list_column(chain, state, c, size)
    given = size
    for c, side in enumerate(state.analysis.sides):
        if side == AUXILIARY and is_predictor(chain, step, c):
            size = list_column(chain, state, c, size)
    if size == given:
        return 0
    stack_listed(chain, state, size)
    cross(state, state.stacked[:size], chain.values.shape[1])
    factor_first(state, size)
    factor, drawn, df, count = state.work.factor, state.work.step, state.informing, 0
    for a in range(size):
        if a >= given and is_independent(state, a) and df >= _LEAST_DF:
            precision = math.sqrt(rng.chisquare(df)) * factor[len(factor) - 1, a]
            for t in range(a):
                drawn[t] = factor[t, a] * precision + rng.standard_normal()
            solve_upper(factor, a, drawn)
            residual = state.auxiliary_models[count]
            fill(residual, 0, len(residual), 0.0)
            for t in range(a):
                residual[state.listed[t]] = -drawn[t]
            residual[state.listed[a]] = precision
            count += 1
        df -= is_independent(state, a)
    return count
