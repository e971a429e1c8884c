"""Ibrahim and Lipsitz's (1996) EM for a binary outcome that is missing not at random."""

from typing import ClassVar

import numpy as np

from fastmc.analysis.estimates import coefficient_table
from fastmc.analysis.fits import Details, Fits, NamedTable
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.core.options import Equation, at
from fastmc.formulas.formula import Predictors
from fastmc.methods.execution import Execution
from fastmc.methods.method import Handler, Mentions, Method, Setting
from fastmc.methods.selection import SelectionData, second_equation, selection_details
from fastmc_kernels import SINGULAR
from fastmc_kernels.batches import ibrahim_lipsitz_batch
from fastmc_kernels.families.firth import FIRTH

_HEADING = "Missingness model: log-odds that the outcome is missing"


class IbrahimLipsitz(Method):
    """`missingness` is the right-hand side of the missingness model, to which the outcome is added."""

    families = ("logit",)
    rows = "covariates"
    takes_weights = False
    firth: ClassVar[bool] = False
    at_the_boundary: ClassVar[str] = (
        "a coefficient of the missingness model is infinite; the outcome's coefficients remain finite"
    )

    missingness: Equation | None = None

    def mentions(self) -> Mentions:
        return Mentions(equations=() if self.missingness is None else (self.missingness,))

    def bind(self, setting: Setting) -> Handler:
        with at("missingness"):
            pairs = [(a, second_equation(self.missingness, a, setting)) for a in setting.regressions]

        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            return [self._fit(analysis, second, batch) for analysis, second in pairs]

        return Handler(fit, in_blocks=True)

    def _fit(self, analysis: Regression, second: Predictors, batch: Batch) -> Fits:
        data, k = SelectionData(analysis, second, batch), len(analysis.terms)
        estimate, se, covariance, loglik, status = ibrahim_lipsitz_batch(
            data.x, data.z, data.y, data.observed, data.keep, self.firth
        )
        complete = np.count_nonzero(data.keep & ~data.observed, axis=1) == 0
        if complete.any():  # the likelihood is then that of the outcome alone
            alone = analysis.with_family(FIRTH) if self.firth else analysis
            plain = alone.fit_rows(batch, data.keep & complete[:, None])
            estimate[complete, :k], covariance[complete] = (
                plain.estimate[complete],
                plain.covariance[complete],
            )
            status[complete] = plain.status[complete]
        status[data.broken] = SINGULAR

        def details(r: int) -> Details:
            found = selection_details(status[r], self.at_the_boundary, float(loglik[r]))
            if found.loglik is not None:
                names = [*second.names, analysis.outcome_text]
                table = coefficient_table(names, estimate[r, k:], se[r, k:])
                found.tables["missingness"] = NamedTable(_HEADING, table)
            return found

        df = np.full((len(batch), k), np.inf)
        return Fits(estimate[:, :k], covariance, df, status, data.keep.sum(axis=1), details=details)
