"""Analysis models: least squares, logit, probit and Firth's logit."""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.families.binary import (
    FIRTH,
    GAUSSIAN,
    LOGIT,
    PROBIT,
    SCRATCH_ROWS,
    binary_likelihood,
    maximise_binary,
)
from fastmc_kernels.numerics.checks import check_binary, check_design, check_vector, to_rows
from fastmc_kernels.numerics.linalg import (
    cholesky,
    dot,
    fill,
    orthonormalise,
    remove_component,
    weighted_cross,
)
from fastmc_kernels.numerics.newton import REPORTED, Search, Workspace, new_workspace, to_original_units
from fastmc_kernels.status import NOT_CONVERGED, OK, SEPARATED, SINGULAR, TOO_FEW_ROWS


class Fit(NamedTuple):
    """`estimate` and `se` are NaN unless `status` is OK. Firth's `loglik` includes the penalty."""

    estimate: Floats
    se: Floats
    loglik: float
    iterations: int
    status: int


@routine
def prepare_design(x: Floats, n: int, basis: Floats) -> int:
    """Orthonormalise x, and say whether a model can be fitted to it."""
    if n <= len(x):
        return TOO_FEW_ROWS
    return OK if orthonormalise(x, n, basis) else SINGULAR


@routine
def _least_squares(x: Floats, y: Floats, n: int, work: Workspace) -> Search:
    k = len(x)
    fill(work.theta, 0, k, 0.0)
    for _ in range(2):  # the second pass recovers what rounding lost to a large offset
        for j in range(k):
            work.theta[j] += remove_component(x[j], y, n)
    squares = dot(y, y, n)
    for j in range(k):
        fill(work.factor[j], 0, k, 0.0)
    fill(work.factor[len(work.factor) - 1], 0, k, math.sqrt(squares / (n - k) / n))
    loglik = -0.5 * n * (math.log(2.0 * math.pi * squares / n) + 1.0)
    return Search(OK if math.isfinite(squares) else SINGULAR, loglik, 1)


@routine
def fit_prepared(family: int, x: Floats, y: Floats, ones: Floats, n: int, work: Workspace) -> Search:
    """Fit an orthonormal x from `work.theta`, and factor the Fisher information. May overwrite y."""
    if family == GAUSSIAN:
        return _least_squares(x, y, n, work)
    # Firth's iteration converges linearly, so its last step says less about the distance left.
    search = maximise_binary(family, x, y, ones, n, work, REPORTED / 100 if family == FIRTH else REPORTED)
    if search.status == NOT_CONVERGED and family != FIRTH and math.isfinite(search.value):
        # The likelihood is concave: Newton's method stalls only once separation has used up the information.
        return Search(SEPARATED, search.value, search.evaluations)
    if search.status == OK and family != LOGIT:
        if family == FIRTH:
            binary_likelihood(LOGIT, x, y, ones, n, work)
        else:
            weighted_cross(x, x, work.rows[0], n, work.information, 0, 0)
        if cholesky(work.information, len(x), 0.0, 0.0, work.factor) < len(x):
            return Search(SINGULAR, search.value, search.evaluations)
    return search


@checked_kernel("x")
def fit_regression(x: Floats, y: Floats, family: int) -> Fit:
    """Regress y (n) on x (n, k), which includes any intercept column.

    `family` is GAUSSIAN, LOGIT, PROBIT or FIRTH. Standard errors come from the Fisher information.
    """
    check_design(x)
    n, k = x.shape
    check_vector(y, n)
    if family not in (GAUSSIAN, LOGIT, PROBIT, FIRTH):
        raise ValueError("family must be GAUSSIAN, LOGIT, PROBIT or FIRTH")
    if family != GAUSSIAN:
        check_binary(y)
    design, extra, basis = to_rows(x), zero_rows(2, n), zero_rows(k, k)
    for i in range(n):
        extra[0, i], extra[1, i] = y[i], 1.0
    estimate, se = np.full(k, np.nan), np.full(k, np.nan)
    status = prepare_design(design, n, basis)
    if status != OK:
        return Fit(estimate, se, math.nan, 0, status)
    work = new_workspace(k, SCRATCH_ROWS, n)
    search = fit_prepared(family, design, extra[0], extra[1], n, work)
    if search.status != OK:
        return Fit(estimate, se, math.nan, search.evaluations, search.status)
    to_original_units(work, k, basis, 0, estimate, se)
    loglik = search.value
    for j in range(k):
        se[j] = math.sqrt(se[j])
        if family == FIRTH:  # the penalty was taken on the orthonormal design
            loglik -= math.log(basis[j, j])
    return Fit(estimate, se, loglik, search.evaluations, OK)
