"""Finding the table among the titles, empty rows and spare columns of a text file or a sheet."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.errors import InputError
from fastmc.files.read_options import ReadOptions

HEAD_ROWS = 200
ROW_NAMES = "row"
# Spaces of every width, and the invisible characters that exports and pasting leave behind.
PADDING = " \t\r\n\0\xa0\u2002\u2003\u2009\u200b\u202f\u3000\ufeff"
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    fields: list[str]

    @property
    def filled(self) -> set[int]:
        return {position for position, field in enumerate(self.fields) if field.strip()}

    @property
    def numbers(self) -> dict[int, str]:
        return {
            position: field for position, field in enumerate(self.fields) if NUMBER.fullmatch(field.strip())
        }


@dataclass
class Grid:
    """Named columns of trimmed text, and where in the file each row came from."""

    columns: dict[str, pa.Array]
    lines: np.ndarray
    unit: str
    point_is_decimal: bool
    row_names: str | None = None

    def locate(self, name: str, chosen: pa.Array) -> tuple[str, str]:
        """The first chosen value of a column, and the words that point the user to it."""
        row = pc.index(chosen, True).as_py()
        value = self.columns[name][row].as_py()
        return value, f"column {name!r} has {value!r} on {self.unit} {self.lines[row]}"


def find_header(head: list[Row], options: ReadOptions) -> Row:
    """The row of column names among the first rows of a file."""
    rows = [row for row in head if row.filled]
    if not rows:
        raise InputError("the file is empty")
    if options.header is not None:
        for row in rows:
            if row.line == options.header:
                return row
        raise InputError(f"--header {options.header} points to no column names; lines count from 1")

    used = set().union(*(row.filled for row in rows[len(rows) // 2 :]))
    rows = [row for row in rows if not re.match(r"#\s+\S", row.fields[0]) or used <= row.filled] or rows
    start = next((at for at, row in enumerate(rows) if _could_be_header(row, used)), 0)
    header = rows[start]
    # A title of several fields gives way to a row of words that stand above numbers.
    for at, row in enumerate(rows[start + 1 : -1], start + 1):
        words = {n for n in row.filled if row.fields[n].strip().lower() not in options.missing_words}
        if used <= header.filled and row.line == header.line + 1:
            break
        if not row.numbers and used <= words and _has_numeric_column(rows[at + 1 :]):
            header = row
        elif used - {min(used)} <= header.filled or used <= row.filled:
            break
    _refuse_data_as_header(header)
    return header


def _could_be_header(row: Row, used: set[int]) -> bool:
    return 2 * len(row.filled) > len(used) or row.filled == used - {min(used)}


def _has_numeric_column(rows: list[Row]) -> bool:
    counts = Counter(position for row in rows for position in row.numbers)
    return 2 * max(counts.values(), default=0) > len(rows)


def _refuse_data_as_header(header: Row) -> None:
    numbers = [number.strip() for number in header.numbers.values()]
    # Years and item numbers are names; they rise from left to right.
    if all(number.isdecimal() for number in numbers):
        steps = [int(right) - int(left) for left, right in pairwise(numbers)]
        years = all(1900 <= int(number) <= 2100 for number in numbers) and min(steps, default=1) > 0
        if not numbers or (steps and years) or (len(steps) > 1 and set(steps) == {1}):
            return
    raise InputError(
        f"line {header.line} should hold the column names but has the number {numbers[0]}; "
        "add a row of names, or give --header LINE or --separator"
    )


def tidy_grid(
    header: Row,
    body: list[pa.Array],
    lines: np.ndarray,
    options: ReadOptions,
    *,
    unit: str,
    point_is_decimal: bool,
) -> Grid:
    """Name and trim the columns of `body`, which is used up, and leave out empty rows and spare columns."""
    grid = Grid({}, lines, unit, point_is_decimal)
    has_value = np.zeros(len(lines), bool)
    names = [" ".join(name.strip(PADDING).split()) for name in header.fields]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(
                f"{count} columns are named {name!r} on {unit} {header.line}; "
                "rename them, or give --header LINE if the names are elsewhere"
            )
    if not len(lines):
        names = []
    for position, name in enumerate(names):
        fields = pc.utf8_trim(body.pop(0), PADDING)
        filled = pc.not_equal(fields, "").to_numpy(zero_copy_only=False)
        if not name:
            if not filled.any():
                continue
            if grid.columns or ROW_NAMES in names:
                raise InputError(
                    f"column {position + 1} has a value on {unit} {lines[filled.argmax()]} but no name on "
                    f"{unit} {header.line}; name it, or give --header LINE if the names are elsewhere"
                )
            name = grid.row_names = ROW_NAMES
        grid.columns[name] = fields
        has_value |= filled
    # Dashes alone below the header are a rule, or stand for "no unit".
    if len(grid.columns) > 1 and not any(fields[0].as_py().strip("-=") for fields in grid.columns.values()):
        has_value[0] = False
    if not has_value.any():
        raise InputError(f"there are no data below the column names on {unit} {header.line}")
    _drop_empty_rows(grid, has_value)
    _drop_row_numbers(grid)
    _refuse_footer(grid, options)
    return grid


def _drop_empty_rows(grid: Grid, has_value: np.ndarray) -> None:
    if has_value.all():
        return
    first, last = np.flatnonzero(has_value)[[0, -1]]
    if len(grid.columns) == 1:
        # With one column, an empty line is how a missing value looks.
        has_value[: last + 1] = True
    elif len(gaps := grid.lines[first:last][~has_value[first:last]]):
        warnings.warn(
            f"skipped {len(gaps)} empty row(s), the first on {grid.unit} {gaps[0]}; "
            "write NA in a row to keep it as a case with every value missing",
            stacklevel=2,
        )
    grid.lines = grid.lines[has_value]
    for name, fields in grid.columns.items():
        grid.columns[name] = fields.filter(has_value)


def _drop_row_numbers(grid: Grid) -> None:
    if grid.row_names:
        names = grid.columns[grid.row_names]
        counted = pa.array(np.arange(len(names)) + (names[0].as_py() == "1")).cast(pa.string())
        if pc.all(pc.equal(names, counted)).as_py():
            del grid.columns[grid.row_names]


def _refuse_footer(grid: Grid, options: ReadOptions) -> None:
    """A row of totals or a note would otherwise count as one more case."""
    last = {name: value for name, fields in grid.columns.items() if (value := fields[-1].as_py())}
    for name, value in list(last.items())[:1]:
        set_apart = len(grid.lines) > 2 and grid.lines[-1] - grid.lines[-2] > grid.lines[1] - grid.lines[0]
        is_note = len(last) == 1 < len(grid.columns) and (set_apart or ": " in value) and " " in value
        same = pc.equal(grid.columns[name], value)
        if (is_note or SUMMARY.fullmatch(value)) and name not in options.text and pc.sum(same).as_py() == 1:
            raise InputError(
                f"{grid.locate(name, same)[1]}, which looks like a total or a note; "
                f"delete that {grid.unit}, or give --text {name!r} if it is a case"
            )
