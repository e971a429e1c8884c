"""Finding the column names among the titles and comments at the top of a text file or a sheet."""

import re
from collections import Counter
from itertools import pairwise, zip_longest
from typing import NamedTuple

from fastmc.errors import InputError
from fastmc.files.grid import NUMBER
from fastmc.files.read_options import ReadOptions

HEAD_ROWS = 200
# What SurveyMonkey writes below a question that has only one column.
WHOLE_ANSWER = {"Response", "Open-Ended Response"}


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


def find_header(head: list[Row], options: ReadOptions) -> Row:
    """The row of column names among the first rows of a file."""
    rows = [row for row in head if row.filled]
    if not rows:
        raise InputError("the file is empty")
    if len(rows) > 2 and options.header in (None, rows[0].line) and _has_parts_below(*rows[:2]):
        return _questions_with_parts(*rows[:2])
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


def _has_parts_below(questions: Row, parts: Row) -> bool:
    """SurveyMonkey's second row has the parts of each question, and nothing under the respondent's ID."""
    whole = [field for field in parts.fields if field in WHOLE_ANSWER]
    starts_with_id = re.fullmatch(r"respondent[ _]?id", questions.fields[0], re.IGNORECASE)
    has_unnamed_parts = bool(parts.filled - questions.filled)
    if parts.fields[0] or not (whole or has_unnamed_parts):
        return False
    return bool(starts_with_id) or "Open-Ended Response" in whole


def _questions_with_parts(questions: Row, parts: Row) -> Row:
    """One row of names from two. A question stands only above the first of its parts."""
    names, question = [], ""
    for above, part in zip_longest(questions.fields, parts.fields, fillvalue=""):
        question = above or question
        names.append(f"{question} - {part}" if part and part not in WHOLE_ANSWER else above)
    return Row(parts.line, names)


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
