"""Inverse probability weighting, plain and augmented (Robins, Rotnitzky and Zhao 1994).

With r marking the complete cases, p is the fitted probability of r in a logit on z. IPW fits the analysis
to the complete cases with the weights 1 / p. AIPW fits it, in all cases, to m + r (y - m) / p, where m is
the outcome's fitted mean in a regression on v. The covariance is the sandwich of all these equations
stacked: the sum of the products of the cases' influences, with no small-sample factor. It falls short where
few cases carry an estimate, so the variance of a one-step jackknife comes with it, for the intervals.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Flags, Floats, Integers, kernel, routine, setup
from fastmc_kernels.compiler.lanes import zero_row, zero_rows
from fastmc_kernels.families import GAUSSIAN, LOGIT
from fastmc_kernels.families.family import prepare_design
from fastmc_kernels.families.fitting import fit_rows
from fastmc_kernels.families.sandwich import normalise_weights, sum_by_cluster
from fastmc_kernels.numerics.linalg import copy, dot, fill, predict, solve_upper
from fastmc_kernels.numerics.newton import to_original_units
from fastmc_kernels.selection.working_models import (
    Influence,
    WorkingModel,
    add_estimation,
    fit_working_model,
    spanning_rows,
)
from fastmc_kernels.status import BOUNDARY, OK, SEPARATED, SINGULAR, TOO_FEW_ROWS

NEAR_ZERO = 0.01  # a probability below this gives the status BOUNDARY
_VANISHED = 1e-6  # in a logit that separates, a probability whose limit is zero

# Why a fit has its status, where the analysis is not the cause.
ALL_COMPLETE, SOME_CERTAIN, SOME_RARE, SOME_NEVER, OUTCOME_SEPARATED, OUTCOME_OPEN = range(1, 7)


class Cases(NamedTuple):
    """(replications, ..., cases). What a model lacks of the last three has no cases."""

    x: Floats
    y: Floats  # with an axis for the outcome's columns
    z: Floats
    complete: Flags
    offset: Floats
    weight: Floats
    cluster: Floats


class WeightedFits(NamedTuple):
    """By replication."""

    estimate: Floats
    covariance: Floats
    jackknife: Floats  # each estimate's variance
    probability: Floats  # of each case
    units: Integers  # the cases that count, or their clusters
    cause: Integers
    status: Integers


@setup
def _new_fits(cases: Cases, size: int) -> WeightedFits:
    replications, n = cases.complete.shape
    return WeightedFits(
        np.full((replications, size), np.nan),
        np.full((replications, size, size), np.nan),
        np.full((replications, size), np.nan),
        np.full((replications, n), np.nan),
        np.zeros(replications, np.int64),
        np.zeros(replications, np.int64),
        np.zeros(replications, np.int64),
    )


@setup
def _row_where(values: Floats, keep: Flags) -> Floats:
    """A padded copy, with zero in the other cases."""
    row = zero_row(len(values))
    for i in range(len(values)):
        row[i] = values[i] if keep[i] else 0.0
    return row


@setup
def _rows_where(values: Floats, keep: Flags) -> Floats:
    rows = zero_rows(len(values), len(keep))
    for j in range(len(values)):
        for i in range(len(keep)):
            rows[j, i] = values[j, i] if keep[i] else 0.0
    return rows


@routine
def _is_finite(values: Floats) -> bool:
    for value in values.flat:  # noqa: SIM110 - Numba compiles no generators here
        if not math.isfinite(value):
            return False
    return True


@setup
def _response_model(cases: Cases, fits: WeightedFits, r: int) -> tuple[WorkingModel, Floats]:
    """The logit and the sampling weights. Sets the probabilities, and the status so far."""
    n, complete = cases.complete.shape[1], cases.complete[r]
    response, weight, is_usable = zero_rows(1, n), zero_row(n), _is_finite(cases.z[r])
    for i in range(n):
        response[0, i], weight[i] = complete[i], cases.weight[r, i] if cases.weight.shape[1] else 1.0
        is_usable &= 0.0 <= weight[i] < math.inf
    fits.units[r] = normalise_weights(weight, n)
    model = fit_working_model(LOGIT, spanning_rows(cases.z[r]), response, weight, zero_row(0), n)
    lowest, seen = 1.0, 0
    for i in range(n):
        if weight[i] > 0.0:
            lowest = min(lowest, model.mean[i])
            seen += complete[i]
    status, cause = model.status, 0
    if not is_usable:
        status = SINGULAR
    elif seen <= fits.estimate.shape[1]:
        status = TOO_FEW_ROWS
    elif seen == fits.units[r]:
        status, cause = OK, ALL_COMPLETE
        fill(model.mean, 0, n, 1.0)
    elif status == SEPARATED and lowest < _VANISHED:
        cause = SOME_NEVER
    elif status <= SEPARATED and lowest < NEAR_ZERO:
        status, cause = BOUNDARY, SOME_RARE
    elif status == SEPARATED:
        status, cause = BOUNDARY, SOME_CERTAIN
    fits.status[r], fits.cause[r] = status, cause
    copy(model.mean, fits.probability[r], n)
    return model, weight


@setup
def _new_influence(own: Floats) -> Influence:
    """From each case's influence when the working models are known."""
    plain, deleted = zero_rows(len(own), own.shape[1]), zero_rows(len(own), own.shape[1])
    for t in range(len(own)):
        copy(own[t], plain[t], own.shape[1])
        copy(own[t], deleted[t], own.shape[1])
    return Influence(plain, deleted)


@setup
def _finish(
    influence: Influence, inflation: Floats, weight: Floats, cases: Cases, fits: WeightedFits, r: int
) -> int:
    """The variances. `inflation` is the analysis's. With G clusters they have the factor G / (G - 1)."""
    (plain, deleted), n, factor = influence, cases.complete.shape[1], 1.0
    for t in range(len(deleted)):
        for i in range(n):
            deleted[t, i] *= inflation[i]
    if cases.cluster.shape[1]:
        cluster = _row_where(cases.cluster[r], np.ones(n, np.bool_))
        deleted, _ = sum_by_cluster(deleted, weight, cluster, n)
        plain, n = sum_by_cluster(plain, weight, cluster, n)
        if n < 2:
            return TOO_FEW_ROWS
        fits.units[r], factor = n, n / (n - 1)
    for t in range(len(plain)):
        for s in range(t + 1):
            fits.covariance[r, t, s] = fits.covariance[r, s, t] = factor * dot(plain[t], plain[s], n)
        if not math.isfinite(fits.covariance[r, t, t]):
            return SINGULAR
        fits.jackknife[r, t] = factor * dot(deleted[t], deleted[t], n)
    return OK


@setup
def _ipw(cases: Cases, family: int, extra: int, fits: WeightedFits, r: int) -> int:
    response, sampling = _response_model(cases, fits, r)
    if fits.status[r] > BOUNDARY:
        return OK
    n, complete = cases.complete.shape[1], cases.complete[r]
    x, y, offset = (
        _rows_where(cases.x[r], complete),
        _rows_where(cases.y[r], complete),
        _row_where(cases.offset[r], complete),
    )
    if not (_is_finite(y) and _is_finite(offset)):
        return SINGULAR
    weight, effect = zero_row(n), zero_row(n)
    for i in range(n):
        if complete[i] and sampling[i] > 0.0:
            weight[i], effect[i] = sampling[i] / response.mean[i], response.mean[i] - 1.0
    normalise_weights(weight, n)
    fit, own, _ = fit_rows(x, y, weight, offset, family, extra, n, True)
    if fit.status > BOUNDARY:
        return fit.status
    copy(fit.estimate, fits.estimate[r], len(fit.estimate))
    influence = _new_influence(own)
    add_estimation(response, own, effect, n, influence)
    # A family does not tell its cases' leverages, so those of weighted least squares stand in.
    linear = fit_working_model(GAUSSIAN, x, zero_rows(1, n), weight, zero_row(0), n)
    return max(fit.status, _finish(influence, linear.inflation, sampling, cases, fits, r))


@kernel
def ipw_batch(cases: Cases, family: int, extra: int) -> WeightedFits:
    fits = _new_fits(cases, cases.x.shape[1] + extra)
    for r in range(len(fits.status)):
        status = _ipw(cases, family, extra, fits, r)
        fits.status[r] = max(fits.status[r], status)
    return fits


@setup
def _aipw(cases: Cases, v: Floats, family: int, fits: WeightedFits, r: int) -> int:
    response, sampling = _response_model(cases, fits, r)
    if fits.status[r] > BOUNDARY:
        return OK
    (k, n), complete = cases.x[r].shape, cases.complete[r]
    every = np.ones(n, np.bool_)
    x, y, offset = (
        _rows_where(cases.x[r], every),
        _rows_where(cases.y[r], complete),
        _row_where(cases.offset[r], every),
    )
    small = zero_rows(2 * k + 1, k)
    basis, root = small[:k], small[k:-1]
    if not (_is_finite(y) and _is_finite(offset) and _is_finite(v)) or prepare_design(x, n, basis) != OK:
        return SINGULAR
    outcome = fit_working_model(family, spanning_rows(v), y, _row_where(sampling[:n], complete), offset, n)
    if outcome.status > SEPARATED:
        fits.cause[r] = OUTCOME_OPEN
        return outcome.status
    if outcome.status == SEPARATED and fits.status[r] == OK:
        fits.status[r], fits.cause[r] = BOUNDARY, OUTCOME_SEPARATED

    by_response, by_outcome = zero_row(n), zero_row(n)
    for i in range(n):
        inverse = 1.0 / response.mean[i] if complete[i] and sampling[i] > 0.0 else 0.0
        correction = inverse * (y[0, i] - outcome.mean[i])
        by_response[i] = sampling[i] * correction * (response.mean[i] - 1.0)
        by_outcome[i] = sampling[i] * (1.0 - inverse) * outcome.slope[i]
        y[0, i] = outcome.mean[i] + correction
    analysis = fit_working_model(family, x, y, sampling, offset, n)
    if analysis.status != OK:
        return analysis.status
    to_original_units(analysis.work, k, basis, 0, fits.estimate[r], small[-1], root)
    lever, own = zero_rows(k, n), zero_rows(k, n)
    for t in range(k):
        solve_upper(analysis.work.factor, k, root[t])
        predict(x, root[t], n, lever[t])
        for i in range(n):
            own[t, i] = lever[t, i] * analysis.residual[i]
    influence = _new_influence(own)
    add_estimation(response, lever, by_response, n, influence)
    add_estimation(outcome, lever, by_outcome, n, influence)
    return _finish(influence, analysis.inflation, sampling, cases, fits, r)


@kernel
def aipw_batch(cases: Cases, v: Floats, family: int) -> WeightedFits:
    fits = _new_fits(cases, cases.x.shape[1])
    for r in range(len(fits.status)):
        status = _aipw(cases, v[r], family, fits, r)
        fits.status[r] = max(fits.status[r], status)
    return fits
