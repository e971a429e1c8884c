"""Collecting the design rows of a model that is fitted to the completed data."""

import math

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.compatible.state import STRATUM, State
from fastmc_kernels.compiler.jit import Floats, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, splat, store, total
from fastmc_kernels.numerics.linalg import cholesky, solve_lower, weighted_cross
from fastmc_kernels.numerics.yeo_johnson import POWER_STEP, power_from_log, power_of, step_power

_DEPENDENT = 1e-9  # of a standardised row's sum of squares
_GENTLE_BEND = 0.5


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


@inlined
def bend_of(state: State, c: int) -> float:
    """The power of a column's bent row. That of a symmetric one is nearly a square."""
    return _GENTLE_BEND if state.margins[c].bend == 1.0 else state.margins[c].bend


@inlined
def list_bend(chain: Chain, state: State, c: int, size: int) -> int:
    """A bent row is listed past the design's rows."""
    state.listed[size] = len(chain.design) + chain.columns[c].row
    return size + 1


@routine
def list_other_covariates(chain: Chain, state: State, step: int) -> int:
    """The predictors of f(x | z). A skewed one comes again, bent."""
    size, state.listed[0] = 1, 0
    for c, side in enumerate(state.sides):
        if side <= STRATUM and is_predictor(chain, step, c):
            size = list_column(chain, state, c, size)
            if state.margins[c].bend != 1.0:
                size = list_bend(chain, state, c, size)
    return size


@routine
def stack_listed(chain: Chain, state: State, first: int, size: int) -> None:
    n, height = chain.values.shape[1], len(chain.design)
    for t in range(first, size):
        r = state.listed[t]
        if r < height:
            for i in range(0, n, WIDTH):
                store(state.stacked, t, i, load(chain.design, r, i))
        else:
            bend = bend_of(state, chain.rows[r - height].column)
            for i in range(0, n, WIDTH):
                store(state.stacked, t, i, first_of(power_of(load(chain.design, r - height, i), bend), n - i))


@routine
def cross(state: State, rows: Floats, precision: Floats, n: int) -> None:
    """Put the Gram matrix of some rows in `work.information`. An empty precision stands for 1."""
    if len(precision) or state.informing < n:
        weighted_cross(
            rows, rows, precision if len(precision) else state.weight, n, state.work.information, 0, 0
        )
    else:
        weighted_cross(rows, rows, None, n, state.work.information, 0, 0)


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
    stack_listed(chain, state, 0, size)
    cross(state, state.stacked[:size], state.weight[:0], chain.values.shape[1])
    factor_first(state, size)
    kept = 0
    for t in range(0 if with_intercept else 1, size):
        state.listed[kept] = state.listed[t]
        kept += is_independent(state, t)
    if kept < size:
        stack_listed(chain, state, 0, kept)
    return kept


@routine
def regress(state: State, k: int, count: int, precision: Floats, n: int) -> int:
    """Regress the `count` stacked rows that follow the first k on those; returns the residual df.

    `small.rows` takes the residuals' Gram matrix, and `solved` each row's coefficients times the factor.
    """
    cross(state, state.stacked[: k + count], precision, n)
    return regress_crossed(state, k, count)


@routine
def regress_crossed(state: State, k: int, count: int) -> int:
    """`regress`, from the Gram matrix in `work.information`."""
    information, solved, df = state.work.information, state.solved, state.informing - factor_first(state, k)
    for a in range(count):
        for t in range(k):
            solved[a, t] = information[t, k + a]
        solve_lower(state.work.factor, k, solved[a])
        for b in range(a + 1):
            rest = information[k + b, k + a]
            for t in range(k):
                rest -= solved[a, t] * solved[b, t]
            state.small.rows[a, b] = state.small.rows[b, a] = rest
    return df


@routine
def fit_power(
    state: State, logs: Floats, power: float, k: int, precision: Floats, n: int
) -> tuple[float, float]:
    """A step toward the power that is normal about a line in the first k stacked rows; also its SE."""
    jacobian = splat(0.0)
    for i in range(0, n, WIDTH):
        jacobian += load(logs, i) * load(state.weight, i)
        for side in range(3):
            store(state.stacked, k + side, i, power_from_log(load(logs, i), power + (side - 1) * POWER_STEP))
    regress(state, k, 3, precision, n)
    rest, change, half = state.small.rows, POWER_STEP * total(jacobian), 0.5 * state.informing
    below, above = -half * math.log(rest[0, 0]) - change, -half * math.log(rest[2, 2]) + change
    return step_power(power, below, -half * math.log(rest[1, 1]), above)
