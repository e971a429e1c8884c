"""Pointing out numbers that may not be quantities."""

import re

import numpy as np

from fastmc.core.columns import Column
from fastmc_kernels.compiler.jit import Floats

_GROUP = re.compile(
    r"(?i:(.*[\W_])?(site|cent(er|re)|clinic|hospital|school|class|cluster|group|grp|arm|region|state|country"
    r"|county|district|batch|cohort|race|ethnicity|religion|occupation|category|type|code|zip|postcode)"
    r"([\W_]?(id|no|nr|num|code))?)"
)
_MISSING_CODE = re.compile(r"-(1|7+|8+|9+|9+[78])|7{2,}|8{2,}|9+[789]|-?9{2,}\.9+")
_DIGIT_CODES = (7, 8, 9)
_LEAST_IN_A_GAP = 5
_MOST_CODES = 30
_ROWS_PER_CODE = 5
_SAMPLE, _GLANCE = 5000, 10  # rows


def _looks_like_codes(name: str, values: Floats) -> bool:
    """Few whole numbers that repeat, under a group's name or in clusters such as 101, 102, 201."""
    sample = values[:: -(-len(values) // _SAMPLE) or 1]
    if any(value % 1 > 0 for value in sample[:_GLANCE].tolist()):
        return False
    values = sample[~np.isnan(sample)]
    if (values % 1).any():
        return False
    distinct = np.unique(values)
    if not 3 <= len(distinct) <= len(values) / _ROWS_PER_CODE:
        return False
    gaps = np.diff(distinct)
    is_clustered = (
        len(distinct) <= _MOST_CODES and distinct[0] >= 100 and np.median(gaps) <= 1 < gaps.max() / 50
    )
    return bool(_GROUP.fullmatch(name) or is_clustered)


def _is_beyond_a_scale(values: Floats) -> bool:
    """Whether unused numbers part 7, 8 or 9 from a scale whose top is too common for a count's tail."""
    seen = values[~np.isnan(values)]
    if seen.min() < 0 or (seen % 1).any():
        return False
    counts = np.bincount(seen.astype(np.int64))
    used = np.flatnonzero(counts)
    gaps = np.flatnonzero(np.diff(used) > 1)
    if len(gaps) == 0 or gaps[0] == 0 or used[0] > 1 or used[gaps[0] + 1] not in _DIGIT_CODES:
        return False
    top, code = used[gaps[0]], used[gaps[0] + 1]
    # A count would go on falling as it did at the top, and leave about so many values in the gap.
    fall = min(counts[top] / counts[top - 1], 1.0)
    expected = counts[top] * (fall ** np.arange(1, code - top)).sum()
    return bool(expected >= _LEAST_IN_A_GAP or (code - top > 2 and counts[top] >= _LEAST_IN_A_GAP))


def _missing_code(values: Floats, extreme: float) -> bool:
    """An extreme such as -99 that lies far from all but other such codes, or beside no negative value."""
    if extreme in _DIGIT_CODES:
        return extreme == np.nanmax(values) and _is_beyond_a_scale(values)
    if not _MISSING_CODE.fullmatch(f"{extreme:.10g}"):
        return False
    rest = values[~np.isnan(values) & (values != extreme)]
    while len(rest) and abs(code := rest[np.abs(rest - extreme).argmin()]) > 1:
        if not _MISSING_CODE.fullmatch(f"{code:.10g}"):
            break
        rest = rest[rest != code]
    if len(rest) < 2 or np.ptp(rest) == 0:
        return False
    if extreme == -1:
        return bool(rest.min() >= 0 and rest.max() >= 10 and np.count_nonzero(values == -1) > 1)
    is_far = np.abs(rest - extreme).min() > 3 * rest.std()
    return bool(is_far or extreme < 0 <= rest.min())


def hints(column: Column, values: Floats, extremes: tuple[float, float]) -> list[str]:
    """For one column, with NaN for its holes."""
    notes = [
        f"{column.name!r} holds {extreme:.10g}, which looks like a code for a missing value but counts as a "
        "number; if it is one, make it missing (--missing)"
        for extreme in extremes
        if not column.coded and _missing_code(values, extreme)
    ]
    if not column.labels and _looks_like_codes(column.name, values):
        notes.append(
            f"{column.name!r} looks like codes of groups but counts as a number; "
            "if they are labels, name it in categorical (--categorical)"
        )
    return notes
