"""The model of Ibrahim and Lipsitz (1996) for a binary outcome that is missing not at random.

P(y = 1) = p = expit(x'b) and P(y is missing) = q(y) = expit(z'a + a_y y); theta is (b, a, a_y).
"""

from typing import NamedTuple

from fastmc_kernels.compiler.jit import Flags, Floats, inlined, routine, setup
from fastmc_kernels.compiler.lanes import (
    WIDTH,
    Lanes,
    load,
    padded,
    splat,
    store,
    total,
    where,
    zero_row,
    zero_rows,
)
from fastmc_kernels.families.family import SCRATCH_ROWS, prepare_design
from fastmc_kernels.families.firth import firth_likelihood, maximise_firth
from fastmc_kernels.families.logit import maximise_logit
from fastmc_kernels.numerics.linalg import copy
from fastmc_kernels.numerics.newton import Workspace, new_workspace
from fastmc_kernels.numerics.special import expit, log
from fastmc_kernels.selection import joint
from fastmc_kernels.selection.joint import X_INDEX, X_SCALAR, X_SCORE, XX, XZ, Z_INDEX, Z_SCALAR, Z_SCORE, ZZ


class Expanded(NamedTuple):
    """The missing cases come first. They count as y = 1 in place, and as y = 0 in copies after the rest."""

    x: Floats
    z: Floats  # y is its last row
    y: Floats  # for a missing case, the E-step's weight
    real: Floats  # 1 for a case, 0 for padding
    is_missing: Floats
    weight: Floats  # of the cases and the copies
    n: int
    missing: int


class Models(NamedTuple):
    both: Workspace
    outcome: Workspace
    missingness: Workspace


@setup
def expand(
    x: Floats, z: Floats, y: Floats, observed: Flags, missing: int, x_basis: Floats, z_basis: Floats
) -> tuple[Expanded, Models, int]:
    """The data on orthonormal designs, room for fitting them, and a status."""
    n, kx, kz = len(x), x.shape[1], z.shape[1]
    cases = padded(n) + missing
    data = Expanded(
        zero_rows(kx, n),
        zero_rows(kz + 1, cases),
        zero_row(n),
        zero_row(n),
        zero_row(cases),
        zero_row(cases),
        n,
        missing,
    )
    next_missing, next_observed = 0, missing
    for i in range(n):
        place = next_observed if observed[i] else next_missing
        next_observed, next_missing = next_observed + observed[i], next_missing + (not observed[i])
        for j in range(kx):
            data.x[j, place] = x[i, j]
        for j in range(kz):
            data.z[j, place] = z[i, j]
        data.y[place] = data.z[kz, place] = y[i] if observed[i] else 1.0
        data.real[place] = data.weight[place] = 1.0
    status = max(prepare_design(data.x, n, x_basis), prepare_design(data.z[:kz], n, z_basis))
    for i in range(missing):
        data.is_missing[i] = data.is_missing[padded(n) + i] = 1.0
        for j in range(kz):
            data.z[j, padded(n) + i] = data.z[j, i]
    models = Models(
        new_workspace(kx + kz + 1, joint.SCRATCH_ROWS, n),
        new_workspace(kx, SCRATCH_ROWS, n),
        new_workspace(kz + 1, SCRATCH_ROWS, cases),
    )
    return data, models, status


@inlined
def _given(missing: Lanes, index: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The probability of the case's missingness, its residual, and q (1 - q)."""
    q, not_q = expit(index)
    return where(missing, q, not_q), where(missing, not_q, -q), q * not_q


@routine
def observed_likelihood(data: Expanded, work: Workspace) -> float:
    """The log-likelihood at `work.theta`, with its gradient and Louis's (1982) information in `work`."""
    z, rows = data.z[: len(data.z) - 1], work.rows
    last = len(data.x) + len(z)
    joint.predict_both(data.x, z, data.n, data.n, work)
    value = score = curvature = splat(0.0)
    for i in range(0, data.n, WIDTH):
        real, y, missing = load(data.real, i), load(data.y, i), load(data.is_missing, i) > 0.0
        p, not_p = expit(load(rows, X_INDEX, i))
        chance_0, residual_0, spread_0 = _given(missing, load(rows, Z_INDEX, i))
        chance_1, residual_1, spread_1 = _given(missing, load(rows, Z_INDEX, i) + work.theta[last])
        one = p * chance_1 * where(missing, 1.0, y)
        zero = not_p * chance_0 * where(missing, 1.0, 1.0 - y)
        inverse = real / (one + zero)
        one_share, zero_share = one * inverse, zero * inverse
        unknown, gap = one_share * zero_share, residual_1 - residual_0
        value += real * log(one + zero)
        score += one_share * residual_1
        curvature += one_share * spread_1 - unknown * residual_1 * residual_1
        store(rows, X_SCORE, i, one_share * not_p - zero_share * p)
        store(rows, Z_SCORE, i, one_share * residual_1 + zero_share * residual_0)
        store(rows, XX, i, real * p * not_p - unknown)
        store(rows, XZ, i, -unknown * gap)
        store(rows, ZZ, i, one_share * spread_1 + zero_share * spread_0 - unknown * gap * gap)
        store(rows, X_SCALAR, i, -unknown * residual_1)
        store(rows, Z_SCALAR, i, one_share * spread_1 - unknown * gap * residual_1)
    joint.assemble(data.x, z, data.n, data.n, 1, work)
    work.gradient[last], work.information[last, last] = total(score), total(curvature)
    return total(value)


@routine
def expectation(data: Expanded, models: Models) -> None:
    """Weight each missing case by w = p q(1) / (p q(1) + (1 - p) q(0)), at `models.both.theta`."""
    work, kx, kz = models.both, len(data.x), len(data.z)
    joint.predict_both(data.x, data.z[: kz - 1], data.missing, data.missing, work)
    for i in range(0, data.missing, WIDTH):
        p, not_p = expit(load(work.rows, X_INDEX, i))
        one = p * expit(load(work.rows, Z_INDEX, i) + work.theta[kx + kz - 1])[0]
        zero = not_p * expit(load(work.rows, Z_INDEX, i))[0]
        missing, inverse = load(data.is_missing, i) > 0.0, 1.0 / (one + zero)
        store(data.y, i, where(missing, one * inverse, load(data.y, i)))
        store(data.weight, i, where(missing, one * inverse, load(data.real, i)))
        store(data.weight, padded(data.n) + i, where(missing, zero * inverse, 0.0))
    copy(work.theta, models.outcome.theta, kx)
    copy(work.theta[kx:], models.missingness.theta, kz)


@routine
def em_update(data: Expanded, models: Models, firth: bool, tolerance: float) -> int:
    """One EM step on `models.both.theta`. Both models are refitted, with or without Firth's penalty."""
    expectation(data, models)
    kx, cases = len(data.x), padded(data.n) + data.missing
    of_outcome = data.x, data.y, data.real, data.n, models.outcome, tolerance
    of_missingness = data.z, data.is_missing, data.weight, cases, models.missingness, tolerance
    if firth:
        outcome, missingness = maximise_firth(*of_outcome), maximise_firth(*of_missingness)
    else:
        outcome, missingness = maximise_logit(*of_outcome), maximise_logit(*of_missingness)
    copy(models.outcome.theta, models.both.theta, kx)
    copy(models.missingness.theta, models.both.theta[kx:], len(data.z))
    return max(outcome.status, missingness.status)


@routine
def firth_score(data: Expanded, models: Models, out: Floats) -> None:
    """The estimating function whose root is FIL, at `models.both.theta`."""
    expectation(data, models)
    cases = padded(data.n) + data.missing
    firth_likelihood(data.x, data.y, data.real, data.n, models.outcome)
    firth_likelihood(data.z, data.is_missing, data.weight, cases, models.missingness)
    copy(models.outcome.gradient, out, len(data.x))
    copy(models.missingness.gradient, out[len(data.x) :], len(data.z))
