"""Imputing the chosen columns of a table, and fitting a model to the result."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from fastmc.analysis.estimates import Estimates, coefficient_table
from fastmc.core.batch import Column
from fastmc.core.frames import holds_numbers
from fastmc.errors import InputError, unknown
from fastmc.formulas.expressions import Expression, variable
from fastmc.methods.imputation import NO_EXCLUSION, Mice
from fastmc.methods.method import Setting
from fastmc.methods.mi.chains import run_chains
from fastmc.own_data.arguments import Table, keyed, listed, mentioned, quoted
from fastmc.own_data.coding import as_batch, distinct_numbers, used_levels
from fastmc.own_data.model import Model
from fastmc.own_data.roles import check_not_numbers, is_time
from fastmc_kernels import STATUS_NAMES
from fastmc_kernels.chained.plan import MOST_LEVELS
from fastmc_kernels.compiler.jit import Floats

_LARGEST = 1e150  # whose square is still finite


def read_options(kind: type[Mice], options: dict[str, Any], table: Table) -> tuple[Mice, list[str]]:
    """Also returns the columns that the options name. `methods` is the users' word for `imputers`."""
    options = dict(options)
    imputers = keyed("methods", options.pop("methods", None)) | keyed("imputers", options.get("imputers"))
    predictors = {k: listed(v) for k, v in keyed("predictors", options.get("predictors")).items()}
    delta = keyed("delta", options.get("delta"))
    for name in (keys := [*imputers, *predictors, *delta]):
        if name not in table:
            raise unknown("column", name, table)
    for name in delta:
        # PMM cannot leave the observed range, so it would deliver less than the shift that was asked for.
        if holds_numbers(table[name]) and table[name].nunique() > 2:
            imputers.setdefault(name, "norm")
    named = [*keys, *mentioned([text for texts in predictors.values() for text in texts], table)]
    return kind.read(options | {"imputers": imputers, "predictors": predictors, "delta": delta}), named


def _describe(name: str, table: Table, imputer: str | None, is_factor: bool) -> Column:
    series = table[name]
    check_not_numbers(name, series)
    column = used_levels(name, series)
    if column.labels and series.nunique() < 2:
        column = Column(name)
    elif not (column.levels or is_time(series)) and (is_factor or imputer in ("logreg", "polyreg")):
        labels = distinct_numbers(series)
        if len(labels) == 2 or (len(labels) > 2 and imputer in (None, "polyreg")):
            column = Column(name, labels, coded=True)
    elif imputer == "pmm" and series.dtype == "category" and series.cat.ordered:
        return Column(name) if column.levels > 2 else column
    holds_fractions = series.dtype.kind == "f" or (holds_numbers(series) and not column.levels)
    if (imputer == "norm" or (imputer == "heckman" and not column.levels)) and not holds_fractions:
        raise InputError(
            f"{imputer} cannot impute column {name!r}, which holds no quantity; leave the default"
        )
    if column.levels > MOST_LEVELS:
        raise InputError(f"column {name!r} has {column.levels:,} levels and the limit is {MOST_LEVELS:,}")
    return column


class ImputedCells:
    """`cells[name]` is (m, holes): numbers for a numeric column, else positions among its used levels."""

    def __init__(
        self,
        table: Table,
        options: Mice,
        m: int,
        model: Model | None,
        factors: Collection[str],
        seed: int,
        workers: int | None,
        progress: bool,
    ) -> None:
        factors = {*factors, *(model.factors if model else ())}
        self.columns = tuple(_describe(n, table, options.imputers.get(n), n in factors) for n in table)
        self.m, self.seed, self.options = m, seed, options
        batch = as_batch(table, self.columns)
        values, (p, n) = batch.values[0], batch.values.shape[1:]
        holes = n - np.count_nonzero(batch.observed[0], axis=1)
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        for j in np.flatnonzero((holes == n) | (np.fmax(high, -low) > _LARGEST)).tolist():
            problem = "has no observed value" if holes[j] == n else f"holds a value beyond {_LARGEST:g}"
            raise InputError(f"column {self.columns[j].name!r} {problem}; drop it or carry it")
        incomplete = np.flatnonzero(holes).tolist()
        analyses = (model.for_imputation(self.columns),) if model else ()
        self._model = options.model(Setting(self.columns, frozenset(incomplete), analyses))
        protected = {j for j, name in enumerate(table) if name in options.imputers or name in options.delta}
        protected |= {j for j in range(p) if self._model.imputers[j] == "heckman"}
        length = options.iterations, "iterations" not in options.model_fields_set
        chains = run_chains(self._model, batch, protected, m, *length, seed, workers, progress)
        self._all, self.iterations = chains.cells, chains.trace.shape[1]
        self.cells: dict[str, Floats] = {}
        self.traces, self.methods = {}, {}
        for j, end in zip(incomplete, np.cumsum(holes[incomplete]), strict=True):
            column = self.columns[j]
            cells = self.cells[column.name] = chains.cells[:, end - holes[j] : end]
            if column.coded and holds_numbers(table[column.name]):
                cells[:] = np.array(column.labels)[cells.astype(int)]
            is_imputed = not np.isnan(chains.trace[0, 0, j, 0])
            self.methods[column.name] = self._model.imputers[j] if is_imputed else "computed"
            if is_imputed:
                self.traces[column.name] = chains.trace[:, :, j]
        self.notes = chains.notes + [NO_EXCLUSION] * self._model.lacks_exclusion
        if constant := [self.columns[j].name for j in np.flatnonzero(low == high)]:
            self.notes.insert(0, f"constant, so they predict nothing: {quoted(constant)}")

    def _unmodelled(self, model: Model) -> Iterator[str]:
        """The terms that some imputed column of the analysis knew nothing of."""
        imputed = {column.name for column in self.columns}
        columns = [*self.columns, *(column for column in model.columns if column.name not in imputed)]
        try:
            analysis = model.for_imputation(columns)
        except InputError:  # arithmetic on what was imputed as a factor
            return
        p, flags, outcomes = len(self.columns), self._model.plan.predictors, analysis.y.inputs
        offered = {term: k for k, term in enumerate(self._model.inputs)}
        two_valued = {column.name for column in model.columns if len(column.labels) == 2}

        def knows(j: int, term: Expression) -> bool:
            if len(term.inputs) == 1:
                (k,) = term.inputs
                if columns[k].levels or columns[k].name in two_valued:  # dummies span every function of it
                    term = variable(k)
            if j >= p or columns[j].name not in self.cells or term.column == j:
                return True
            return term in offered and flags[j, offered[term]]

        for label, term in zip(analysis.terms, analysis.x.expressions, strict=True):
            needs = [(j, term) for j in outcomes | term.inputs]
            needs += [(j, variable(outcome)) for j in term.inputs for outcome in outcomes]
            if term.inputs and not all(knows(*need) for need in needs):
                yield label

    def _cells_for(self, model: Model, table: Table) -> Floats:
        names = [column.name for column in model.columns if column.name in self.cells]
        relabelled = [
            c for c in model.columns if c.name in names and c.labels and holds_numbers(table[c.name])
        ]
        if names == list(self.cells) and not any(column.coded for column in relabelled):
            parts, cells = self.cells, self._all  # no copy of what may be most of the memory in use
        else:
            parts = {name: self.cells[name] for name in names}
            parts |= {c.name: 1.0 * (parts[c.name] == c.labels[1]) for c in relabelled if c.coded}
            cells = np.concatenate([np.empty((self.m, 0)), *parts.values()], axis=1)
        for column in relabelled:
            if column.name in model.factors and not np.isin(self.cells[column.name], column.labels).all():
                raise InputError(f"{column.name!r} is a factor here, but was imputed with other values too")
        return cells[None]

    def fit(self, model: Model, table: Table, method: str) -> Estimates:
        if self.m < 2:
            raise InputError("pooling needs at least two imputations; raise m")
        batch = as_batch(table, model.columns)
        for column, observed in zip(model.columns, batch.observed[0], strict=True):
            if column.name not in self.cells and not observed.all():
                raise InputError(f"column {column.name!r} was carried, so it still has missing values")
        fits = model.analysis.fit_imputed(batch, self._cells_for(model, table), np.zeros(1, np.int64))
        notes = model.notes + model.explain(fits, batch)
        if unmodelled := list(self._unmodelled(model)):
            notes.append(
                f"the imputation model lacks {quoted(unmodelled)}: such estimates are pulled toward zero"
            )
        outcome = model.analysis.outcome
        if outcome.column is None and any(model.columns[j].name in self.cells for j in outcome.inputs):
            notes.append(
                "the outcome was imputed before it was transformed; a column of its own fits it better"
            )
        df = np.full(fits.df.shape, np.inf) if self.options.interval == "normal" else fits.df
        return Estimates(
            coefficient_table(
                model.analysis.terms,
                fits.estimate[0],
                fits.se[0],
                df[0],
                **{name: part[0] for name, part in fits.details.items()},
            ),
            STATUS_NAMES[fits.status[0]],
            f"{model.title}, {method}, {self.m} imputations, seed {self.seed}",
            notes,
            n_used=int(fits.n_used[0]),
            seed=self.seed,
        )
