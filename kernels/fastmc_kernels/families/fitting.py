"""The public kernels that fit any family."""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Floats, inlined, routine, setup
from fastmc_kernels.compiler.lanes import zero_row, zero_rows
from fastmc_kernels.families import COX, ORDINAL, POISSON
from fastmc_kernels.families.family import (
    Sample,
    add_log_densities,
    fit_sample,
    has_binary_outcome,
    has_event,
    has_extra_parameters,
    has_levels,
    has_scores,
    is_not_negative,
    outcome_columns,
    prepare_sample,
    scratch_rows,
    set_baseline,
    takes_offset,
    takes_strata,
)
from fastmc_kernels.families.sandwich import find_influence, normalise_weights, sandwich
from fastmc_kernels.numerics.checks import check_binary, check_design, check_length, check_vector, to_rows
from fastmc_kernels.numerics.linalg import copy, fill, predict
from fastmc_kernels.numerics.newton import (
    REPORTED,
    Search,
    Workspace,
    add_covariance,
    new_workspace,
    to_original_units,
)
from fastmc_kernels.status import BOUNDARY, OK, TOO_FEW_ROWS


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
def _check_outcome(family: int, y: Floats, extra: int) -> None:
    """y has a row for each case."""
    columns = outcome_columns(family)
    if not columns:
        raise ValueError("family must be the number of a family, such as GAUSSIAN or LOGIT")
    if not columns <= y.shape[1] <= columns + takes_strata(family):
        raise ValueError("y must have a column for each column of the family's outcome")
    if extra < 0 or (extra > 0) != (has_extra_parameters(family) > 0):
        raise ValueError("extra must be the number of the family's extra parameters, which fit_model takes")
    if has_binary_outcome(family):
        check_binary(y)
    for i in range(len(y)):
        if is_not_negative(family) and y[i, 0] < 0.0:
            raise ValueError("a count or a time must not be negative")
        if has_levels(family) and not (0 <= y[i, 0] <= extra and y[i, 0] == math.floor(y[i, 0])):
            raise ValueError("ordered levels must be the codes 0 to extra, which is the number of cut points")
        if has_event(family) and y[i, 1] != 0.0 and y[i, 1] != 1.0:
            raise ValueError("an event must be 0 or 1")


@setup
def _as_row(values: Floats) -> Floats:
    row = zero_row(len(values))
    copy(values, row, len(values))
    return row


@setup
def _check_data(x: Floats, y: Floats, family: int, extra: int) -> None:
    check_design(x)
    check_design(y)
    if len(y) != len(x):
        raise ValueError("x and y must have the same number of rows")
    _check_outcome(family, y, extra)


@setup
def fit_rows(
    x: Floats,
    y: Floats,
    weight: Floats,
    offset: Floats,
    family: int,
    extra: int,
    n: int,
    wants_influence: bool,
) -> tuple[ModelFit, Floats, int]:
    """Fit padded rows, which it overwrites. Returns also the cases' influences and the iterations.

    The weights may be empty, like the offset. The influences have no rows unless they are wanted.
    """
    size, weighted = len(x) + extra, len(weight) > 0
    work, basis, root = new_fit(family, len(x), extra, n)
    if not weighted:
        weight = zero_row(n)
        fill(weight, 0, n, 1.0)
    sample = Sample(x, basis, y, weight, weighted, n, extra, offset, REPORTED)
    search = Search(prepare_sample(family, sample, work.step), math.nan, 0)
    if search.status == OK:
        start_afresh(work, size)
        search = fit_sample(family, sample, work)
    influence = zero_rows(size if wants_influence else 0, n)
    estimate, covariance = np.full(size, np.nan), np.full((size, size), np.nan)
    if search.status > BOUNDARY:
        return (
            ModelFit(estimate, covariance, math.nan, math.nan, search.status),
            influence,
            search.evaluations,
        )
    covariance = np.zeros((size, size))
    to_original_units(work, size, basis, 0, estimate, np.empty(size), root)
    add_covariance(root, size, 1.0, covariance)
    if wants_influence:
        find_influence(family, sample, work, root, zero_rows(size, n), influence)
    fit = ModelFit(estimate, covariance, work.theta[size], search.value, search.status)
    return fit, influence, search.evaluations


@setup
def _fit_plain(x: Floats, y: Floats, offset: Floats, family: int, extra: int) -> Fit:
    _check_data(x, y, family, extra)
    fit, _, iterations = fit_rows(to_rows(x), to_rows(y), zero_row(0), offset, family, extra, len(x), False)
    se = np.empty(len(fit.estimate))
    for j in range(len(se)):
        se[j] = math.sqrt(fit.covariance[j, j])
    return Fit(fit.estimate, se, fit.loglik, iterations, fit.status)


@setup
def _as_column(y: Floats, n: int) -> Floats:
    check_length(y, n)
    return _as_row(y)[:n].reshape((n, 1))


@checked_kernel("x")
def fit_regression(x: Floats, y: Floats, family: int) -> Fit:
    """Regress y (n) on x (n, k), which includes any intercept column.

    `family` is one such as GAUSSIAN or LOGIT. Standard errors come from the Fisher information.
    """
    return _fit_plain(x, _as_column(y, len(x)), zero_row(0), family, 0)


@checked_kernel("x")
def fit_poisson(x: Floats, y: Floats, offset: Floats) -> Fit:
    """Regress counts y (n) on x (n, k), which includes any intercept: log E(y) = x'b + offset."""
    check_vector(offset, len(x))
    return _fit_plain(x, _as_column(y, len(x)), _as_row(offset), POISSON, 0)


@checked_kernel("x")
def fit_cox(x: Floats, time: Floats, event: Floats) -> Fit:
    """Cox's regression on x (n, k), which has no intercept. `event` is 1 for an event and 0 if censored."""
    check_length(time, len(x))
    check_length(event, len(x))
    y = np.empty((len(x), 2))
    for i in range(len(x)):
        y[i, 0], y[i, 1] = time[i], event[i]
    return _fit_plain(x, y, zero_row(0), COX, 0)


@checked_kernel("x")
def fit_ordinal(x: Floats, y: Floats, levels: int) -> Fit:
    """Proportional odds for the codes y (n), from 0 to levels - 1, on x (n, k), which has no intercept.

    The estimates are the k slopes, then the cut points.
    """
    return _fit_plain(x, _as_column(y, len(x)), zero_row(0), ORDINAL, levels - 1)


@setup
def _weights(weight: Floats, n: int) -> Floats:
    check_vector(weight, n)
    for value in weight:
        if value < 0.0:
            raise ValueError("a weight must not be negative")
    return _as_row(weight)


@checked_kernel("x", "y")
def fit_model(x: Floats, y: Floats, weight: Floats, family: int, extra: int) -> ModelFit:
    """Regress y (n, the outcome's columns) on x (n, k), with row i counted weight[i] times.

    `extra` is the number of the family's extra parameters.
    """
    _check_data(x, y, family, extra)
    n = len(x)
    return fit_rows(to_rows(x), to_rows(y), _weights(weight, n), zero_row(0), family, extra, n, False)[0]


@checked_kernel("x", "y")
def fit_robust(
    x: Floats, y: Floats, weight: Floats, offset: Floats, cluster: Floats, family: int, extra: int
) -> ModelFit:
    """As `fit_model`, with sampling weights and the sandwich covariance (HC1).

    Rows with the same number in `cluster` may be dependent. It and `offset` may be empty.
    """
    _check_data(x, y, family, extra)
    n = len(x)
    check_vector(offset, n if len(offset) else 0)
    check_vector(cluster, n if len(cluster) else 0)
    if not has_scores(family) or (len(offset) and not takes_offset(family)):
        raise ValueError("this family has no robust standard errors, or takes no offset")
    weights = _weights(weight, n)
    cases = normalise_weights(weights, n)
    fit, influence, _ = fit_rows(to_rows(x), to_rows(y), weights, _as_row(offset), family, extra, n, True)
    if fit.status > BOUNDARY:
        return fit
    size = len(fit.estimate)
    square, clusters = sandwich(influence, weights, _as_row(cluster), n, cases)
    for j in range(size):
        copy(square[j], fit.covariance[j], size)
        if clusters < 2:
            fit.estimate[j] = math.nan
    return ModelFit(
        fit.estimate, fit.covariance, fit.scale, fit.loglik, fit.status if clusters > 1 else TOO_FEW_ROWS
    )


@checked_kernel("x", "y")
def log_densities(x: Floats, y: Floats, estimate: Floats, scale: float, family: int, extra: int) -> Floats:
    """The log density of each row's outcome, at parameters such as those of `fit_model`.

    For COX it is that given these rows' baseline hazard, without the factor that the baseline alone gives.
    """
    _check_data(x, y, family, extra)
    n, k = x.shape
    check_vector(estimate, k + extra)
    work, basis, _ = new_fit(family, k, extra, n)
    copy(estimate, work.theta, k + extra)
    work.theta[k + extra] = scale
    ones, eta, out = zero_row(n), zero_row(n), zero_row(n)
    fill(ones, 0, n, 1.0)
    sample = Sample(to_rows(x), basis, to_rows(y), ones, False, n, extra, zero_row(0), REPORTED)
    set_baseline(family, sample, work)
    predict(sample.x, work.theta, n, eta)
    add_log_densities(family, sample.y, eta, work.theta[k : k + extra + 1], n, out)
    return out[:n]
