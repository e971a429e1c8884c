"""A stored run's estimates, summaries, plots and report."""

from pathlib import Path

import pandas as pd

from fastmc.errors import unknown
from fastmc.results.columns import factor_column
from fastmc.results.overview import extent
from fastmc.results.slicing import Where, resolve
from fastmc.results.source import StoredRun
from fastmc.results.summary import summarize_cells
from fastmc.tables.writing import write_csv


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

    def estimates(self, where: Where = None) -> pd.DataFrame:
        """One row per cell, replication, method and term."""
        wanted = resolve(self.summary(), where) if where else {}
        source = {factor_column(factor): factor for factor in self.factors}
        parts = []
        for rows in self._run.cells():
            for column, levels in wanted.items():
                rows = rows[rows[source.get(column, column)].isin(levels)]
            parts.append(_without_categories(rows))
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

    def write_summary(self) -> Path:
        """Write summary.csv in the run directory."""
        path = self.path / "summary.csv"
        write_csv(self.summary(), path)
        return path


def _without_categories(table: pd.DataFrame) -> pd.DataFrame:
    """Categoricals keep unused levels and refuse new ones, which surprises people who filter and relabel."""
    return table.astype({name: table[name].cat.categories.dtype for name in table.select_dtypes("category")})
