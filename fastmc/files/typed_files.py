"""Parquet, Stata and SPSS files, whose columns already have types."""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyreadstat

from fastmc.errors import InputError
from fastmc.files.column_types import check_text_columns, to_series, typed_columns, usual_spellings
from fastmc.files.layout import PADDING, Grid
from fastmc.files.read_options import ReadOptions

# Parquet compresses so well that the size of a file says little about the table in it.
MOST_FIELDS = 500_000_000


def read_parquet(path: Path, options: ReadOptions) -> pd.DataFrame:
    with pq.ParquetFile(path) as file:
        if (fields := file.metadata.num_rows * file.metadata.num_columns) > MOST_FIELDS:
            raise InputError(f"the table has {fields:,} values and the limit is {MOST_FIELDS:,}")
        table = file.read()
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; rename them")
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    check_text_columns(names, options)
    return pd.DataFrame({name: _column(name, table[name], options) for name in names}, copy=False)


def read_labelled(path: Path, options: ReadOptions) -> pd.DataFrame:
    """A Stata or SPSS file. Its own missing-value codes arrive as missing."""
    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    frame, metadata = read(path, encoding=options.encoding)
    check_text_columns(list(frame), options)
    columns = {}
    for name, stored in frame.items():
        values = pa.array(stored, from_pandas=True)
        # SPSS keeps every number as a float.
        if (
            pa.types.is_floating(values.type)
            and (stored.dropna() % 1 == 0).all()
            and stored.abs().max() < 1e15
        ):
            values = values.cast(pa.int64())
        labels = metadata.variable_value_labels.get(name)
        if labels and name not in options.text:
            columns[name] = _labelled(name, _column(name, values, options), labels, options)
        else:
            columns[name] = _column(name, values, options)
    return pd.DataFrame(columns, copy=False)


def _column(name: str, values: pa.Array, options: ReadOptions) -> pd.Series:
    if name in options.text:
        return _from_text(name, pa.array(to_series(values, options).astype("str")), options)
    if pa.types.is_dictionary(values.type):
        return _categories(name, values.to_pandas(), options)
    if pa.types.is_decimal(values.type):
        return _from_text(name, values, replace(options, decimal="."))
    if values.type in (pa.string(), pa.large_string(), pa.string_view()):
        column = _from_text(name, values, options)
        # Whole numbers that were stored as text are codes, such as those of sites.
        return column.astype("str") if pd.api.types.is_integer_dtype(column) else column
    return to_series(values.cast(pa.float64()) if pa.types.is_null(values.type) else values, options)


def _from_text(name: str, values: pa.Array, options: ReadOptions) -> pd.Series:
    fields = pc.utf8_trim(values.cast(pa.string()), PADDING)
    grid = Grid({name: fields}, np.arange(len(fields)) + 1, "row", point_is_decimal=True)
    return typed_columns(grid, options)[name]


def _categories(name: str, column: pd.Series, options: ReadOptions) -> pd.Series:
    """Drop the categories that stand for missing and merge those spelled alike, keeping their order."""
    counts = column.value_counts(sort=False)
    kept = [label for label in counts.index if str(label).strip().lower() not in {"", *options.missing_codes}]
    if not all(isinstance(label, str) for label in kept):
        return column.cat.set_categories(kept)
    usual = usual_spellings(name, {label: counts[label] for label in kept}, options)
    spelling = {label: usual[label].strip() for label in kept}
    dtype = pd.CategoricalDtype(list(dict.fromkeys(spelling.values())), column.cat.ordered)
    return column.astype(object).map(spelling).astype(dtype)


def _labelled(name: str, codes: pd.Series, labels: dict[Any, str], options: ReadOptions) -> pd.Series:
    """Categories in the order of their codes if every value has a label, and otherwise the codes."""
    declared_missing = [code for code in labels if labels[code].strip().lower() in options.missing_codes]
    if declared_missing:
        codes = to_series(pa.array(codes.convert_dtypes().mask(codes.isin(declared_missing))), options)
    seen = sorted(codes.dropna().unique())
    found = {code: labels[code] for code in seen if code in labels}
    if found and len(found) == len(seen):
        repeats = Counter(found.values())
        found = {code: f"{label} ({code})" if repeats[label] > 1 else label for code, label in found.items()}
        return _categories(
            name, codes.astype(pd.CategoricalDtype(seen)).cat.rename_categories(found), options
        )
    if found:
        listed = ", ".join(f"{code} = {label}" for code, label in list(found.items())[:5])
        warnings.warn(
            f"column {name!r} keeps its codes, as only some have labels ({listed}); "
            "give --missing CODE for any that means missing",
            stacklevel=2,
        )
    return codes
