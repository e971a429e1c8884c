"""One cell's long table of estimates, checked and laid out as arrays of method x term x replication."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc.core.measure_names import NOT_ESTIMATED, STATUSES, TRUTH_SE, USABLE_STATUSES, is_imputed_term
from fastmc.errors import InputError, unknown

KEYS = ("method", "term", "replication")
NO_ROW = -1
UNSCORED = len(STATUSES)  # of an imputed column, in a replication that left it without holes or kept them
_ROWS_AT_ONCE = 500_000
_WORDS = (*STATUSES, NOT_ESTIMATED)


class Replications(NamedTuple):
    """`status` indexes STATUSES. NaN marks the unusable."""

    methods: list[Any]
    terms: list[Any]
    status: np.ndarray
    estimate: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    truth: np.ndarray
    truth_se: np.ndarray  # of each term
    own: dict[str, np.ndarray]  # further columns to average, such as the user's own measures


def in_pieces(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A large cell a few terms at a time, since no measure looks beyond its term."""
    if len(rows) <= _ROWS_AT_ONCE:
        yield rows
        return
    codes, terms = encode(rows, "term")
    codes = codes.astype(np.min_scalar_type(len(terms)))
    at_once = max(len(terms) * _ROWS_AT_ONCE // len(rows), 1)
    for first in range(0, len(terms), at_once):
        yield rows if len(terms) == 1 else rows[(first <= codes) & (codes < first + at_once)]


def arrange(rows: pd.DataFrame, level: float = 0.95, own_measures: Sequence[str] = ()) -> Replications:
    codes, labels = zip(*(encode(rows, key) for key in KEYS), strict=True)
    shape = tuple(map(len, labels))
    position = np.ravel_multi_index(codes, shape)
    del codes  # as large as three columns
    if np.bincount(position).max() > 1:
        raise _repeated(rows)

    def spread(values: np.ndarray, absent: float = np.nan) -> np.ndarray:
        cube = np.full(shape, absent, values.dtype)
        cube.reshape(-1)[position] = values
        return cube

    estimate, se, lower, upper, truth = (
        spread(numbers(rows, name)) for name in ("estimate", "se", "lower", "upper", "truth")
    )
    se[np.isinf(se) | (se < 0)] = np.nan
    truth[np.isinf(truth)] = np.nan
    finite = np.isfinite(estimate)
    if "status" in rows:
        status = _without_terms_left_out(spread(_status_codes(rows), NO_ROW), list(labels[1]))
    else:
        status = spread(np.zeros(len(rows), np.int8), NO_ROW)
        # A lost SE is the only sign of a failed fit here, unless the method never gives one.
        finite &= ~np.isnan(se) | np.isnan(se).all(-1, keepdims=True)
    claimed = (status != NO_ROW) & (status < len(USABLE_STATUSES))
    status[claimed & ~finite] = STATUSES.index("not-finite")
    for values in (estimate, se, lower, upper):
        values[~(claimed & finite)] = np.nan

    unlimited = np.isnan(lower) & np.isnan(upper) & ~np.isnan(se)
    if unlimited.any():
        reach = _critical_value(spread(numbers(rows, "df"))[unlimited], level) * se[unlimited]
        lower[unlimited], upper[unlimited] = estimate[unlimited] - reach, estimate[unlimited] + reach
    is_interval = lower <= upper
    lower[~is_interval] = upper[~is_interval] = np.nan
    own = {name: spread(numbers(rows, name)) for name in own_measures}
    methods, terms = list(labels[0]), list(labels[1])
    truth_se = np.zeros(len(terms))
    if TRUTH_SE in rows:
        truth_se = np.fmax.reduce(spread(numbers(rows, TRUTH_SE)), axis=(0, 2), initial=0)
    return Replications(methods, terms, status, estimate, se, lower, upper, truth, truth_se, own)


def numbers(rows: pd.DataFrame, column: str) -> np.ndarray:
    """A column as floats; all NaN if the table lacks it."""
    if column not in rows:
        return np.full(len(rows), np.nan)
    try:
        return rows[column].to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"column {column!r} must hold numbers: {error}") from None


def encode(rows: pd.DataFrame, column: str) -> tuple[np.ndarray, Any]:
    codes, labels = rows[column].array.factorize()
    if codes.min() < 0:
        raise InputError(f"column {column!r} has empty values; every row needs one")
    return codes, labels


def _status_codes(rows: pd.DataFrame) -> np.ndarray:
    codes, words = encode(rows, "status")
    for word in words:
        if word not in _WORDS:
            raise unknown("status", word, _WORDS)
    return np.array([_WORDS.index(word) for word in words], np.int8)[codes]


def _without_terms_left_out(status: np.ndarray, terms: list[Any]) -> np.ndarray:
    """A term that a method never estimates gets no summary. One that it skips at times has failed there."""
    is_left_out = status == _WORDS.index(NOT_ESTIMATED)
    is_ever_usable = ((status != NO_ROW) & (status < len(USABLE_STATUSES))).any(-1, keepdims=True)
    never = is_left_out.any(-1, keepdims=True) & ~is_ever_usable
    skipped = [[UNSCORED if is_imputed_term(term) else STATUSES.index("not-finite")] for term in terms]
    return np.where(never, NO_ROW, np.where(is_left_out, np.array(skipped, np.int8), status))


def _critical_value(df: np.ndarray, level: float) -> np.ndarray:
    from scipy.special import ndtri, stdtrit

    upper_tail = (1 + level) / 2
    distinct, position = np.unique(np.where(np.isnan(df), np.inf, df), return_inverse=True)
    return np.where(distinct == np.inf, ndtri(upper_tail), stdtrit(distinct, upper_tail))[position]


def _repeated(rows: pd.DataFrame) -> InputError:
    first = rows[rows.duplicated(list(KEYS))].iloc[0]
    twins = rows[(rows[list(KEYS)] == first[list(KEYS)]).all(axis=1)]
    outputs = {
        "estimate",
        "se",
        "df",
        "lower",
        "upper",
        "truth",
        "status",
        "n_used",
        "missing_rate",
        "message",
    }
    differing = [str(name) for name in twins if name not in outputs and twins[name].astype(str).nunique() > 1]
    hint = f" (these rows differ in: {', '.join(differing)})" if differing else ""
    return InputError(
        f"{len(twins)} rows have {', '.join(f'{key} {first[key]}' for key in KEYS)} in one cell; "
        f"name every factor column in `by`{hint}"
    )
