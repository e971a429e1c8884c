"""A fitted model's table, and how it prints."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fastmc.analysis.fits import Fits, NamedTable, confidence_limits
from fastmc.core.text import printable
from fastmc_kernels import STATUS_NAMES
from fastmc_kernels.compiler.jit import Floats

_FORMATS = {"df": "{:.1f}", "p_value": "{:.3g}", "riv": "{:.3f}", "fmi": "{:.3f}"}


def coefficient_table(
    terms: Sequence[object], estimate: Floats, se: Floats, df: Floats | None = None, **more: Floats
) -> pd.DataFrame:
    """Without `df`, tests and limits are normal."""
    from scipy.special import stdtr

    df = np.full(len(terms), np.inf) if df is None else df
    lower, upper = confidence_limits(estimate, se, df)
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * stdtr(df, -np.abs(estimate / se))
    columns = {"estimate": estimate, "se": se, "df": df, "lower": lower, "upper": upper, "p_value": p_value}
    return pd.DataFrame(columns | more, pd.Index(terms, name="term", tupleize_cols=False))


def as_lines(title: str, *blocks: str, notes: Iterable[str]) -> str:
    said = [textwrap.fill(f"Note: {note}.", 100, subsequent_indent="  ") for note in notes]
    return "\n".join(printable(line) for block in (title, *blocks, *said) for line in block.split("\n"))


def format_table(table: pd.DataFrame) -> str:
    formatters = {name: f" {_FORMATS.get(name, '{:#.5g}')}".format for name in table}
    return table.rename(index=lambda term: printable(str(term))).to_string(
        formatters=formatters, index_names=False
    )


@dataclass(repr=False, eq=False)
class Estimates:
    """A fit. `table` and `cov` are NaN unless `status` is ok or boundary."""

    table: pd.DataFrame
    covariance: Floats
    status: str
    title: str
    notes: list[str] = field(default_factory=list)
    n_used: int | None = None
    n_dropped: int = 0
    seed: int | None = None
    loglik: float | None = None
    further: dict[str, NamedTable] = field(default_factory=dict)
    changed_baseline: bool = False  # whether a factor's first category had no row

    @classmethod
    def of(
        cls, fits: Fits, terms: Sequence[object], title: str, rows: int | None, notes: Iterable[str] = ()
    ) -> "Estimates":
        """The first replication of `fits`, to a table of so many rows. An exception in it is raised."""
        if fits.failures and fits.failures[0].error:
            raise fits.failures[0].error
        more = {name: values[0] for name, values in fits.columns.items()}
        table = coefficient_table(terms, fits.estimate[0], fits.se[0], fits.df[0], **more)
        if fits.limits is not None:
            wald = np.isclose(fits.limits[:, 0].T, table[["lower", "upper"]]).all(axis=1)
            table["lower"], table["upper"] = fits.limits[:, 0]
            if "p_value" not in more:  # the Wald test may contradict other limits
                table["p_value"] = table["p_value"].where(wald)
        details, n_used = fits.details(0), int(fits.n_used[0])
        return cls(
            table,
            fits.covariance[0],
            STATUS_NAMES[fits.status[0]],
            ", ".join(filter(None, [title, details.title])),
            list(dict.fromkeys([*notes, *fits.notes.get(0, ()), *details.notes])),
            None if rows is None else n_used,
            0 if rows is None else rows - n_used,
            details.seed,
            details.loglik,
            details.tables,
        )

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance matrix of the estimates, pooled if the fit is."""
        return pd.DataFrame(self.covariance, self.table.index, self.table.index)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The method's further tables, by name."""
        return {name: named.table for name, named in self.further.items()}

    @property
    def missingness(self) -> pd.DataFrame | None:
        """IL and FIL: the log-odds that the outcome is missing."""
        return self.tables.get("missingness")

    @property
    def selection(self) -> pd.DataFrame | None:
        """Heckman: the probit for the outcome being observed."""
        return self.tables.get("selection")

    @property
    def errors(self) -> pd.DataFrame | None:
        """Heckman: rho, and sigma for a continuous outcome."""
        return self.tables.get("errors")

    @property
    def rho(self) -> float | None:
        return None if self.errors is None else float(self.errors.loc["rho", "estimate"])

    def __repr__(self) -> str:
        rows = "" if self.n_used is None else f"{self.n_used:,} rows used, {self.n_dropped:,} left out; "
        blocks = [f"{rows}status: {self.status}", "", format_table(self.table)]
        for heading, table in self.further.values():
            blocks += ["", heading, format_table(table.drop(columns="df", errors="ignore"))]
        if self.notes:
            blocks.append("")
        return as_lines(self.title, *blocks, notes=self.notes)
