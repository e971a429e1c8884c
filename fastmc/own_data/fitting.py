"""Fitting a model to a user's incomplete table, by any of the studies' methods."""

from typing import Any

import numpy as np
import pandas as pd

from fastmc.analysis.estimates import Estimates
from fastmc.analysis.fits import Fits
from fastmc.analysis.regression import DEFAULT_FAMILY, find_family
from fastmc.core.frames import describe
from fastmc.core.functions import name_of
from fastmc.core.options import at
from fastmc.core.text import quoted
from fastmc.errors import InputError, unknown
from fastmc.methods.method import EVERY_COLUMN, AuxiliaryMethod, Mentions, Method
from fastmc.methods.mi.auxiliary import may_help
from fastmc.methods.registry import METHODS, find_method
from fastmc.own_data.arguments import Table, known, mentioned, read_frame
from fastmc.own_data.formula import Formula
from fastmc.own_data.replication import Replication, executing
from fastmc.own_data.roles import is_usable
from fastmc_kernels import BOUNDARY, TOO_FEW_ROWS, Family


def _read_method(given: Any, label: str, options: dict[str, Any]) -> Method:
    choices = [name for name, kind in METHODS.items() if not kind.needs_true_values]
    if isinstance(given, str) and given not in choices:
        raise unknown("method", given, choices)
    kind, implied = find_method(given)
    if kind.needs_true_values:
        raise InputError(f"the method {label} needs the values that are missing, which only a study has")
    if refused := [name for name in options if name not in kind.option_names()]:
        raise InputError(f"the method {label} takes no option {quoted(refused)}")
    return kind.read(implied | options)


def _auxiliary(method: Method, table: Table) -> list[str]:
    """The columns that the method may choose its auxiliary ones from."""
    if not isinstance(method, AuxiliaryMethod):
        return []
    if method.auxiliary is not None and EVERY_COLUMN not in method.auxiliary:
        return known(method.auxiliary, table)
    usable = [name for name in table if is_usable(name, table)]
    if method.auxiliary is not None:
        return usable + known([name for name in method.auxiliary if name != EVERY_COLUMN], table)
    return [
        name
        for name in usable
        if may_help(describe(name, table[name], used_only=True), len(table[name]), table[name].hasnans)
    ]


def _usable_rows(method: Method, formula: Formula, table: Table) -> np.ndarray | None:
    if method.rows == "all":
        return None
    keep = np.ones(len(table[formula.names[0]]), bool)
    needed = formula.predictors if method.rows == "covariates" else formula.names
    for name in needed:
        keep &= table[name].notna().to_numpy()
    return keep


def _replication(
    method: Method, formula: Formula, family: Family, table: Table, mentions: Mentions
) -> Replication:
    named = mentioned(mentions.terms, table)
    taken = {*formula.names, *named, *_auxiliary(method, table)}
    columns = {name: series for name, series in table.items() if name in taken}
    return Replication(
        columns, formula, family, _usable_rows(method, formula, table), mentions.factors, named
    )


def fit(
    formula: str,
    data: pd.DataFrame,
    family: str | Family | None = None,
    method: Any = "listwise",
    *,
    seed: int | None = None,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Estimates:
    """Fit a regression to incomplete data. A fit that fails has a status and NaN estimates.

    family: such as gaussian, logit or probit, or a `Family`. By default the method's first, or gaussian.
    method: such as listwise, mice, fil or heckman; or a function or `Method` of your own, as in a study.
    options: those of the method in a study, such as m, methods, auxiliary, selection or missingness.
    """
    table, label = read_frame(data), method if isinstance(method, str) else name_of(method)
    chosen = _read_method(
        method, label, {name: value for name, value in options.items() if value is not None}
    )
    family = find_family(family or next(iter(chosen.families), DEFAULT_FAMILY))
    mentions = chosen.mentions()
    replication = _replication(chosen, Formula(formula, table, mentions.equations), family, table, mentions)
    with at(label):
        handler = chosen.ready_for(replication.setting)

    title, terms, rows = (
        f"{formula}: {family.name}, {label}",
        replication.analysis.terms,
        replication.setting.rows,
    )
    if rows <= len(terms):
        failed = Fits.failed(len(terms), TOO_FEW_ROWS)
        return Estimates.of(failed, terms, title, len(data), [f"only {rows} rows are complete enough"])
    with executing("Fitting", seed, workers, progress) as execution:
        (fits,) = handler.fit(execution, replication.batch)
        estimates = Estimates.of(fits, terms, title, len(data), [*replication.notes, *handler.notes])
    if fits.status[0] > BOUNDARY:
        estimates.notes += replication.explain(fits)
    elif chosen.rows == "covariates" and rows < len(data):
        estimates.notes.append(f"{len(data) - rows:,} rows lack a covariate, and were left out")
    return estimates
