"""A fitted model's table, and how it prints."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fastmc.analysis.fits import confidence_limits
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
    from fastmc.results.measures.overview import printable

    said = [textwrap.fill(f"Note: {note}.", 100, subsequent_indent="  ") for note in notes]
    return "\n".join(printable(line) for block in (title, *blocks, *said) for line in block.split("\n"))


def format_table(table: pd.DataFrame) -> str:
    from fastmc.results.measures.overview import printable

    formatters = {name: f" {_FORMATS.get(name, '{:#.5g}')}".format for name in table}
    return table.rename(index=lambda term: printable(str(term))).to_string(
        formatters=formatters, index_names=False
    )


@dataclass(repr=False, eq=False)
class Estimates:
    """`table` is NaN unless `status` is ok or boundary."""

    table: pd.DataFrame
    status: str
    title: str
    notes: list[str] = field(default_factory=list)
    n_used: int | None = None
    n_dropped: int = 0
    seed: int | None = None
    missingness: pd.DataFrame | None = None  # IL and FIL: the log-odds that the outcome is missing
    selection: pd.DataFrame | None = None  # Heckman: the probit for the outcome being observed
    errors: pd.DataFrame | None = None  # Heckman: rho, and sigma for a continuous outcome
    loglik: float | None = None

    @property
    def rho(self) -> float | None:
        return None if self.errors is None else float(self.errors.loc["rho", "estimate"])

    def __repr__(self) -> str:
        rows = "" if self.n_used is None else f"{self.n_used:,} rows used, {self.n_dropped:,} left out; "
        blocks = [f"{rows}status: {self.status}", "", format_table(self.table)]
        for heading, table in (
            ("Missingness model: log-odds that the outcome is missing", self.missingness),
            ("Selection equation: probit for the outcome being observed", self.selection),
            ("Errors of the two equations", self.errors),
        ):
            blocks += [] if table is None else ["", heading, format_table(table.drop(columns="df"))]
        return as_lines(self.title, *blocks, *[""] * bool(self.notes), notes=self.notes)
