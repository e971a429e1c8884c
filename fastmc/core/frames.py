"""DataFrame columns to float arrays, and back."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastmc.core.batch import Batch, Column
from fastmc.errors import InputError
from fastmc_kernels.compiler.jit import Floats

NUMERIC_KINDS = ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty")


def holds_numbers(series: pd.Series) -> bool:
    return series.dtype.kind in "biuf" or pd.api.types.infer_dtype(series, skipna=True) in NUMERIC_KINDS


def _numbers(series: pd.Series) -> Floats:
    if series.dtype == np.float64:  # pandas would first search it for missing values
        return series.to_numpy()
    return series.to_numpy(np.float64, na_value=np.nan)


def describe(name: str, series: pd.Series) -> Column:
    """Numbers stay numbers, 0/1 and booleans are binary, and everything else is categorical."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(name, tuple(series.cat.categories), coded=True)
    if holds_numbers(series):
        values = _numbers(series)
        head = values[:100]  # settles most columns without a full pass
        binary = all(np.all((part == 0) | (part == 1) | np.isnan(part)) for part in (head, values))
        return Column(name, (0, 1) if binary else ())
    return Column(name, tuple(sorted(series.dropna().unique(), key=str)), coded=True)


def encode(series: pd.Series, column: Column) -> Floats:
    """The stored form of a series, with NaN where it is missing."""
    if not column.coded:
        values = _numbers(series)
        if np.isinf(values).any():
            raise InputError(f"column {column.name!r} holds an infinite value; remove it or make it missing")
        return values
    codes = pd.Index(column.labels).get_indexer(series)
    strays = series[(codes < 0) & series.notna().to_numpy()]
    if len(strays):
        raise InputError(
            f"column {column.name!r} holds {strays.iloc[0]!r}, "
            f"which is not among its levels {list(column.labels)}"
        )
    return np.where(codes < 0, np.nan, codes)


def to_batch(frame: pd.DataFrame, columns: Sequence[Column]) -> Batch:
    """One replication, with the frame's columns of these names."""
    values = np.empty((1, len(columns), len(frame)))
    for j, column in enumerate(columns):
        if column.name not in frame.columns:
            raise InputError(f"the data lack the column {column.name!r}")
        values[0, j] = encode(frame[column.name], column)
    return Batch(tuple(columns), values, ~np.isnan(values))


def to_frame(batch: Batch, replication: int) -> pd.DataFrame:
    """A new DataFrame of floats and categoricals, with NaN for all that is not observed."""
    values = np.where(batch.observed[replication], batch.values[replication], np.nan)
    frame = pd.DataFrame(values.T, columns=[column.name for column in batch.columns])
    for column, row in zip(batch.columns, values, strict=True):
        if column.coded:
            frame[column.name] = pd.Categorical.from_codes(
                np.nan_to_num(row, nan=-1).astype(int), column.labels
            )
    return frame
