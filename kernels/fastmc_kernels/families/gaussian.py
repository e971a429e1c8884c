"""Least squares: y = x'b + sigma e, with a standard normal e."""

import math

import numpy as np

from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, store
from fastmc_kernels.families.family import Family, Sample, residual_df
from fastmc_kernels.families.single_index import spread_scores
from fastmc_kernels.numerics.linalg import (
    cholesky,
    dot,
    fill,
    mean_of,
    predict,
    project,
    remove_component,
    solve_lower,
    solve_upper,
    weighted_cross,
)
from fastmc_kernels.numerics.newton import Search, Workspace
from fastmc_kernels.status import OK, SINGULAR, TOO_FEW_ROWS

_PASSES = 2  # the second recovers what rounding lost to a large offset


@routine
def _unweighted(x: Floats, y: Floats, n: int, work: Workspace) -> float:
    """Turn y into its residuals and return their sum of squares. x x' is n times the identity."""
    k = len(x)
    for _ in range(_PASSES):
        for j in range(k):
            work.theta[j] += remove_component(x[j], y, n)
    for j in range(k):
        fill(work.factor[j], 0, k, 0.0)
    fill(work.factor[len(work.factor) - 1], 0, k, 1.0 / math.sqrt(n))
    return dot(y, y, n)


@routine
def _weighted(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace) -> float:
    """The same by the normal equations; NaN if the weights make them singular."""
    k, weighted_y, fitted = len(x), work.rows[0], work.rows[1]
    weighted_cross(x, x, weight, n, work.information, 0, 0)
    if cholesky(work.information, k, 0.0, 0.0, work.factor) < k:
        return math.nan
    for i in range(0, n, WIDTH):
        store(weighted_y, i, load(weight, i) * load(y, i))
    for _ in range(_PASSES):
        project(x, weighted_y, n, work.step)
        solve_lower(work.factor, k, work.step)
        solve_upper(work.factor, k, work.step)
        predict(x, work.step, n, fitted)
        for j in range(k):
            work.theta[j] += work.step[j]
        for i in range(0, n, WIDTH):
            store(y, i, load(y, i) - load(fitted, i))
            store(weighted_y, i, load(weight, i) * load(y, i))
    return dot(weighted_y, y, n)


@routine
def fit(sample: Sample, work: Workspace) -> Search:
    x, y, n, k = sample.x, sample.y[0], sample.n, len(sample.x)
    fill(work.theta, 0, k, 0.0)
    if len(sample.offset):
        for i in range(0, n, WIDTH):
            store(y, i, load(y, i) - load(sample.offset, i))
    if sample.weighted:
        cases, squares = mean_of(sample.weight, n) * n, _weighted(x, y, sample.weight, n, work)
    else:
        cases, squares = float(n), _unweighted(x, y, n, work)
    if cases <= k:
        return Search(TOO_FEW_ROWS, math.nan, 1)

    # The information is x W x' / s^2. A perfect fit has s = 0, so the factor's reciprocals take it.
    s = math.sqrt(squares / (cases - k))
    for j in range(k):
        work.factor[len(work.factor) - 1, j] *= s
        if sample.weighted and s > 0.0:
            for t in range(j + 1, k):
                work.factor[j, t] /= s
    work.theta[k] = math.sqrt(squares / cases)
    loglik = -0.5 * cases * (math.log(2.0 * math.pi * squares / cases) + 1.0)
    return Search(OK if math.isfinite(squares) else SINGULAR, loglik, 1)


@routine
def scores(sample: Sample, work: Workspace, out: Floats) -> None:
    """The fit has left the residuals in y, and s^2 in the information."""
    residuals, n, k = sample.y[0], sample.n, len(sample.x)
    cases = mean_of(sample.weight, n) * n
    variance = work.theta[k] ** 2 * cases / (cases - k)
    precision = 1.0 / variance if variance > 0.0 else 0.0
    for i in range(0, n, WIDTH):
        store(work.rows, 0, i, load(sample.weight, i) * load(residuals, i) * precision)
    spread_scores(sample, work.rows[0], out)


@routine
def log_density(y: Floats, eta: Floats, further: Floats, n: int, out: Floats) -> None:
    sigma = further[0]
    curvature, constant = 0.5 / sigma**2, math.log(sigma * math.sqrt(2.0 * math.pi))
    for i in range(0, n, WIDTH):
        residual = load(y, 0, i) - load(eta, i)
        store(out, i, load(out, i) - curvature * residual * residual - constant)


def mean(eta: Floats) -> tuple[Floats, Floats]:
    return eta, np.ones_like(eta)


GAUSSIAN = Family(
    "gaussian",
    fit,
    log_density,
    df=residual_df,
    least_squares=True,
    scores=scores,
    takes_offset=True,
    suits_plain_imputation=True,
    imputer="norm",
    mean=mean,
)
