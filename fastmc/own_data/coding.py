"""A user's columns as the kernels' numbers, and imputed numbers as values of those columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastmc.core.batch import Batch, Column
from fastmc.core.frames import describe, encode, holds_numbers
from fastmc.errors import InputError
from fastmc.own_data.arguments import Table
from fastmc.own_data.roles import is_time
from fastmc_kernels.compiler.jit import Floats


def used_levels(name: str, series: pd.Series) -> Column:
    """A column's description without unused categories, which no model could estimate."""
    if is_time(series):
        return Column(name)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.remove_unused_categories()
    return describe(name, series)


def distinct_numbers(series: pd.Series) -> tuple[float, ...]:
    numbers = np.unique(series.dropna().to_numpy(float)).tolist()
    return tuple(int(number) if number.is_integer() else number for number in numbers)


def as_stored(series: pd.Series, column: Column) -> Floats:
    """Times count days, from 1970 if they are dates. Labels that are not `coded` count their levels."""
    if is_time(series):
        since = series - pd.Timestamp(0, tz=series.dt.tz) if series.dtype.kind == "M" else series
        series = since / pd.Timedelta(days=1)
    elif not holds_numbers(series):
        column = column if column.coded else used_levels(column.name, series)
    elif column.coded:
        series = pd.Series(encode(series, Column(column.name)))
    return encode(series, column)


def as_batch(table: Table, columns: Sequence[Column]) -> Batch:
    values = np.empty((1, len(columns), len(next(iter(table.values())))))
    for j, column in enumerate(columns):
        values[0, j] = as_stored(table[column.name], column)
    return Batch(tuple(columns), values, values == values)


def fit_to_dtype(name: str, series: pd.Series, cells: Floats) -> bool:
    """Make the cells values that the column's dtype holds; returns whether fractions were rounded off."""
    dtype = getattr(series.dtype, "numpy_dtype", getattr(series.dtype, "subtype", series.dtype))
    if dtype.kind == "f" and dtype.itemsize < 8:
        cells[:] = cells.astype(dtype)
    if dtype.kind not in "iu":
        return False
    rounded = np.rint(cells)
    had_fractions = not np.allclose(rounded, cells, rtol=0, atol=1e-6)
    if rounded.min() < np.iinfo(dtype).min or rounded.max() > np.iinfo(dtype).max:
        raise InputError(
            f"imputed values of {name!r} do not fit its type {series.dtype}; convert it to float"
        )
    cells[:] = rounded
    return had_fractions


def filled(series: pd.Series, cells: Floats) -> pd.Series:
    """A copy with the cells in its holes."""
    stored = as_stored(series, Column(str(series.name)))
    holes = np.isnan(stored)
    if series.dtype == np.float64:
        values: Any = stored.copy()
        values[holes] = cells
        return pd.Series(values, series.index, copy=False)
    # Copying an observed row keeps what a float cannot: labels, dates and integers above 2**53.
    examples = pd.Series(stored).dropna().drop_duplicates()
    found = pd.Index(examples).get_indexer(cells)
    rows = np.arange(len(series))
    rows[holes] = examples.index.to_numpy()[found]
    values = series.array.take(rows)
    if (new := found < 0).any():
        values[np.flatnonzero(holes)[new]] = pd.array(cells[new], dtype=series.dtype)
    return pd.Series(values, series.index, dtype=series.dtype, copy=False)
