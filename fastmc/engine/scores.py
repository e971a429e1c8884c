"""How near imputed values come to those that were removed, column by column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.core.frames import to_batch
from fastmc.core.measure_names import DISTANCE, IMPUTED_RMSE, MISCLASSIFIED
from fastmc.errors import InputError
from fastmc_kernels import OK
from fastmc_kernels.compiler.jit import Flags, Floats, Integers


def as_imputations(frames: Sequence[pd.DataFrame], batch: Batch) -> Imputations | None:
    """The values that completed data sets give the holes of one replication; None if rows were dropped."""
    rows, completed = pd.RangeIndex(batch.values.shape[2]), []
    for frame in frames:
        if len(frame) != len(rows):
            return None
        is_shuffled = not frame.index.equals(rows) and set(frame.index) == set(rows)
        ordered = frame.loc[rows] if is_shuffled else frame
        absent = {column.name: None for column in batch.columns if column.name not in frame}
        completed.append(to_batch(ordered.assign(**absent) if absent else ordered, batch.columns).values[0])
    values, observed = np.array(completed), batch.observed[0]
    # Wide enough for single precision, and for a column that was scaled and scaled back.
    allowed = 1e-5 * np.abs(batch.values[0]).max(axis=1, keepdims=True)
    if (observed & (np.abs(values - batch.values[0]) > allowed)).any():
        raise InputError("imputed values can be scored only in data that keep their rows and observed values")
    left = observed | np.isnan(values).any(axis=0)
    return Imputations(batch, left[None], values[None][:, :, ~left], np.zeros(1, np.int64))


def _total(values: Floats) -> Floats:
    """Summed in order, so that neither padding nor the other replications can move a digit."""
    return values.cumsum(axis=-1)[..., -1]


def _side_by_side(
    batch: Batch, imputations: Imputations, j: int, starts: Integers, scored: Flags
) -> tuple[Floats, Floats, Flags]:
    """The removed values (scored, 1, holes), the imputed (scored, m, holes), and which are no padding."""
    holes = ~batch.observed[scored, j]
    counts = holes.sum(axis=1)
    present = np.arange(counts.max()) < counts[:, None]
    removed, places = np.zeros(present.shape), np.zeros(present.shape, np.int64)
    removed[present] = batch.values[scored, j][holes]
    places[present] = (starts[scored, None] + (~imputations.left[scored, j]).cumsum(axis=1) - 1)[holes]
    draws = np.arange(imputations.m)[:, None]
    imputed = imputations.values[np.flatnonzero(scored)[:, None, None], draws, places[:, None]]
    return removed[:, None], np.where(present[:, None], imputed, 0.0), present[:, None]


def _of_numbers(removed: Floats, imputed: Floats, present: Flags) -> dict[str, Floats]:
    """The distance is the area between the two distribution functions (Wasserstein's)."""
    first, second = (np.where(present, np.sort(np.where(present, x, np.inf)), 0) for x in (removed, imputed))
    count = present.sum(axis=-1)
    return {
        IMPUTED_RMSE: np.sqrt(_total((imputed - removed) ** 2) / count),
        DISTANCE: _total(np.abs(first - second)) / count,
    }


def _of_levels(removed: Floats, imputed: Floats, present: Flags, levels: int) -> dict[str, Floats]:
    """The distance is half the sum of the differences in the levels' shares (total variation)."""
    nearest, count = np.rint(np.clip(imputed, 0, levels - 1)), present.sum(axis=-1)

    def tallies(codes: Floats) -> Integers:
        sets = codes.shape[0] * codes.shape[1]
        bins = np.arange(sets).reshape(len(codes), -1, 1) * levels + codes.astype(np.int64)
        return np.bincount(bins.ravel(), minlength=sets * levels).reshape(len(codes), -1, levels)

    # Padding is level 0 on both sides, and cancels.
    return {
        MISCLASSIFIED: (nearest != removed).sum(axis=-1) / count,
        DISTANCE: np.abs(tallies(nearest) - tallies(removed)).sum(axis=-1) / (2 * count),
    }


def score(batch: Batch, imputations: Imputations, columns: Sequence[int]) -> tuple[Flags, dict[str, Floats]]:
    """Where a column had holes and all were filled, and there the measures: (replications, columns).

    `batch` holds the true values. Each imputation is scored by itself, and the scores are averaged.
    """
    filled = (~imputations.left).sum(axis=2)
    starts, holes = filled.cumsum(axis=1) - filled, ~batch.observed
    is_whole = np.logical_and(holes.any(axis=2), ~(holes & imputations.left).any(axis=2))
    scored = is_whole[:, list(columns)] & (imputations.status == OK)[:, None]
    measures = {name: np.full(scored.shape, np.nan) for name in (IMPUTED_RMSE, MISCLASSIFIED, DISTANCE)}
    for k, j in enumerate(columns):
        if scored[:, k].any():
            pairs, levels = (
                _side_by_side(batch, imputations, j, starts[:, j], scored[:, k]),
                batch.columns[j].levels,
            )
            for name, each in (_of_levels(*pairs, levels) if levels else _of_numbers(*pairs)).items():
                measures[name][scored[:, k], k] = _total(each) / imputations.m
    return scored, measures
