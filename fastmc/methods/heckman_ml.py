"""The maximum-likelihood estimates of Heckman's (1979) selection model."""

import numpy as np
import pandas as pd

from fastmc.analysis.estimates import coefficient_table
from fastmc.analysis.fits import Details, Fits, NamedTable, confidence_limits
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.core.functions import Failure
from fastmc.core.options import Equation, at
from fastmc.errors import InputError
from fastmc.formulas.formula import Predictors, read_predictors
from fastmc.methods.exclusions import Verdict, assumption_note, judge_columns
from fastmc.methods.execution import Execution
from fastmc.methods.method import EVERY_COLUMN, Handler, Mentions, Method, Setting
from fastmc.methods.selection import NO_EXCLUSION, SelectionData, second_equation, selection_details
from fastmc_kernels import SINGULAR
from fastmc_kernels.selection.heckman_ml import HeckmanFit, solve_heckman

_AT_THE_BOUNDARY = "rho reached -1 or 1, and standard errors treat it as known"


def _error_table(fit: HeckmanFit) -> pd.DataFrame:
    """rho and sigma. Limits and the test are taken on the scales on which they are unbounded."""
    se = np.array([fit.rho_se, fit.sigma_se])
    table = coefficient_table(["rho", "sigma"], np.array([fit.rho, fit.sigma]), se)
    with np.errstate(divide="ignore", invalid="ignore"):
        free, free_se = np.array([np.arctanh(fit.rho), np.log(fit.sigma)]), se / [1 - fit.rho**2, fit.sigma]
    lower, upper = confidence_limits(free, free_se, np.full(2, np.inf))
    table["lower"] = np.tanh(lower[0]), np.exp(lower[1])
    table["upper"] = np.tanh(upper[0]), np.exp(upper[1])
    table["p_value"] = coefficient_table([0], free[:1], free_se[:1])["p_value"].iloc[0], np.nan
    return table if np.isfinite(fit.sigma_se) else table.drop(index="sigma")


def _details(fit: HeckmanFit, second: Predictors) -> Details:
    details = selection_details(fit.status, _AT_THE_BOUNDARY, fit.loglik)
    if details.loglik is not None:
        selection = coefficient_table(second.names, fit.selection, fit.selection_se)
        details.tables = {
            "selection": NamedTable("Selection equation: probit for the outcome being observed", selection),
            "errors": NamedTable("Errors of the two equations", _error_table(fit)),
        }
    return details


class SelectionModel:
    """Without `selection`, that equation has the other columns that the data let pass as exclusions."""

    def __init__(self, analysis: Regression, selection: str | None, setting: Setting) -> None:
        self._analysis, self._setting = analysis, setting
        self._equations = {frozenset[int](): second_equation(selection or EVERY_COLUMN, analysis, setting)}
        self.usual = self._equations[frozenset()]
        is_default = selection in (None, EVERY_COLUMN)
        self._optional = sorted(self.usual.design.inputs - analysis.inputs) if is_default else []

    def _equation(self, left_out: frozenset[int]) -> Predictors:
        if left_out not in self._equations:
            skipped = self._analysis.y.inputs | left_out
            self._equations[left_out] = read_predictors(EVERY_COLUMN, self._setting.columns, skipped)
        return self._equations[left_out]

    def _fit(self, second: Predictors, batch: Batch) -> Fits:
        analysis, k, fits = self._analysis, len(self._analysis.terms), []
        data, covariance = SelectionData(analysis, second, batch), np.zeros((len(batch), k, k))
        for r, keep in enumerate(data.keep):
            x, z, y = data.x[r].T[keep].copy(), data.z[r].T[keep].copy(), data.y[r, keep]
            fits.append(
                solve_heckman(x, z, y, data.observed[r, keep], analysis.has_binary_outcome, covariance[r])
            )
        estimate, status = np.array([fit.estimate for fit in fits]), np.array([fit.status for fit in fits])
        status[data.broken] = SINGULAR
        df, n_used = np.full(estimate.shape, np.inf), data.keep.sum(axis=1)

        def details(r: int) -> Details:
            found = _details(fits[r], second)
            if exclusions := second.design.inputs.intersection(self._optional):
                found.notes.append(assumption_note(batch.columns, exclusions))
            return found

        return Fits(estimate, covariance, df, status, n_used, details=details)

    def _fit_by(self, verdict: Verdict, batch: Batch) -> Fits:
        if refusal := verdict.refusal(batch.columns):
            return Fits.failed(len(self._analysis.terms), failure=Failure.of(InputError(refusal)))
        return self._fit(self._equation(verdict.left_out), batch)

    def fit(self, batch: Batch) -> Fits:
        if not self._optional:
            return self._fit(self.usual, batch)
        analysis, replications = self._analysis, [batch[r : r + 1] for r in range(len(batch))]
        verdicts = [judge_columns(own, self._optional, analysis.x, analysis.y) for own in replications]
        if not any(map(any, verdicts)):
            return self._fit(self.usual, batch)
        fits = Fits.joined([self._fit_by(*pair) for pair in zip(verdicts, replications, strict=True)])
        for r, verdict in enumerate(verdicts):
            if verdict.left_out:
                fits.notes[r] = verdict.notes(batch.columns)
                if verdict.left_out.issuperset(self._optional):
                    fits.notes[r].append(NO_EXCLUSION)
        return fits


class HeckmanMl(Method):
    """`selection` is the right-hand side of the selection equation; by default the data choose it."""

    families = ("gaussian", "probit")
    rows = "covariates"
    takes_weights = False

    selection: Equation = EVERY_COLUMN

    def mentions(self) -> Mentions:
        return Mentions(equations=(self.selection,))

    def bind(self, setting: Setting) -> Handler:
        with at("selection"):
            models = {a: SelectionModel(a, self.selection, setting) for a in setting.regressions}

        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            return [model.fit(batch) for model in models.values()]

        unaided = any(model.usual.design.inputs <= analysis.x.inputs for analysis, model in models.items())
        return Handler(fit, (NO_EXCLUSION,) if unaided else (), in_blocks=True)
