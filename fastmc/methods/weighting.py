"""Inverse probability weighting of the complete rows, and its doubly robust form for a missing outcome."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from fastmc.analysis.cases import KeptRows
from fastmc.analysis.fits import Details, Fits, NamedTable
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.core.options import Equation, at
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, Expression
from fastmc.formulas.formula import Predictors, read_predictors
from fastmc.methods.execution import Execution
from fastmc.methods.helpers import bind_to_helpers
from fastmc.methods.holes import bind_to_holes, require_formulas
from fastmc.methods.method import EVERY_COLUMN, AuxiliaryMethod, Handler, Mentions, Setting
from fastmc.methods.small_samples import matched_df
from fastmc_kernels import BOUNDARY, FAMILIES
from fastmc_kernels.compiler.jit import Floats
from fastmc_kernels.families.family import FIT, SCORES
from fastmc_kernels.selection import weighting as kernels
from fastmc_kernels.selection.weighting import Cases, WeightedFits

_CAUSES = {
    kernels.ALL_COMPLETE: "no row is incomplete, so every weight is 1",
    kernels.SOME_CERTAIN: "the missingness model separates rows that are always complete; their weight is 1",
    kernels.SOME_RARE: (
        f"some rows have a probability below {kernels.NEAR_ZERO} of being complete, so the estimates rest on "
        "a few large weights or on extrapolation, and the standard errors may be too small"
    ),
    kernels.SOME_NEVER: (
        "the missingness model separates rows that are never complete, and no weight can stand for them; "
        "remove the term that marks them from missingness, or these rows from the data"
    ),
    kernels.OUTCOME_SEPARATED: "the outcome model separates, so some of its fitted means are at their limit",
    kernels.OUTCOME_OPEN: "the observed outcomes do not determine the outcome model; give it fewer terms",
}


def _complete_terms(
    text: str | None, analysis: Regression, setting: Setting, left_out: frozenset[int]
) -> Predictors:
    """A right-hand side, in which the dot, like no text, stands for the complete columns not `left_out`."""
    of_design = Design(filter(None, [analysis.weights, analysis.cluster])).inputs
    others = setting.incomplete | of_design | left_out
    predictors = read_predictors(text or EVERY_COLUMN, setting.columns, others)
    if incomplete := sorted(predictors.design.inputs & setting.incomplete):
        raise InputError(
            f"it needs complete columns, and {setting.columns[incomplete[0]].name!r} has missing values; "
            "leave that out, or use mice"
        )
    return predictors


def _rows_for_the_logit(analysed: frozenset[int], batch: Batch) -> int:
    """What the rows are worth, which is less where nearly all or nearly none are complete."""
    complete = batch.complete_rows(analysed)[0]
    return int(4 * len(complete) * complete.var())


def _cases(analysis: Regression, missingness: Predictors, batch: Batch) -> Cases:
    offset, weight, cluster = (
        Design([part])(batch.values).reshape(len(batch), -1) if part else np.empty((len(batch), 0))
        for part in (analysis.offset, analysis.weights, analysis.cluster)
    )
    x, y, z = (design(batch.values) for design in (analysis.x, analysis.y, missingness.design))
    return Cases(x, y, z, batch.complete_rows(analysis.inputs), offset, weight, cluster)


def _weights_table(cases: Cases, probability: Floats, r: int) -> NamedTable:
    sampling = cases.weight[r] if cases.weight.size else np.ones(len(probability))
    counted = cases.complete[r] & (sampling > 0)
    inverse = 1 / probability[counted]
    weights = inverse * sampling[counted]
    summary = {
        "largest": inverse.max(),
        "effective_n": weights.sum() ** 2 / (weights**2).sum(),
        "least_probability": probability[sampling > 0].min(),
    }
    heading = f"Weights of the {np.count_nonzero(counted):,} complete rows, and their effective sample size"
    return NamedTable(heading, pd.DataFrame(summary, ["weight"]))


def _as_fits(batch: Batch, cases: Cases, fitted: WeightedFits, models: Sequence[str], uses_all: bool) -> Fits:
    counted = cases.weight > 0 if cases.weight.size else np.ones_like(cases.complete)
    complete, k = (counted & cases.complete).sum(axis=1), fitted.estimate.shape[1]
    df = np.minimum(fitted.df, np.minimum(complete - k, fitted.units - 1)[:, None]).clip(1.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        shortfall = np.fmax(fitted.jackknife / fitted.covariance.diagonal(axis1=1, axis2=2), 1.0)
        inverse = np.where(cases.complete, 1 / fitted.probability, 0.0)

    def details(r: int) -> Details:
        is_explained = fitted.cause[r] in (kernels.SOME_NEVER, kernels.OUTCOME_OPEN)
        found = Details(list(models), explains_failure=is_explained)
        if fitted.status[r] <= BOUNDARY:
            found.tables["weights"] = _weights_table(cases, fitted.probability[r], r)
        return found

    return Fits(
        fitted.estimate,
        fitted.covariance,
        matched_df(df, shortfall),
        fitted.status,
        counted.sum(axis=1) if uses_all else complete,
        notes={r: [_CAUSES[fitted.cause[r]]] for r in np.flatnonzero(fitted.cause).tolist()},
        details=details,
        cases=KeptRows(batch, inverse, stand_for_all=True),
    )


class Ipw(AuxiliaryMethod):
    """`missingness` has the terms of the logit of being complete.

    By default these are the complete columns: the analyses' and the `auxiliary` ones.
    """

    missingness: Equation | None = None

    @classmethod
    def read(cls, table: Any) -> Self:
        if isinstance(table, Mapping) and table.get("missingness"):
            if table.get("auxiliary"):
                raise InputError("give missingness or auxiliary, not both")
            table = {**table, "auxiliary": ()}
        return super().read(table)

    def mentions(self) -> Mentions:
        return Mentions(equations=(self.missingness,) if self.missingness else ())

    def bind(self, setting: Setting) -> Handler:
        require_formulas(setting)
        return bind_to_holes(self._bind_to_columns, setting)

    def _bind_to_columns(self, setting: Setting) -> Handler:
        if self.missingness:
            return self._bind(setting, frozenset())
        others = frozenset(range(len(setting.columns))) - setting.analysed
        if self.auxiliary is not None:
            return self._bind(setting, others.difference(self.columns_taken(setting)))
        worth = functools.partial(_rows_for_the_logit, setting.analysed)
        bind = functools.partial(self._bind, setting)
        return bind_to_helpers(bind, setting, others - setting.incomplete, worth)

    def _notes(self, missingness: Predictors, setting: Setting) -> list[str]:
        notes = [f"the missingness model has {quoted(missingness.names, 50)}"]
        offered = set() if self.missingness else set(self.columns_taken(setting)) - setting.analysed
        if names := [setting.columns[j].name for j in sorted(offered & setting.incomplete)]:
            notes.append(f"left out, since they have missing values: {quoted(names, len(names))}")
        return notes

    def _missingness(self, analysis: Regression, setting: Setting, left_out: frozenset[int]) -> Predictors:
        if any(part and part.inputs & setting.incomplete for part in (analysis.weights, analysis.cluster)):
            raise InputError("it needs every row's weight and cluster; drop the rows that lack them")
        with at("missingness"):
            return _complete_terms(self.missingness, analysis, setting, left_out)

    def _fitter(
        self, analysis: Regression, setting: Setting, left_out: frozenset[int]
    ) -> Callable[[Batch], Fits]:
        if not analysis.family.scores:
            raise InputError(
                f"it needs robust standard errors, which the family {analysis.family.name} lacks"
            )
        missingness, family = self._missingness(analysis, setting, left_out), FAMILIES.number(analysis.family)

        def fit(batch: Batch) -> Fits:
            FIT.load(family)
            SCORES.load(family)
            cases = _cases(analysis, missingness, batch)
            fitted = kernels.ipw_batch(cases, family, len(analysis.extra))
            return _as_fits(batch, cases, fitted, self._notes(missingness, setting), uses_all=False)

        return fit

    def _bind(self, setting: Setting, left_out: frozenset[int]) -> Handler:
        fitters = [self._fitter(analysis, setting, left_out) for analysis in setting.regressions]

        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            return [fitter(batch) for fitter in fitters]

        # A user's family may raise, which must fail only its own replication.
        return Handler(fit, in_blocks=not any(analysis.runs_user_code for analysis in setting.analyses))


class Aipw(Ipw):
    """`outcome_model` is the right-hand side of the outcome's regression; by default that of `missingness`.

    Without either, it has the complete columns and the formula's terms.
    """

    families = ("gaussian", "logit", "poisson")

    outcome_model: Equation | None = None

    def mentions(self) -> Mentions:
        return Mentions(equations=(*super().mentions().equations, *filter(None, [self.outcome_model])))

    def _outcome_terms(
        self, analysis: Regression, setting: Setting, left_out: frozenset[int]
    ) -> dict[Expression, str]:
        covariates = Design([*analysis.x.expressions, *filter(None, [analysis.offset])]).inputs
        if incomplete := sorted(covariates & setting.incomplete):
            raise InputError(
                f"it is for a missing outcome, and the covariate {setting.columns[incomplete[0]].name!r} "
                "has missing values; use ipw or mice"
            )
        text = self.outcome_model or self.missingness
        with at("outcome_model"):
            predictors = _complete_terms(text, analysis, setting, frozenset() if text else left_out)
        terms = dict(zip(predictors.design.expressions, predictors.names, strict=True))
        if not text:
            terms |= zip(analysis.x.expressions, analysis.predictors.names, strict=True)
        return terms

    def _fitter(
        self, analysis: Regression, setting: Setting, left_out: frozenset[int]
    ) -> Callable[[Batch], Fits]:
        terms = self._outcome_terms(analysis, setting, left_out)
        missingness, outcome = self._missingness(analysis, setting, left_out), Design(terms)
        models = [*self._notes(missingness, setting), f"the outcome model has {quoted(terms.values(), 50)}"]

        def fit(batch: Batch) -> Fits:
            cases = _cases(analysis, missingness, batch)
            fitted = kernels.aipw_batch(cases, outcome(batch.values), FAMILIES.number(analysis.family))
            return _as_fits(batch, cases, fitted, models, uses_all=True)

        return fit
