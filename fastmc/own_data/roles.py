"""Which columns are no variables, and are carried along untouched."""

import re

import numpy as np
import pandas as pd

from fastmc.core.frames import holds_numbers, is_time
from fastmc.errors import InputError
from fastmc.own_data.arguments import Table

MOST_LEVELS = 100
_SAMPLE = 200
_DATE_KINDS = ("date", "time", "datetime", "datetime64", "timedelta", "timedelta64", "period")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d\d?[- ]?{_MONTH}[- ,]*\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})([ T]\d.*)?",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uid|pid|key|index|row|case|record|subject|patient|participant|respondent)"
    r"([\W_]?(id|no|nr|num|number))?|id[\W_].*|unnamed: 0)|.*[a-z]I[Dd]"
)


def _counts_rows(series: pd.Series, table: Table) -> bool:
    """Whether it is 0, 1, 2, ... or 1, 2, 3, ... and no dose or time that another column follows."""
    numbers = np.arange(len(series))
    if len(series) < 20 or series.iloc[0] not in (0, 1) or (series != numbers + series.iloc[0]).any():
        return False
    for name, other in table.items():
        if holds_numbers(other):
            values = pd.Series(other.to_numpy(float, na_value=np.nan))
        elif not why_carried(name, table):
            values = pd.Series(pd.factorize(other)[0]).replace(-1, np.nan)
        else:
            continue
        if not (_IDENTIFIER.fullmatch(name) or (values - numbers).nunique() == 1):
            with np.errstate(all="ignore"):
                share = values.corr(pd.Series(numbers), min_periods=3) ** 2
            if share * (values.count() - 2) > 9 * (1 - share):  # |t| > 3
                return False
    return True


def _is_numeric_identifier(name: str, table: Table) -> bool:
    series = table[name]
    if _IDENTIFIER.fullmatch(name):
        values = series.dropna()
        return len(values) >= 5 and values.is_unique and bool((values % 1 == 0).all())
    return series.dtype.kind in "iu" and not series.hasnans and _counts_rows(series, table)


def check_not_numbers(name: str, series: pd.Series) -> None:
    """Refuse measurements that a stray word or a careless import has turned into text."""
    if series.dtype == "category" or holds_numbers(series) or is_time(series):
        return
    labels = pd.Series(series.dropna().astype(str).unique())
    numbers = pd.to_numeric(labels, errors="coerce")
    words = labels[numbers.isna()]
    if len(labels) > 10 and len(words) <= 0.2 * len(labels) and (len(words) or (numbers % 1).any()):
        found = f"numbers and also {words.iloc[0]!r}" if len(words) else "numbers stored as text"
        raise InputError(
            f"column {name!r} holds {found}; convert it with pandas.to_numeric, or to a category"
        )


def why_carried(name: str, table: Table) -> str | None:
    """What the column is, unless it is a variable."""
    series = table[name]
    if holds_numbers(series):
        return "an identifier" if _is_numeric_identifier(name, table) else None
    seen = series.dropna()
    if is_time(series) or pd.api.types.infer_dtype(seen) in _DATE_KINDS:
        return "a date or time"
    if not all(map(pd.api.types.is_hashable, seen.iloc[:_SAMPLE])) or series.dtype.kind == "c":
        return "neither numbers nor labels"
    distinct = seen.nunique()
    dates = [bool(_DATE.fullmatch(str(value).strip())) for value in seen.iloc[:_SAMPLE]]
    if sum(dates) > 0.9 * len(dates):
        return "a date or time"
    if distinct >= 5 and distinct > (0.5 if distinct > 20 else 0.9) * len(seen):
        return "an identifier or free text"
    return f"a factor of more than {MOST_LEVELS} levels" if distinct > MOST_LEVELS else None


def is_usable(name: str, table: Table) -> bool:
    """Whether a column may join a model without being named."""
    series = table[name]
    if why_carried(name, table) or series.nunique() < 2:
        return False
    return not holds_numbers(series) or not np.isinf(series.to_numpy(float, na_value=np.nan)).any()
