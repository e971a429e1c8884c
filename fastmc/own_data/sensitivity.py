"""How far from missing at random the data must be before a conclusion changes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fastmc.analysis.estimates import Estimates, as_lines, format_table
from fastmc.core.progress import showing_progress
from fastmc.errors import InputError, unknown
from fastmc.own_data.arguments import known, read_frame, read_seed
from fastmc.own_data.fitting import fit
from fastmc_kernels import IMPUTERS, Kind
from fastmc_kernels.imputers import DEFAULTS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HALVINGS = 7


@dataclass(repr=False, eq=False)
class Sweep:
    """`table` has the term's pooled row at each delta; `tipping_point` is None if none was found."""

    table: pd.DataFrame
    column: str
    term: str
    tipping_point: float | None
    seed: int
    notes: list[str]

    def plot(self) -> "Figure":
        from fastmc.own_data.plots import plot_sweep

        return plot_sweep(self.table, self.column, self.term, self.tipping_point)

    def __repr__(self) -> str:
        tips = (
            "holds at every delta"
            if self.tipping_point is None
            else f"tips at delta = {self.tipping_point:.3g}"
        )
        title = f"{self.term} as imputations of {self.column} shift by delta, seed {self.seed}"
        return as_lines(title, format_table(self.table), f"The conclusion {tips}.", notes=self.notes)


def _tipping_point(deltas: list[float], conclusion: Callable[[float], int]) -> float | None:
    """The change nearest to zero, narrowed down by bisection."""
    found = []
    for side in ([d for d in deltas if d >= 0], [d for d in reversed(deltas) if d <= 0]):
        changed = next((i for i, delta in enumerate(side) if conclusion(delta) != conclusion(0.0)), None)
        if changed is not None:
            inner, outer = side[changed - 1 : changed + 1]
            for _ in range(_HALVINGS):
                middle = (inner + outer) / 2
                inner, outer = (middle, outer) if conclusion(middle) == conclusion(0.0) else (inner, middle)
            found.append(outer)
    return min(found, key=abs, default=None)


def delta_sweep(
    formula: str,
    data: pd.DataFrame,
    column: Any,
    term: str,
    deltas: Iterable[float] | None = None,
    *,
    family: str | None = None,
    seed: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Sweep:
    """Refit by multiple imputation with the imputations of `column` shifted by each delta.

    The conclusion is whether the interval of `term` lies above zero, below it or across it.
    Every fit uses the same random numbers. By default, deltas run from -2 to 2 SDs of the column,
    or from -3 to 3 in log-odds if it is binary. `options` are those of `fit` with the method mice.
    """
    table, seed = read_frame(data), read_seed(seed)
    (name,) = known([column], table)
    if "delta" in options:
        raise InputError("give the shifts as deltas, a list of numbers")
    series, options = table[name], {"method": "mice"} | options
    if series.nunique() == 2 and name not in map(str, options.get("methods") or ()):
        options["methods"] = {name: IMPUTERS.records[DEFAULTS[Kind.BINARY]], **(options.get("methods") or {})}

    @cache
    def refit(delta: float) -> Estimates:
        estimates = fit(formula, data, family, delta={name: delta}, seed=seed, progress=False, **options)
        if term not in estimates.table.index:
            raise unknown("term", term, estimates.table.index)
        if estimates.status != "ok":
            raise InputError(f"the fit at delta = {delta:g} has the status {estimates.status}")
        return estimates

    def conclusion(delta: float) -> int:
        row = refit(delta).table.loc[term]
        return int(np.sign(row["estimate"])) if row["p_value"] < 1 - refit(delta).level else 0

    with showing_progress("Sweeping", progress) as bar:
        notes = refit(0.0).notes
        if deltas is None:
            deltas = np.linspace(-1, 1, 9) * (
                3.0 if series.nunique() == 2 else 2 * series.astype(float).std()
            )
        shifts = sorted({0.0, *map(float, deltas)})
        bar.expect(len(shifts))
        for delta in shifts:
            refit(delta)
            bar.advance(1)
        tipping_point = _tipping_point(shifts, conclusion)
    rows = pd.DataFrame([refit(delta).table.loc[term] for delta in shifts], pd.Index(shifts, name="delta"))
    return Sweep(rows, name, term, tipping_point, seed, notes)
