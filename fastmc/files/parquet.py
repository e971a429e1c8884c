"""Parquet files, with the categories that the format itself does not keep."""

import base64
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fastmc.errors import InputError
from fastmc.files.file_table import Problems
from fastmc.files.grid import ROW_NAMES, numbered_apart, repeated_name
from fastmc.files.read_options import ReadOptions
from fastmc.files.typed_files import TEXT_TYPES, each_column, typed_column

# Parquet compresses so well that the size of a file says little about the table in it.
MOST_FIELDS = 500_000_000


def read_parquet(path: Path, options: ReadOptions) -> tuple[pd.DataFrame, Problems]:
    with pq.ParquetFile(path) as file:
        if (fields := file.metadata.num_rows * file.metadata.num_columns) > MOST_FIELDS:
            raise InputError(f"the table has {fields:,} values and the limit is {MOST_FIELDS:,}")
        table, categorical = file.read(), _categorical(file)
    stored, problems, counts = {}, Problems(), Counter(table.column_names)
    for name, own, values in zip(
        table.column_names, numbered_apart(table.column_names), table.columns, strict=True
    ):
        if counts[name] > 1:
            problems.of_columns[own] = f"{repeated_name(name, counts[name])}; rename them"
        if not name.startswith("__index_level_"):
            stored[own] = values
        elif values.type in TEXT_TYPES and ROW_NAMES not in counts and ROW_NAMES not in stored:
            stored = {ROW_NAMES: values, **stored}
            options = replace(options, text=(*options.text, ROW_NAMES))

    def convert(name: str, values: pa.Array) -> pd.Series:
        column = typed_column(name, values, options)
        if name not in categorical or name in options.text or column.dtype == "category":
            return column
        levels = sorted(column.dropna().unique().tolist())
        return column.astype(object).astype(pd.CategoricalDtype(levels, categorical[name]))

    return each_column(stored, convert, options, problems)


def _categorical(file: pq.ParquetFile) -> dict[str, bool]:
    """The columns that were saved as categories, and whether each is ordered.

    Arrow restores only categories of text. Others come back as plain numbers, but the writer's schema,
    or pandas' description of it, is in the file's metadata.
    """
    found = {
        column["name"]: bool(column["metadata"]["ordered"])
        for column in (file.schema_arrow.pandas_metadata or {}).get("columns", ())
        if column["pandas_type"] == "categorical"
    }
    if encoded := (file.metadata.metadata or {}).get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
        found |= {part.name: part.type.ordered for part in schema if pa.types.is_dictionary(part.type)}
    return found
