"""Multiple imputation of a user's table."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fastmc.analysis.regression import DEFAULT_FAMILY
from fastmc.core.columns import Column
from fastmc.core.frames import encode, holds_numbers
from fastmc.core.text import quoted
from fastmc.errors import InputError, whole_number
from fastmc.methods.method import EVERY_COLUMN
from fastmc.methods.mi.chains import ChainedEquations, ChainImputations
from fastmc.methods.mi.mice import Mice
from fastmc.methods.mi.model import ImputationModel
from fastmc.own_data.arguments import Table, known, mentioned, read_frame
from fastmc.own_data.filling import fit_to_dtype
from fastmc.own_data.formula import Formula
from fastmc.own_data.imputed import Imputed, by_column
from fastmc.own_data.replication import Replication, executing
from fastmc.own_data.roles import as_predictor, check_not_numbers, why_carried, with_categories
from fastmc_kernels import OK, Kind
from fastmc_kernels.imputation import DEFAULT_DONORS


def _check_column(name: str, series: pd.Series, is_carried: bool) -> None:
    check_not_numbers(name, series)
    if is_carried:
        return
    if series.hasnans and series.count() < 2:
        problem = "has too few observed values" if series.count() else "has no observed value"
        raise InputError(f"column {name!r} {problem}; drop it or carry it")
    if holds_numbers(series):
        encode(series, Column(name))  # which refuses an infinite value


def _variables(table: Table, asked: list[str], carry: list[str]) -> tuple[Table, list[str]]:
    """The columns to model, and notes on those that fastmc chose to carry. All refusals come at once."""
    if both := [name for name in carry if name in asked]:
        raise InputError(f"{quoted(both)} cannot be both carried and used")
    variables, notes, refusals = {}, [], []
    for name, series in table.items():
        if name in carry:
            continue
        reason = None if name in asked else why_carried(name, table)
        try:
            _check_column(name, series, is_carried=reason is not None)
        except InputError as error:
            refusals.append(str(error))
        if reason is None:
            variables[name] = series
        elif (order := as_predictor(name, table)) is not None:
            variables[name], unit = order, "" if holds_numbers(order) else " of days"
            notes.append(f"{name!r} is related to other columns, so it predicts them, as a number{unit}")
        else:
            holes = " and keeps its holes" if series.hasnans else ""
            notes.append(
                f"{name!r} looks like {reason}, so it predicts nothing{holes}; "
                f"name it in use (--use) if it should"
            )
    if refusals:
        raise InputError(";\n".join(refusals))
    if not variables:
        raise InputError("every column is carried, so there is nothing to impute")
    return variables, notes


def _check_dtypes(model: ImputationModel, table: Table) -> None:
    for column, imputer in zip(model.columns, model.imputers, strict=True):
        draws_fractions = column.kind == Kind.BINARY and Kind.BINARY in imputer.new_values
        if draws_fractions and table[column.name].dtype.kind != "f":
            raise InputError(
                f"{imputer.name} cannot impute column {column.name!r}, which holds no quantity; "
                "leave the default"
            )


def _check_success(drawn: ChainImputations, replication: Replication) -> None:
    if drawn.failures and drawn.failures[0].error:
        raise drawn.failures[0].error
    if drawn.status[0] != OK:
        replication.check_finite()
        raise InputError(drawn.notes[0][-1])


def mice(
    data: pd.DataFrame,
    m: int = 20,
    iterations: int | None = None,
    *,
    methods: Mapping[Any, Any] | None = None,
    predictors: Mapping[Any, Any] | None = None,
    donors: int = DEFAULT_DONORS,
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
    methods: by column, an imputer's name such as lrd, pmm or norm, or a function or `Imputer` of your own.
    predictors: by column, the columns or expressions that predict it; by default all others.
    delta: by column, a shift of its imputations (of their log-odds, if it is binary).
    formula: the analysis to come, whose terms then join the predictors.
    categorical: numeric columns whose values are labels.
    carry: columns to leave as they are, holes and all.
    use: columns to model although they look like identifiers or dates.
    seed: by default a new one, which the result records.
    """
    table, m = read_frame(data), whole_number("m", m, 1, 10_000)
    factors = known(categorical, table)
    table = with_categories(table, factors)
    options = {
        "iterations": iterations,
        "donors": donors,
        "auxiliary": EVERY_COLUMN,
    }
    method = Mice.read(options | {"methods": methods, "predictors": predictors, "delta": delta})
    mentions, carried = method.mentions(), known(carry, table)
    named, parsed = mentioned(mentions.terms, table), None
    if formula is not None:
        parsed = Formula(formula, {name: series for name, series in table.items() if name not in carried})
    variables, notes = _variables(
        table, [*named, *factors, *(parsed.names if parsed else ()), *known(use, table)], carried
    )
    replication = Replication(variables, parsed, DEFAULT_FAMILY, factors=mentions.factors, named=named)
    equations = ChainedEquations(
        replication.setting, method.choices(replication.setting), m, method.iterations
    )
    _check_dtypes(equations.model, table)
    with executing("Imputing", seed, workers, progress) as execution:
        drawn = equations.draw(execution, replication.batch)
    _check_success(drawn, replication)

    if rounded := [
        name for name, values in by_column(drawn).items() if fit_to_dtype(name, table[name], values)
    ]:
        notes.append(
            f"imputations of {quoted(rounded)} were rounded to fit an integer type; floats keep fractions"
        )
    if replication.constant:
        notes.append(f"constant, so they predict nothing: {quoted(replication.constant)}")
    notes += [*drawn.notes.get(0, ()), *equations.drawer().notes, *replication.hints]
    # Copied last, when the chains have given their memory back.
    return Imputed(data.copy(), factors, drawn, execution.seed, notes)
