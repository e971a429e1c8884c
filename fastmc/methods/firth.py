"""Listwise deletion, then Firth's penalised logit, with profile penalised-likelihood intervals and tests."""

import dataclasses
from statistics import NormalDist

import numpy as np

from fastmc.analysis.fits import Fits
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.methods.execution import Execution
from fastmc.methods.listwise import Listwise
from fastmc.methods.method import Handler, Setting
from fastmc_kernels import OK
from fastmc_kernels.compiler.jit import Flags
from fastmc_kernels.families.firth import FIRTH
from fastmc_kernels.families.firth_profile import profile_batch


def _fit_with_profiles(analysis: Regression, batch: Batch, keep: Flags) -> Fits:
    fits = analysis.fit_rows(batch, keep)
    x, y, status = analysis.x(batch.values), analysis.y(batch.values)[:, 0], fits.status.copy()
    z = NormalDist().inv_cdf(0.5 + analysis.level / 2)
    limits, p_value = profile_batch(x, y, keep, fits.estimate, z, status)
    limits[:, status != OK] = p_value[status != OK] = np.nan
    return dataclasses.replace(
        fits, status=status, limits=limits, level=analysis.level, columns={"p_value": p_value}
    )


class Firth(Listwise):
    families = ("logit",)
    takes_weights = False

    def bind(self, setting: Setting) -> Handler:
        analyses, analysed = [one.with_family(FIRTH) for one in setting.regressions], setting.analysed

        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            keep = batch.complete_rows(analysed)
            return [_fit_with_profiles(analysis, batch, keep) for analysis in analyses]

        return Handler(fit, in_blocks=True)
