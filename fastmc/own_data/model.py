"""A formula, resolved against a user's table."""

from collections.abc import Collection, Sequence

import numpy as np

from fastmc.analysis.fits import Fits
from fastmc.analysis.regression import Analysis
from fastmc.core.batch import Batch, Column
from fastmc.core.frames import holds_numbers
from fastmc.errors import InputError
from fastmc.formulas.formula import categorised_in, split_formula
from fastmc.formulas.syntax import Node, names_in, parse
from fastmc.own_data.arguments import Table, known, quoted
from fastmc.own_data.coding import distinct_numbers, used_levels
from fastmc.own_data.roles import check_not_numbers, is_time, is_usable
from fastmc_kernels import NOT_CONVERGED, SEPARATED, SINGULAR, TOO_FEW_ROWS

_FAILURES = {
    SEPARATED: "the predictors separate the outcome, so no finite estimate exists; the method firth has one",
    NOT_CONVERGED: "the fit did not converge; try a smaller model",
    SINGULAR: "some terms are constant or collinear in the rows used; remove one of them",
    TOO_FEW_ROWS: "there are too few observed rows for this model, or no missing outcome to model",
}


def spell_out(text: str, table: Table, outcomes: Collection[str]) -> str:
    """The right-hand side of a formula, with its dot replaced by every other usable column."""
    if "." not in names_in(parse(text)):
        return text
    names = [name for name in table if name not in outcomes and is_usable(name, table)]
    others = " + ".join(f"Q({name!r})" if "`" in name else f"`{name}`" for name in names) or "1"

    def spelled(node: Node) -> str:
        if node.source == "." or "." not in names_in(node):
            return f"({others if node.source == '.' else node.source})"
        parts = [f"-{spelled(p.parts[0])}" if p.kind == "negative" else spelled(p) for p in node.parts]
        if node.kind not in ("sum", "*", ":", "^"):
            raise InputError(f"the dot cannot stand in {node.source}")
        return f"({('+' if node.kind == 'sum' else node.kind).join(parts)})"

    return spelled(parse(text))


class Formula:
    """Its text, and the columns that it and any second equation need."""

    def __init__(self, text: str, table: Table, second: str | None = None) -> None:
        if not isinstance(text, str):
            raise InputError(f"the formula must be text, as in 'y ~ x', not {type(text).__name__}")
        left, right = split_formula(text)
        self.outcome = parse(left)
        self.outcomes = known(names_in(self.outcome), table)
        if not self.outcomes:
            raise InputError(f"the outcome {left} names no column; write a numeric name in `backticks`")
        right = spell_out(right, table, self.outcomes)
        self.typed, self.text = text, f"{left} ~ {right}"
        self.second = second and spell_out(second, table, self.outcomes)
        sides = [parse(side) for side in (right, self.second) if side]
        self.predictors = known([name for side in sides for name in names_in(side)], table)
        self.factors = {name for side in sides for name in categorised_in(side)}
        self.names = [name for name in table if name in self.outcomes or name in self.predictors]


class Model:
    """`rows` holds the rows to fit, which decide the levels of factors; `table` has every row."""

    def __init__(self, formula: Formula, family: str, table: Table, rows: Table | None = None) -> None:
        self._formula, self._family, self.factors = formula, family, set(formula.factors)
        self.title, self.notes = f"{formula.typed}: {family}", list[str]()
        self.columns = tuple(self._describe(name, table, rows or table) for name in table)
        self.analysis = Analysis(formula.text, family, self.columns)

    def _describe(self, name: str, table: Table, rows: Table) -> Column:
        series = table[name]
        if not series.count():
            raise InputError(f"column {name!r} has no observed value")
        if name not in self.factors:
            check_not_numbers(name, series)
        if is_time(series):
            self.notes.append(f"{name!r} is counted in days" + " from 1970" * (series.dtype.kind == "M"))
            return Column(name)
        column = self._levels(name, table)
        if name == self._formula.outcome.value and self._formula.outcome.kind == "name":
            if self._family != "gaussian" and not column.levels and series.nunique() == 2:
                column = Column(name, distinct_numbers(series), coded=True)
            if self._family != "gaussian" or column.coded:
                self.factors |= {name} if column.levels == 2 else set()
            if column.coded and column.levels == 2:
                self.notes.append(f"the event is {name} = {column.labels[1]}, against {column.labels[0]}")
        elif (column.coded or name in self.factors) and rows[name].count():
            everywhere, column = column, self._levels(name, rows)
            if gone := [label for label in everywhere.labels if label not in column.labels]:
                self.notes.append(f"no row that was used has {name} = {quoted(gone)}")
            if len(column.labels) == 1:
                self.notes.append(f"{name!r} has a single level, so its effect cannot be estimated")
        return column

    def _levels(self, name: str, table: Table) -> Column:
        if name in self.factors and holds_numbers(table[name]):
            return Column(name, distinct_numbers(table[name]))
        return used_levels(name, table[name])

    def for_imputation(self, columns: Sequence[Column]) -> Analysis:
        """The same terms on an imputation's columns. The family plays no part there."""
        own = {column.name: column for column in self.columns}
        labelled = [column if column.labels else own.get(column.name, column) for column in columns]
        return Analysis(self._formula.text, "gaussian", labelled)

    def explain(self, fits: Fits, batch: Batch) -> list[str]:
        """Why a fit failed. A term that is not a number is the user's to correct, so it is an error."""
        status, analysis = int(fits.status[0]), self.analysis
        if status == SINGULAR:
            values = np.concatenate([analysis.y(batch.values)[0], analysis.x(batch.values)[0]])
            broken = ~np.isfinite(values[:, batch.complete_rows(analysis.inputs)[0]]).all(axis=1)
            for term in np.array([self._formula.outcome.source, *analysis.terms])[broken]:
                raise InputError(f"{term} is not finite in some rows, as the log of 0 is not")
        return [_FAILURES[status]] if status in _FAILURES else []
