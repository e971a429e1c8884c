"""What methods are given in a study without an analysis."""

import numpy as np

from fastmc.analysis.analysis import Analysis
from fastmc.analysis.fits import Fits
from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc_kernels.compiler.jit import Flags, Integers


def _no_estimates(status: Integers, n_used: Integers) -> Fits:
    count = len(status)
    return Fits(np.empty((count, 0)), np.empty((count, 0, 0)), np.empty((count, 0)), status, n_used)


class ImputationOnly(Analysis):
    """It estimates nothing but needs every column, so that every method has to impute them all."""

    def __init__(self, columns: int) -> None:
        super().__init__("(none)", (), frozenset(range(columns)), None)

    @property
    def identity(self) -> str:
        return self.title

    @property
    def runs_user_code(self) -> bool:
        return False

    def fit_rows(self, batch: Batch, keep: Flags) -> Fits:
        return _no_estimates(np.zeros(len(batch), np.int64), keep.sum(axis=1))

    def fit_imputed(self, imputations: Imputations) -> Fits:
        return _no_estimates(imputations.status.copy(), imputations.batch.complete_rows([]).sum(axis=1))
