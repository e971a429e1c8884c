"""The model of interest, which every method estimates."""

from collections.abc import Sequence

import numpy as np

from fastmc.analysis.fits import Fits, pool_fits
from fastmc.core.batch import Batch, Column
from fastmc.errors import InputError, unknown
from fastmc.formulas.expressions import Design, translate
from fastmc.formulas.formula import read_predictors, split_formula
from fastmc.formulas.syntax import parse
from fastmc_kernels import FIRTH, GAUSSIAN, LOGIT, PROBIT
from fastmc_kernels.batches import analyse_batch
from fastmc_kernels.compiler.jit import Flags, Floats, Integers

FAMILIES = {"gaussian": GAUSSIAN, "logit": LOGIT, "probit": PROBIT}


class Analysis:
    """A formula and a family, resolved against columns. `name` tells several analyses apart."""

    def __init__(self, formula: str, family: str, columns: Sequence[Column], name: str | None = None) -> None:
        if family not in FAMILIES:
            raise unknown("family", family, FAMILIES)
        left, right = split_formula(formula)
        self.formula, self.family = formula, family
        self.outcome = translate(parse(left), columns)
        if family != "gaussian" and not self.outcome.is_binary(columns):
            raise InputError(
                f"the family {family} needs a binary outcome, and {left} is not one; use gaussian"
            )
        predictors = read_predictors(right, columns, self.outcome.inputs)
        if self.outcome in predictors.design.expressions:
            raise InputError(f"{left} is on both sides of {formula!r}")
        self.x, self.y = predictors.design, Design([self.outcome])
        self.inputs = self.x.inputs | self.y.inputs
        self.coefficients = predictors.names
        if name is None:
            self.terms = predictors.names
        else:
            self.terms = (
                (name,) if len(predictors.names) == 1 else tuple(f"{name}.{t}" for t in predictors.names)
            )

    def _run(
        self, batch: Batch, keep: Flags, cells: Floats, status: Integers, firth: bool
    ) -> tuple[Floats, Floats]:
        family = FIRTH if firth else FAMILIES[self.family]
        return analyse_batch(
            batch.values, batch.observed, keep, cells, self.x.program, self.y.program, family, status
        )

    def _single(self, estimates: Floats, variances: Floats, status: Integers, n_used: Integers) -> Fits:
        df = np.full(estimates.shape, np.inf)
        if self.family == "gaussian":
            df[:] = n_used[:, None] - len(self.terms)
        return Fits(estimates, np.sqrt(variances), df, status, n_used)

    def fit_rows(self, batch: Batch, keep: Flags, firth: bool = False) -> Fits:
        """Fit the rows marked in `keep` (replications, rows), which must be complete in `inputs`."""
        status = np.zeros(len(batch), np.int64)
        estimates, variances = self._run(batch, keep, np.empty((len(batch), 1, 0)), status, firth)
        return self._single(estimates[0], variances[0], status, keep.sum(axis=1))

    def fit_imputed(self, batch: Batch, cells: Floats, status: Integers) -> Fits:
        """Fit each completed data set, and pool if there are several.

        `cells` (replications, m, room) and `status` are those of the imputation.
        """
        status, n = status.copy(), batch.values.shape[2]
        estimates, variances = self._run(batch, batch.complete_rows([]), cells, status, False)
        n_used = np.full(len(batch), n)
        if len(estimates) == 1:
            return self._single(estimates[0], variances[0], status, n_used)
        return pool_fits(estimates, variances, n - len(self.terms), status, n_used)
