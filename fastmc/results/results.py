"""A stored run's estimates, summaries, plots and report."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fastmc.errors import unknown
from fastmc.files.writing import write_csv
from fastmc.results.measures.columns import factor_column
from fastmc.results.measures.overview import extent
from fastmc.results.measures.slicing import Names, Where, defined, resolve, select
from fastmc.results.measures.summary import summarize_cells
from fastmc.results.source import StoredRun

# Matplotlib, SciPy and Jinja are slow to load, so the methods that need them import them.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fastmc.results.plots.charts import Chart


class Results:
    """What `fastmc.run` and `fastmc.open_run` return.

    Wherever it appears, `where` maps a factor, `method` or `term` to a level or a list of levels.
    """

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self._summaries: dict[tuple[str, bool], pd.DataFrame] = {}
        self.path: Path = run.path
        self.record = run.record
        study = self.record["study"]
        self.name: str = study.get("name") or self.path.name
        self.factors: list[str] = list(study.get("grid", {}))
        self.methods: list[str] = list(study["methods"])

    def __repr__(self) -> str:
        return f"<Results of {self.name} in {self.path}: {self.extent}; {', '.join(self.methods)}>"

    @property
    def extent(self) -> str:
        """The cells and replications that are there, and those planned if they are more."""
        return extent(self.summary(), self.record["study"])[0]

    def cells(self, where: Where = None) -> Iterator[pd.DataFrame]:
        """The estimates one cell at a time, for runs too large to hold at once."""
        wanted = resolve(self.summary(), where) if where else {}
        source = {factor_column(factor): factor for factor in self.factors}
        for rows in self._run.cells():
            for column, levels in wanted.items():
                rows = rows[rows[source.get(column, column)].isin(levels)]
            if len(rows):
                yield _without_categories(rows)

    def estimates(self, where: Where = None) -> pd.DataFrame:
        """One row per cell, replication, method and term."""
        parts = list(self.cells(where))
        if not parts:
            values = ["estimate", "se", "df", "lower", "upper", "truth", "status"]
            return pd.DataFrame(columns=[*self.factors, "replication", "method", "term", *values])
        return pd.concat(parts, ignore_index=True)

    def summary(self, reference: str | None = None, complete_only: bool = False) -> pd.DataFrame:
        """One row per cell, method and term, with every measure beside its Monte Carlo SE.

        `rel_precision` is against `reference`: by default `listwise`, or else the first method.
        `complete_only` keeps, for each term, the replications in which every method succeeded.
        """
        if reference is None:
            reference = "listwise" if "listwise" in self.methods else self.methods[0]
        if reference not in self.methods:
            raise unknown("method", reference, self.methods)
        if (reference, complete_only) not in self._summaries:
            self._summaries[reference, complete_only] = summarize_cells(
                self._run.cells(), self.factors, reference, complete_only, self.record.get("sample_truth", ())
            )
        return self._summaries[reference, complete_only].copy()

    def timings(self) -> pd.DataFrame:
        """The time that each method took in each cell."""
        timings = _without_categories(self._run.timings())
        replications = timings["replications"].where(timings["replications"] > 0)
        return timings.assign(ms_per_replication=1000 * timings["seconds"] / replications)

    def anova(self, measure: str, where: Where = None, order: int | None = None) -> pd.DataFrame:
        """Type II ANOVA of a measure on method and the factors, largest effect first.

        Each cell and method gives one value, the mean over the terms. `full` is left out unless `where`
        names it. Interactions go up to `order`: by default 2, or 1 if that would leave no residual.
        The last row, the residual, is the error term. `.attrs["note"]` says all this for a caption.
        """
        from fastmc.results.measures.anova import anova

        return anova(self.summary(), measure, where, order)

    def plot(
        self, measure: str, x: str | None = None, row: Names = None, col: Names = None, where: Where = None
    ) -> "Figure":
        """A measure against the factor `x`, by method, in panels by `row` and `col`; the rest is averaged."""
        return self._chart(measure, where).lines(x, row, col)

    def plot_lollipop(
        self, measure: str, row: Names = None, col: Names = None, where: Where = None
    ) -> "Figure":
        """Each method's distance from the ideal value, in panels by `row` and `col`."""
        return self._chart(measure, where).lollipop(row, col)

    def plot_nested_loop(self, measure: str, where: Where = None) -> "Figure":
        """Every cell in grid order, with the factors' levels drawn beneath."""
        return self._chart(measure, where).nested_loop()

    def plot_heatmap(self, measure: str, x: Names = None, y: Names = None, where: Where = None) -> "Figure":
        """A tile for each combination of the factors `x` and `y`, in a panel per method and term."""
        return self._chart(measure, where).heatmap(x, y)

    def plot_time(self, measure: str = "rmse", where: Where = None) -> "Figure":
        """Accuracy against time per replication, both averaged over cells."""
        timings = self.timings().rename(columns={factor: factor_column(factor) for factor in self.factors})
        return self._chart(measure, where).against_time(timings)

    def plot_zipper(self, where: Where = None) -> "Figure":
        """Each replication's interval, for the few cells and terms that `where` picks."""
        from fastmc.results.plots.panels import method_styles
        from fastmc.results.plots.zipper import zipper

        chosen = defined(select(self.summary(), where), "coverage")
        cells = self.cells({**(where or {}), "term": chosen["term"].unique().tolist()})
        return zipper(chosen, cells, method_styles(self.methods))

    def _chart(self, measure: str, where: Where) -> "Chart":
        from fastmc.results.plots.charts import Chart
        from fastmc.results.plots.panels import method_styles

        return Chart(self.summary(), method_styles(self.methods), measure, where)

    def report(self, path: str | Path | None = None) -> Path:
        """Write a self-contained HTML page; by default report.html in the run directory."""
        from fastmc.results.report.export import write_text
        from fastmc.results.report.page import render_report

        path = self.path / "report.html" if path is None else Path(path)
        write_text(render_report(self), path)
        return path

    def export(self, directory: str | Path | None = None, format: str = "csv") -> list[Path]:
        """Write the report's tables as `csv`, `markdown` or `latex`; by default in the run's tables/."""
        from fastmc.results.report.export import write_tables
        from fastmc.results.report.tables import paper_tables

        return write_tables(paper_tables(self), Path(directory or self.path / "tables"), format)

    def write_summary(self) -> Path:
        """Write summary.csv in the run directory."""
        path = self.path / "summary.csv"
        write_csv(self.summary(), path)
        return path


def _without_categories(table: pd.DataFrame) -> pd.DataFrame:
    """Categoricals keep unused levels and refuse new ones, which surprises people who filter and relabel."""
    return table.astype({name: table[name].cat.categories.dtype for name in table.select_dtypes("category")})
