"""Choosing the columns that help to impute, when nobody has named them."""

from collections.abc import Collection, Sequence

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc_kernels.compiler.jit import Floats

MOST_AUXILIARY = 30
MOST_AUXILIARY_LEVELS = 20
_LEAST_AUXILIARY = 5
_ROWS_PER_AUXILIARY = 10
_LEAST_PAIRS = 10


def most_auxiliary(rows: int) -> int:
    return min(MOST_AUXILIARY, max(rows // _ROWS_PER_AUXILIARY, _LEAST_AUXILIARY))


def may_help(column: Column, rows: int, has_holes: bool) -> bool:
    """A factor of many levels must be complete, and have enough rows for them."""
    if column.levels <= MOST_AUXILIARY_LEVELS:
        return True
    return column.levels <= rows // _ROWS_PER_AUXILIARY and not has_holes


def _indicators(batch: Batch, members: Sequence[int]) -> tuple[Floats, list[int]]:
    """A row for each number and each level, with NaN where it is missing; and each row's column."""
    rows, owners = [], []
    for j in members:
        column, values = batch.columns[j], batch.values[0, j]
        own = values == np.array(column.stored)[:, None] if column.levels else values[None]
        rows.append(np.where(batch.observed[0, j], own, np.nan))
        owners += [j] * len(own)
    return np.concatenate(rows), owners


def _strongest_correlation(candidates: Floats, targets: Floats) -> Floats:
    """For each candidate, the largest absolute correlation with a target, over the rows that have both."""

    def centred(values: Floats) -> tuple[Floats, Floats]:
        seen = ~np.isnan(values)
        means = np.nansum(values, axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
        return np.where(seen, values - means, 0.0), seen.astype(float)

    (x, has_x), (y, has_y) = centred(candidates), centred(targets)
    pairs, x_sums, y_sums = has_x @ has_y.T, x @ has_y.T, has_x @ y.T
    x_squares, y_squares = x**2 @ has_y.T, has_x @ (y**2).T
    with np.errstate(all="ignore"):
        x_spread, y_spread = x_squares - x_sums**2 / pairs, y_squares - y_sums**2 / pairs
        correlation = (x @ y.T - x_sums * y_sums / pairs) / np.sqrt(x_spread) / np.sqrt(y_spread)
    varies = (x_spread > 1e-12 * x_squares) & (y_spread > 1e-12 * y_squares)
    # Rounded, since BLAS must not decide a tie.
    return np.where(varies & (pairs >= _LEAST_PAIRS), np.abs(correlation), 0.0).max(axis=1).round(9)


def choose_auxiliary(batch: Batch, candidates: Sequence[int], own: Collection[int]) -> list[int]:
    """For one replication, the candidates that may help; of too many, those closest to `own` or its holes."""
    rows, has_holes = batch.values.shape[2], ~batch.observed[0].all(axis=1)
    candidates = [j for j in candidates if may_help(batch.columns[j], rows, has_holes[j])]
    if len(candidates) <= most_auxiliary(rows):
        return candidates
    holes = np.where(batch.observed[0, sorted(own)], 0.0, 1.0)
    targets = np.concatenate([_indicators(batch, sorted(own))[0], holes])
    closeness = np.zeros(len(batch.columns))
    at_a_time = max(2**22 // rows, 1)
    for first in range(0, len(candidates), at_a_time):
        indicators, owners = _indicators(batch, candidates[first : first + at_a_time])
        np.maximum.at(closeness, owners, _strongest_correlation(indicators, targets))
    return sorted(candidates, key=lambda j: -closeness[j])[: most_auxiliary(rows)]
