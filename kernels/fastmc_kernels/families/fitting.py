"""The public kernels that fit any family."""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Floats, inlined, routine, setup
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.families.family import (
    Sample,
    case_density,
    fit_sample,
    has_binary_outcome,
    has_extra_parameters,
    outcome_columns,
    prepare_design,
    scratch_rows,
)
from fastmc_kernels.numerics.checks import check_binary, check_design, check_vector, to_rows
from fastmc_kernels.numerics.linalg import fill
from fastmc_kernels.numerics.newton import Search, Workspace, add_covariance, new_workspace, to_original_units
from fastmc_kernels.status import BOUNDARY, OK


class Fit(NamedTuple):
    """`estimate` and `se` are NaN if the fit failed. Firth's `loglik` includes the penalty."""

    estimate: Floats
    se: Floats
    loglik: float
    iterations: int
    status: int


class ModelFit(NamedTuple):
    """`estimate` has the coefficients, then any extra parameters. All is NaN if the fit failed."""

    estimate: Floats
    covariance: Floats
    scale: float  # the maximum-likelihood SD of a Gaussian model's errors; 1 in a family without one
    loglik: float
    status: int


@setup
def new_fit(family: int, k: int, extra: int, n: int) -> tuple[Workspace, Floats, Floats]:
    """Room for fitting k coefficients: a workspace, a basis, and a root of the covariance."""
    size = k + extra
    square = zero_rows(2 * size, size)
    for j in range(k, size):  # orthonormalising leaves the extra parameters alone
        square[j, j] = 1.0
    return new_workspace(size + 1, scratch_rows(family), n), square[:size], square[size:]


@inlined
def start_afresh(work: Workspace, size: int) -> None:
    fill(work.theta, 0, size, 0.0)
    work.theta[size] = 1.0  # the scale


@routine
def _check_family(family: int, y: Floats, columns: int, extra: int) -> None:
    if not outcome_columns(family):
        raise ValueError("family must be the number of a family, such as GAUSSIAN or LOGIT")
    if outcome_columns(family) != columns:
        raise ValueError("y must have a column for each column of the family's outcome")
    if extra < 0 or (extra > 0) != (has_extra_parameters(family) > 0):
        raise ValueError("extra must be the number of the family's extra parameters, which fit_model takes")
    if has_binary_outcome(family):
        check_binary(y)


@inlined
def _fit(family: int, sample: Sample, work: Workspace) -> Search:
    status = prepare_design(sample.x, sample.n, sample.basis)
    if status != OK:
        return Search(status, math.nan, 0)
    start_afresh(work, len(sample.basis))
    return fit_sample(family, sample, work)


@checked_kernel("x")
def fit_regression(x: Floats, y: Floats, family: int) -> Fit:
    """Regress y (n) on x (n, k), which includes any intercept column.

    `family` is one such as GAUSSIAN or LOGIT. Standard errors come from the Fisher information.
    """
    check_design(x)
    n, k = x.shape
    check_vector(y, n)
    _check_family(family, y, 1, 0)
    y_and_ones = zero_rows(2, n)
    for i in range(n):
        y_and_ones[0, i], y_and_ones[1, i] = y[i], 1.0
    work, basis, root = new_fit(family, k, 0, n)
    search = _fit(family, Sample(to_rows(x), basis, y_and_ones[:1], y_and_ones[1], False, n, 0), work)
    estimate, se = np.full(k, np.nan), np.full(k, np.nan)
    if search.status > BOUNDARY:
        return Fit(estimate, se, math.nan, search.evaluations, search.status)
    to_original_units(work, k, basis, 0, estimate, se, root)
    for j in range(k):
        se[j] = math.sqrt(se[j])
    return Fit(estimate, se, search.value, search.evaluations, search.status)


@checked_kernel("x", "y")
def fit_model(x: Floats, y: Floats, weight: Floats, family: int, extra: int) -> ModelFit:
    """Regress y (n, the outcome's columns) on x (n, k), with row i counted weight[i] times.

    `extra` is the number of the family's extra parameters.
    """
    check_design(x)
    check_design(y)
    n, k = x.shape
    check_vector(weight, n)
    _check_family(family, y, y.shape[1], extra)
    if len(y) != n:
        raise ValueError("x and y must have the same number of rows")
    weights = zero_rows(1, n)[0]
    for i in range(n):
        if weight[i] < 0.0:
            raise ValueError("a weight must not be negative")
        weights[i] = weight[i]
    size = k + extra
    work, basis, root = new_fit(family, k, extra, n)
    search = _fit(family, Sample(to_rows(x), basis, to_rows(y), weights, True, n, extra), work)
    if search.status > BOUNDARY:
        nothing = np.full((size, size), np.nan)
        return ModelFit(nothing[0].copy(), nothing, math.nan, math.nan, search.status)
    estimate, covariance = np.empty(size), np.zeros((size, size))
    to_original_units(work, size, basis, 0, estimate, np.empty(size), root)
    add_covariance(root, size, 1.0, covariance)
    return ModelFit(estimate, covariance, work.theta[size], search.value, search.status)


@checked_kernel("x", "y")
def log_densities(x: Floats, y: Floats, estimate: Floats, scale: float, family: int, extra: int) -> Floats:
    """The log density of each row's outcome, at parameters such as those of `fit_model`."""
    check_design(x)
    check_design(y)
    n, k = x.shape
    _check_family(family, y, y.shape[1], extra)
    if len(y) != n:
        raise ValueError("x and y must have the same number of rows")
    check_vector(estimate, k + extra)
    further, outcome, out = np.full(extra + 1, float(scale)), np.empty(y.shape[1]), np.empty(n)
    for j in range(extra):
        further[j] = estimate[k + j]
    for i in range(n):
        eta = 0.0
        for j in range(k):
            eta += x[i, j] * estimate[j]
        for j in range(len(outcome)):
            outcome[j] = y[i, j]
        out[i] = case_density(family, outcome, eta, further)
    return out
