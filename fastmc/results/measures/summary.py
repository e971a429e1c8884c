"""From a long table of estimates to one row of performance measures per cell, method and term."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastmc.core.heap import keep_freed_arrays
from fastmc.core.measure_names import (
    FAILURE_COUNTS,
    MEASURES,
    STATUSES,
    SUMMARY_COLUMNS,
    TRUTH_SE,
    factor_column,
    is_imputed_term,
)
from fastmc.results.measures.performance import from_the_truth, moments, performance
from fastmc.results.measures.replications import (
    NO_ROW,
    UNSCORED,
    Replications,
    arrange,
    in_pieces,
)

_VALUES_AT_ONCE = 100_000

Columns = dict[str, np.ndarray]


def summarize_cells(
    cells: Iterable[pd.DataFrame],
    factors: Sequence[str],
    reference: str | None,
    complete_only: Sequence[bool],
    sample_terms: Collection[str] | None,
    level: float = 0.95,
    own_measures: Sequence[str] = (),
) -> list[pd.DataFrame]:
    """A summary for each choice of `complete_only`. Cells arrive one at a time, so that memory stays flat."""
    keep_freed_arrays()
    levels, parts = [], [list[Columns]() for _ in complete_only]
    for rows in cells:
        levels.append([rows[factor].iloc[0] for factor in factors])
        pieces = [
            _summarize_each(arrange(piece, level, own_measures), reference, complete_only, sample_terms)
            for piece in in_pieces(rows)
        ]
        for own, of_choice in zip(parts, zip(*pieces, strict=True), strict=True):
            own.append(_by_method(of_choice, rows))
        del rows  # before the next cell is read
    return [_table(own, factors, levels, own_measures) for own in parts]


def _table(
    parts: Sequence[Columns], factors: Sequence[str], levels: list[list[Any]], own_measures: Sequence[str]
) -> pd.DataFrame:
    factor_columns = [factor_column(factor) for factor in factors]
    names = [*SUMMARY_COLUMNS, *(name for own in own_measures for name in (own, f"{own}_mcse", f"n_{own}"))]
    if not parts:
        return pd.DataFrame(columns=[*factor_columns, *names])
    cell_of_row = np.repeat(np.arange(len(parts)), [len(part["term"]) for part in parts])
    grid = pd.DataFrame(levels, columns=factor_columns).iloc[cell_of_row].reset_index(drop=True)
    measures = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in names})
    return pd.concat([grid, measures.infer_objects()], axis=1)


def _joined(parts: Sequence[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _by_method(pieces: Sequence[Columns], rows: pd.DataFrame) -> Columns:
    """The summaries of a cell's terms, with the methods in the order of its rows."""
    columns = _joined(pieces)
    if len(pieces) == 1:
        return columns
    methods = list(rows["method"].unique())
    order = np.argsort([methods.index(method) for method in columns["method"]], kind="stable")
    return {name: column[order] for name, column in columns.items()}


def _performance(cell: Replications, used: np.ndarray, reference: str | None) -> Columns:
    """A few methods at a time, since the measures take many times the memory of their input."""
    baseline = np.full(1, np.nan)
    if reference in cell.methods:
        position = cell.methods.index(reference)
        baseline = np.where(used[position], cell.estimate[position], np.nan)
    at_once, parts = max(_VALUES_AT_ONCE // used[0].size, 1), []
    for first in range(0, len(cell.methods), at_once):
        some = slice(first, first + at_once)
        values = [array[some] for array in (cell.estimate, cell.se, cell.lower, cell.upper)]
        if (used[some] == np.isnan(cell.estimate[some])).any():
            values = [np.where(used[some], array, np.nan) for array in values]
        estimate, se, lower, upper = values
        parts.append(performance(estimate, se, lower, upper, cell.truth[some], baseline))
    return _joined(parts)


def _summarize_each(
    cell: Replications,
    reference: str | None,
    complete_only: Sequence[bool],
    sample_terms: Collection[str] | None,
) -> list[Columns]:
    if not np.isnan(cell.estimate).any():  # then every replication is complete
        return [_summarize_terms(cell, reference, False, sample_terms)] * len(complete_only)
    return [_summarize_terms(cell, reference, choice, sample_terms) for choice in complete_only]


def _summarize_terms(
    cell: Replications, reference: str | None, complete_only: bool, sample_terms: Collection[str] | None
) -> Columns:
    reported = (cell.status != NO_ROW).any(-1)
    used = usable = ~np.isnan(cell.estimate)
    if complete_only:
        used = usable & (usable | ~reported[..., None]).all(0)
    columns = _performance(cell, used, reference)
    columns[TRUTH_SE] = np.broadcast_to(cell.truth_se, reported.shape)
    if cell.truth_se.any():
        for name, part in from_the_truth(columns).items():
            columns[f"{name}_mcse"] = np.hypot(columns[f"{name}_mcse"], part)
    if any(imputed := list(map(is_imputed_term, cell.terms))):  # their estimates are errors, of no estimand
        for name in (*MEASURES, *(f"{measure}_mcse" for measure in MEASURES)):
            columns[name] = np.where(imputed, np.nan, columns[name])

    for name, own in cell.own.items():
        with np.errstate(all="ignore"):
            mean = moments(np.where(used, own, np.nan) if complete_only else own)
            columns |= {name: mean.mean, f"{name}_mcse": mean.mcse, f"n_{name}": mean.n}

    if sample_terms is None:
        highest, lowest = np.fmax.reduce(cell.truth, -1), np.fmin.reduce(cell.truth, -1)
        own_truth = highest - lowest > 1e-12 * np.abs(highest)
    else:
        own_truth = np.array([term in sample_terms for term in cell.terms])
    for name in ("coverage", "coverage_mcse"):
        columns[name] = np.where(own_truth, np.nan, columns[name])

    failures = {name: (cell.status == STATUSES.index(word)).sum(-1) for word, name in FAILURE_COUNTS.items()}
    columns |= failures | {
        "n_failed": np.sum(list(failures.values()), axis=0),
        "n_boundary": (used & (cell.status == STATUSES.index("boundary"))).sum(-1),
        "n_excluded": ((usable & ~used) | (cell.status == UNSCORED)).sum(-1),
    }
    method, term = np.nonzero(reported)
    labels = {"method": np.array(cell.methods, object)[method], "term": np.array(cell.terms, object)[term]}
    return labels | {name: column[reported] for name, column in columns.items()}
