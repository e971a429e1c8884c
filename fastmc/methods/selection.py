"""Methods that model the outcome and its missingness together, and report that model's own estimates.

Rows with a missing covariate are left out; `n_used` counts the rest.
"""

from typing import ClassVar

import numpy as np

from fastmc.analysis.fits import Fits
from fastmc.analysis.regression import Analysis
from fastmc.core.batch import Batch
from fastmc.core.options import at
from fastmc.errors import InputError
from fastmc.formulas.formula import Predictors, read_predictors
from fastmc.methods.imputation import NO_EXCLUSION
from fastmc.methods.method import Handler, Method, Setting
from fastmc_kernels import SINGULAR, fit_heckman
from fastmc_kernels.batches import ibrahim_lipsitz_batch
from fastmc_kernels.compiler.jit import Flags, Floats


def _second_equation(text: str | None, analysis: Analysis, setting: Setting) -> Predictors:
    """The model of missingness; without text, the analysis's own predictors."""
    if text is None:
        return Predictors(analysis.coefficients, analysis.x)
    predictors = read_predictors(text, setting.columns, analysis.y.inputs)
    if predictors.design.inputs & analysis.y.inputs - analysis.x.inputs:
        raise InputError("it cannot hold the outcome itself")
    return predictors


class _Arrays:
    """Both designs and the outcome. A replication with a term that is not finite keeps no row."""

    def __init__(self, analysis: Analysis, second: Predictors, batch: Batch) -> None:
        self.x: Floats = analysis.x(batch.values)
        self.z: Floats = self.x if second.design is analysis.x else second.design(batch.values)
        self.y: Floats = analysis.y(batch.values)[:, 0]
        self.observed: Flags = batch.complete_rows(analysis.y.inputs)
        self.keep: Flags = batch.complete_rows(analysis.x.inputs | second.design.inputs)
        finite = np.isfinite(self.x.sum(axis=1) + self.z.sum(axis=1) + np.where(self.observed, self.y, 0.0))
        self.broken = np.flatnonzero((self.keep & ~finite).any(axis=1))
        self.keep[self.broken] = False


class IbrahimLipsitz(Method):
    """`missingness` is the right-hand side of the missingness model, to which the outcome is added."""

    firth: ClassVar[bool] = False
    missingness: str | None = None

    def bind(self, setting: Setting) -> Handler:
        setting.require_family("logit")
        with at("missingness"):
            pairs = [(a, _second_equation(self.missingness, a, setting)) for a in setting.analyses]
        return Handler(lambda rng, batch: [self._fit(analysis, second, batch) for analysis, second in pairs])

    def _fit(self, analysis: Analysis, second: Predictors, batch: Batch) -> Fits:
        data, k = _Arrays(analysis, second, batch), len(analysis.terms)
        estimate, se, loglik, status = ibrahim_lipsitz_batch(
            data.x, data.z, data.y, data.observed, data.keep, self.firth
        )
        nothing_missing = np.count_nonzero(data.keep & ~data.observed, axis=1) == 0
        if nothing_missing.any():  # the likelihood is then that of the outcome alone
            plain = analysis.fit_rows(batch, data.keep & nothing_missing[:, None], self.firth)
            for whole, part in (
                (estimate[:, :k], plain.estimate),
                (se[:, :k], plain.se),
                (status, plain.status),
            ):
                whole[nothing_missing] = part[nothing_missing]
        status[data.broken] = SINGULAR
        details = {"names": second.names, "estimate": estimate[:, k:], "se": se[:, k:], "loglik": loglik}
        df = np.full((len(batch), k), np.inf)
        return Fits(estimate[:, :k], se[:, :k], df, status, data.keep.sum(axis=1), details)


class FirthIbrahimLipsitz(IbrahimLipsitz):
    firth: ClassVar[bool] = True


class HeckmanMl(Method):
    """`selection` is the right-hand side of the selection equation; by default every other column."""

    selection: str = "."

    def bind(self, setting: Setting) -> Handler:
        setting.require_family("gaussian", "probit")
        with at("selection"):
            pairs = [(a, _second_equation(self.selection, a, setting)) for a in setting.analyses]
        unaided = any(second.design.inputs <= analysis.x.inputs for analysis, second in pairs)
        return Handler(
            lambda rng, batch: [self._fit(analysis, second, batch) for analysis, second in pairs],
            (NO_EXCLUSION,) if unaided else (),
        )

    def _fit(self, analysis: Analysis, second: Predictors, batch: Batch) -> Fits:
        data = _Arrays(analysis, second, batch)
        fits = [
            fit_heckman(
                x.T[keep].copy(), z.T[keep].copy(), y[keep], observed[keep], analysis.family == "probit"
            )
            for x, z, y, observed, keep in zip(data.x, data.z, data.y, data.observed, data.keep, strict=True)
        ]
        stacked = dict(zip(fits[0]._fields, map(np.array, zip(*fits, strict=True)), strict=True))
        estimate, se, status = stacked.pop("estimate"), stacked.pop("se"), stacked.pop("status")
        status[data.broken] = SINGULAR
        details = {
            "names": second.names,
            "estimate": stacked.pop("selection"),
            "se": stacked.pop("selection_se"),
        }
        return Fits(estimate, se, np.full(se.shape, np.inf), status, data.keep.sum(axis=1), details | stacked)
