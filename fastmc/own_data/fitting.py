"""Fitting a model to a user's incomplete table, by any of the studies' methods."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from fastmc.analysis.estimates import Estimates, coefficient_table
from fastmc.analysis.fits import Fits, confidence_limits
from fastmc.core.batch import Column
from fastmc.core.options import at
from fastmc.core.progress import showing_progress
from fastmc.errors import InputError, unknown
from fastmc.methods.imputation import Heckman, Mice
from fastmc.methods.method import Setting
from fastmc.methods.mi.chains import ImputationFailure
from fastmc.methods.registry import METHODS
from fastmc.own_data.arguments import Table, known, quoted, read_frame, read_seed
from fastmc.own_data.coding import as_batch, as_stored, used_levels
from fastmc.own_data.diagnostics import drift_notes
from fastmc.own_data.imputed_cells import ImputedCells, read_options
from fastmc.own_data.model import Formula, Model
from fastmc.own_data.roles import is_usable
from fastmc_kernels import BOUNDARY, STATUS_NAMES

MOST_AUXILIARY = 30
MOST_AUXILIARY_LEVELS = 20
_ROWS_PER_AUXILIARY = 10
_LOGIT_ONLY = ("firth", "il", "fil")
_MODELS_MISSINGNESS = ("il", "fil", "heckman-ml")
_SINGLE_IMPUTATION = ("mean", "regression", "locf")
_AT_THE_BOUNDARY = {
    "il": "a coefficient of the missingness model is infinite; the outcome's coefficients remain finite",
    "fil": "the information is not positive definite, so standard errors come from the penalised one",
    "heckman-ml": "rho reached -1 or 1, and standard errors treat it as known",
}


def _auxiliary(table: Table, names: list[str]) -> list[str]:
    """The other usable columns; of too many, those closest to the model's columns or to their holes."""
    others = {n: used_levels(n, table[n]) for n in table if n not in names and is_usable(n, table)}
    room = len(table[names[0]]) // _ROWS_PER_AUXILIARY
    others = {
        name: column
        for name, column in others.items()
        if column.levels <= MOST_AUXILIARY_LEVELS or (column.levels <= room and not table[name].hasnans)
    }
    most = min(MOST_AUXILIARY, max(room, 5))
    if len(others) <= most:
        return list(others)

    def indicators(column: Column) -> pd.DataFrame:
        stored = pd.Series(as_stored(table[column.name], column))
        return (
            pd.get_dummies(stored, dtype=float).where(stored.notna()) if column.levels else stored.to_frame()
        )

    own = pd.concat([indicators(used_levels(name, table[name])) for name in names], axis=1, ignore_index=True)
    targets = pd.concat([own, own.isna().astype(float)], axis=1, ignore_index=True)
    with np.errstate(all="ignore"):
        closeness = {
            name: np.nan_to_num(
                [targets.corrwith(x, min_periods=10).abs().max() for _, x in indicators(c).items()]
            ).max()
            for name, c in others.items()
        }
    return sorted(others, key=lambda name: -closeness[name])[:most]


def _second_model(estimates: Estimates, fits: Fits, outcome: str) -> None:
    """Add the model of missingness or of selection."""
    details = {name: part if name == "names" else part[0] for name, part in fits.details.items()}
    if not np.isfinite(details["loglik"]):
        return
    estimates.loglik = float(details["loglik"])
    if "rho" not in details:
        estimates.missingness = coefficient_table(
            [*details["names"], outcome], details["estimate"], details["se"]
        )
        return
    estimates.selection = coefficient_table(details["names"], details["estimate"], details["se"])
    rho, sigma = details["rho"], details["sigma"]
    se = np.array([details["rho_se"], details["sigma_se"]])
    errors = coefficient_table(["rho", "sigma"], np.array([rho, sigma]), se)
    # Limits and the test are taken on the scales on which the parameters are unbounded.
    with np.errstate(divide="ignore", invalid="ignore"):
        free, free_se = np.array([np.arctanh(rho), np.log(sigma)]), se / [1 - rho**2, sigma]
    for side, limit in zip(
        ("lower", "upper"), confidence_limits(free, free_se, np.full(2, np.inf)), strict=True
    ):
        errors[side] = np.tanh(limit[0]), np.exp(limit[1])
    errors["p_value"] = coefficient_table([0], free[:1], free_se[:1])["p_value"].iloc[0], np.nan
    estimates.errors = errors.iloc[: 1 + np.isfinite(se[1])]


def _fit_directly(
    formula: Formula, family: str, method: str, options: dict[str, Any], table: Table, progress: bool
) -> Estimates:
    """Rows that the method cannot use go first, and with them the levels that only they have."""
    needed = formula.predictors if method in _MODELS_MISSINGNESS else formula.names
    keep = np.ones(len(table[formula.names[0]]), bool)
    for name in [] if method in _SINGLE_IMPUTATION else needed:
        keep &= table[name].notna().to_numpy()
    rows = {name: series[keep] for name, series in table.items()}
    model = Model(formula, family, table, rows)
    title, terms = f"{model.title}, {method}", model.analysis.terms
    batch = as_batch(rows, model.columns)
    incomplete = frozenset(np.flatnonzero(~batch.observed[0].all(axis=1)).tolist())
    with at(method):
        handler = METHODS[method].read(options).bind(Setting(model.columns, incomplete, (model.analysis,)))
    if keep.sum() <= len(terms):
        return _failed(model, "too-few-rows", title, f"only {keep.sum()} rows are complete enough", len(keep))
    with showing_progress("Fitting", progress):
        (fits,) = handler.fit(np.random.default_rng(0), batch)  # none of these methods is random
    status, n_used = int(fits.status[0]), int(fits.n_used[0])
    notes = [*model.notes, *handler.notes, *model.explain(fits, batch)]
    if status == BOUNDARY:
        notes.append(_AT_THE_BOUNDARY[method])
    if method in _SINGLE_IMPUTATION:
        notes.append(f"{method} imputation is a baseline known to be biased, with standard errors too small")
    if method in _MODELS_MISSINGNESS and n_used < len(keep):
        notes.append(f"{len(keep) - n_used:,} rows lack a covariate, and were left out")
    coefficients = coefficient_table(terms, fits.estimate[0], fits.se[0], fits.df[0])
    estimates = Estimates(coefficients, STATUS_NAMES[status], title, notes, n_used, len(keep) - n_used)
    if method in _MODELS_MISSINGNESS:
        _second_model(estimates, fits, formula.outcome.source)
    return estimates


def _failed(model: Model, status: str, title: str, reason: str, n: int) -> Estimates:
    nothing = np.full(len(model.analysis.terms), np.nan)
    return Estimates(
        coefficient_table(model.analysis.terms, nothing, nothing, nothing), status, title, [reason], 0, n
    )


def fit(
    formula: str,
    data: pd.DataFrame,
    family: str | None = None,
    method: str = "listwise",
    *,
    selection: str | None = None,
    missingness: str | None = None,
    auxiliary: Any = None,
    seed: int | None = None,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Estimates:
    """Fit a regression to incomplete data. A fit that fails has a status and NaN estimates.

    family: gaussian, logit or probit; by default gaussian, or logit for the methods that need it.
    method: listwise, firth, mice, il, fil, heckman or heckman-ml.
    selection: the right-hand side of Heckman's selection equation; by default every other usable column.
    missingness: that of IL's and FIL's missingness model; by default the formula's own.
    auxiliary: further columns for the imputation model; by default the usable ones.
    options: those of the method, such as m, iterations, methods, predictors, donors and delta.
    """
    table, choices = read_frame(data), [name for name in METHODS if name != "full"]
    if method not in choices:
        raise unknown("method", method, choices)
    kind, family = METHODS[method], family or ("logit" if method in _LOGIT_ONLY else "gaussian")
    if selection is None and "selection" in kind.model_fields:
        selection = "."
    equations = {
        k: v for k, v in {"selection": selection, "missingness": missingness}.items() if v is not None
    }
    if refused := [name for name in (*equations, *options) if name not in {*kind.model_fields, "methods"}]:
        raise InputError(f"the method {method} takes no option {quoted(refused)}")
    second = next((str(text).strip().removeprefix("~") for text in equations.values()), None)
    parsed = Formula(formula, table, second)
    options |= dict.fromkeys(equations, parsed.second)
    own = {name: table[name] for name in parsed.names}
    if auxiliary is not None:
        auxiliary = known(auxiliary, table)
        if not issubclass(kind, Mice) and method != "regression":
            raise InputError(f"the method {method} takes no auxiliary columns")
    if not issubclass(kind, Mice):
        own |= {name: table[name] for name in known(options.get("order", auxiliary or ()), table)}
        return _fit_directly(parsed, family, method, options, own, progress)

    chosen, named = read_options(kind, options, table)
    model = Model(parsed, family, own)
    extra = _auxiliary(table, parsed.names) if auxiliary is None else auxiliary
    variables = {name: series for name, series in table.items() if name in {*own, *extra, *named}}
    factors = parsed.outcomes if kind is Heckman and table[parsed.outcomes[0]].nunique() == 2 else ()
    try:
        imputed = ImputedCells(
            variables, chosen, chosen.m, model, factors, read_seed(seed), workers, progress
        )
    except ImputationFailure as failure:
        return _failed(
            model, STATUS_NAMES[failure.status], f"{model.title}, {method}", str(failure), len(data)
        )
    estimates = imputed.fit(model, own, method)
    estimates.notes += imputed.notes + drift_notes(imputed.traces)
    if helpers := [name for name in variables if name not in own]:
        estimates.notes.append(f"auxiliary columns of the imputation model: {quoted(helpers)}")
    if kind is not Heckman:
        return estimates
    outcome_family = "probit" if factors else "gaussian"
    plain = _fit_directly(parsed, outcome_family, "heckman-ml", {"selection": parsed.second}, own, progress)
    estimates.notes.append(f"the selection equation and rho are those of heckman-ml (status {plain.status})")
    return dataclasses.replace(estimates, selection=plain.selection, errors=plain.errors)
