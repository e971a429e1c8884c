"""The one place where a DataFrame becomes columns and arrays, and arrays become a DataFrame."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.errors import InputError
from fastmc_kernels.compiler.jit import Flags, Floats

NUMERIC_KINDS = ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty")
_MOST_EXACT = 2**53  # beyond which a float cannot tell whole numbers apart
_DAY = pd.Timedelta(days=1)


def holds_numbers(series: pd.Series) -> bool:
    return series.dtype.kind in "biuf" or pd.api.types.infer_dtype(series, skipna=True) in NUMERIC_KINDS


def is_time(series: pd.Series) -> bool:
    return series.dtype.kind in "mM"


def _origin(times: pd.Series) -> pd.Timestamp | pd.Timedelta:
    return pd.Timestamp(0, tz=times.dt.tz) if times.dtype.kind == "M" else pd.Timedelta(0)


def as_numbers(series: pd.Series) -> Floats:
    """Times count days, from 1970 if they are dates."""
    if is_time(series):
        series = (series - _origin(series)) / _DAY
    if series.dtype == np.float64:  # pandas would first search it for missing values
        return series.to_numpy()
    return series.to_numpy(np.float64, na_value=np.nan)


def count_observed(series: pd.Series) -> int:
    """As `Series.count`, which takes several times as long."""
    return len(series) - int(np.count_nonzero(series.array.isna()))


def as_times(days: Floats, like: pd.Series) -> pd.Series:
    """The times that these stored numbers stand for, in a column of times."""
    return (_origin(like) + pd.Series(days) * _DAY).astype(like.dtype)


def _all_observed(values: Floats, test: Callable[[Floats], Flags]) -> bool:
    head = values[:100]  # settles most columns without a full pass
    return all((test(part) | np.isnan(part)).all() for part in (head, values))


def _categories(series: pd.Series, used_only: bool) -> pd.Index:
    categories, codes = series.array.categories, series.array.codes
    if not used_only:
        return categories
    return categories[np.bincount(codes.astype(np.intp) + 1, minlength=len(categories) + 1)[1:] > 0]


def describe(name: str, series: pd.Series, used_only: bool = False) -> Column:
    """Numbers and times stay numbers, 0/1 and booleans are binary, and everything else is categorical.

    `used_only` leaves out the categories that no row has, which no model could estimate.
    """
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(
            name, tuple(_categories(series, used_only)), coded=True, ordered=bool(series.dtype.ordered)
        )
    if is_time(series):
        return Column(name)
    if not holds_numbers(series):
        return Column(name, tuple(sorted(series.dropna().unique(), key=str)), coded=True)
    values = as_numbers(series)
    if not _all_observed(values, lambda part: part == np.abs(np.floor(part))):
        return Column(name)
    return (
        Column(name, (0, 1)) if _all_observed(values, lambda part: part <= 1) else Column(name, counts=True)
    )


def has_long_integers(series: pd.Series) -> bool:
    is_whole = pd.api.types.infer_dtype(series, skipna=True) == "integer" and series.count() > 0
    return bool(is_whole and max(int(series.dropna().max()), -int(series.dropna().min())) > _MOST_EXACT)


def with_numbers_as_labels(column: Column, series: pd.Series) -> Column:
    """A numeric column with its distinct values listed, so that it can serve as a factor."""
    if has_long_integers(series):
        return Column(column.name, tuple(sorted(map(int, series.dropna().unique()))), coded=True)
    numbers = np.unique(series.dropna().to_numpy(float)).tolist()
    return dataclasses.replace(column, labels=tuple(int(x) if x.is_integer() else x for x in numbers))


def encode(series: pd.Series, column: Column) -> Floats:
    """The stored form of a series, with NaN where it is missing."""
    if not column.coded:
        values = as_numbers(series)
        if np.isinf(values).any():
            raise InputError(f"column {column.name!r} holds an infinite value; remove it or make it missing")
        return values
    codes = pd.Index(column.labels).get_indexer(series)
    if (is_stray := (codes < 0) & ~series.array.isna()).any():
        raise InputError(
            f"column {column.name!r} holds {series[is_stray].iloc[0]!r}, "
            f"which is not among its levels {list(column.labels)}"
        )
    return np.append(np.arange(len(column.labels)), np.nan)[codes]  # a hole's code is -1


def to_batch(table: pd.DataFrame | Mapping[str, pd.Series], columns: Sequence[Column]) -> Batch:
    """One replication, with the table's columns of these names."""
    if absent := [column.name for column in columns if column.name not in table]:
        raise InputError(f"the data lack the column {absent[0]!r}")
    values = np.empty((1, len(columns), len(table[columns[0].name])))
    for j, column in enumerate(columns):
        values[0, j] = encode(table[column.name], column)
    return Batch(tuple(columns), values, ~np.isnan(values))


def to_frame(batch: Batch, replication: int) -> pd.DataFrame:
    """A new DataFrame of floats and categoricals, with NaN for all that is not observed."""
    values = np.where(batch.observed[replication], batch.values[replication], np.nan)
    frame = pd.DataFrame(values.T, columns=[column.name for column in batch.columns])
    for column, row in zip(batch.columns, values, strict=True):
        if column.coded:
            # A baseline such as `mean` fills two labels' holes with fractions, which count as the nearer.
            codes = np.rint(np.clip(row, 0, column.levels - 1))
            frame[column.name] = pd.Categorical.from_codes(
                np.nan_to_num(codes, nan=-1).astype(int), column.labels, ordered=column.ordered
            )
    return frame
