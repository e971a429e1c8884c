"""A run's summary on one screen."""

import functools
from collections.abc import Callable

import pandas as pd
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from fastmc.core.measure_names import (
    ABSOLUTE_BIAS,
    BENCHMARK,
    DISTANCE,
    FMI,
    IMPUTED_RMSE,
    MISCLASSIFIED,
    own_measures,
)
from fastmc.core.text import printable
from fastmc.results.measures.overview import (
    as_text,
    attempts,
    explain_marks,
    failure_totals,
    first_terms,
    fits,
    mean_times,
    scores_in,
    share_text,
    time_text,
)
from fastmc.results.measures.run import MeasuredRun
from fastmc.results.measures.slicing import (
    average,
    cell_numbers,
    factors_of,
    group_numbers,
    grouped_by,
    split_terms,
    varying,
)

MAX_ROWS = 18
NARROWEST_LABEL = 10
_SCORE_HEADINGS = {IMPUTED_RMSE: "RMSE", MISCLASSIFIED: "misclassified", DISTANCE: "distance"}

Measures = Callable[[pd.DataFrame, list[str], bool], pd.DataFrame]


def print_summary(results: MeasuredRun, console: Console | None = None, stored: bool = True) -> None:
    """Print each cell if all fit, and otherwise the means over cells of as many terms as fit.

    Terms are never averaged: they have different scales, and their Monte Carlo errors are correlated.
    """
    console = console or Console()
    summary = results.summary()
    console.print(Text(printable(f"{results.name}: {results.extent}; Monte Carlo SEs in brackets"), "bold"))
    timings, with_rows = results.timings(), {BENCHMARK, *summary["method"]}
    if idle := [label for label in timings["method"].unique() if label not in with_rows]:
        console.print(Text(printable(f"No estimates or imputed values came from {', '.join(idle)}."), "dim"))
    if summary.empty:
        return
    notes: list[str] = []
    estimated, imputed = split_terms(summary)
    if len(estimated):
        notes += _print_terms(estimated, _performance, console, cells_first=False)
    if len(imputed):
        console.print(end="\n" if len(estimated) else "")
        notes += _print_terms(imputed, functools.partial(_scores, timings), console, cells_first=True)
    counts = fits(summary)
    if failures := failure_totals(counts):
        notes.append(f"Failed fits, left out: {failures}.")
    if boundary := counts["n_boundary"].sum():
        notes.append(f"Boundary fits, kept: {boundary:,}.")
    if len(noted := results.notes()):
        methods = ", ".join(noted["method"].unique())
        notes.append(f"The report says what fastmc decided by itself in some replications of {methods}.")
    console.print(Text(printable(" ".join(dict.fromkeys(notes))), "dim"), end="\n" if notes else "")
    ending = (
        f"Every cell and measure: {results.path / 'summary.csv'}"
        if stored
        else "Add --out DIR to keep the rows."
    )
    console.print(Text(ending), soft_wrap=True)


def _print_terms(summary: pd.DataFrame, measures: Measures, console: Console, cells_first: bool) -> list[str]:
    """Print one table, and return the notes on it. With `cells_first`, terms give way before cells do."""
    terms = summary["term"].unique().tolist()
    room = max(MAX_ROWS // summary["method"].nunique(), 1)
    if cells_first:
        room = room // cell_numbers(summary).nunique() or room
    shown_terms = first_terms(terms, room)
    shown = summary[summary["term"].isin(shown_terms)]

    factors, notes = varying(summary, factors_of(summary)), []
    labels, numbers = _columns(shown, [*factors, "term", "method"], measures, pooled=False)
    needed = _width(labels, numbers.drop(columns=FMI, errors="ignore"))
    if factors and (len(shown) > MAX_ROWS or needed > console.width):
        labels, numbers = _columns(shown, ["term", "method"], measures, pooled=True)
        notes.append(f"Means over {cell_numbers(summary).nunique():,} cells.")
    if _width(labels, numbers) + len(labels.columns) + len(numbers.columns) > console.width:
        numbers = numbers.drop(columns=FMI, errors="ignore")  # it must not squeeze the others
    notes += explain_marks(numbers)
    if hidden := [str(term) for term in terms if term not in shown_terms]:
        notes.append(f"Not shown: {', '.join(hidden) if len(hidden) <= 3 else f'{len(hidden)} more terms'}.")
    console.print(_table(labels, numbers, console.width), crop=False)
    return notes


def _performance(summary: pd.DataFrame, by: list[str], pooled: bool) -> pd.DataFrame:
    headings = {ABSOLUTE_BIAS: "|bias|"} if pooled else {"bias": "bias"}
    headings |= {"arb": "ARB", "emp_se": "emp. SE", "coverage": "coverage"}
    if FMI in own_measures(summary.columns) and summary[FMI].notna().any():
        headings[FMI] = FMI
    return pd.DataFrame({title: as_text(average(summary, name, by)) for name, title in headings.items()})


def _scores(timings: pd.DataFrame, summary: pd.DataFrame, by: list[str], pooled: bool) -> pd.DataFrame:
    groups = pd.MultiIndex.from_frame(summary[by].drop_duplicates())
    text = {_SCORE_HEADINGS[name]: list(as_text(average(summary, name, by))) for name in scores_in(summary)}
    return pd.DataFrame(text | {"ms": list(map(time_text, mean_times(summary, timings, by)))}, groups)


def _columns(
    summary: pd.DataFrame, by: list[str], measures: Measures, pooled: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table's text: the labels, and the numbers beside them."""
    summary = grouped_by(summary, by[:-1])
    numbers = measures(summary, by, pooled)
    group = group_numbers(summary, by)
    failed, tried = summary["n_failed"].groupby(group).sum(), attempts(summary).groupby(group).sum()
    numbers["failed"] = list(map(share_text, failed, tried) if pooled else map(str, failed))
    labels = numbers.index.to_frame(index=False).map(lambda label: printable(str(label)))
    repeated = group_numbers(labels, by[:-1]).duplicated()
    labels.loc[repeated, by[:-1]] = ""
    return labels, numbers


def _widths(text: pd.DataFrame) -> pd.Series:
    """Each column's width, with the space after it."""
    return pd.Series({name: max(map(cell_len, [name, *text[name]])) + 1 for name in text})


def _width(*parts: pd.DataFrame) -> int:
    return sum(int(_widths(part).sum()) for part in parts)


def _table(labels: pd.DataFrame, numbers: pd.DataFrame, screen: int) -> Table:
    """Long labels wrap; a number is never cut short, even if the line then overruns the screen."""
    for loose, tight in ((r"\(0\.", "(."), (r"\b0\.", "."), (" ", "")):
        if _width(labels, numbers) - 1 > screen:
            numbers = numbers.replace(loose, tight, regex=True)
    label_widths, number_widths = _widths(labels) - 1, _widths(numbers) - 1
    gaps = len(label_widths) + len(number_widths) - 1
    while label_widths.sum() + number_widths.sum() + gaps > screen and label_widths.max() > NARROWEST_LABEL:
        label_widths[label_widths.idxmax()] -= 1
    filled = int(label_widths.sum() + number_widths.sum())
    gap = 2 if filled + 2 * gaps <= screen else 1
    table = Table(
        *(
            Column(Text(printable(name)), width=width, overflow="fold")
            for name, width in label_widths.items()
        ),
        *(Column(name, width=width, justify="right") for name, width in number_widths.items()),
        box=None,
        padding=(0, gap, 0, 0),
        pad_edge=False,
        width=filled + gap * gaps,
    )
    for label_row, number_row in zip(labels.to_numpy(), numbers.to_numpy(), strict=True):
        table.add_row(*map(Text, label_row), *map(Text, number_row))
    return table
