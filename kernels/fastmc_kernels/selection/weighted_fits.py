"""The public kernels of inverse probability weighting. `weighting` has the mathematics."""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Flags, Floats, setup, signed
from fastmc_kernels.families import GAUSSIAN, LOGIT, POISSON
from fastmc_kernels.families.family import has_scores
from fastmc_kernels.families.fitting import _check_data
from fastmc_kernels.numerics.checks import check_design, check_length
from fastmc_kernels.selection.weighting import Cases, WeightedFits, aipw_batch, ipw_batch
from fastmc_kernels.status import BOUNDARY


class WeightedFit(NamedTuple):
    """The estimates are NaN if the fit failed. `probability` is each row's of being complete.

    The status is BOUNDARY if a probability is below 0.01 or reaches 1, and SEPARATED if one reaches 0.
    """

    estimate: Floats
    se: Floats
    covariance: Floats
    probability: Floats
    status: int


@setup
def _block(matrix: Floats, n: int) -> Floats:
    """(n, columns) as one replication's (1, columns, n)."""
    if len(matrix) != n:
        raise ValueError("all arrays must have the same number of rows")
    block = np.empty((1, matrix.shape[1], n))
    for j in range(matrix.shape[1]):
        for i in range(n):
            block[0, j, i] = matrix[i, j]
    return block


@setup
def _kept(block: Floats, keep: Flags) -> Floats:
    """Those rows, as (n, columns), with zero in the others."""
    matrix = np.zeros((block.shape[2], block.shape[1]))
    for j in range(block.shape[1]):
        for i in range(len(keep)):
            matrix[i, j] = block[0, j, i] if keep[i] else 0.0
    return matrix


@setup
def _cases(x: Floats, y: Floats, z: Floats, complete: Flags, family: int, extra: int) -> Cases:
    n, nothing = len(x), np.empty((1, 0))
    check_design(z)
    check_length(complete, n)
    cases = Cases(
        _block(x, n), _block(y, n), _block(z, n), np.empty((1, n), np.bool_), nothing, nothing, nothing
    )
    for i in range(n):
        cases.complete[0, i] = complete[i]
    _check_data(_kept(cases.x, complete), _kept(cases.y, complete), family, extra)
    return cases


@setup
def _only_fit(fits: WeightedFits) -> WeightedFit:
    estimate, covariance, se = fits.estimate[0], fits.covariance[0], fits.jackknife[0]
    for t in range(len(se)):
        if fits.status[0] > BOUNDARY:
            estimate[t] = math.nan
            for s in range(len(se)):
                covariance[t, s] = math.nan
        se[t] = math.sqrt(covariance[t, t])
    return WeightedFit(estimate, se, covariance, fits.probability[0], fits.status[0])


@checked_kernel("x", "y", "z")
def fit_ipw(x: Floats, y: Floats, z: Floats, complete: Flags, family: int, extra: int) -> WeightedFit:
    """As `fit_model`, on the `complete` rows weighted by 1 / P(complete), from a logit on z (n, terms).

    z includes any intercept column. x and y may hold anything in the other rows.
    """
    cases = _cases(x, y, z, complete, family, extra)
    if not has_scores(family):
        raise ValueError("this family has no robust standard errors, which weighting needs")
    return _only_fit(ipw_batch(cases, signed(family), signed(extra)))


@checked_kernel("x", "z", "v")
def fit_aipw(x: Floats, y: Floats, z: Floats, v: Floats, observed: Flags, family: int) -> WeightedFit:
    """Regress y (n), which may hold anything where it is not `observed`, on x (n, k).

    It is consistent if either the logit of `observed` on z or the regression of y on v is right. Each
    design includes any intercept column. `family` is GAUSSIAN, LOGIT or POISSON.
    """
    if family != GAUSSIAN and family != LOGIT and family != POISSON:
        raise ValueError("family must be GAUSSIAN, LOGIT or POISSON")
    check_design(x)
    check_design(v)
    column = np.empty((len(y), 1))
    for i in range(len(y)):
        column[i, 0] = y[i]
    cases = _cases(x, column, z, observed, family, 0)
    return _only_fit(aipw_batch(cases, _block(v, len(x)), signed(family)))
