"""Whole fits of the Ibrahim-Lipsitz model (IL) and of its Firth correction (FIL).

FIL (Maity, Pradhan and Das 2019) is the limit of EM from a fixed start. It maximises nothing and
may have several roots, so its acceleration keeps to the path of plain EM. IL is the highest maximum
of the observed likelihood from three starts; Newton's method finishes what EM begins.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Flags, Floats, routine, setup
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.families.firth import maximise_firth
from fastmc_kernels.numerics.checks import check_selection_data, check_vector
from fastmc_kernels.numerics.linalg import cholesky, copy, fill
from fastmc_kernels.numerics.newton import (
    FINAL_DRAW,
    REPORTED,
    RUNNING,
    Search,
    add_covariance,
    advance,
    begin,
    to_original_units,
    variance_of,
)
from fastmc_kernels.selection.em import Expanded, Models, em_update, expand, firth_score, observed_likelihood
from fastmc_kernels.status import BOUNDARY, NOT_CONVERGED, OK, SEPARATED, SINGULAR, TOO_FEW_ROWS

_M_STEP = 1e-2  # a Newton decrement; close to the limit one step meets it, with the same fixed points
_SETTLED = 1e-21  # the squared length of an EM step
_PLAIN_STEPS = 4
_PATIENT_STEPS = 300
_VAST = 20.0  # a coefficient of the orthonormal design
_LONGEST_JUMP = 0.2
_JUMPING_CYCLES = 300
_MOST_CYCLES = 30_000
_UNBOUNDED_VARIANCE = 1e7  # of a coefficient of the orthonormal design


class IbrahimLipsitzFit(NamedTuple):
    """`missingness` ends with the coefficient of y. `loglik` is the observed log-likelihood."""

    estimate: Floats
    se: Floats
    missingness: Floats
    missingness_se: Floats
    loglik: float
    status: int


@routine
def _firth_limit(data: Expanded, models: Models, scratch: Floats, settled: float) -> int:
    """EM to its limit, by SQUAREM (Varadhan and Roland 2008) with short jumps."""
    theta, k = models.both.theta, len(data.x) + len(data.z)
    start, middle = scratch[0], scratch[1]
    for _ in range(_PLAIN_STEPS):
        em_update(data, models, True, _M_STEP)
    for cycle in range(_MOST_CYCLES):
        copy(theta, start, k)
        em_update(data, models, True, _M_STEP)
        copy(theta, middle, k)
        if em_update(data, models, True, _M_STEP) == NOT_CONVERGED:
            break
        speed = bend = 0.0
        for j in range(k):
            speed += (middle[j] - start[j]) ** 2
            bend += (theta[j] - 2.0 * middle[j] + start[j]) ** 2
        if speed < settled:
            return OK
        if cycle < _JUMPING_CYCLES:  # after that the jumps are going round in circles
            jump = max(1.0, min(math.sqrt(speed / bend), 0.5 * _LONGEST_JUMP / math.sqrt(speed)))
            for j in range(k):
                first, second = middle[j] - start[j], theta[j] - 2.0 * middle[j] + start[j]
                theta[j] = start[j] + jump * (2.0 * first + jump * second)
            em_update(data, models, True, _M_STEP)
    return NOT_CONVERGED


@routine
def _penalised_information(data: Expanded, models: Models, scratch: Floats) -> None:
    """Minus the symmetrised derivative of the Firth score, by central differences."""
    work, k, step = models.both, len(data.x) + len(data.z), 1e-5
    for j in range(k):
        centre = work.theta[j]
        for side in range(2):
            work.theta[j] = centre + (step if side else -step)
            firth_score(data, models, scratch[side])
        work.theta[j] = centre
        for t in range(k):
            work.information[j, t] = (scratch[0, t] - scratch[1, t]) / (2.0 * step)
    for j in range(k):
        for t in range(j + 1, k):
            work.information[j, t] = 0.5 * (work.information[j, t] + work.information[t, j])


@routine
def solve_fil(data: Expanded, models: Models, scratch: Floats, settled: float) -> Search:
    """FIL from `models.both.theta`, until an EM step's squared length is `settled`. Leaves the factor."""
    work, k = models.both, len(data.x) + len(data.z)
    if _firth_limit(data, models, scratch, settled) != OK:
        return Search(NOT_CONVERGED, math.nan, 0)
    loglik = observed_likelihood(data, work)
    if cholesky(work.information, k, 0.0, 0.0, work.factor) == k:
        return Search(OK, loglik, 0)
    _penalised_information(data, models, scratch)
    return Search(
        BOUNDARY if cholesky(work.information, k, 0.0, 0.0, work.factor) == k else SINGULAR, loglik, 0
    )


@routine
def _climb(data: Expanded, models: Models, em_steps: int, tolerance: float) -> Search:
    for _ in range(em_steps):
        if em_update(data, models, False, tolerance) != OK:
            break
    work, search = models.both, begin()
    while search.status == RUNNING:
        search = advance(search, observed_likelihood(data, work), work, len(data.x) + len(data.z), REPORTED)
    return search


@routine
def _slopes_diverge(theta: Floats) -> bool:
    """Whether more than one coefficient is vast; the intercept alone may just offset that of y."""
    vast = 0
    for value in theta:
        vast += abs(value) > _VAST
    return vast > 1


@routine
def _solve_il(data: Expanded, models: Models, scratch: Floats) -> Search:
    work, kx, k = models.both, len(data.x), len(data.x) + len(data.z)
    start, best_theta, best, status = scratch[0], scratch[1], -math.inf, NOT_CONVERGED
    copy(work.theta, start, k)
    for em_steps, tolerance in ((_PLAIN_STEPS, _M_STEP), (_PATIENT_STEPS, FINAL_DRAW)):
        for coefficient_of_y in (0.0, -3.0, 3.0):
            copy(start, work.theta, k)
            work.theta[k - 1] = coefficient_of_y
            search = _climb(data, models, em_steps, tolerance)
            # A search that is still creeping toward infinity counts, or a lower maximum would be reported.
            if search.value > best + 1e-8:
                best, status = search.value, NOT_CONVERGED if search.status == NOT_CONVERGED else OK
                copy(work.theta, best_theta, k)
        # Each way of separating the missing cases is a supremum, and Newton's method leaps at the nearest.
        if not _slopes_diverge(best_theta[kx : k - 1]):
            break
    if best == -math.inf:
        return Search(NOT_CONVERGED, math.nan, 0)

    # A coefficient on its way to infinity has no information left; the small ridge gives it a vast variance.
    copy(best_theta, work.theta, k)
    loglik = observed_likelihood(data, work)
    if cholesky(work.information, k, 1e-10, 0.0, work.factor) < k:
        return Search(SINGULAR, loglik, 0)
    for j in range(k):
        if variance_of(work, k, j) > _UNBOUNDED_VARIANCE:
            return Search(SEPARATED if j < kx else BOUNDARY, loglik, 0)
    return Search(status, loglik, 0)


@routine
def start_from_observed(data: Expanded, models: Models) -> bool:
    """Start b at a Firth fit of the observed cases, and the rest at zero; False if that fails."""
    kx, seen = len(data.x), models.both.rows[0]
    for i in range(data.n):
        seen[i] = 1.0 - data.is_missing[i]
    if maximise_firth(data.x, data.y, seen, data.n, models.outcome, 1e-8).status != OK:
        return False
    fill(models.both.theta, 0, kx + len(data.z), 0.0)
    copy(models.outcome.theta, models.both.theta, kx)
    return True


@routine
def _solve(data: Expanded, models: Models, firth: bool, scratch: Floats) -> Search:
    if not start_from_observed(data, models):
        return Search(SINGULAR, math.nan, 0)
    return solve_fil(data, models, scratch, _SETTLED) if firth else _solve_il(data, models, scratch)


@setup
def solve_ibrahim_lipsitz(
    x: Floats, z: Floats, y: Floats, observed: Flags, firth: bool, covariance: Floats
) -> IbrahimLipsitzFit:
    """As `fit_ibrahim_lipsitz`; the covariance of the first coefficients is added to `covariance`."""
    n_observed = check_selection_data(x, z, y, observed, True)
    kx, kz = x.shape[1], z.shape[1]
    k, x_basis, z_basis = kx + kz + 1, zero_rows(kx, kx), zero_rows(kz + 1, kz + 1)
    data, models, status = expand(x, z, y, observed, len(x) - n_observed, x_basis, z_basis)
    if n_observed <= kx or n_observed == len(x):
        status = TOO_FEW_ROWS
    search = _solve(data, models, firth, zero_rows(2, k)) if status == OK else Search(status, math.nan, 0)
    out, loglik = np.full((2, k), np.nan), math.nan
    if search.status <= BOUNDARY:
        z_basis[kz, kz], loglik, root = 1.0, search.value, zero_rows(k, k)
        to_original_units(models.both, k, x_basis, 0, out[0], out[1], root)
        add_covariance(root, k, 1.0, covariance)
        to_original_units(models.both, k, z_basis, kx, out[0][kx:], out[1][kx:], root)
        for j in range(k):
            out[1, j] = math.sqrt(out[1, j])
    return IbrahimLipsitzFit(out[0][:kx], out[1][:kx], out[0][kx:], out[1][kx:], loglik, search.status)


@checked_kernel("x", "z")
def fit_ibrahim_lipsitz(x: Floats, z: Floats, y: Floats, observed: Flags, firth: bool) -> IbrahimLipsitzFit:
    """IL, or FIL if `firth`, for a binary y on x (n, k) with missingness on z (n, l) and y.

    x and z include any intercept column, and y is ignored where `observed` is False. Standard errors
    come from the joint observed information. BOUNDARY means, for IL, that a missingness coefficient
    is infinite, and for FIL that the information is not positive definite, so the penalised one
    stands in. With no missing outcome there is no missingness to model: TOO_FEW_ROWS.
    """
    return solve_ibrahim_lipsitz(x, z, y, observed, firth, np.zeros((0, 0)))


class EmStep(NamedTuple):
    theta: Floats
    status: int


@checked_kernel("x", "z")
def em_step(x: Floats, z: Floats, y: Floats, observed: Flags, theta: Floats, firth: bool) -> EmStep:
    """One plain EM step from theta = (b, a, a_y). The data are as for `fit_ibrahim_lipsitz`."""
    n_observed = check_selection_data(x, z, y, observed, True)
    kx, k = x.shape[1], x.shape[1] + z.shape[1] + 1
    check_vector(theta, k)
    bases = zero_rows(kx, kx), zero_rows(k - kx, k - kx)
    data, models, status = expand(x, z, y, observed, len(x) - n_observed, bases[0], bases[1])
    bases[1][k - kx - 1, k - kx - 1] = 1.0
    out = np.full(k, np.nan)
    if status != OK:
        return EmStep(out, status)
    for basis, first in ((bases[0], 0), (bases[1], kx)):
        inner = models.both.theta[first:]
        for j in range(len(basis) - 1, -1, -1):
            inner[j] = theta[first + j]
            for t in range(j + 1, len(basis)):
                inner[j] -= basis[t, j] * inner[t]
            inner[j] /= basis[j, j]
    status = em_update(data, models, firth, REPORTED)
    if status == OK:
        variance, root = np.empty(k), zero_rows(k, k)
        to_original_units(models.both, k, bases[0], 0, out, variance, root)
        to_original_units(models.both, k, bases[1], kx, out[kx:], variance, root)
    return EmStep(out, status)
