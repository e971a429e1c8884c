"""A CSV or TSV file to named columns of text."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv

from fastmc.errors import InputError
from fastmc.files.grid import Grid
from fastmc.files.layout import HEAD_ROWS, Row, find_header
from fastmc.files.read_options import ReadOptions
from fastmc.files.tidying import Body, tidy_grid

# On a few accented letters, a guess among all code pages is more often wrong than right.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Ties go to the earlier one: commas also turn up inside numbers and names.
SEPARATORS = "\t;|,"
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
SEPARATOR_LINE = re.compile(rb'"?sep=(.)"?[,;\t ]*(?=\n)', re.IGNORECASE)


def read_delimited(path: Path, options: ReadOptions) -> Grid:
    content = _decode(path, options.encoding).replace("\r\n", "\n").replace("\r", "\n").encode()
    declared = SEPARATOR_LINE.match(content)
    if declared:
        content = content[declared.end() :]
    separator = options.separator or (declared[1].decode() if declared else _find_separator(content))
    separator = SEPARATOR_NAMES.get(separator.lower(), separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(f"--separator takes one character, 'tab' or 'space', not {separator!r}")

    head = _head(content, separator, HEAD_ROWS + (options.header or 0))
    if _has_r_row_names(content, head):
        head[0].fields.insert(0, "")
    header = find_header(head, options)
    body = _regular_body(content, separator, header) or _irregular_body(content, separator, header)
    return tidy_grid(header, body, options, unit="line", point_is_decimal=separator == ",")


def _decode(path: Path, encoding: str | None) -> str:
    if encoding:
        try:
            return path.read_bytes().decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
        except (LookupError, UnicodeError) as error:
            raise InputError(f"--encoding {encoding} does not fit: {error}") from None
    # Tables are not prose: judged on a longer sample, valid UTF-8 with a few symbols loses to Windows-1252.
    match = charset_normalizer.from_path(
        path, cp_isolation=ENCODINGS, steps=1, chunk_size=1, threshold=np.inf
    ).best()
    if match is None:
        raise InputError("not text in UTF-8, UTF-16 or Windows-1252; name its --encoding")
    if match.encoding == "cp1252":
        warnings.warn(
            f"{path} was read as Windows-1252; if letters look wrong, give --encoding", stacklevel=2
        )
    return str(match)


def _rows(content: bytes, separator: str, *, strict: bool = True) -> Iterator[Row]:
    """The rows that hold anything, each with the line on which it starts."""
    lines = (line.decode().strip(" \n") + "\n" for line in io.BytesIO(content))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for fields in reader:
            if len(fields) > 1 or "".join(fields).strip():
                yield Row(line, fields)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} has a quotation mark that is not closed properly ({error})") from None


def _head(content: bytes, separator: str, size: int = HEAD_ROWS) -> list[Row]:
    return list(islice(_rows(content, separator, strict=False), size))


def _find_separator(content: bytes) -> str:
    """The separator that splits the most rows, and the most of them alike."""

    def score(separator: str) -> float:
        widths = []
        with suppress(InputError):
            widths = [len(row.fields) for row in _head(content, separator)]
        split = Counter(width for width in widths if width > 1)
        return (split.total() + max(split.values(), default=0)) / (2 * len(widths) or 1)

    best = max(SEPARATORS, key=score)
    return " " if score(best) < 0.5 and score(" ") == 1 else best


def _has_r_row_names(content: bytes, head: list[Row]) -> bool:
    """R's write.table quotes its row names and leaves their column out of the header."""
    return re.match(rb'".*"\n"', content) is not None and all(
        len(row.fields) == len(head[0].fields) + 1 and row.fields[-1] for row in head[1:]
    )


def _parse(content: bytes, separator: str, width: int, skip: int) -> pa.Table:
    names = [str(position) for position in range(width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=skip, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _regular_body(content: bytes, separator: str, header: Row) -> Body | None:
    """The columns and line numbers at Arrow's speed, if each line below the header is one full row."""
    if separator == " " or (b'"' in content and f'{separator} "'.encode() in content):
        return None
    if "\n" in "".join(header.fields):
        return None
    try:
        table = _parse(content, separator, len(header.fields), header.line)
    except pa.ArrowInvalid:
        return None
    lines = np.arange(header.line, content.count(b"\n") + (not content.endswith(b"\n"))) + 1
    return Body(table.columns, lines) if len(lines) == len(table) else None


def _irregular_body(content: bytes, separator: str, header: Row) -> Body:
    """Even the rows out one by one, and mark any whose values may have slipped to another column."""
    width, named = len(header.fields), max(header.filled) + 1
    evened = io.StringIO()
    writer = csv.writer(evened)
    lines, misfits = [], {}
    for row in _rows(content, separator):
        if row.line <= header.line:
            continue
        if (len(row.fields) < named and row.filled) or "".join(row.fields[width:]).strip():
            misfits[row.line] = (
                f"line {row.line} has {len(row.fields)} fields but the header on line {header.line} has "
                f"{named}, split at {separator!r}"
            )
        # Surplus fields stay in the last one, so that a misfit never passes for an empty row.
        fields = row.fields + [""] * width
        writer.writerow([*fields[: width - 1], "".join(fields[width - 1 :])])
        lines.append(row.line)
    columns = _parse(evened.getvalue().encode(), ",", width, 0).columns if lines else []
    return Body(columns, np.array(lines), misfits)
