"""One sheet of an Excel or OpenDocument workbook to named columns of text."""

import zipfile
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from fastmc.errors import InputError, unknown
from fastmc.files.grid import Grid
from fastmc.files.layout import HEAD_ROWS, Row, find_header
from fastmc.files.read_options import ReadOptions
from fastmc.files.tidying import Body, tidy_grid
from fastmc.files.workbook_xml import Cell, SheetDetails, ods_details, xlsx_details

Rows = list[list[Any]]
DAY_ZERO = datetime(1899, 12, 30)


def read_workbook(path: Path, options: ReadOptions) -> Grid:
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    members = _members(path)
    # Calamine cannot tell which fields of an OpenDocument sheet are merged.
    is_ods = "content.xml" in members
    sheet = _choose_sheet(book, options.sheet, merged=not is_ods)
    rows: Rows = sheet.to_python(skip_empty_area=False)
    times = _possible_codes(rows, options)
    if is_ods:
        details = ods_details(path, sheet.name)
    else:
        details = xlsx_details(path, sheet.name, times) if "xl/workbook.xml" in members else SheetDetails()
        details.merged = sheet.merged_cell_ranges or []
    _restore_codes(rows, times, details.numbers, options)
    _write_in(rows, details.formulas)

    decimal = options.decimal or "."
    head = [
        Row(line, [_spell(field, decimal) for field in fields])
        for line, fields in enumerate(rows[: HEAD_ROWS + (options.header or 0)], 1)
    ]
    header = find_header(head, options)
    # Only the top field of a merged block holds its value; the others are not missing.
    for (top, left), (bottom, _) in details.merged:
        if top >= header.line:
            for fields in rows[top + 1 : bottom + 1]:
                fields[left : left + 1] = rows[top][left : left + 1]
    columns = [
        pa.array([_spell(field, decimal) for field in column], pa.string())
        for column in zip(*rows[header.line :], strict=True)
    ]
    body = Body(columns, np.arange(header.line, len(rows)) + 1)
    grid = tidy_grid(header, body, options, unit="row", point_is_decimal=True)
    if details.formulas:
        _record_formulas(grid, set(details.formulas.values()), options)
    return grid


def _members(path: Path) -> list[str]:
    """The files inside a workbook, which tell its format better than its suffix does."""
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as book:
        return book.namelist()


def _possible_codes(rows: Rows, options: ReadOptions) -> set[Cell]:
    """The dates and times that may be codes. In a date's format, Calamine gives -99 as a time of day."""
    kinds = (date, time, timedelta) if options.missing_numbers else (time,)
    return {
        (row, column)
        for row, fields in enumerate(rows)
        for column, field in enumerate(fields)
        if isinstance(field, kinds)
    }


def _restore_codes(rows: Rows, times: set[Cell], stored: dict[Cell, float], options: ReadOptions) -> None:
    """Turn a date back into its number if that can be no date, or is one of the user's codes."""
    for row, column in times:
        number = stored.get((row, column), _days(rows[row][column]))
        is_no_date = number is not None and number < 0 and not isinstance(rows[row][column], timedelta)
        if is_no_date or number in options.missing_numbers:
            rows[row][column] = number


def _days(field: object) -> float | None:
    if isinstance(field, date) and not isinstance(field, datetime):
        return float((field - DAY_ZERO.date()).days)
    return (field - DAY_ZERO) / timedelta(days=1) if isinstance(field, datetime) else None


def _write_in(rows: Rows, formulas: dict[Cell, str]) -> None:
    """Put formulas in their fields, which Calamine leaves empty or leaves out."""
    if not formulas:
        return
    height, width = (max(positions) + 1 for positions in zip(*formulas, strict=True))
    width = max([width, *map(len, rows)])
    rows += [[] for _ in range(height - len(rows))]
    for fields in rows:
        fields += [""] * (width - len(fields))
    for (row, column), formula in formulas.items():
        rows[row][column] = formula


def _record_formulas(grid: Grid, formulas: set[str], options: ReadOptions) -> None:
    remedy = "a formula that was saved without its result; recalculate and save the workbook in a spreadsheet"
    texts = pa.array([formula.strip() for formula in formulas])
    for name, fields in grid.columns.items():
        is_formula = pc.is_in(fields, texts)
        if name in formulas:
            grid.problems.of_columns[name] = f"the column name {name!r} is {remedy}"
        elif pc.any(is_formula).as_py() and name not in options.text:
            grid.problems.of_columns[name] = f"{grid.locate(name, is_formula)[1]}, {remedy}"


def _choose_sheet(book: CalamineWorkbook, wanted: str | int | None, *, merged: bool) -> CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=merged)
    if wanted is not None:
        names = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
        names |= {name.lower(): name for name in book.sheet_names}
        if str(wanted).lower() not in names:
            raise unknown("sheet", wanted, book.sheet_names)
        return load(names[str(wanted).lower()])
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    tables = [sheet for sheet in map(load, visible) if sheet.height > 1]
    # A sheet of one column beside a wider one holds notes.
    tables = [sheet for sheet in tables if sheet.width > 1] or tables
    if len(tables) > 1:
        raise InputError(f"several sheets hold data ({', '.join(t.name for t in tables)}); give --sheet NAME")
    return tables[0] if tables else load(book.sheet_names[0])


def _spell(field: object, decimal: str) -> str:
    if isinstance(field, float):
        return repr(field).removesuffix(".0").replace(".", decimal)
    return str(field)
