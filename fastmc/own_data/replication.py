"""A user's table as one replication: the columns, arrays and setting that a study would hand to a method."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from fastmc.analysis.fits import Fits
from fastmc.analysis.mixed import CAUSES
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.frames import (
    count_observed,
    describe,
    holds_numbers,
    is_time,
    to_batch,
    with_numbers_as_labels,
)
from fastmc.core.progress import showing_progress
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.formulas.syntax import names_in
from fastmc.methods.execution import TableExecution
from fastmc.methods.method import Setting
from fastmc.methods.mi.compatibility import FEW_VALUES
from fastmc.own_data.arguments import Table, read_seed
from fastmc.own_data.checks import check_finite, check_signs, lack_of_rows, notes_on
from fastmc.own_data.formula import Formula
from fastmc.own_data.hints import hints
from fastmc.own_data.roles import check_not_numbers
from fastmc_kernels import NOT_CONVERGED, SEPARATED, SINGULAR, TOO_FEW_ROWS, Family
from fastmc_kernels.compatible.margins import is_pile

_LARGEST = 1e150  # whose square is still finite
_MOST_CAUSES = 20
_UNBOUNDED = (
    "the likelihood has no maximum, as when a group has no events or only one outcome; merge or remove it"
)
_FAILURES = {
    SEPARATED: "the predictors separate the outcome, so no finite estimate exists; the method firth has one",
    NOT_CONVERGED: "the fit did not converge; try a smaller model",
    SINGULAR: "some terms are constant or collinear in the rows used; remove one of them",
    TOO_FEW_ROWS: "there are too few observed rows for this model, or no missing outcome to model",
}


def _first_values(series: pd.Series, rows: int) -> int:
    """How many numbers the first rows show. That settles most columns without a full pass."""
    head = np.asarray(series.array[:rows])
    return len(set(head[~pd.isna(head)].tolist()))


def _has_two_values(series: pd.Series) -> bool:
    return _first_values(series, 20) <= 2 and series.nunique() == 2


def _has_few_values(series: pd.Series) -> bool:
    """Whether it is a short scale, with cases enough at both ends to show that nothing lies beyond them."""
    if not holds_numbers(series) or _first_values(series, 100) > FEW_VALUES or not series.hasnans:
        return False
    counts = series.value_counts().sort_index().tolist()
    ends = (counts[:2], counts[:-3:-1])
    return 2 <= len(counts) <= FEW_VALUES and all(is_pile(end[0], end[1], sum(counts)) for end in ends)


def _describe(name: str, series: pd.Series, is_factor: bool, may_be_binary: bool) -> Column:
    column = describe(name, series, used_only=True)
    if not holds_numbers(series) or (column.labels and not is_factor):
        return column
    if is_factor or (may_be_binary and _has_two_values(series)):
        return with_numbers_as_labels(column, series)
    return column


def _labels_of_outcome(formula: Formula, family: Family, table: Table) -> set[str]:
    """The outcome's columns whose numbers are grades, or causes of an event."""
    if family.has_levels:
        return set(formula.outcomes)
    if not (family.has_event and formula.left.kind == "call"):
        return set()
    return {name for name in names_in(formula.left.parts[-1]) if 2 < table[name].nunique() <= _MOST_CAUSES}


class Replication:
    """`keep` marks the rows to use, which decide the levels of the formula's factors.

    `factors` are numeric columns whose values may serve as labels, and `named` those of which it matters
    whether they have just two values.
    """

    def __init__(
        self,
        table: Table,
        formula: Formula | None,
        family: Family,
        keep: np.ndarray | None = None,
        factors: Collection[str] = (),
        named: Collection[str] = (),
    ) -> None:
        self._table, self._formula, self.notes = table, formula, list(formula.notes if formula else ())
        self._rows = table if keep is None else {name: series[keep] for name, series in table.items()}
        self._factors: set[str | None] = {*factors, *(formula.factors if formula else ())}
        self._named = {*named, *(formula.outcomes if formula else ())}
        self._graded = set(formula.outcomes if formula and family.has_levels else ())
        if formula:
            self._factors |= _labels_of_outcome(formula, family, table) | {
                formula.sampling.cluster,
                formula.grouping,
            }
        self.changed_baseline = False
        columns = tuple(map(self._column, table))
        self.batch: Batch = to_batch(self._rows, columns)
        analyses = (self._regression(formula, family),) if formula else ()
        incomplete = frozenset(np.flatnonzero(~self.batch.observed[0].all(axis=1)).tolist())
        self.setting = Setting(columns, incomplete, analyses, self.batch.values.shape[2])
        values = self.batch.values[0]
        self._low = np.fmin.reduce(values, axis=1, initial=np.inf)
        self._high = np.fmax.reduce(values, axis=1, initial=-np.inf)
        if len(vast := np.flatnonzero(np.fmax(self._high, -self._low) > _LARGEST)):
            raise InputError(
                f"column {columns[vast[0]].name!r} holds a value beyond {_LARGEST:g}; drop it or carry it"
            )
        self.hints = [
            hint
            for column, own, *extremes in zip(columns, values, self._low, self._high, strict=True)
            for hint in hints(column, own, (extremes[0], extremes[1]))
        ]

    def _column(self, name: str) -> Column:
        series, is_factor = self._table[name], name in self._factors
        if not count_observed(series):
            raise InputError(f"column {name!r} has no observed value; drop it or carry it")
        if not is_factor:
            check_not_numbers(name, series)
        column = _describe(name, series, is_factor, name in self._named)
        if self._formula is None or name not in self._formula.names:
            return column
        if name in self._formula.predictors and not column.labels and _has_few_values(series):
            return with_numbers_as_labels(column, series)
        if is_time(series):
            self.notes.append(
                f"{name!r} is counted in days{' from 1970' if series.dtype.kind == 'M' else ''}"
            )
        elif (column.coded or is_factor) and self._has_own_levels(name, self._formula):
            everywhere, column = column, _describe(name, self._rows[name], is_factor, False)
            if gone := [label for label in everywhere.labels if label not in column.labels]:
                self.notes.append(f"no row that was used has {name} = {quoted(gone)}")
            declared = series.cat.categories if series.dtype == "category" else everywhere.labels
            self.changed_baseline |= bool(declared[0] != column.labels[0])
            if len(column.labels) == 1:
                self.notes.append(f"{name!r} has a single level, so its effect cannot be estimated")
        return column

    def _has_own_levels(self, name: str, formula: Formula) -> bool:
        """Whether the rows that are used decide a factor's levels."""
        is_term = name not in formula.outcomes and name not in (formula.sampling.cluster, formula.grouping)
        return (is_term or name in self._graded) and bool(self._rows[name].count())

    def _regression(self, formula: Formula, family: Family) -> Regression:
        analysis = Regression(formula.text, family, self.batch.columns, sampling=formula.sampling)
        check_signs(analysis, self.batch)
        self.notes += notes_on(analysis, self.batch)
        return analysis

    @property
    def analysis(self) -> Regression:
        return self.setting.regressions[0]

    @property
    def constant(self) -> list[str]:
        return [self.batch.columns[j].name for j in np.flatnonzero(self._low == self._high)]

    def explain(self, fits: Fits) -> list[str]:
        """Why a fit failed. A term that is not a number is the user's to correct, so it is an error."""
        status = int(fits.status[0])
        if status == SINGULAR:
            self.check_finite()
        if fits.details(0).explains_failure or set(fits.notes.get(0, ())) & set(CAUSES.values()):
            return []
        if status == TOO_FEW_ROWS and (cause := lack_of_rows(self.analysis, self.batch)):
            return [cause]
        if status == SEPARATED and not self.analysis.has_binary_outcome:
            return [_UNBOUNDED]
        return [_FAILURES[status]] if status in _FAILURES else []

    def check_finite(self) -> None:
        for analysis in self.setting.regressions:
            check_finite(analysis, self.batch)


@contextmanager
def executing(label: str, seed: int | None, workers: int | None, progress: bool) -> Iterator[TableExecution]:
    with showing_progress(label, progress) as bar:
        yield TableExecution(read_seed(seed), workers, bar)
