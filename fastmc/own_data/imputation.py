"""Multiple imputation of a user's table."""

import numbers
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from fastmc.analysis.estimates import Estimates, as_lines
from fastmc.own_data import diagnostics
from fastmc.errors import InputError, whole_number
from fastmc.methods.imputation import Mice
from fastmc.own_data.arguments import Table, known, quoted, read_frame, read_seed
from fastmc.own_data.coding import filled, fit_to_dtype
from fastmc.own_data.imputed_cells import ImputedCells, read_options
from fastmc.own_data.model import Formula, Model
from fastmc.own_data.roles import check_not_numbers, why_carried

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Imputed:
    """The data and their m imputations. Iterating gives the completed tables, one at a time."""

    def __init__(self, data: pd.DataFrame, imputed: ImputedCells, notes: list[str]) -> None:
        self._data, self._imputed, self._notes = data, imputed, notes
        self.m, self.seed, self.iterations = imputed.m, imputed.seed, imputed.iterations
        self.methods = imputed.methods

    @cached_property
    def _table(self) -> Table:
        return read_frame(self._data)

    @cached_property
    def notes(self) -> list[str]:
        """What was done beyond the options, and what to beware of."""
        return self._notes + self._imputed.notes + diagnostics.drift_notes(self._imputed.traces)

    def __len__(self) -> int:
        return self.m

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return map(self.complete, range(self.m))

    def complete(self, i: int = 0) -> pd.DataFrame:
        """A new table with the i-th imputation filled in, counting from 0."""
        i, completed = whole_number("the imputation", i, 0, self.m - 1), self._data.copy()
        for position, (name, series) in enumerate(self._table.items()):
            if name in self._imputed.cells:
                completed.isetitem(position, filled(series, self._imputed.cells[name][i]))
        return completed

    def long_parts(self) -> Iterator[pd.DataFrame]:
        """The data as `.imp` 0, then each imputation; `.id` counts the rows from 1."""
        for name in {".imp", ".id"} & self._table.keys():
            raise InputError(f"the data have a column {name!r} already; were they imputed before?")
        for i in range(self.m + 1):
            part = (self.complete(i - 1) if i else self._data).reset_index(drop=True)
            part.insert(0, ".id", part.index + 1)
            part.insert(0, ".imp", i)
            yield part

    def long(self) -> pd.DataFrame:
        """All of `long_parts` in one table, as R's `mice::as.mids` reads it."""
        return pd.concat(self.long_parts(), ignore_index=True)

    def fit(self, formula: str, family: str = "gaussian") -> Estimates:
        """Fit the formula to each completed table, and pool."""
        parsed = Formula(formula, self._table)
        table = {name: self._table[name] for name in parsed.names}
        estimates = self._imputed.fit(Model(parsed, family, table), table, "mice")
        estimates.notes += self.notes
        return estimates

    def pattern(self) -> pd.DataFrame:
        return diagnostics.missing_pattern(self._data)

    def traces(self) -> pd.DataFrame:
        """The mean and SD of each column's imputed values, by chain and iteration."""
        return diagnostics.trace_table(self._imputed.traces)

    def rhat(self) -> pd.DataFrame:
        """R-hat of those means and SDs, over the later half of the iterations."""
        return diagnostics.rhat_table(self._imputed.traces)

    def compare(self) -> pd.DataFrame:
        """The mean and SD of observed and of imputed values; for a factor, the share of each level."""
        return diagnostics.comparison(self._samples(None))

    def _samples(self, columns: Any) -> list[diagnostics.Sample]:
        return [
            diagnostics.Sample.of(n, self._table[n], self._imputed.cells[n]) for n in self._chosen(columns)
        ]

    def _chosen(self, columns: Any) -> list[str]:
        names = list(self._imputed.cells) if columns is None else known(columns, self._table)
        if unimputed := [name for name in names if name not in self._imputed.cells]:
            raise InputError(f"nothing was imputed in {quoted(unimputed)}")
        return names

    def plot_pattern(self) -> "Figure":
        from fastmc.own_data.plots import plot_pattern

        return plot_pattern(self._data)

    def plot_traces(self, columns: Any = None) -> "Figure":
        from fastmc.own_data.plots import plot_traces

        traces = self._imputed.traces
        return plot_traces({name: traces[name] for name in self._chosen(columns) if name in traces})

    def plot_imputed(self, columns: Any = None) -> "Figure":
        from fastmc.own_data.plots import plot_imputed

        return plot_imputed(self._samples(columns))

    def __repr__(self) -> str:
        title = f"{self.m} imputations of {len(self._data):,} rows"
        title += f", {self.iterations} iterations, seed {self.seed}"
        missing = {name: cells.shape[1] for name, cells in self._imputed.cells.items()}
        columns = pd.DataFrame({"missing": missing, "method": self.methods})
        return as_lines(title, columns.to_string() if missing else "Nothing was imputed.", notes=self.notes)


def _variables(table: Table, asked: list[str], carry: list[str]) -> tuple[Table, list[str]]:
    """The columns to model, and notes on those that fastmc chose to carry."""
    if both := [name for name in carry if name in asked]:
        raise InputError(f"{quoted(both)} cannot be both carried and used")
    variables, notes = {}, []
    for name, series in table.items():
        if name in carry:
            continue
        if name in asked or not (reason := why_carried(name, table)):
            variables[name] = series
            continue
        check_not_numbers(name, series)
        if series.hasnans:
            raise InputError(
                f"column {name!r} has missing values but looks like {reason}; "
                "name it in carry (--carry) to leave its holes, or in use (--use) to impute it"
            )
        notes.append(
            f"{name!r} looks like {reason}, so it predicts nothing; name it in use (--use) if it should"
        )
    if not variables:
        raise InputError("every column is carried, so there is nothing to impute")
    return variables, notes


def mice(
    data: pd.DataFrame,
    m: int = 20,
    iterations: int | None = None,
    *,
    methods: Mapping[Any, str] | None = None,
    predictors: Mapping[Any, Any] | None = None,
    donors: int = 5,
    delta: Mapping[Any, float] | None = None,
    formula: str | None = None,
    categorical: Any = (),
    carry: Any = (),
    use: Any = (),
    seed: int | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Imputed:
    """Impute every missing value m times, by chained equations.

    iterations: sweeps of each chain; by default 5, or more if closely related columns are missing together.
    methods: by column, pmm, norm, logreg, polyreg or heckman.
    predictors: by column, the columns or expressions that predict it; by default all others.
    delta: by column, a shift of its imputations (of their log-odds, if it is binary).
    formula: the analysis to come, whose terms then join the predictors.
    categorical: numeric columns whose values are labels.
    carry: columns to leave as they are, holes and all.
    use: columns to model although they look like identifiers or dates.
    seed: by default a new one, which the result records.
    """
    table, m = read_frame(data), whole_number("m", m, 1, 10_000)
    counts = {"iterations": iterations, "donors": donors}
    given = {k: int(v) if isinstance(v, numbers.Integral) else v for k, v in counts.items() if v is not None}
    options, named = read_options(
        Mice, given | {"methods": methods, "predictors": predictors, "delta": delta}, table
    )
    factors, carried = known(categorical, table), known(carry, table)
    model = None
    if formula is not None:
        parsed = Formula(formula, {name: series for name, series in table.items() if name not in carried})
        model = Model(parsed, "gaussian", {name: table[name] for name in parsed.names})
        named += parsed.names
    variables, notes = _variables(table, named + factors + known(use, table), carried)
    imputed = ImputedCells(variables, options, m, model, factors, read_seed(seed), workers, progress)
    if rounded := [name for name, cells in imputed.cells.items() if fit_to_dtype(name, table[name], cells)]:
        notes.append(
            f"imputations of {quoted(rounded)} were rounded to fit an integer type; floats keep fractions"
        )
    # Copied last, when the chains have given their memory back.
    return Imputed(data.copy(), imputed, notes)
