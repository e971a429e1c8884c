"""A stored run's estimates, summaries, plots and report."""

from pathlib import Path

from fastmc.files.writing import write_csv
from fastmc.results.plots.run import PlottedRun


class Results(PlottedRun):
    """What `fastmc.run` and `fastmc.open_run` return.

    Wherever it appears, `where` maps a factor, `method` or `term` to a level or a list of levels.
    """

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
