"""A user's table with its imputations."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fastmc.analysis.estimates import Estimates, as_lines
from fastmc.analysis.fits import CONFIDENCE, read_level
from fastmc.analysis.identification import withhold_unidentified
from fastmc.analysis.imputations import Imputations
from fastmc.analysis.regression import Regression, default_family, find_family
from fastmc.analysis.returned import pool_returned, read_returned, require_terms
from fastmc.analysis.sampling import Sampling
from fastmc.core.functions import name_of
from fastmc.core.notebook import as_html
from fastmc.core.options import listed
from fastmc.core.text import quoted
from fastmc.errors import InputError, read_path, whole_number
from fastmc.files.labels import labels_of
from fastmc.methods.mi.caveats import caveats, supports
from fastmc.methods.mi.chain_run import ChainImputations
from fastmc.methods.mi.mixing import mixing_notes
from fastmc.own_data import diagnostics
from fastmc.own_data.arguments import Table, known, naming_options, read_frame
from fastmc.own_data.filling import filled
from fastmc.own_data.fitting import define_columns, regression_result
from fastmc.own_data.formula import Formula
from fastmc.own_data.long_data import Layout
from fastmc.own_data.replication import Replication
from fastmc.own_data.roles import why_carried, with_categories
from fastmc_kernels import BOUNDARY, Family
from fastmc_kernels.compiler.jit import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_IMPUTED_AGAIN = (
    "the imputations did not suit this formula, so the data were imputed again for it, with the same options "
    "and seed; give mice the formula to keep such imputations"
)


def by_column(drawn: Imputations) -> dict[str, Floats]:
    """The (m, holes) imputations of each incomplete column of one table, as views."""
    holes = [len(left) - np.count_nonzero(left) for left in drawn.left[0]]
    parts = zip(drawn.batch.columns, holes, np.cumsum(holes), strict=True)
    return {column.name: drawn.values[0, :, end - size : end] for column, size, end in parts if size}


class Imputed:
    """What `mice` returns: the data and their m imputations. Iterating gives the completed tables.

    Attributes:
        m: The number of imputations.
        seed: The one that repeats them.
        iterations: The sweeps of each chain.
        methods: Each imputed column's imputer.

    Examples:
        >>> import fastmc, pandas as pd
        >>> data = pd.DataFrame({"x": range(2, 10), "y": [2.1, 2.8, None, 5.2, 5.9, None, 8.1, 8.9]})
        >>> imputed = fastmc.mice(data, m=2, seed=1)
        >>> imputed.methods, imputed.long().shape
        ({'y': 'lrd'}, (24, 4))
        >>> imputed.write("imputed.sav")
        ['In SPSS, open it and run: SPLIT FILE LAYERED BY Imputation_.']
    """

    layout = Layout()  # of the table that was given, which was imputed with a row for each patient

    def __init__(
        self,
        data: pd.DataFrame,
        categorical: list[str],
        drawn: ChainImputations,
        seed: int,
        notes: list[str],
        impute: Callable[[pd.DataFrame, str, Family, Sampling], "Imputed"],
        carried: list[str],
    ) -> None:
        """`impute(data, formula, family, sampling)` does so again, with the same options and seed."""
        self._impute, self._carried, self._blank = impute, carried, drawn.blank
        assert drawn.model is not None
        self._data, self._categorical, self._notes = data, categorical, notes
        self._columns, self._model = drawn.batch.columns, drawn.model
        self._traces, self._is_exact = drawn.traces, drawn.is_exact
        self._all_values, self._values = drawn.values, by_column(drawn)
        self.m, self.seed, self.iterations = drawn.m, seed, drawn.iterations
        self.methods = {name: drawn.methods[name] for name in self._values}

    @cached_property
    def _table(self) -> Table:
        """The columns as they were modelled."""
        return with_categories(read_frame(self._data), self._categorical)

    @cached_property
    def notes(self) -> list[str]:
        """What was done beyond the options, and what to beware of."""
        return [*self.layout.notes, *self._notes, *([] if self._is_exact else mixing_notes(self._traces))]

    def __len__(self) -> int:
        return self.m

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return map(self.complete, range(self.m))

    def complete(self, i: int = 0) -> pd.DataFrame:
        """Make a new table with one imputation filled in.

        Args:
            i: Which, counting from 0.
        """
        i, completed = whole_number("the imputation", i, 0, self.m - 1), self._data.copy()
        for position, (name, series) in enumerate(self._table.items()):
            if name in self._values:
                completed.isetitem(
                    position, filled(self._data.iloc[:, position], series, self._values[name][i])
                )
        return self.layout.as_given(completed)

    def long_parts(self) -> Iterator[pd.DataFrame]:
        """The data as `.imp` 0, then each imputation; `.id` counts the rows from 1."""
        if taken := {".imp", ".id"} & self._table.keys():
            raise InputError(f"the data have a column {max(taken)!r} already; were they imputed before?")
        for i in range(self.m + 1):
            part = (self.complete(i - 1) if i else self.layout.as_given(self._data)).reset_index(drop=True)
            part.insert(0, ".id", part.index + 1)
            part.insert(0, ".imp", i)
            yield part

    def long(self) -> pd.DataFrame:
        """All of `long_parts` in one table, as R's `mice::as.mids` reads it."""
        return pd.concat(self.long_parts(), ignore_index=True)

    def write(self, path: str | Path) -> list[str]:
        """Write the data and every imputation to one file, in the layout that its suffix calls for.

        Variable and value labels are kept if the table came from `fastmc.read_table`.

        Args:
            path: A .dta file for Stata's `mi import flong`, or a .sav file with SPSS's `Imputation_`.
                A .csv, .tsv or .parquet file gets the table of `long`.

        Returns:
            What to run in Stata or SPSS, and what was changed to suit it.
        """
        from fastmc.files.package_writing import write_stacked
        from fastmc.files.packages import PACKAGES
        from fastmc.files.writing import SUFFIXES, check_writable, write_table

        path = read_path("path", path).expanduser()
        check_writable(path, [*SUFFIXES, *PACKAGES])
        if path.suffix.lower() not in PACKAGES:
            write_table(self.long_parts(), path)
            return []
        given = read_frame(self.layout.as_given(self._data))
        factors = [
            name
            for name in given
            if name in self._values or not (name in self._carried or why_carried(name, given))
        ]
        return write_stacked(self.long(), path, PACKAGES[path.suffix.lower()], labels_of(self._data), factors)

    @naming_options
    def fit(
        self,
        formula: str | Callable[[pd.DataFrame], Any],
        family: str | Family | None = None,
        terms: Any = None,
        *,
        weights: Any = None,
        se: str | None = None,
        cluster: Any = None,
        level: float = CONFIDENCE,
    ) -> Estimates:
        """Fit a formula, or apply a function, to each completed table, and pool.

        A formula that the imputations cannot support is fitted to new ones, unless `compatible` was False.

        Args:
            formula: A formula; or a function of a table that returns a statsmodels result, a fastmc fit, or
                a table of `estimate` and `se` by term.
            family: As in `fastmc.fit`.
            terms: Those of a function's terms to keep; by default all.
            weights: As in `fastmc.fit`.
            se: As in `fastmc.fit`.
            cluster: As in `fastmc.fit`.
            level: That of the confidence intervals.
        """
        if self.m < 2:
            raise InputError("pooling needs at least two imputations; raise m")
        sampling, level = Sampling.given(weights, se, cluster), read_level(level)
        if callable(formula):
            if family is not None or sampling != Sampling.given(None, None, None):
                raise InputError(
                    "a function fits its own model, so it takes no family, weights, se or cluster"
                )
            estimates = self._fit_function(formula, terms, level)
        else:
            if terms is not None:
                raise InputError("terms goes with a function; a formula names its own")
            formula = self.layout.formula(formula)
            estimates = self._fit_formula(
                formula, find_family(family or default_family(formula)), sampling, level
            )
        estimates.title += f", mice, {self.m} imputations, seed {self.seed}"
        estimates.seed, estimates.notes = self.seed, list(dict.fromkeys(estimates.notes))
        return estimates

    def _fit_function(self, function: Callable[[pd.DataFrame], Any], terms: Any, level: float) -> Estimates:
        results = [read_returned(function(table)) for table in self]
        every_term = list(dict.fromkeys(term for result in results for term in result.terms))
        wanted = every_term if terms is None else listed(terms)
        for result in results:
            require_terms(result, wanted, every=True)
        fits = pool_returned(results, wanted, len(self._data))
        failed = [term for term, status in zip(wanted, fits.statuses[0], strict=True) if status > BOUNDARY]
        notes = (
            [f"{quoted(failed)} failed in some imputations, and a subset is never pooled"] if failed else []
        )
        return Estimates.of(fits, wanted, name_of(function), len(self._data), notes + self.notes, level)

    def _fit_formula(
        self, text: str, family: Family, sampling: Sampling, level: float, may_impute: bool = True
    ) -> Estimates:
        formula = Formula(text, self._table, sampling=sampling)
        replication = Replication({name: self._table[name] for name in formula.names}, formula, family)
        analysis, own = replication.analysis, {column.name: column for column in replication.batch.columns}
        imputed = {column.name for column in self._columns}
        columns = [own.get(column.name, column) for column in self._columns]
        columns += [column for name, column in own.items() if name not in imputed]
        imputations, as_imputed = (
            self._imputations_for(replication),
            Regression(formula.text, family, columns, sampling=sampling),
        )
        may_impute = may_impute and set(formula.names).isdisjoint(self._carried)
        if may_impute and not supports(self._model, as_imputed, columns):
            again = self._impute(self._data, formula.text, family, sampling)
            estimates = again._fit_formula(text, family, sampling, level, may_impute=False)
            estimates.notes.insert(0, _IMPUTED_AGAIN)
            return estimates
        define_columns(replication, self._model.choices.knowledge, self._columns)
        fits = analysis.fit_imputed(imputations)
        withhold_unidentified(analysis, replication.batch, fits)
        notes = [*replication.notes, *replication.explain(fits), *caveats(self._model, as_imputed, columns)]
        notes += [*replication.hints, *self.notes]
        return regression_result(fits, replication, f"{text}: {family.name}", len(self._data), notes, level)

    def _imputations_for(self, replication: Replication) -> Imputations:
        batch, names = replication.batch, []
        for j in sorted(replication.setting.incomplete):
            name = batch.columns[j].name
            if name not in self._values:
                raise InputError(f"column {name!r} was carried, so it still has missing values")
            is_factor = j in replication.analysis.predictors.factors and len(batch.columns[j].labels) > 2
            if is_factor and not np.isin(self._values[name], batch.columns[j].stored).all():
                raise InputError(f"{name!r} is a factor here, but was imputed with other values too")
            names.append(name)
        if names == list(self._values):  # no copy of what may be most of the memory in use
            values = self._all_values
        else:
            values = np.concatenate([np.empty((self.m, 0)), *(self._values[name] for name in names)], axis=1)[
                None
            ]
        blank = {self._columns[j].name for j in self._blank}
        own = frozenset(j for j, column in enumerate(batch.columns) if column.name in blank)
        return Imputations(batch, batch.observed, values, np.zeros(1, np.int64), blank=own)

    def pattern(self) -> pd.DataFrame:
        """Count the patterns of missing values, as `missing_pattern` does."""
        return diagnostics.missing_pattern(self._data)

    def traces(self) -> pd.DataFrame:
        """The mean and SD of each column's imputed values, by chain and iteration."""
        return diagnostics.trace_table(self._traces)

    def rhat(self) -> pd.DataFrame:
        """R-hat of those means and SDs, over the later half of the iterations.

        It is 1 if only one column is incomplete, since each chain is then a single exact draw.
        """
        if self.m < 2 or self.iterations < 3:
            raise InputError("R-hat compares at least two chains of at least three iterations")
        return diagnostics.rhat_table(self._traces, self._is_exact)

    def compare(self) -> pd.DataFrame:
        """The mean and SD of observed and of imputed values; for a factor, the share of each level."""
        return diagnostics.comparison(self._samples(None))

    def _samples(self, columns: Any) -> list[diagnostics.Sample]:
        return [diagnostics.Sample.of(n, self._table[n], self._values[n]) for n in self._chosen(columns)]

    def _chosen(self, columns: Any) -> list[str]:
        names = list(self._values) if columns is None else known(columns, self._table)
        if unimputed := [name for name in names if name not in self._values]:
            raise InputError(f"nothing was imputed in {quoted(unimputed)}")
        return names

    def plot_pattern(self) -> "Figure":
        """Draw the commonest patterns of missing values."""
        from fastmc.own_data.plots import plot_pattern

        return plot_pattern(self._data)

    def plot_traces(self, columns: Any = None) -> "Figure":
        """Draw each chain's mean and SD of the imputed values against the iteration.

        Args:
            columns: By default all that were imputed.
        """
        from fastmc.own_data.plots import plot_traces

        return plot_traces(
            {name: self._traces[name] for name in self._chosen(columns) if name in self._traces}
        )

    def plot_imputed(self, columns: Any = None) -> "Figure":
        """Draw the distribution of the imputed values beside that of the observed ones.

        Args:
            columns: By default all that were imputed.
        """
        from fastmc.own_data.plots import plot_imputed

        return plot_imputed(self._samples(columns))

    def _overview(self) -> tuple[str, pd.DataFrame | str]:
        title = f"{self.m} imputations of {len(self._data):,} rows"
        title += f", {self.iterations} iterations, seed {self.seed}"
        # A question that does not apply is not missing.
        missing = {
            name: np.count_nonzero(~np.isnan(values).all(axis=0)) for name, values in self._values.items()
        }
        columns = pd.DataFrame({"missing": missing, "method": self.methods})
        return title, columns if missing else "Nothing was imputed."

    def _repr_html_(self) -> str:
        return as_html(*self._overview(), notes=self.notes)

    def __repr__(self) -> str:
        title, columns = self._overview()
        return as_lines(title, columns if isinstance(columns, str) else columns.to_string(), notes=self.notes)
