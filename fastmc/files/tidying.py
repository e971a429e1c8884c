"""From the fields below a header to named columns that hold the cases and nothing else."""

import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.errors import InputError
from fastmc.files.footers import drop_footer
from fastmc.files.grid import PADDING, ROW_NAMES, Grid, numbered_apart, repeated_name
from fastmc.files.layout import Row
from fastmc.files.read_options import ERROR_WORDS, ReadOptions
from fastmc.files.survey_rows import drop_survey_rows

MOST_LINES_LISTED = 20
ELSEWHERE = "or give --header LINE if the names are elsewhere"


@dataclass
class Body:
    """The fields below the header, by column."""

    columns: list[pa.Array]
    lines: np.ndarray
    misfits: dict[int, str] = field(default_factory=dict)  # by line, how its number of fields is wrong


def tidy_grid(header: Row, body: Body, options: ReadOptions, *, unit: str, point_is_decimal: bool) -> Grid:
    """Name and trim the columns of `body`, which is used up, and leave out what is no case."""
    grid = Grid({}, body.lines, unit, point_is_decimal)
    asked = (body.lines >= (options.first_case or 0)) & (body.lines <= (options.last_case or np.inf))
    if not asked.any():
        limited = "" if asked.all() else " within --first-case and --last-case"
        raise InputError(f"there are no data{limited} below the column names on {unit} {header.line}")
    grid.lines = body.lines[asked]
    for position, name in enumerate(_names(header)):
        fields = pc.utf8_trim(body.columns.pop(0), PADDING)
        grid.columns[name or _stand_in(position)] = fields if asked.all() else fields.filter(asked)

    has_value = _rows_with_values(grid, options)
    if not has_value.any():
        raise InputError(f"there are no data below the column names on {unit} {header.line}")
    empty_lines = grid.lines[~has_value]
    _drop_spare_columns(grid, header)
    if len(grid.columns) == 1:
        # With one column, an empty line is how a missing value looks.
        has_value[: np.flatnonzero(has_value)[-1]] = True
    grid.keep_rows(has_value)
    if options.first_case is None:
        drop_survey_rows(grid, options)
    if options.last_case is None:
        drop_footer(grid, options)
    _drop_misfits(grid, body.misfits)
    _drop_spare_columns(grid, header)
    _check_names(grid, header)
    _report_gaps(grid, empty_lines)
    _drop_row_numbers(grid)
    return grid


def _written_names(header: Row) -> list[str]:
    return [" ".join(name.strip(PADDING).split()) for name in header.fields]


def _names(header: Row) -> list[str]:
    return numbered_apart(_written_names(header))


def _stand_in(position: int) -> str:
    return f"(column {position + 1})"


def _is_filled(fields: pa.Array) -> np.ndarray:
    return pc.not_equal(fields, "").to_numpy(zero_copy_only=False)


def _rows_with_values(grid: Grid, options: ReadOptions) -> np.ndarray:
    # A formula that was filled down beyond the data leaves rows with nothing but its error.
    nothing = pa.array({"", *ERROR_WORDS & options.missing_words})
    has_value = np.zeros(len(grid.lines), bool)
    for fields in grid.columns.values():
        has_value |= ~pc.is_in(pc.ascii_lower(fields), nothing).to_numpy(zero_copy_only=False)
        if has_value.all():
            break
    # Dashes alone below the header are a rule, or stand for "no unit".
    if len(grid.columns) > 1 and not any(value.strip("-=") for value in grid.filled(0).values()):
        has_value[0] = False
    return has_value


def _unnamed(grid: Grid, header: Row) -> list[int]:
    names = _written_names(header)
    return [at for at, name in enumerate(names) if not name and _stand_in(at) in grid.columns]


def _drop_spare_columns(grid: Grid, header: Row) -> None:
    for position in _unnamed(grid, header):
        if not _is_filled(grid.columns[_stand_in(position)]).any():
            del grid.columns[_stand_in(position)]


def _check_names(grid: Grid, header: Row) -> None:
    """Record repeated and absent names. An unnamed first column holds the names of the rows."""
    written, where = _written_names(header), f"on {grid.unit} {header.line}"
    counts = Counter(filter(None, written))
    for name, own in zip(written, _names(header), strict=True):
        if counts[name] > 1:
            grid.problems.of_columns[own] = (
                f"{repeated_name(name, counts[name])} {where}; rename them, {ELSEWHERE}"
            )
    for position in _unnamed(grid, header):
        name = _stand_in(position)
        if name == next(iter(grid.columns)) and ROW_NAMES not in written:
            grid.columns = {ROW_NAMES: grid.columns.pop(name), **grid.columns}
            grid.row_names = ROW_NAMES
            continue
        line = grid.lines[_is_filled(grid.columns[name]).argmax()]
        problem = (
            f"column {position + 1} has a value on {grid.unit} {line} but no name {where}; "
            f"name it, {ELSEWHERE}"
        )
        # In a text file, a stray separator pushes a row's values along, and its last one ends up here.
        if grid.unit == "line" and position == max(header.filled) + 1:
            grid.problems.of_rows.append(problem)
        else:
            grid.problems.of_columns[name] = problem


def _drop_misfits(grid: Grid, misfits: dict[int, str]) -> None:
    """Record the rows whose values may have slipped to another column, and judge the columns without them."""
    slipped = np.isin(grid.lines, list(misfits))
    if not slipped.any():
        return
    first, *others = grid.lines[slipped].tolist()
    problem = f"{misfits[first]}; correct the line, or give --separator, --header LINE or --last-case LINE"
    if others:
        listed = ", ".join(map(str, others[:MOST_LINES_LISTED]))
        problem += f" ({len(others):,} more lines do not fit, starting with {listed})"
    if slipped.all():
        raise InputError(problem)
    grid.problems.of_rows.append(problem)
    grid.keep_rows(~slipped)


def _report_gaps(grid: Grid, empty_lines: np.ndarray) -> None:
    gaps = empty_lines[(empty_lines > grid.lines[0]) & (empty_lines < grid.lines[-1])]
    if len(gaps) and len(grid.columns) > 1:
        warnings.warn(
            f"skipped {len(gaps)} empty row(s), the first on {grid.unit} {gaps[0]}; "
            "write NA in a row to keep it as a case with every value missing",
            stacklevel=2,
        )


def _drop_row_numbers(grid: Grid) -> None:
    if grid.row_names:
        names = grid.columns[grid.row_names]
        counted = pa.array(np.arange(len(names)) + (names[0].as_py() == "1")).cast(pa.string())
        if pc.all(pc.equal(names, counted)).as_py():
            del grid.columns[grid.row_names]
