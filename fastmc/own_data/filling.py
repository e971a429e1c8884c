"""Imputed numbers as values of a user's columns."""

from typing import Any

import numpy as np
import pandas as pd

from fastmc.core.frames import as_times, describe, encode, is_time
from fastmc.errors import InputError
from fastmc_kernels.compiler.jit import Floats


def as_stored(series: pd.Series) -> Floats:
    """Numbers as they are, times as days, and labels as positions among those that the column holds."""
    return encode(series, describe(str(series.name), series, used_only=True))


def fit_to_dtype(name: str, series: pd.Series, imputed: Floats) -> bool:
    """Make the imputations values that the column's dtype holds; returns whether fractions were lost."""
    dtype = getattr(series.dtype, "numpy_dtype", getattr(series.dtype, "subtype", series.dtype))
    if dtype.kind == "f" and dtype.itemsize < 8:
        imputed[:] = imputed.astype(dtype)
    if dtype.kind not in "iu":
        return False
    rounded = np.rint(imputed)
    had_fractions = not np.allclose(rounded, imputed, rtol=0, atol=1e-6, equal_nan=True)
    if ((rounded < np.iinfo(dtype).min) | (rounded > np.iinfo(dtype).max)).any():
        raise InputError(
            f"imputed values of {name!r} do not fit its type {series.dtype}; convert it to float"
        )
    imputed[:] = rounded
    return had_fractions


def filled(series: pd.Series, as_modelled: pd.Series, imputed: Floats) -> pd.Series:
    """A copy with one imputation in its holes. It was modelled as itself, or with its numbers as labels."""
    stored = as_stored(as_modelled)
    holes = np.isnan(stored)
    if as_modelled.dtype == np.float64:
        values: Any = stored.copy()
        values[holes] = imputed
        return pd.Series(values, series.index, copy=False)
    # Copying an observed row keeps what a float cannot: labels, dates and integers above 2**53.
    examples = pd.Series(stored).dropna().drop_duplicates()
    found = pd.Index(examples).get_indexer(imputed)
    rows = np.arange(len(series))
    is_blank = np.isnan(imputed)  # where the column does not apply
    rows[holes] = np.where(is_blank, rows[holes], examples.index.to_numpy()[found])
    values = series.array.take(rows)
    if (new := (found < 0) & ~is_blank).any():
        unseen = as_times(imputed[new], series) if is_time(series) else imputed[new]
        values[np.flatnonzero(holes)[new]] = pd.array(unseen, dtype=series.dtype)
    return pd.Series(values, series.index, dtype=series.dtype, copy=False)
