"""Multiple imputation of a user's table."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fastmc.analysis.regression import DEFAULT_FAMILY
from fastmc.core.text import quoted
from fastmc.errors import InputError, whole_number
from fastmc.methods.method import EVERY_COLUMN
from fastmc.methods.mi.chains import ChainImputations
from fastmc.methods.mi.mice import Mice
from fastmc.methods.mi.model import ImputationModel
from fastmc.own_data.arguments import Table, known, mentioned, read_frame
from fastmc.own_data.filling import fit_to_dtype
from fastmc.own_data.formula import Formula
from fastmc.own_data.imputed import Imputed, by_column
from fastmc.own_data.replication import Replication, executing
from fastmc.own_data.roles import check_not_numbers, why_carried
from fastmc_kernels import OK, Kind
from fastmc_kernels.imputation import DEFAULT_DONORS


def _variables(table: Table, asked: list[str], carry: list[str]) -> tuple[Table, list[str]]:
    """The columns to model, and notes on those that fastmc chose to carry."""
    if both := [name for name in carry if name in asked]:
        raise InputError(f"{quoted(both)} cannot be both carried and used")
    variables, notes = {}, []
    for name, series in table.items():
        if name in carry:
            continue
        if name in asked or not (reason := why_carried(name, table)):
            variables[name] = series
            continue
        check_not_numbers(name, series)
        if series.hasnans:
            raise InputError(
                f"column {name!r} has missing values but looks like {reason}; "
                "name it in carry (--carry) to leave its holes, or in use (--use) to impute it"
            )
        notes.append(
            f"{name!r} looks like {reason}, so it predicts nothing; name it in use (--use) if it should"
        )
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
    methods: by column, an imputer's name such as pmm or norm, or a function or `Imputer` of your own.
    predictors: by column, the columns or expressions that predict it; by default all others.
    delta: by column, a shift of its imputations (of their log-odds, if it is binary).
    formula: the analysis to come, whose terms then join the predictors.
    categorical: numeric columns whose values are labels.
    carry: columns to leave as they are, holes and all.
    use: columns to model although they look like identifiers or dates.
    seed: by default a new one, which the result records.
    """
    table, m = read_frame(data), whole_number("m", m, 1, 10_000)
    options = {
        "iterations": iterations,
        "donors": donors,
        "categorical": categorical,
        "auxiliary": EVERY_COLUMN,
    }
    method = Mice.read(options | {"methods": methods, "predictors": predictors, "delta": delta})
    mentions, carried = method.mentions(), known(carry, table)
    named, parsed = mentioned(mentions.terms, table), None
    if formula is not None:
        parsed = Formula(formula, {name: series for name, series in table.items() if name not in carried})
    variables, notes = _variables(
        table, [*named, *(parsed.names if parsed else ()), *known(use, table)], carried
    )
    replication = Replication(variables, parsed, DEFAULT_FAMILY, factors=mentions.factors, named=named)
    equations = method.equations(replication.setting, m)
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
    notes += [*drawn.notes.get(0, ()), *equations.drawer().notes]
    # Copied last, when the chains have given their memory back.
    return Imputed(data.copy(), drawn, execution.seed, notes)
