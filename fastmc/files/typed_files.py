"""Columns that come with a type, as those of Parquet, Stata and SPSS files do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.errors import InputError
from fastmc.files.column_types import (
    check_text_columns,
    to_series,
    typed_columns,
    usual_spellings,
    without_codes,
    without_missing_words,
)
from fastmc.files.file_table import Problems
from fastmc.files.grid import PADDING, Grid
from fastmc.files.read_options import ReadOptions

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def each_column(
    stored: dict[str, pa.Array],
    convert: Callable[[str, pa.Array], pd.Series],
    options: ReadOptions,
    problems: Problems,
) -> tuple[pd.DataFrame, Problems]:
    """Convert every column. One that is refused becomes text, and its refusal joins the problems."""
    check_text_columns(list(stored), options)
    columns = {}
    for name, values in stored.items():
        try:
            columns[name] = convert(name, values)
        except InputError as error:
            problems.of_columns.setdefault(name, str(error))
            columns[name] = as_text(values, options)
    return pd.DataFrame(columns, copy=False), problems


def typed_column(name: str, values: pa.Array, options: ReadOptions) -> pd.Series:
    """A column in its own type, without the values that stand for missing."""
    if name in options.text:
        return as_text(values, options)
    if pa.types.is_dictionary(values.type):
        return tidy_categories(name, values.to_pandas(), options)
    if pa.types.is_decimal(values.type):
        return _from_text(name, _fields(values), replace(options, decimal="."))
    if values.type in TEXT_TYPES:
        column, text = _from_text(name, _fields(values), options), as_text(values, options)
        # Whole numbers that were stored as text are codes, such as those of sites.
        is_code = pd.api.types.is_integer_dtype(column) or (
            pd.api.types.is_float_dtype(column) and not options.decimal and _loses_spelling(text, column)
        )
        return text if is_code else column
    return to_series(values.cast(pa.float64()) if pa.types.is_null(values.type) else values, options)


def as_text(values: pa.Array, options: ReadOptions) -> pd.Series:
    if values.type not in TEXT_TYPES:
        values = pa.array(to_series(without_codes(values, options), options).astype("string"))
    return without_missing_words(_fields(values), options).to_pandas()


def _fields(values: pa.Array) -> pa.Array:
    return pc.utf8_trim(values.cast(pa.string()), PADDING)


def _from_text(name: str, fields: pa.Array, options: ReadOptions) -> pd.Series:
    grid = Grid({name: fields}, np.arange(len(fields)) + 1, "row", point_is_decimal=True, is_stored_text=True)
    column = typed_columns(grid, options)[name]
    if grid.problems.of_columns:
        raise InputError(grid.problems.of_columns[name])
    return column


def _loses_spelling(text: pd.Series, numbers: pd.Series) -> bool:
    """Whether the numbers would not give the text back, as with the version 1.10 or the code 038.9."""
    pairs = pd.DataFrame({"text": text, "number": numbers}).dropna().drop_duplicates("text")
    return not pairs["number"].is_unique or any(
        spelled.removesuffix(".0") != repr(number).removesuffix(".0")
        for spelled, number in zip(pairs["text"], pairs["number"].tolist(), strict=True)
    )


def tidy_categories(name: str, column: pd.Series, options: ReadOptions) -> pd.Series:
    """Drop the categories that stand for missing and merge those spelled alike, keeping their order."""
    counts = column.value_counts(sort=False)
    kept = [label for label in counts.index if str(label).strip().lower() not in {"", *options.missing_codes}]
    if not all(isinstance(label, str) for label in kept):
        return column.cat.set_categories(kept)
    usual = usual_spellings(name, {label: counts[label] for label in kept}, options)
    spelling = {label: usual[label].strip() for label in kept}
    dtype = pd.CategoricalDtype(list(dict.fromkeys(spelling.values())), column.cat.ordered)
    return column.astype(object).map(spelling).astype(dtype)
