"""Rows between the column names and the first case: questions, labels and units."""

import re
import warnings

import numpy as np

from fastmc.files.grid import NUMBER, Grid
from fastmc.files.read_options import ReadOptions

MOST_EXTRA_ROWS = 3
SAMPLE = 1000
# Qualtrics ends its three rows of headings with these. Its older exports have single quotes.
IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:""")
DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b")


def drop_survey_rows(grid: Grid, options: ReadOptions) -> None:
    """Leave out the rows that surely describe the columns, and ask about those that seem to."""
    rows = range(min(MOST_EXTRA_ROWS, len(grid.lines) - 1))
    first = max((row + 1 for row in rows if any(map(IMPORT_ID.match, grid.filled(row).values()))), default=0)
    if first:
        grid.decimal = "."  # Qualtrics writes "1,3" for two ticked boxes
    elif rows and _repeats_a_name(_lone_words(grid, 0, options), grid):
        first = 1
    if first:
        warnings.warn(
            f"skipped {first} row(s) of questions or labels below the column names; "
            f"the cases start on {grid.unit} {grid.lines[first]}",
            stacklevel=2,
        )
    doubtful = []
    while first in rows and (name := _column_out_of_kind(grid, first, options)):
        doubtful.append(grid.place(name, first))
        first += 1
    if doubtful:
        grid.problems.of_rows.append(
            f"{doubtful[0]}, which looks like a row of questions or units; give --first-case "
            f"{grid.lines[first]} if the cases start there, --first-case {grid.lines[first - len(doubtful)]} "
            "if it is a case, or --header LINE if it holds the column names"
        )
    grid.keep_rows(np.arange(len(grid.lines)) >= first)


def _is_quantity(value: str) -> bool:
    return bool(NUMBER.fullmatch(value) or DATE.match(value))


def _below(grid: Grid, name: str, row: int, options: ReadOptions) -> list[str]:
    values = grid.columns[name][row + 1 : row + SAMPLE].to_pylist()
    return [value for value in values if value.lower() not in options.missing_words]


def _lone_words(grid: Grid, row: int, options: ReadOptions) -> dict[str, str]:
    """A row's values if all are words that their columns do not have again, and otherwise none."""
    words = {
        name: value
        for name, value in grid.filled(row).items()
        if value.lower() not in options.missing_words and name != grid.row_names
    }
    if any(map(_is_quantity, words.values())):
        return {}
    return {} if any(value in _below(grid, name, row, options) for name, value in words.items()) else words


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _repeats_a_name(words: dict[str, str], grid: Grid) -> bool:
    """Whether most columns have a word, and one spells out its name, as `Start Date` does `StartDate`."""
    repeats = any(len(name) > 2 and _letters(name) == _letters(word) for name, word in words.items())
    return repeats and 2 * len(words) > len(grid.columns) > 1


def _column_out_of_kind(grid: Grid, row: int, options: ReadOptions) -> str | None:
    """A column which suggests that this row is no case: it has a word above numbers or above few labels."""
    above_labels = []
    words = _lone_words(grid, row, options) if len(grid.columns) > 1 else {}
    for name in (name for name in words if name not in options.text):
        below = _below(grid, name, row, options)
        quantities = [_is_quantity(value) for value in below[MOST_EXTRA_ROWS - 1 :] or below[-1:]]
        if quantities and np.mean(quantities) > 0.9:
            return name
        if below and 4 * len(set(below)) <= len(below):
            above_labels.append(name)
    if len(above_labels) > 1 or any(len(words[name].split()) > 2 for name in above_labels):
        return above_labels[0]
    return None
