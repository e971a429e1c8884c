"""White, Daniel and Royston's (2010) guard against perfect prediction.

Together the pseudo-cases weigh as much as the model has coefficients. In each, one predictor leaves its
mean: by an SD each way or, if it is categorical, to each of its levels, since an SD would not reach a rare
one. Each has the outcomes in their observed shares. Equal shares, as published, would multiply a rare level.
"""

import numpy as np

from fastmc_kernels.chained.chain import Chain, predictors_of
from fastmc_kernels.compiler.jit import Floats, inlined
from fastmc_kernels.compiler.lanes import WIDTH, first_of, positions, store, where
from fastmc_kernels.numerics.linalg import fill, mean_of


@inlined
def room_for_pseudo_cases(predictors: int) -> int:
    """At most two for each predictor, and what whole packs may write past them."""
    return 2 * predictors + 2 * WIDTH


@inlined
def _low_and_high(row: np.record) -> tuple[float, float]:
    """The two values that a design row takes in its pseudo-cases."""
    if not row.two_valued:
        return -1.0, 1.0
    zero = -row.centre * row.shrink
    return zero, zero + row.shrink if row.shrink else 1.0


@inlined
def _fill_packs(row: Floats, start: int, stop: int, value: float) -> None:
    for i in range(start, stop, WIDTH):
        store(row, i, value)


@inlined
def _add_predictors(chain: Chain, j: int, x: Floats) -> int:
    """Write the pseudo-cases' design after the observed cases; returns the number of all cases."""
    rows, first = predictors_of(chain, j), chain.columns[j].observed
    k = len(rows)
    _fill_packs(x[0], first, first + 2 * k + WIDTH, 1.0)
    for t in range(1, k):
        _fill_packs(x[t], first, first + 2 * k + WIDTH, 0.0)
    if k == 1:
        return first + 1

    # A predictor with w rows gets w + 1 cases: one with all of them low, then one with each high in turn.
    case, t = first, 1
    while t < k:
        owner = chain.columns[chain.rows[rows[t]].column]
        is_missingness = rows[t] != owner.row
        width = 1 if is_missingness else owner.width
        for level in range(width):
            low, high = _low_and_high(chain.rows[rows[t + level]])
            fill(x[t + level], case, case + width + 1, low)
            x[t + level, case + level + 1] = high
        case, t = case + width + 1, t + width
    return case


@inlined
def add_pseudo_cases(chain: Chain, j: int, x: Floats, y: Floats, weight: Floats) -> int:
    """Append them to the observed cases of x and of y's dummies, and weigh all; returns the number of all."""
    column = chain.columns[j]
    first, n = column.observed, _add_predictors(chain, j, x)
    for level in range(len(y)):
        share = (mean_of(y[level], first) * first + 0.5) / (first + 0.5 * column.levels)
        _fill_packs(y[level], first, n + WIDTH, share)
    pseudo_weight = len(x) / (n - first)
    for i in range(0, n, WIDTH):
        store(weight, i, first_of(where(positions(i) < first, 1.0, pseudo_weight), n - i))
    return n
