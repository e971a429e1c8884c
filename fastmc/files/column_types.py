"""Columns of text to numbers, booleans and labels, with their missing values."""

import shlex
import unicodedata
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.core.text import quoted
from fastmc.errors import InputError, unknown
from fastmc.files.footers import SUMMARY
from fastmc.files.grid import Grid
from fastmc.files.numerals import (
    OTHER_MARK,
    SAMPLE,
    check_not_codes,
    find_decimal_mark,
    is_number,
    looks_numeric,
    parse_numbers,
)
from fastmc.files.read_options import DASHES, ReadOptions

PLUS_SIGNS = ["+", "++", "+++", "+/-"]
BOOLEANS = pa.array(["true", "false"])
# A column with more labels than this holds identifiers or free text, where case is left alone.
MOST_CATEGORIES = 1000
MOST_WORDS_LISTED = 20
MIDNIGHT = r" 00:00:00(\.0+)?(Z|[-+]\d+)?$"
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}


def check_text_columns(names: list[str], options: ReadOptions) -> None:
    for name in options.text:
        if name not in names:
            raise unknown("--text column", name, names)


def typed_columns(grid: Grid, options: ReadOptions) -> dict[str, pd.Series]:
    """Give each column its type. One that has none stays text, and the grid's problems say why.

    The grid's columns are used up on the way, to spare memory.
    """
    as_text = {*options.text, grid.row_names, *grid.problems.of_columns}
    for name, fields in grid.columns.items():
        grid.columns[name] = without_missing_words(fields, options)
    mark = (
        options.decimal
        or grid.decimal
        or find_decimal_mark(
            [fields for name, fields in grid.columns.items() if name not in as_text],
            point_is_decimal=grid.point_is_decimal,
        )
    )
    columns = {}
    for name in list(grid.columns):
        values = grid.columns[name]
        if name not in as_text:
            try:
                values = _typed(grid, name, mark, options)
            except InputError as error:
                grid.problems.of_columns[name] = str(error)
        columns[name] = to_series(values, options)
        del grid.columns[name]
    return columns


def without_codes(values: pa.Array, options: ReadOptions) -> pa.Array:
    """Blank the user's codes among numbers and dates."""
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        precision = values.type.to_pandas_dtype() if pa.types.is_floating(values.type) else float
        if pa.types.is_float16(values.type):  # Arrow can do little with these
            values = values.cast(pa.float32())
        # A column that is or once was in single precision holds -99.9 as -99.90000153.
        fractions = [float(np.float32(code)) for code in options.missing_numbers if code % 1]
        for code in (*options.missing_numbers, *fractions):
            coded = pc.equal(values.cast(pa.float64(), safe=False), float(precision(code)))
            values = pc.if_else(coded, None, values)
    elif options.missing and (pa.types.is_date(values.type) or pa.types.is_timestamp(values.type)):
        days = pc.replace_substring_regex(values.cast(pa.string()), MIDNIGHT, "")
        values = pc.if_else(pc.is_in(days, pa.array(options.missing)), None, values)
    return values


def to_series(values: pa.Array, options: ReadOptions) -> pd.Series:
    """Blank the user's codes; integers and booleans with holes get pandas' nullable types."""
    values = without_codes(values, options)
    if pa.types.is_integer(values.type) and values.null_count and values.type not in NULLABLE:
        values = values.cast(pa.int64())
    return values.to_pandas(types_mapper=NULLABLE.get if values.null_count else None)


def without_missing_words(fields: pa.Array, options: ReadOptions) -> pa.Array:
    words = options.missing_words
    # Beside a plus sign, a dash is a test result.
    if pc.any(pc.is_in(fields, pa.array(PLUS_SIGNS, fields.type))).as_py() and "+" not in words:
        words = words - (DASHES - options.missing_codes)
    lower = pc.ascii_lower if "".join(options.missing_codes).isascii() else pc.utf8_lower
    missing = pc.is_in(lower(fields), pa.array(words, fields.type))
    return pc.if_else(missing, None, fields) if pc.any(missing).as_py() else fields


def _typed(grid: Grid, name: str, mark: str | None, options: ReadOptions) -> pa.Array:
    fields = grid.columns[name]
    if fields.null_count == len(fields):
        return pa.nulls(len(fields), pa.float64())
    if (numbers := parse_numbers(grid, name, mark, options)) is not None:
        if pa.types.is_floating(numbers.type) and not (options.decimal or grid.is_stored_text):
            check_not_codes(grid, name, mark or ".")
        return numbers
    labels, counts = pc.value_counts(fields.drop_null()).flatten()
    boolean = pc.is_in(pc.ascii_lower(labels), BOOLEANS)
    if pc.all(boolean).as_py():
        return pc.equal(pc.ascii_lower(fields), "true")
    if _prevails(boolean, counts):
        raise InputError(_stray_words(grid, name, labels.filter(pc.invert(boolean)), "TRUE and FALSE"))
    spread = slice(None, None, len(labels) // (10 * SAMPLE) + 1)
    if _prevails(looks_numeric(labels[spread]), counts[spread]):
        raise InputError("; also, ".join(_faults_among_numbers(grid, name, labels, mark, options)))
    if len(labels) > MOST_CATEGORIES:
        return fields
    spelling = usual_spellings(name, dict(zip(labels.to_pylist(), counts.to_pylist(), strict=True)), options)
    return pa.array(spelling.values(), fields.type).take(pc.index_in(fields, pa.array(spelling, fields.type)))


def _prevails(chosen: pa.Array, counts: pa.Array) -> bool:
    """Whether the chosen labels are most of the distinct ones, or fill half of the fields."""
    filled = pc.sum(counts.filter(chosen), min_count=0).as_py()
    return pc.mean(chosen).as_py() > 0.5 or 2 * filled >= pc.sum(counts).as_py()


def _faults_among_numbers(
    grid: Grid, name: str, labels: pa.Array, mark: str | None, options: ReadOptions
) -> list[str]:
    """All that keeps a column from being numbers, so that one correction does not reveal the next."""
    faults, fields = [], grid.columns[name]
    strays = labels.filter(pc.invert(is_number(labels, mark or ".")))
    words, dressed = strays.filter(pc.invert(looks_numeric(strays))), strays.filter(looks_numeric(strays))
    if len(words):
        faults.append(_stray_words(grid, name, words, "numbers"))
    if len(dressed):
        faults.append(_dressed_numbers(grid, name, dressed, mark or "."))
    rest = replace(grid, columns={name: pc.if_else(pc.is_in(fields, strays), None, fields)})
    try:
        parse_numbers(rest, name, mark, options)
    except InputError as error:
        faults.append(str(error))
    return faults


def _dressed_numbers(grid: Grid, name: str, strays: pa.Array, mark: str) -> str:
    _, place = grid.locate(name, pc.is_in(grid.columns[name], strays))
    if is_number(strays, OTHER_MARK[mark])[0].as_py():
        problem = f"but the decimal mark is taken to be {mark!r}; use one mark throughout, set by --decimal"
    else:
        problem = "which is not a plain number; remove the symbols from the column"
    return f"{place}, {problem}, or give --text {shlex.quote(name)} to keep it as text"


def _stray_words(grid: Grid, name: str, strays: pa.Array, among: str) -> str:
    word, place = grid.locate(name, pc.is_in(grid.columns[name], strays))
    others = [other for other in strays.to_pylist() if other != word]
    _record_rows_that_are_no_cases(grid, name, [word, *others])
    more = f", and also {quoted(others, MOST_WORDS_LISTED)}" if others else ""
    return (
        f"{place} among {among}{more}; correct it, give --missing {shlex.quote(word)} if it means missing, "
        f"or --text {shlex.quote(name)} to keep the column as text"
    )


def _record_rows_that_are_no_cases(grid: Grid, name: str, words: list[str]) -> None:
    """A subtotal or a second header spoils every column, though it may show only in one that is not used."""
    for word in words:
        if (word == name or SUMMARY.fullmatch(word)) and not grid.problems.of_rows:
            _, place = grid.locate(name, pc.equal(grid.columns[name], word))
            grid.problems.of_rows.append(
                f"{place}, which looks like a total or a repeated header; delete such {grid.unit}s, "
                f"or give --text {shlex.quote(name)} if they are cases"
            )


def usual_spellings(name: str, counts: dict[str, int], options: ReadOptions) -> dict[str, str]:
    """Map each label to the commonest one that is the same but for case, spacing or a final stop."""
    alike = defaultdict(list)
    for label in sorted(counts, key=lambda label: -counts[label]):
        alike[unicodedata.normalize("NFKC", _plain(label)).casefold().rstrip(".")].append(label)
    for usual, *others in alike.values():
        # Merging unasked would ruin genotypes such as AA, Aa and aa.
        for other in others:
            if _plain(other) != _plain(usual) and not options.merge_case:
                raise InputError(
                    f"column {name!r} has both {usual!r} and {other!r}; give --merge-case if they are "
                    f"one category, or --text {shlex.quote(name)} to keep them apart"
                )
    return {label: labels[0] for labels in alike.values() for label in labels}


def _plain(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())
