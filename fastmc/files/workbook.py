"""One sheet of an Excel or OpenDocument workbook to named columns of text."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from fastmc.errors import InputError, unknown
from fastmc.files.layout import HEAD_ROWS, Grid, Row, find_header, tidy_grid
from fastmc.files.read_options import ReadOptions


def read_workbook(path: Path, options: ReadOptions) -> Grid:
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    # Calamine cannot tell which fields of an OpenDocument sheet are merged.
    merged = path.suffix.lower() != ".ods"
    sheet = _choose_sheet(book, options.sheet, merged=merged)
    rows = sheet.to_python(skip_empty_area=False)
    decimal = options.decimal or "."
    head = [
        Row(line, [_spell(field, decimal) for field in fields])
        for line, fields in enumerate(rows[: HEAD_ROWS + (options.header or 0)], 1)
    ]
    header = find_header(head, options)
    # Only the top field of a merged block holds its value; the others are not missing.
    for (top, left), (bottom, _) in (merged and sheet.merged_cell_ranges) or ():
        if top >= header.line:
            for fields in rows[top + 1 : bottom + 1]:
                fields[left : left + 1] = rows[top][left : left + 1]
    body = [
        pa.array([_spell(field, decimal) for field in column], pa.string())
        for column in zip(*rows[header.line :], strict=True)
    ]
    lines = np.arange(header.line, len(rows)) + 1
    return tidy_grid(header, body, lines, options, unit="row", point_is_decimal=True)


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
