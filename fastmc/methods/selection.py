"""What the methods share that model the outcome and its missingness together.

They report that model's own estimates. Rows with a missing covariate are left out; `n_used` counts the rest.
"""

import numpy as np

from fastmc.analysis.fits import Details
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.errors import InputError
from fastmc.formulas.formula import Predictors, read_predictors
from fastmc.methods.method import Setting
from fastmc_kernels import BOUNDARY
from fastmc_kernels.compiler.jit import Flags, Floats

NO_EXCLUSION = (
    "the selection equation holds no variable beyond the outcome equation, "
    "so the result rests on normality alone"
)


def second_equation(text: str | None, analysis: Regression, setting: Setting) -> Predictors:
    """The model of missingness; without text, the analysis's own predictors."""
    if text is None:
        return analysis.predictors
    predictors = read_predictors(text, setting.columns, analysis.y.inputs)
    if predictors.design.inputs & analysis.y.inputs - analysis.x.inputs:
        raise InputError("it cannot hold the outcome itself")
    return predictors


class SelectionData:
    """Both designs and the outcome. A `broken` replication has a term that is not finite, and no row."""

    def __init__(self, analysis: Regression, second: Predictors, batch: Batch) -> None:
        self.x: Floats = analysis.x(batch.values)
        self.z: Floats = self.x if second.design is analysis.x else second.design(batch.values)
        self.y: Floats = analysis.y(batch.values)[:, 0]
        self.observed: Flags = batch.complete_rows(analysis.y.inputs)
        self.keep: Flags = batch.complete_rows(analysis.x.inputs | second.design.inputs)
        finite = np.isfinite(self.x.sum(axis=1) + self.z.sum(axis=1) + np.where(self.observed, self.y, 0.0))
        self.broken = np.flatnonzero((self.keep & ~finite).any(axis=1))
        self.keep[self.broken] = False


def selection_details(status: int, at_the_boundary: str, loglik: float) -> Details:
    return Details(
        [at_the_boundary] if status == BOUNDARY else [], {}, loglik if np.isfinite(loglik) else None
    )
