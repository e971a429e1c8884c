"""Columns of text to numbers, with either decimal mark and never a guess between 1.234 and 1234."""

import shlex
import warnings
from collections import Counter
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from fastmc.errors import InputError
from fastmc.files.grid import Grid
from fastmc.files.read_options import ReadOptions

SAMPLE = 1000
OTHER_MARK = {".": ",", ",": "."}
SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
MINUS = "\N{MINUS SIGN}\N{EN DASH}"
SIGN = f"[-+{MINUS}]?"
EITHER_WAY = rf"^{SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}$"
_WELL = r"^\d+E\d+$"  # programs write an exponent with its sign
_FEW_CODES = 20


def _number_pattern(mark: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}([{OTHER_MARK[mark]}{SPACERS}]\d{{3}})+"
    return rf"(?i)^{SIGN}((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def is_number(fields: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(fields, _number_pattern(mark))


def looks_numeric(fields: pa.Array) -> pa.Array:
    """Numbers with either mark, and those dressed as money or percentages."""
    bare = pc.replace_substring_regex(fields, r"^\(?-?[\p{Sc}'] ?|^\(|[ \x{a0}]?[%\p{Sc}]?\)?$", "")
    return pc.or_(is_number(bare, "."), is_number(bare, ","))


def find_decimal_mark(columns: list[pa.Array], *, point_is_decimal: bool) -> str | None:
    """The mark that most values show beyond doubt, if any does.

    Where a point is to be expected it is not outvoted, since "1,3" may list two ticked boxes.
    """
    for size in (SAMPLE, None):
        votes: Counter[str] = Counter()
        for column in columns:
            fields = column[:size]
            marked = fields.filter(pc.or_(pc.match_substring(fields, "."), pc.match_substring(fields, ",")))
            if len(marked) and pc.mean(looks_numeric(column.drop_null()[:SAMPLE])).as_py() >= 0.5:
                for mark, other in OTHER_MARK.items():
                    votes[mark] += pc.sum(
                        pc.and_not(is_number(marked, mark), is_number(marked, other))
                    ).as_py()
        if point_is_decimal and votes["."]:
            return "."
        if votes.total():
            return votes.most_common(1)[0][0]
    return None


def parse_numbers(grid: Grid, name: str, mark: str | None, options: ReadOptions) -> pa.Array | None:
    """A column as integers or floats, as text if its digits are identifiers, or None if it holds words."""
    fields = grid.columns[name]
    if (integers := _integers(fields)) is not None:
        return integers
    in_doubt = mark is None and not grid.point_is_decimal
    mark = mark or "."
    if not pc.all(is_number(fields[:SAMPLE], mark), min_count=0).as_py():
        return None
    if not in_doubt and not (mark == "," and pc.any(pc.match_substring(fields, ".")).as_py()):
        with suppress(pa.ArrowInvalid):
            return (fields if mark == "." else pc.replace_substring(fields, ",", ".")).cast(pa.float64())
    if not pc.all(is_number(fields, mark)).as_py():
        return None
    if options.decimal is None:
        _refuse_doubtful(grid, name, "." if in_doubt else OTHER_MARK[mark])
        _refuse_doubtful(grid, name, OTHER_MARK[mark])
    fields = pc.replace_substring_regex(fields, f"[{OTHER_MARK[mark]}{SPACERS}]", "")
    fields = pc.replace_substring(pc.replace_substring_regex(fields, f"[{MINUS}]", "-"), ",", ".")
    integers = _integers(fields)
    return fields.cast(pa.float64()) if integers is None else integers


def _spelled_twice(fields: pa.Array, mark: str) -> tuple[str, str] | None:
    """Two fields that differ only by zeros at the end of their decimals."""
    padded = pc.unique(fields.filter(pc.ends_with(fields, "0")))
    padded = padded.filter(pc.match_substring_regex(padded, rf"^\d+[{mark}]\d+0$"))
    if len(padded) == 0:
        return None
    shorter = pa.concat_arrays(
        [pc.replace_substring_regex(padded, zeros, r"\1") for zeros in (r"(\d)0$", rf"([{mark}]\d+?)0+$")]
    )
    twins = fields.filter(pc.is_in(fields, shorter))
    if len(twins) == 0:
        return None
    return twins[0].as_py(), padded[pc.index(shorter, twins[0]).as_py() % len(padded)].as_py()


def check_not_codes(grid: Grid, name: str, mark: str) -> None:
    """Ask about numerals that may be labels: 250.1 beside 250.10, or a column of such as 1E2 and 3E10."""
    fields = grid.columns[name]
    advice = f"give --text {shlex.quote(name)} if they are codes, or --decimal {mark!r} if they are numbers"
    if all(
        pc.all(pc.match_substring_regex(part, _WELL)).as_py() for part in (fields.drop_null()[:1], fields)
    ):
        raise InputError(f"{grid.locate(name, pc.is_valid(fields))[1]}, and others like it; {advice}")
    if twins := _spelled_twice(fields, mark):
        found = f"{grid.locate(name, pc.equal(fields, twins[1]))[1]} and also {twins[0]!r}"
        if pc.count_distinct(fields).as_py() <= max(_FEW_CODES, pc.count(fields).as_py() / 2):
            raise InputError(f"{found}; {advice}")
        # Values that seldom repeat are more likely measurements, typed by hand.
        warnings.warn(f"{found}, which were read as one number; {advice}", stacklevel=2)


def _integers(fields: pa.Array) -> pa.Array | None:
    digits = pc.ascii_ltrim(fields, "+-")
    if not pc.all(pc.ascii_is_decimal(digits)).as_py():
        return None
    length = pc.binary_length(digits)
    # As numbers, 007 would lose its zeros, and 16 digits would not survive a float.
    padded = pc.and_(pc.starts_with(fields, "0"), pc.greater(length, 1))
    if pc.any(padded).as_py() or pc.max(length).as_py() > 15:
        return fields
    with suppress(pa.ArrowInvalid):
        return pc.ascii_ltrim(fields, "+").cast(pa.int64())
    return None


def _refuse_doubtful(grid: Grid, name: str, mark: str) -> None:
    """Take `mark` for a thousands separator only where the column proves it, as 1,234.5 does."""
    fields = grid.columns[name]
    marked = pc.match_substring(fields, mark)
    if pc.any(marked).as_py() and pc.all(pc.match_substring_regex(fields.filter(marked), EITHER_WAY)).as_py():
        raise InputError(
            f"{grid.locate(name, marked)[1]}, where {mark!r} may mark decimals or thousands; "
            f"give --decimal {mark!r} for decimals or --decimal {OTHER_MARK[mark]!r} for thousands"
        )
