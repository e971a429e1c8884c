"""The few numbers and sentences that the terminal and the report both open with."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fastmc.core.measure_names import FAILURE_COUNTS, SCORES, factor_column
from fastmc.results.measures.slicing import cell_numbers, factors_of, group_numbers

MARKS = {"†": "no more than an unbiased method shows by chance", "*": "leaves out cells without a value"}


def with_mcse(value: float, mcse: float, decimals: int = 3) -> str:
    if math.isnan(value):
        return "-"
    return number(value, decimals) + ("" if math.isnan(mcse) else f" ({number(mcse, decimals, small=True)})")


def number(value: float, decimals: int, small: bool = False) -> str:
    """With `small`, a value that would round to zero is shown as a bound, since 0 would claim exactness."""
    if abs(value) >= 1e4 or decimals > 6:
        return f"{value:.1e}".replace("e+0", "e").replace("e-0", "e-") if value else "0"
    if small and 0 < value < 0.5 * 10**-decimals:
        return f"<{10**-decimals:.{decimals}f}".replace("<0.", "<.")
    return f"{value:z.{min(decimals, 1) if abs(value) >= 100 else decimals}f}"


def _decimals_for(values: pd.Series) -> int:
    """Three decimals, unless the scale of the values calls for fewer or more."""
    # The lower median, so that one exploding method does not round the others away.
    typical = values.quantile(0.5, interpolation="lower")
    if not 0 < typical < math.inf:
        return 3
    magnitude = math.floor(math.log10(typical))
    return max(2 - magnitude, 1) if magnitude >= 0 else max(3, 1 - magnitude)


def as_text(means: pd.DataFrame) -> pd.Series:
    """What `average` returns as text, with the MARKS that apply. Each term is rounded to its own scale."""
    scale = means[["mean_value", "mean_mcse"]].abs().max(axis=1)
    decimals = scale.where(scale > 0).groupby("term").transform(_decimals_for)
    text = []
    columns = (means[name].tolist() for name in ("mean_value", "mean_mcse", "is_noise", "is_partial"))
    for value, mcse, is_noise, is_partial, places in zip(*columns, decimals.tolist(), strict=True):
        marks = ("†" if is_noise else "") + ("*" if is_partial else "")
        text.append(marks + with_mcse(value, mcse, int(places)))
    return pd.Series(text, means.index)


def explain_marks(table: pd.DataFrame) -> list[str]:
    used = "".join(table.to_numpy().ravel())
    return [f"{mark} {meaning}." for mark, meaning in MARKS.items() if mark in used]


def share_text(part: int, whole: int) -> str:
    if part in (0, whole):
        return "100%" if part else "0"
    return "<0.1%" if part < 0.001 * whole else ">99.9%" if part > 0.999 * whole else f"{part / whole:.1%}"


def first_terms(terms: Sequence[str], room: int) -> list[str]:
    """As many terms as there is room for; intercepts give way first."""
    return sorted(terms, key=lambda term: term.endswith("Intercept"))[:room]


def scores_in(summary: pd.DataFrame) -> list[str]:
    """The built-in measures of imputed values that have a value."""
    return [name for name in SCORES if name in summary and summary[name].notna().any()]


def mean_times(summary: pd.DataFrame, timings: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    """The ms per replication for each combination of `by`, in order of appearance, as a mean over cells."""
    timings = timings.rename(columns={factor: factor_column(factor) for factor in factors_of(timings)})
    keys = [*factors_of(summary), "method"]
    spent = timings.set_index(keys)["ms_per_replication"].reindex(summary.set_index(keys).index)
    return spent.groupby(group_numbers(summary, by).to_numpy()).mean()


def time_text(value: float) -> str:
    return "-" if math.isnan(value) else number(value, 2 if value >= 1 else 3, small=True)


def attempts(summary: pd.DataFrame) -> pd.Series:
    return summary["n_ok"] + summary["n_failed"] + summary["n_excluded"]


def fits(summary: pd.DataFrame) -> pd.DataFrame:
    """One row per cell and method: that of the term which failed most, so a fit is counted once."""
    worst_first = summary.sort_values(["n_failed", "n_boundary"], ascending=False, kind="stable")
    return worst_first.drop_duplicates([*factors_of(summary), "method"]).sort_index()


def failure_totals(counts: pd.DataFrame) -> str:
    totals = {status: counts[column].sum() for status, column in FAILURE_COUNTS.items()}
    return ", ".join(f"{total:,} {status}" for status, total in totals.items() if total)


def _out_of(done: int, planned: int, noun: str, most: int | None = None) -> str:
    """As in "3 of 5 cells", or with `most` "40 to 50 of 100 replications"."""
    text = f"{done:,}" if most in (None, done) else f"{done:,} to {most:,}"
    if done < planned:
        text += f" of {planned:,}"
    return f"{text} {noun}s" if planned > 1 else f"{text} {noun}"


def extent(summary: pd.DataFrame, study: Mapping[str, Any]) -> tuple[str, bool]:
    """How many cells and replications there are, and whether that is all that the study asks for."""
    planned_cells = math.prod(map(len, study.get("grid", {}).values()))
    if summary.empty:
        return f"0 of {planned_cells:,} cells", False
    cell = cell_numbers(summary)
    done = attempts(summary).groupby([cell, summary["method"]]).max().unstack(fill_value=0).to_numpy()
    fewest, most, planned = done.min(), done.max(), study["replications"]
    text = f"{_out_of(len(done), planned_cells, 'cell')} x {_out_of(fewest, planned, 'replication', most)}"
    return text, bool(len(done) >= planned_cells and fewest >= planned)
