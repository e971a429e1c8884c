"""Collecting the design rows of a model that is fitted to the completed data."""

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.compatible.state import STRATUM, State
from fastmc_kernels.compatible.yeo_johnson import power_of
from fastmc_kernels.compiler.jit import Floats, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, store
from fastmc_kernels.numerics.linalg import cholesky, weighted_cross

_DEPENDENT = 1e-9  # of a standardised row's sum of squares


@inlined
def is_predictor(chain: Chain, step: int, c: int) -> bool:
    """Whether the step's column may be drawn given column c."""
    schedule = chain.schedule
    is_left_out = schedule.left_out[step, c] or schedule.borrowed[step, c]
    return chain.chosen[0, schedule.columns[step], c] and not is_left_out


@routine
def list_column(chain: Chain, state: State, c: int, size: int) -> int:
    """Add a column's rows to the `size` that are listed; returns their new number."""
    column = chain.columns[c]
    for level in range(column.width):
        state.listed[size + level] = column.row + level
    return size + column.width


@routine
def list_other_covariates(chain: Chain, state: State, step: int) -> int:
    """The predictors of f(x | z). A skewed one comes again with its bend, listed past the design's rows."""
    size, state.listed[0] = 1, 0
    for c, side in enumerate(state.analysis.sides):
        if side <= STRATUM and is_predictor(chain, step, c):
            size = list_column(chain, state, c, size)
            if state.margins[c].bend != 1.0:
                state.listed[size] = len(chain.design) + chain.columns[c].row
                size += 1
    return size


@routine
def stack_listed(chain: Chain, state: State, size: int) -> None:
    n, height = chain.values.shape[1], len(chain.design)
    for t, r in enumerate(state.listed[:size]):
        if r < height:
            for i in range(0, n, WIDTH):
                store(state.stacked, t, i, load(chain.design, r, i))
        else:
            bend = state.margins[chain.rows[r - height].column].bend
            for i in range(0, n, WIDTH):
                store(state.stacked, t, i, first_of(power_of(load(chain.design, r - height, i), bend), n - i))


@routine
def cross(state: State, rows: Floats, n: int) -> None:
    """Put the Gram matrix of some rows, over the cases that inform, in `work.information`."""
    if state.informing == n:
        weighted_cross(rows, rows, None, n, state.work.information, 0, 0)
    else:
        weighted_cross(rows, rows, state.weight, n, state.work.information, 0, 0)


@inlined
def factor_first(state: State, size: int) -> int:
    """Factor that of the first rows; returns their rank."""
    return cholesky(state.work.information, size, 0.0, _DEPENDENT * state.informing, state.work.factor)


@inlined
def is_independent(state: State, t: int) -> bool:
    return state.work.factor[len(state.work.factor) - 1, t] > 0.0


@routine
def stack_independent(chain: Chain, state: State, size: int, with_intercept: bool) -> int:
    """Stack the listed rows that do not depend on earlier ones, and list only those; returns their number."""
    stack_listed(chain, state, size)
    cross(state, state.stacked[:size], chain.values.shape[1])
    factor_first(state, size)
    kept = 0
    for t in range(0 if with_intercept else 1, size):
        state.listed[kept] = state.listed[t]
        kept += is_independent(state, t)
    if kept < size:
        stack_listed(chain, state, kept)
    return kept
