"""The maximum-likelihood fit of Heckman's selection model."""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Flags, Floats, kernel, routine
from fastmc_kernels.compiler.lanes import padded, zero_row, zero_rows
from fastmc_kernels.families.family import prepare_design
from fastmc_kernels.numerics.bivariate import RULE_SHAPE
from fastmc_kernels.numerics.checks import check_selection_data
from fastmc_kernels.numerics.linalg import copy, dot, fill, remove_component
from fastmc_kernels.numerics.newton import (
    FINAL_DRAW,
    REPORTED,
    Search,
    Workspace,
    add_covariance,
    new_workspace,
    to_original_units,
    variance_of,
)
from fastmc_kernels.selection.heckman import STARTS, Selected, maximise_heckman, parameter_count
from fastmc_kernels.selection.joint import SCRATCH_ROWS
from fastmc_kernels.status import BOUNDARY, NOT_CONVERGED, OK, SEPARATED, SINGULAR, TOO_FEW_ROWS


class HeckmanFit(NamedTuple):
    """`sigma` is 1 for a binary outcome. At the BOUNDARY, standard errors treat rho as known."""

    estimate: Floats
    se: Floats
    selection: Floats
    selection_se: Floats
    sigma: float
    sigma_se: float
    rho: float
    rho_se: float
    loglik: float
    status: int


@routine
def _climb(data: Selected, start: float, work: Workspace) -> Search:
    """The maximum that is reached from atanh(rho) = start."""
    last = parameter_count(data) - 1
    fill(work.theta, 0, last, 0.0)
    work.theta[last] = start
    search = maximise_heckman(data, False, True, work, FINAL_DRAW)
    if search.status == OK:
        search = maximise_heckman(data, False, False, work, REPORTED)
    if search.status != OK and abs(math.tanh(work.theta[last])) > 0.99:
        search = maximise_heckman(data, False, True, work, REPORTED)
        return Search(BOUNDARY if search.status == OK else search.status, search.value, search.evaluations)
    return search


@routine
def _highest_maximum(data: Selected, work: Workspace, best_theta: Floats) -> Search:
    k = parameter_count(data)
    best = Search(NOT_CONVERGED, -math.inf, 0)
    for start in STARTS:
        search = _climb(data, start, work)
        if search.status <= SEPARATED and search.value > best.value + 1e-8:
            best = search
            copy(work.theta, best_theta, k)
    if best.status > BOUNDARY:
        return best
    copy(best_theta, work.theta, k)
    again = maximise_heckman(data, False, best.status == BOUNDARY, work, REPORTED)
    return best if again.status == OK else again


@kernel
def solve_heckman(
    x: Floats, z: Floats, y: Floats, observed: Flags, binary: bool, covariance: Floats
) -> HeckmanFit:
    """As `fit_heckman`; the covariance of the first coefficients is added to `covariance`."""
    n_observed = check_selection_data(x, z, y, observed, binary)
    n, kx, kz = len(x), x.shape[1], z.shape[1]
    cases = padded(n_observed) + n - n_observed
    data = Selected(
        zero_rows(kx, n_observed),
        zero_rows(kz, cases),
        zero_row(n_observed),
        zero_row(cases),
        n_observed,
        n - n_observed,
        binary,
        np.zeros(RULE_SHAPE),
    )
    next_observed, next_missing = 0, padded(n_observed)
    for i in range(n):
        place = next_observed if observed[i] else next_missing
        data.weight[place] = 1.0
        for j in range(kz):
            data.z[j, place] = z[i, j]
        if observed[i]:
            data.y[place] = y[i]
            for j in range(kx):
                data.x[j, place] = x[i, j]
            next_observed += 1
        else:
            next_missing += 1

    k, x_basis, z_basis = parameter_count(data), zero_rows(kx, kx), zero_rows(kz, kz)
    status = max(prepare_design(data.x, n_observed, x_basis), prepare_design(data.z, cases, z_basis))
    if n_observed == n:
        status = TOO_FEW_ROWS
    # A continuous outcome is fitted as its scaled least-squares residual.
    unit, least_squares = 1.0, np.zeros(kx)
    if status == OK and not binary:
        for _ in range(2):  # the second pass recovers what rounding lost to a large offset
            for j in range(kx):
                least_squares[j] += remove_component(data.x[j], data.y, n_observed)
        unit = math.sqrt(dot(data.y, data.y, n_observed) / n_observed)
        status = OK if 0.0 < unit < math.inf else SINGULAR
        for i in range(n_observed):
            data.y[i] /= unit

    work, out, nan = new_workspace(k, SCRATCH_ROWS, cases), np.full((2, kx + kz), np.nan), math.nan
    search = _highest_maximum(data, work, np.zeros(k)) if status == OK else Search(status, nan, 0)
    estimate, se, selection, selection_se = out[0, :kx], out[1, :kx], out[0, kx:], out[1, kx:]
    if search.status > BOUNDARY:
        return HeckmanFit(estimate, se, selection, selection_se, nan, nan, nan, nan, nan, search.status)

    free = k - (search.status == BOUNDARY)
    for j in range(kx):
        work.theta[j] = work.theta[j] * unit + least_squares[j]
    root = zero_rows(k, k)
    to_original_units(work, free, x_basis, 0, estimate, se, root)
    add_covariance(root, free, unit * unit, covariance)
    to_original_units(work, free, z_basis, kx, selection, selection_se, root)
    for j in range(kx + kz):
        out[1, j] = math.sqrt(out[1, j]) * (unit if j < kx else 1.0)
    sigma = 1.0 if binary else unit * math.exp(work.theta[k - 2])
    sigma_se = nan if binary else sigma * math.sqrt(variance_of(work, free, k - 2))
    rho = math.tanh(work.theta[k - 1])
    rho_se = (1.0 - rho * rho) * math.sqrt(variance_of(work, k, k - 1)) if free == k else nan
    loglik = search.value - n_observed * math.log(unit)
    return HeckmanFit(
        estimate, se, selection, selection_se, sigma, sigma_se, rho, rho_se, loglik, search.status
    )


@checked_kernel("x", "z")
def fit_heckman(x: Floats, z: Floats, y: Floats, observed: Flags, binary: bool) -> HeckmanFit:
    """Fit y on x (n, k), with selection on z (n, l); both include any intercept column.

    y is ignored where `observed` is False. Standard errors come from the observed information.
    """
    return solve_heckman(x, z, y, observed, binary, np.zeros((0, 0)))
