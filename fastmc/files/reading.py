"""A user's data file to a DataFrame. Where a file can be read in two ways, the user is asked which."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyreadstat import PyreadstatError, ReadstatError
from python_calamine import CalamineError

from fastmc.errors import InputError, unknown
from fastmc.files.column_types import check_text_columns, typed_columns
from fastmc.files.delimited import read_delimited
from fastmc.files.read_options import ReadOptions
from fastmc.files.typed_files import read_labelled, read_parquet
from fastmc.files.workbook import read_workbook

GRID_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
}
FRAME_READERS = {".parquet": read_parquet, **dict.fromkeys([".dta", ".sav", ".zsav"], read_labelled)}
MOST_MEGABYTES = 2000
# Workbooks are compressed, and each of their fields passes through Python.
MOST_WORKBOOK_MEGABYTES = 300


def read_table(
    path: str | Path,
    *,
    missing: str | float | Iterable[str | float] = (),
    text: str | Iterable[str] = (),
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    keep: str | Iterable[str] = (),
    merge_case: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata or SPSS file, by its suffix.

    missing: further codes for a missing value, such as -99, in every column.
    text: columns to keep as text, spelled as they are.
    sheet: a workbook's sheet, by name or by number from 1.
    separator, decimal, encoding: those of the file, where they cannot be told from it.
    header: the line or row of the column names, from 1.
    keep: words such as NA that are values in this file.
    merge_case: read labels that differ only in letter case as their commonest spelling.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal takes '.' or ',', not {decimal!r}")
    options = ReadOptions(
        _words(missing), _words(keep), _words(text), merge_case, header, sheet, separator, decimal, encoding
    )
    try:
        return _read(Path(path).expanduser(), options)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (CalamineError, PyreadstatError, ReadstatError, pa.ArrowInvalid, UnicodeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path}: not a readable {Path(path).suffix} file ({reason})") from error


def _words(given: str | float | Iterable[str | float]) -> tuple[str, ...]:
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(str(word).strip() for word in several)


def _read(path: Path, options: ReadOptions) -> pd.DataFrame:
    megabytes, suffix = path.stat().st_size / 1e6, path.suffix.lower()
    if suffix not in GRID_READERS | FRAME_READERS:
        raise unknown("file type", path.suffix, GRID_READERS | FRAME_READERS)
    is_workbook = GRID_READERS.get(suffix) is read_workbook
    if megabytes > (limit := MOST_WORKBOOK_MEGABYTES if is_workbook else MOST_MEGABYTES):
        raise InputError(f"the file has {megabytes:,.0f} MB and the limit for {suffix} is {limit:,} MB")
    if options.sheet is not None and not is_workbook:
        raise InputError("--sheet is for workbooks only")
    if suffix in FRAME_READERS:
        return FRAME_READERS[suffix](path, options)
    grid = GRID_READERS[suffix](path, options)
    check_text_columns(list(grid.columns), options)
    frame = pd.DataFrame(typed_columns(grid, options), copy=False)
    # Arrow would hold on to the memory of the text, which is several times that of the table.
    pa.default_memory_pool().release_unused()
    return frame
