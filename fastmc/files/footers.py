"""Notes and totals below a table, which would otherwise count as cases."""

import math
import re
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.files.grid import NUMBER, Grid
from fastmc.files.read_options import ReadOptions

MOST_FOOTER_ROWS = 50
MOST_STATISTICS = 12
# That a case is taken for a statistic: below an empty row, without its first field, or with no such sign.
_CHANCE_APART, _CHANCE_UNNAMED, _CHANCE_UNMARKED = 0.05, 0.005, 1e-5
_MOST_UNMARKED_ROWS = 5000  # longer tables are seldom summed up by hand
SAMPLE = 1000
DIGIT = re.compile(r"\d")
SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|overall):?", re.IGNORECASE)
# These are also labels of cases, so they count only below a row that SUMMARY matches.
STATISTIC = re.compile(
    r"(n|count|median|min(imum)?|max(imum)?|s\.?[de]\.?|std?\.? ?dev\w*)[.:]?", re.IGNORECASE
)
NOTE_START = re.compile(r"(notes?|sources?|legend|key|abbreviations)\s*(:|$)|[*#†]+\s*\w", re.IGNORECASE)


def drop_footer(grid: Grid, options: ReadOptions) -> None:
    """Leave out notes that an empty row sets apart, and ask about other rows that seem to be no cases."""
    start = _block_apart(grid, options)
    if start is not None and _holds_only_notes(grid, start, options):
        warnings.warn(
            f"skipped the notes below the table, from {grid.unit} {grid.lines[start]}", stacklevel=2
        )
        grid.keep_rows(np.arange(len(grid.lines)) < start)
        start = None
    last_line = grid.lines[-1]
    start = _first_closing_row(grid, _first_statistics(grid, start or len(grid.lines), options), options)
    if start < len(grid.lines):
        place = grid.place(next(iter(grid.filled(start))), start)
        grid.problems.of_rows.append(
            f"{place}, which looks like a total or a note; give --last-case {grid.lines[start - 1]} if the "
            f"cases end above it, or --last-case {last_line} if it is a case"
        )
        grid.keep_rows(np.arange(len(grid.lines)) < start)


def _last_rows(end: int) -> range:
    """From the bottom up, and never the first row."""
    return range(end - 1, max(end - MOST_FOOTER_ROWS, 0), -1)


def _empty_lines_above(grid: Grid, row: int) -> int:
    line_breaks = sum(value.count("\n") for value in grid.filled(row - 1).values())
    return grid.lines[row] - grid.lines[row - 1] - 1 - (line_breaks if grid.unit == "line" else 0)


def _above(grid: Grid, name: str, row: int, options: ReadOptions) -> list[str]:
    values = grid.columns[name][:row][:SAMPLE].to_pylist()
    return [value for value in values if value.lower() not in options.missing_words]


def _is_new_word(grid: Grid, name: str, row: int, options: ReadOptions) -> bool:
    value = grid.columns[name][row].as_py()
    is_word = not NUMBER.fullmatch(value) and value.lower() not in options.missing_words
    return is_word and name not in options.text and value not in _above(grid, name, row, options)


def _opening(grid: Grid, row: int, options: ReadOptions) -> tuple[str, str] | None:
    """The column and text of a row's first field, unless it is a number or may be an ordinary value."""
    first = next(iter(grid.filled(row).items()), None)
    return first if first and _is_new_word(grid, first[0], row, options) else None


def _opens_like_a_note(grid: Grid, row: int, options: ReadOptions) -> bool:
    """Whether the row starts with text of another kind than that above it."""
    if (opening := _opening(grid, row, options)) is None:
        return False
    name, value = opening
    above = _above(grid, name, row, options)
    if above and all(map(NUMBER.fullmatch, above)):
        return True
    if (NOTE_START.match(value) or ": " in value) and not any(": " in other for other in above):
        return True
    return len(value.split()) > 1 + max((len(other.split()) for other in above), default=1)


def _has_strange_word(grid: Grid, row: int, options: ReadOptions) -> bool:
    """Whether a field is new to its column, and a phrase or unlike the labels, codes or numbers there."""
    for name, value in grid.filled(row).items():
        if not _is_new_word(grid, name, row, options):
            continue
        above = _above(grid, name, row, options)
        lacks_digit = not DIGIT.search(value) and all(map(DIGIT.search, above))
        if " " in value or lacks_digit or 2 * len(set(above)) <= len(above):
            return True
    return False


def _block_apart(grid: Grid, options: ReadOptions) -> int | None:
    """Where the half-empty rows start that end the table, follow an empty row and hold some remark."""
    if len(grid.columns) == 1:
        return None
    # Some programs leave an empty line after every row.
    usual = _empty_lines_above(grid, 1) if len(grid.lines) > 2 else 0
    start, has_remark = None, False
    for row in _last_rows(len(grid.lines)):
        filled = grid.filled(row)
        is_note = _opens_like_a_note(grid, row, options)
        has_numbers = any(map(NUMBER.fullmatch, filled.values()))
        if len(filled) > max(2, len(grid.columns) // 2) or (
            len(filled) == len(grid.columns) and has_numbers and not is_note
        ):
            break
        has_remark = has_remark or is_note or _has_strange_word(grid, row, options)
        if has_remark and _empty_lines_above(grid, row) > usual:
            start = row
    return start


def _holds_only_notes(grid: Grid, start: int, options: ReadOptions) -> bool:
    """Whether the rows from `start` open with a note, and none of them could be a case with a value."""
    if not _opens_like_a_note(grid, start, options):
        return False
    for row in range(start, len(grid.lines)):
        values = list(grid.filled(row).values())
        if any(map(NUMBER.fullmatch, values)) or (len(values) > 1 and not NOTE_START.match(values[0])):
            return False
    return True


def _first_closing_row(grid: Grid, end: int, options: ReadOptions) -> int:
    """Where the totals and notes start that directly precede `end`; `end` itself if there are none."""
    start, first_column = end, next(iter(grid.columns))
    for row in _last_rows(end):
        if _adds_up_a_column(grid, row, options):
            start = row
            continue
        if (opening := _opening(grid, row, options)) is None:
            break
        name, value = opening
        is_alone = len(grid.filled(row)) == 1 < len(grid.columns)
        replaces_a_number = name == first_column and _is_under_row_numbers(grid, row, options)
        if (
            SUMMARY.fullmatch(value)
            or replaces_a_number
            or (is_alone and _opens_like_a_note(grid, row, options))
        ):
            start = row
        elif not (is_alone or STATISTIC.fullmatch(value)):
            break
    return start


def _numbers(fields: pa.Array, options: ReadOptions) -> pd.Series:
    """NaN for all else, and for the user's codes."""
    numbers = pd.to_numeric(pc.replace_substring(fields, ",", ".").to_pandas(), errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers) & ~numbers.isin(options.missing_numbers))


def _adds_up_a_column(grid: Grid, row: int, options: ReadOptions) -> bool:
    """Whether the row holds the sum of a column, and lacks the first field, which every case has."""
    first = next(iter(grid.columns.values()))
    if first[row].as_py() or pc.any(pc.equal(first[:row], "")).as_py():
        return False
    for name, value in grid.filled(row).items():
        if NUMBER.fullmatch(value) and name not in options.text:
            *above, last = _numbers(grid.columns[name][: row + 1], options).fillna(0)
            if np.count_nonzero(above) > 2 and last and math.isclose(sum(above), last, rel_tol=1e-6):
                return True
    return False


def _statistics(values: np.ndarray, is_marked: bool) -> np.ndarray:
    """What a spreadsheet's user may put below a column. Some prove little alone: a case can repeat them."""
    spreads = np.array([values.std(), values.std(ddof=1)])
    repeatable = [np.median(values), values.min(), values.max(), len(values)] if is_marked else []
    return np.r_[
        values.mean(), values.sum(), spreads, spreads**2, spreads[1] / len(values) ** 0.5, repeatable
    ]


@np.errstate(over="ignore", invalid="ignore")
def _restates_the_columns(grid: Grid, row: int, end: int, chance: float, options: ReadOptions) -> bool:
    """Whether the row's numbers are one statistic of the rows before `end`, and too exactly so for chance.

    The share of a column's cases that come as close is the chance that a case would.
    """
    fits, chances = [], []
    for name, value in grid.filled(row).items():
        if not NUMBER.fullmatch(value) or name in options.text:
            continue
        numbers = _numbers(grid.columns[name][: row + 1], options)
        values, own = numbers[:end].dropna().to_numpy(), numbers.iloc[-1]
        if len(values) < 3 or math.isnan(own):
            continue
        decimals = Decimal(value.replace(",", ".")).as_tuple().exponent
        rounding = max(0.5001 * 10.0 ** min(int(decimals), 0), 1e-9 * abs(own))
        fits.append(np.abs(_statistics(values, chance > _CHANCE_UNMARKED) - own) <= rounding)
        if not np.all(fits, axis=0).any():
            return False
        smooth = rounding / max(values.std(), abs(own - values.mean()), rounding)
        chances.append(max(np.mean(np.abs(values - own) <= rounding), smooth))
    return bool(fits) and math.prod(chances) < chance


def _first_statistics(grid: Grid, end: int, options: ReadOptions) -> int:
    """Where unlabelled means, SDs and the like start that directly precede `end`; or else `end` itself."""
    first = next(iter(grid.columns.values()))
    usual = _empty_lines_above(grid, 1) if len(grid.lines) > 2 else 0
    first_gap = pc.index(first, "").as_py()
    for row in reversed(_last_rows(end)[:MOST_STATISTICS]):
        is_apart = _empty_lines_above(grid, row) > usual
        if is_apart or row == first_gap:
            chance = _CHANCE_APART if is_apart else _CHANCE_UNNAMED
            if any(_restates_the_columns(grid, own, row, chance, options) for own in range(row, end)):
                return row
        elif end <= _MOST_UNMARKED_ROWS and _restates_the_columns(grid, row, row, _CHANCE_UNMARKED, options):
            return row
    return end


def _is_under_row_numbers(grid: Grid, row: int, options: ReadOptions) -> bool:
    """Whether the first column numbers the cases above this row, so that a word there labels no case."""
    above = _above(grid, next(iter(grid.columns)), row, options)
    return len(grid.columns) > 1 and len(set(above)) == len(above) > 2 and all(map(str.isdecimal, above))
