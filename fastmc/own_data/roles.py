"""Which columns are no variables, and are carried along or left out."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from fastmc.core.columns import Column
from fastmc.core.frames import holds_numbers, is_time, with_numbers_as_labels
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.own_data.arguments import Table
from fastmc_kernels.chained.plan import MOST_LEVELS as MOST_CHAIN_LEVELS
from fastmc_kernels.compiler.jit import Floats

MOST_LEVELS = 100
_SAMPLE = 200
_RELATED = 3.5  # a t statistic
_SORTED = 0.25  # of the reversals that a random order would have
_A_DATE, _MANY_LEVELS = "a date or time", f"a factor of more than {MOST_LEVELS} levels"
_A_KEY, _A_KEY_OR_TEXT = "an identifier", "an identifier or free text"
_SERIAL = re.compile(r"^(\D*)([0-9]{1,15})$")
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


def _other_variables(name: str, table: Table) -> Iterator[Floats]:
    """Their numbers, or codes for their labels, with NaN for holes."""
    for other_name, other in table.items():
        if other_name == name or _IDENTIFIER.fullmatch(other_name):
            continue
        if holds_numbers(other):
            yield other.to_numpy(float, na_value=np.nan)
        elif not (is_time(other) or _why_not_labels(other)):
            yield np.where(other.isna(), np.nan, pd.factorize(other)[0])


def _is_related(name: str, series: pd.Series, table: Table, to_holes: bool) -> bool:
    """Whether another column follows its order, or another's holes do, by more than chance would."""
    ranks = series.rank().to_numpy(float)
    for values in _other_variables(name, table):
        for own in (values, 1.0 * np.isnan(values)) if to_holes else (values,):
            both = np.isfinite(own + ranks)
            if (
                both.sum() > 3
                and np.ptp(own[both])
                and np.ptp(own[both] - ranks[both])
                and np.ptp(ranks[both])
            ):
                share = np.corrcoef(own[both], ranks[both])[0, 1] ** 2
                if share * (both.sum() - 2) > _RELATED**2 * (1 - share):
                    return True
    return False


def _is_sorted_with_holes_apart(values: Floats) -> bool:
    """As after sorting by this column, within groups or not. Its holes then only seem to lie beyond it."""
    holes = np.isnan(values)
    seen, runs = values[~holes], np.count_nonzero(np.diff(holes))
    if not holes.any() or runs > max(2, _SORTED * 2 * len(values) * holes.var()):
        return False
    shares, steps = np.unique(seen, return_counts=True)[1] / len(seen), np.diff(seen)
    by_chance = len(steps) * (1 - shares @ shares) / 2
    return bool(min((steps < 0).sum(), (steps > 0).sum()) < _SORTED * by_chance)


def _is_numeric_identifier(name: str, table: Table) -> bool:
    """A name alone makes none: its numbers must also count off the rows, or be unrelated to all else."""
    series = table[name]
    if _IDENTIFIER.fullmatch(name):
        values = series.dropna()
        if len(values) < 5 or not values.is_unique or (values % 1).any():
            return False
        is_serial = values.is_monotonic_increasing or values.max() - values.min() < 2 * len(series)
        return is_serial or not _is_related(name, series, table, to_holes=True)
    if series.dtype.kind not in "iu" or series.hasnans or len(series) < 20 or series.iloc[0] not in (0, 1):
        return False
    counts_rows = (series == np.arange(len(series)) + series.iloc[0]).all()
    return counts_rows and not _is_related(
        name, series, table, to_holes=False
    )  # or else it is a dose or a time


def check_not_numbers(name: str, series: pd.Series) -> None:
    """Refuse measurements that a stray word or a careless import has turned into text."""
    if holds_numbers(series) or series.dtype == "category" or is_time(series):
        return
    labels = pd.Series(series.dropna().astype(str).unique())
    numbers = pd.to_numeric(labels, errors="coerce")
    words = labels[numbers.isna()]
    if len(labels) > 10 and len(words) <= 0.2 * len(labels) and (len(words) or (numbers % 1).any()):
        found = f"numbers and also {words.iloc[0]!r}" if len(words) else "numbers stored as text"
        raise InputError(
            f"column {name!r} holds {found}; convert it with pandas.to_numeric, or to a category"
        )


def _why_not_labels(series: pd.Series) -> str | None:
    """What a column without numbers is, unless it is a factor."""
    seen = series.dropna()
    if is_time(series) or pd.api.types.infer_dtype(seen) in _DATE_KINDS:
        return _A_DATE
    sample = seen.iloc[:_SAMPLE].tolist()
    if not all(map(pd.api.types.is_hashable, sample)) or series.dtype.kind == "c":
        return "neither numbers nor labels"
    distinct = seen.nunique()
    dates = sum(count for value, count in Counter(sample).items() if _DATE.fullmatch(str(value).strip()))
    if dates > 0.9 * len(sample):
        return _A_DATE
    if distinct >= 5 and distinct > (0.5 if distinct > 20 else 0.9) * len(seen):
        return _A_KEY_OR_TEXT
    return _MANY_LEVELS if distinct > MOST_LEVELS else None


def why_carried(name: str, table: Table) -> str | None:
    """What the column looks like, unless it is a variable."""
    if holds_numbers(table[name]):
        return _A_KEY if _is_numeric_identifier(name, table) else None
    return _why_not_labels(table[name])


def _as_dates(series: pd.Series) -> pd.Series | None:
    """The column as times, if there is just one way to read it."""
    if is_time(series):
        return series
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    readings = []
    for day_first in (False, True):
        with warnings.catch_warnings(action="ignore"), suppress(ValueError, TypeError, OverflowError):
            readings.append(pd.to_datetime(series.astype(object), dayfirst=day_first, utc=True))
    is_year_first = bool(re.match(r"\d{4}", str(series.dropna().iloc[0]).strip()))
    if readings and (is_year_first or readings[0].equals(readings[-1])):
        return readings[0]
    return None


def _as_serial(series: pd.Series) -> pd.Series | None:
    """An identifier's numbers, also where one prefix stands before them all, as in P001."""
    if holds_numbers(series):
        return series
    if not series.dropna().is_unique or not _SERIAL.fullmatch(str(series.dropna().iloc[0])):
        return None
    parts = series.astype("string").str.extract(_SERIAL)
    if parts[0].nunique() != 1 or parts[1].count() < series.count():
        return None
    return parts[1].astype(float).rename(series.name)


def _as_order(name: str, table: Table) -> pd.Series | None:
    """An identifier's numbers, if they tell something of another column or of its holes."""
    serial = _as_serial(table[name])
    if serial is None or not _is_related(name, serial, table, to_holes=True):
        return None
    order = np.argsort(serial.to_numpy(float, na_value=np.nan))
    is_artefact = any(_is_sorted_with_holes_apart(other[order]) for other in _other_variables(name, table))
    return None if is_artefact else serial


def as_helper(name: str, table: Table) -> pd.Series | None:
    """A column that would be carried, in the form in which it can help to impute the others."""
    series, reason = table[name], why_carried(name, table)
    if reason == _A_DATE:
        return _as_dates(series)
    if reason in (_A_KEY, _A_KEY_OR_TEXT):
        return _as_order(name, table)
    return series if reason == _MANY_LEVELS and series.nunique() <= MOST_CHAIN_LEVELS else None


def as_predictor(name: str, table: Table) -> pd.Series | None:
    """A complete date or identifier as times or numbers, if it tells of another column or of its holes."""
    reason = None if table[name].hasnans else why_carried(name, table)
    if reason in (_A_KEY, _A_KEY_OR_TEXT):
        return _as_order(name, table)
    dates = _as_dates(table[name]) if reason == _A_DATE else None
    return dates if dates is not None and _is_related(name, dates, table, to_holes=True) else None


def why_unusable(name: str, table: Table) -> str | None:
    """Why a column cannot join a model without being named."""
    series = table[name]
    if reason := why_carried(name, table):
        return f"it looks like {reason}"
    if not series.count():
        return "it is empty"
    varies = series.iloc[:_SAMPLE].nunique() > 1 or series.nunique() > 1
    return None if varies else "it is constant"


def left_out_notes(where: str, reasons: Mapping[str, str]) -> list[str]:
    """A note for each reason, which names every column that it applies to."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return [f"left out of {where}, since {reason}: {quoted(own, len(own))}" for reason, own in names.items()]


def with_categories(table: Table, names: Collection[str]) -> Table:
    """The table with these columns' numbers as labels."""

    def categories(series: pd.Series) -> pd.Series:
        column = with_numbers_as_labels(Column(""), series)
        values = series if column.coded else series.to_numpy(float, na_value=np.nan)
        codes = pd.Index(column.labels).get_indexer(values)
        return pd.Series(pd.Categorical.from_codes(codes, column.labels), series.index, name=series.name)

    def converted(series: pd.Series) -> pd.Series:
        return categories(series) if holds_numbers(series) else series.astype("category")

    return {name: converted(series) if name in names else series for name, series in table.items()}
