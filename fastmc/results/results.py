"""A stored run's estimates, summaries, plots and report."""

import math
from pathlib import Path

from fastmc.core.notebook import as_html
from fastmc.files.writing import write_csv
from fastmc.results.measures.labels import GivenLabels
from fastmc.results.measures.slicing import Names, Where
from fastmc.results.plots.run import PlottedRun

_IN_A_NOTEBOOK = ("headline", "type_1_error", "power", "imputed")
_MANY_CELLS = 24  # a smaller report is done before a second process is of use


class Results(PlottedRun):
    """What `fastmc.run` and `fastmc.open_run` return: a run's estimates, summaries, plots and report.

    Wherever it appears, `where` maps a factor, `method` or `term` to a level or a list of levels.
    """

    def _repr_html_(self) -> str:
        from fastmc.results.report.choice import choose
        from fastmc.results.report.tables import paper_tables

        summary = self.summary()
        tables = {} if summary.empty else paper_tables(self, choose(self))
        names = [*_IN_A_NOTEBOOK, *(["failures"] if summary["n_failed"].any() else [])]
        shown = [tables[name] for name in names if name in tables]
        blocks = [block for table in shown for block in (f"{table.title}. {table.note}", table.text)]
        return as_html(f"{self.name}: {self.extent}", *blocks)

    def report(
        self,
        path: str | Path | None = None,
        *,
        where: Where = None,
        measures: Names = None,
        labels: GivenLabels = None,
        reference: str | None = None,
    ) -> Path:
        """Write one HTML page with the design, the failures, tables and plots. It opens offline.

        Args:
            path: By default report.html in the run directory.
            where, measures, labels: As for `summary`.
            reference: A method. The page then has the others' paired differences from it.

        Examples:
            >>> results.report("mar.html", where={"mechanism": "mar"}, measures=["bias", "coverage"])
        """
        from fastmc.core.workers import worker_count
        from fastmc.results.report.choice import choose
        from fastmc.results.report.export import write_text
        from fastmc.results.report.images import drawing_aside
        from fastmc.results.report.page import render_report

        path = self.path / "report.html" if path is None else Path(path)
        cells = math.prod(map(len, self.record["study"].get("grid", {}).values()))
        with drawing_aside(cells >= _MANY_CELLS and worker_count(None) > 1) as offer:
            self.summaries([False, True])  # both from one reading of the rows
            part = self.narrowed(where)
            page = render_report(part, choose(part, measures, labels, reference), offer)
        write_text(page, path)
        return path

    def export(
        self,
        directory: str | Path | None = None,
        format: str = "csv",
        *,
        where: Where = None,
        measures: Names = None,
        labels: GivenLabels = None,
        reference: str | None = None,
    ) -> list[Path]:
        """Write the report's tables for a paper, one file each, and return their paths.

        Args:
            directory: By default tables/ in the run directory.
            format: `csv` for unrounded numbers; `markdown` or `latex` for rounded text with notes.
            where, measures, labels, reference: As for `report`.

        Examples:
            >>> results.export("paper", "latex", where={"term": "x1"}, labels={"mice": "Imputation"})
        """
        from fastmc.results.report.choice import choose
        from fastmc.results.report.design import design_table
        from fastmc.results.report.export import write_tables
        from fastmc.results.report.tables import paper_tables

        self.summaries([False, True])
        part = self.narrowed(where)
        choice = choose(part, measures, labels, reference)
        tables = paper_tables(part, choice) | {"design": design_table(part, choice.labels)}
        return write_tables(tables, Path(directory or self.path / "tables"), format)

    def write_summary(self) -> Path:
        """Write summary.csv in the run directory."""
        path = self.path / "summary.csv"
        write_csv(self.summary(), path)
        return path
