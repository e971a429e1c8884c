"""The regressions that weighting rests on, and what their estimation adds to each case's influence.

Each solves sum_i u_i x_i (y_i - mean(x_i'b + offset_i)) = 0 with a canonical link, for any real y: an
augmented outcome can leave the family's range, and clipping it would bias the fit.
"""

from typing import NamedTuple

from fastmc_kernels.compiler.jit import Floats, inlined, routine, setup
from fastmc_kernels.compiler.lanes import WIDTH, load, maximum, store, zero_rows
from fastmc_kernels.families import GAUSSIAN, LOGIT, POISSON
from fastmc_kernels.families.family import linear_predictor
from fastmc_kernels.families.logit import logit_terms
from fastmc_kernels.families.poisson import poisson_terms
from fastmc_kernels.families.single_index import assemble, judge_concave
from fastmc_kernels.numerics.linalg import (
    cholesky,
    copy,
    fill,
    predict,
    project,
    solve_lower,
    solve_upper,
    weighted_cross,
)
from fastmc_kernels.numerics.newton import REPORTED, RUNNING, Workspace, advance, begin, new_workspace
from fastmc_kernels.numerics.spans import extend_basis
from fastmc_kernels.status import OK, SINGULAR

_NO_INFORMATION = 1e-10  # for each case, as is left along a direction that separates
_LEAST_REST = 1e-4  # of 1 - leverage, which is zero for a case that has a coefficient to itself


class WorkingModel(NamedTuple):
    x: Floats  # orthonormal
    work: Workspace  # with the coefficients, and the factor of the information
    mean: Floats
    slope: Floats  # of the mean, by the linear predictor
    residual: Floats  # weighted
    variance: Floats  # of the linear predictor: x' information^-1 x
    inflation: Floats  # 1 / (1 - leverage), by which a case's residual grows when the fit leaves it out
    status: int


class Influence(NamedTuple):
    """(estimates, cases)."""

    plain: Floats  # as the sandwich has it
    deleted: Floats  # the change that one Newton step makes when the case is left out


@setup
def spanning_rows(design: Floats) -> Floats:
    """An orthonormal basis of a (terms, cases) design. Redundant terms change no fitted value."""
    k, n = design.shape
    rows, shares, size = zero_rows(k, n), zero_rows(1, k)[0], 0
    for j in range(k):
        copy(design[j], rows[size], n)
        size += extend_basis(rows, size, n, shares)
    return rows[:size]


@inlined
def _identity_terms(y: Floats, weight: Floats, n: int, rows: Floats) -> float:
    for i in range(0, n, WIDTH):
        store(rows, 1, i, load(weight, i) * (load(y, 0, i) - load(rows, 0, i)))
        store(rows, 2, i, load(weight, i))
    return 0.0


@routine
def _evaluate(
    family: int, x: Floats, y: Floats, weight: Floats, offset: Floats, n: int, work: Workspace
) -> float:
    """Leaves each case's weighted residual and curvature in rows 1 and 2."""
    linear_predictor(x, work.theta, offset, n, work.rows[0])
    if family == LOGIT:
        return logit_terms(y[0], weight, n, work.rows)
    if family == POISSON:
        return poisson_terms(y, weight, n, work.rows)
    return _identity_terms(y, weight, n, work.rows)


@routine
def _solve(family: int, x: Floats, y: Floats, weight: Floats, offset: Floats, n: int, work: Workspace) -> int:
    k, search = len(x), begin()
    weighted_cross(x, x, weight, n, work.information, 0, 0)
    if cholesky(work.information, k, 0.0, _NO_INFORMATION * n, work.factor) < k:
        return SINGULAR
    if family != GAUSSIAN:
        while search.status == RUNNING:
            value = _evaluate(family, x, y, weight, offset, n, work)
            assemble(x, n, work)
            search = advance(search, value, work, k, REPORTED)
        return judge_concave(search).status
    for _ in range(2):  # the second pass recovers what rounding lost
        _evaluate(family, x, y, weight, offset, n, work)
        project(x, work.rows[1], n, work.step)
        solve_lower(work.factor, k, work.step)
        solve_upper(work.factor, k, work.step)
        for j in range(k):
            work.theta[j] += work.step[j]
    return OK


@routine
def _find_leverage(x: Floats, n: int, work: Workspace, variance: Floats, inflation: Floats) -> None:
    """From the factor of the information, and each case's curvature in row 2."""
    k, row = len(x), work.rows[0]
    for t in range(k):
        fill(work.step, 0, k, 0.0)
        work.step[t] = 1.0
        solve_upper(work.factor, k, work.step)
        predict(x, work.step, n, row)
        for i in range(0, n, WIDTH):
            store(variance, i, load(variance, i) + load(row, i) * load(row, i))
    for i in range(0, n, WIDTH):
        rest = 1.0 - load(variance, i) * load(work.rows, 2, i)
        store(inflation, i, 1.0 / maximum(rest, _LEAST_REST))


@setup
def fit_working_model(
    family: int, x: Floats, y: Floats, weight: Floats, offset: Floats, n: int
) -> WorkingModel:
    """For GAUSSIAN, LOGIT or POISSON, on padded rows; y is (1, cases). If it separates, means are limits."""
    k, rows = len(x), zero_rows(6, n)
    work = new_workspace(k, 3, n)
    status = _solve(family, x, y, weight, offset, n, work) if k else SINGULAR
    mean, slope, residual, variance, inflation = rows[0], rows[1], rows[2], rows[3], rows[4]
    fill(inflation, 0, n, 1.0)
    if status != SINGULAR:
        _evaluate(family, x, y, weight, offset, n, work)
        assemble(x, n, work)
        cholesky(work.information, k, 0.0, 0.0 if status == OK else _NO_INFORMATION * n, work.factor)
        copy(work.rows[1], residual, n)
        _find_leverage(x, n, work, variance, inflation)
        fill(slope, 0, n, 1.0)
        _evaluate(family, x, rows[5:], slope, offset, n, work)  # the residual of an outcome of zero
        for i in range(n):
            mean[i], slope[i] = -work.rows[1, i], work.rows[2, i]
    return WorkingModel(x, work, mean, slope, residual, variance, inflation, status)


@routine
def add_estimation(model: WorkingModel, lever: Floats, effect: Floats, n: int, influence: Influence) -> None:
    """Add each case's influence on some estimates by way of the model's coefficients.

    Estimate t moves by lever[t, i] effect[i] for a unit of case i's linear predictor in the model.
    """
    k, step, row = len(model.x), model.work.step, model.work.rows[0]
    for t in range(len(lever)):
        for i in range(0, n, WIDTH):
            store(row, i, load(lever, t, i) * load(effect, i))
        project(model.x, row, n, step)
        solve_lower(model.work.factor, k, step)
        solve_upper(model.work.factor, k, step)
        predict(model.x, step, n, row)
        for i in range(0, n, WIDTH):
            whole, residual = load(row, i), load(model.residual, i)
            of_others = whole - load(lever, t, i) * load(effect, i) * load(model.variance, i)
            store(influence.plain, t, i, load(influence.plain, t, i) + whole * residual)
            deleted = of_others * residual * load(model.inflation, i)
            store(influence.deleted, t, i, load(influence.deleted, t, i) + deleted)
