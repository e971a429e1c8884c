"""Degrees of freedom for standard errors that are right only in large samples."""

import functools

import numpy as np

from fastmc.analysis.fits import CONFIDENCE
from fastmc_kernels.compiler.jit import Floats


@functools.cache
def _quantiles() -> tuple[Floats, Floats]:
    """1 / df from 0 to 1, and the log of the t quantile, which is nearly linear in it."""
    from scipy.special import stdtrit

    reciprocals = np.linspace(0.0, 1.0, 1001)
    return reciprocals, np.log(stdtrit(1 / reciprocals.clip(1e-12), 0.5 + CONFIDENCE / 2))


def matched_df(df: Floats, shortfall: Floats) -> Floats:
    """Those on which a 95% interval is as wide as on `df` with the variance times `shortfall`; at least 1.

    The standard errors so stay those of other programs, and every interval and test follows from them.
    """
    reciprocals, logs = _quantiles()
    wanted = np.interp(1 / df, reciprocals, logs) + 0.5 * np.log(shortfall)
    return np.asarray(1 / np.interp(wanted, logs, reciprocals).clip(1e-12))
