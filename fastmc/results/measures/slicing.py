"""Choosing rows of a summary, and averaging them over cells."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastmc.core.measure_names import (
    ABSOLUTE_BIAS,
    TRUTH_SE,
    TYPE_1_ERROR,
    describe,
    factor_column,
    is_imputed_term,
    own_measures,
)
from fastmc.core.options import listed
from fastmc.core.text import names_level
from fastmc.errors import InputError, unknown
from fastmc.results.measures.performance import from_the_truth

Where = Mapping[str, Any] | None
Names = str | Sequence[str] | None


def factors_of(table: pd.DataFrame) -> list[str]:
    """The factors of a summary or of timings: the columns before `method`."""
    return list(table.columns[: table.columns.get_loc("method")])


def varying(table: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    return [column for column in columns if table[column].nunique(dropna=False) > 1]


def varying_within(table: pd.DataFrame, columns: Iterable[str], by: Sequence[str]) -> list[str]:
    """The columns that a mean for each combination of `by` averages over."""
    groups = table.groupby(group_numbers(table, by))
    return [column for column in columns if groups[column].nunique().max() > 1]


def cell_numbers(table: pd.DataFrame) -> pd.Series:
    return group_numbers(table, factors_of(table))


def group_numbers(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Numbers the combinations of `columns` from 0, in order of appearance."""
    numbers = np.zeros(len(table), np.int64)
    for column in columns:  # a few times as fast as groupby
        codes, levels = table[column].array.factorize()
        numbers = pd.factorize(numbers * (len(levels) + 1) + codes + 1)[0]  # an empty value's code is -1
    return pd.Series(numbers, table.index)


def grouped_by(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The rows with equal `columns` brought together, in order of appearance."""
    return table.iloc[group_numbers(table, columns).argsort(kind="stable")]


def nested_by(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """As `grouped_by`, with each column's groups within those of the columns before it."""
    return table.iloc[np.lexsort([group_numbers(table, columns[:k]) for k in range(len(columns), -1, -1)])]


def split_terms(summary: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of estimates, and those of imputed columns."""
    imputed = summary["term"].isin(list(filter(is_imputed_term, summary["term"].unique())))
    return summary[~imputed], summary[imputed]


def dimension(summary: pd.DataFrame, name: str) -> str:
    """The summary's column for a factor, `method` or `term`."""
    choices = [*factors_of(summary), "method", "term"]
    for column in (name, factor_column(name)):
        if column in choices:
            return column
    raise unknown("factor", name, choices)


def _is_meant(level: Any, wanted: Any) -> bool:
    return bool(level == wanted) or str(level) == str(wanted) or names_level(str(wanted), level)


def resolve(summary: pd.DataFrame, where: Where) -> dict[str, list[Any]]:
    """`where` with its names and levels checked, each with a list of levels as the summary has them."""
    if not isinstance(where, Mapping | None):
        raise InputError(f'where must map factors to levels, as in {{"n": [50, 200]}}, not {where!r}')
    resolved: dict[str, list[Any]] = {}
    for name, wanted in (where or {}).items():
        column = dimension(summary, name)
        levels = summary[column].unique().tolist()
        resolved[column] = []
        for level in wanted if pd.api.types.is_list_like(wanted) else [wanted]:
            matches = [known for known in levels if _is_meant(known, level)]
            if not matches:
                raise unknown(name if name in ("method", "term") else f"level of {name}", level, levels)
            resolved[column] += matches
    return resolved


def select(summary: pd.DataFrame, where: Where) -> pd.DataFrame:
    chosen = summary
    for column, levels in resolve(summary, where).items():
        chosen = chosen[chosen[column].isin(levels)]
    if chosen.empty:
        raise InputError(
            f"there are no results where {dict(where)}" if where else "the run has no results yet"
        )
    return chosen


def is_null(summary: pd.DataFrame) -> pd.Series:
    """The rows in which `power` is a type I error."""
    return summary["truth"] == 0


def values_of(summary: pd.DataFrame, measure: str) -> tuple[pd.Series, pd.Series]:
    """A measure and its Monte Carlo SE."""
    describe(measure, own_measures(summary.columns))
    if measure == ABSOLUTE_BIAS:
        return summary["bias"].abs(), summary["bias_mcse"]
    if measure == TYPE_1_ERROR and measure not in summary:
        return summary["power"].where(is_null(summary)), summary["power_mcse"].where(is_null(summary))
    return summary[measure], summary[f"{measure}_mcse"]


def defined(summary: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The rows of those terms that have the measure somewhere."""
    terms = summary["term"][values_of(summary, measure)[0].notna()].drop_duplicates()
    if terms.empty:
        raise InputError(
            f"{measure} is empty in all the chosen rows: relative measures need a truth other than 0, "
            "coverage needs a population truth, type I error one of 0, "
            "and all need replications that succeeded"
        )
    rows = summary[summary["term"].isin(terms)]
    if measure == "power":  # a power curve may start at the null, but a term that is always null has none
        return rows[rows["term"].isin(rows_for(rows, measure)["term"])]
    return rows_for(rows, measure)


def _shared_mcse(summary: pd.DataFrame, measure: str) -> np.ndarray:
    """The part of a measure's SE that comes from the truth."""
    parts = from_the_truth(summary) if TRUTH_SE in summary else {}
    return parts.get("bias" if measure == ABSOLUTE_BIAS else measure, np.zeros(len(summary)))


def average(summary: pd.DataFrame, measure: str, by: Sequence[str]) -> pd.DataFrame:
    """The unweighted mean of a measure for each combination of `by`, which includes `method`.

    The result is indexed by `by`. Its columns are `mean_value`, `mean_mcse`, `is_partial` (a cell or term
    without a value is left out) and `is_noise` (an absolute bias that chance alone would give).

    Cells are independent, so their variances add. A cell's terms are correlated, so their SEs add:
    exact for one term, and an upper bound for several. So do the errors of truths, which cells may share.
    """
    value, mcse = (column.to_numpy(float) for column in values_of(summary, measure))
    has_value, group = ~np.isnan(value), group_numbers(summary, by).to_numpy()
    if measure == "power":  # a mean of power and type I error would be neither
        null = is_null(summary).to_numpy()
        has_value &= ~null | (np.bincount(group, ~null) == 0)[group]
    value, mcse = np.where(has_value, value, 0), np.where(has_value, mcse, 0)
    cell_in_group = group_numbers(summary, list(dict.fromkeys([*by, *factors_of(summary)]))).to_numpy()
    count = np.bincount(group, has_value)
    divisor = np.where(count > 0, count, np.nan)
    mean = np.bincount(group, value) / divisor
    shared = np.where(has_value, _shared_mcse(summary, measure), 0)
    own = np.where(shared > 0, np.sqrt(np.maximum(mcse**2 - shared**2, 0)), mcse)
    variance = np.bincount(group, own * np.bincount(cell_in_group, own)[cell_in_group])
    mean_mcse = np.sqrt(variance + np.bincount(group, shared) ** 2) / divisor

    first_row = np.unique(group, return_index=True)[1]
    rivals = group_numbers(summary, [name for name in by if name != "method"]).to_numpy()
    estimand = group_numbers(summary, [*factors_of(summary), "term"]).to_numpy()
    expected = summary["term"].isin(summary["term"][has_value].unique()).to_numpy()
    one_per_estimand = np.flatnonzero(expected)[np.unique(estimand[expected], return_index=True)[1]]
    possible = np.bincount(rivals[one_per_estimand], minlength=rivals.max() + 1)[rivals[first_row]]

    # |N(0, s^2)| has mean s sqrt(2 / pi) and SD s sqrt(1 - 2 / pi); averaging does not shrink that mean.
    chance = np.sqrt(2 / np.pi) * np.bincount(group, mcse) / divisor + 2 * np.sqrt(1 - 2 / np.pi) * mean_mcse
    return pd.DataFrame(
        {
            "mean_value": mean,
            "mean_mcse": mean_mcse,
            "is_partial": (count > 0) & (count < possible),
            "is_noise": (mean < chance) & (measure in (ABSOLUTE_BIAS, "arb")),
        },
        index=pd.MultiIndex.from_frame(summary[list(by)].iloc[first_row]),
    )


def read_measures(summary: pd.DataFrame, measures: Names) -> list[str] | None:
    """The names, checked; None if the choice is left to fastmc."""
    if measures is None:
        return None
    names = list(dict.fromkeys(listed(measures)))
    for name in names or [""]:
        describe(name, own_measures(summary.columns))
    return names


def with_measures(summary: pd.DataFrame, measures: Sequence[str]) -> pd.DataFrame:
    """The summary with these measures only. Beside `type_1_error`, `power` leaves out the null rows."""
    table = summary[[*factors_of(summary), "method", "term", "n_ok", "n_failed"]].copy()
    for measure in measures:
        kept = ~(is_null(summary) & (measure == "power" and TYPE_1_ERROR in measures))
        table[measure], table[f"{measure}_mcse"] = (part.where(kept) for part in values_of(summary, measure))
    return table


def rows_for(summary: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The rows in which a measure is what its name says: type I error has the null ones, power the others."""
    if measure in ("power", TYPE_1_ERROR) and TYPE_1_ERROR not in summary:
        return summary[is_null(summary) == (measure == TYPE_1_ERROR)]
    return summary
