"""fastmc's own entry points, which cross into compiled code once for a block of replications.

Data are C-contiguous (replications, columns, rows). The caller is trusted with the shapes.
"""

import math

import numpy as np

from fastmc_kernels.chained.building import build_chain
from fastmc_kernels.chained.chain import Schedule
from fastmc_kernels.chained.plan import Plan
from fastmc_kernels.chained.survey import survey
from fastmc_kernels.chained.sweeps import run_chains
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, Indices, Integers, kernel, routine
from fastmc_kernels.compiler.lanes import zero_row, zero_rows
from fastmc_kernels.families.family import Sample, fit_sample, prepare_design
from fastmc_kernels.families.fitting import new_fit, start_afresh
from fastmc_kernels.numerics.expressions import VARIABLE, Program, evaluate
from fastmc_kernels.numerics.linalg import copy, dot, fill
from fastmc_kernels.numerics.newton import add_covariance, to_original_units
from fastmc_kernels.sampling.amputation import ampute_patterns
from fastmc_kernels.selection.ibrahim_lipsitz import solve_ibrahim_lipsitz
from fastmc_kernels.status import BOUNDARY, OK, SINGULAR


@kernel
def evaluate_batch(program: Program, values: Floats) -> Floats:
    """The program's outputs, as (replications, outputs, rows)."""
    replications, p, n = values.shape
    variables, stack = zero_rows(p, n), zero_rows(program.height, n)
    out = np.empty((replications, program.outputs, n))
    for r in range(replications):
        for j in range(p):
            copy(values[r, j], variables[j], n)
        evaluate(program, variables, n, stack)
        for j in range(program.outputs):
            copy(stack[j], out[r, j], n)
    return out


@kernel
def ampute_batch(
    rng: Generator,
    drivers: Floats,
    removes: Flags,
    weights: Floats,
    frequencies: Floats,
    prop: float,
    shapes: Integers,
    scale: int,
    observed: Flags,
) -> None:
    """Clear `observed` where `ampute_patterns` says."""
    for r in range(len(drivers)):
        mask = ampute_patterns(rng, drivers[r].T, removes, weights, frequencies, prop, shapes, scale)
        for j in range(mask.shape[1]):
            for i in range(len(mask)):
                observed[r, j, i] &= not mask[i, j]


@kernel
def survey_batch(values: Floats, observed: Flags, plan: Plan, p: int, at_least: int) -> Integers:
    """The `survey` of each replication."""
    sweeps = np.empty(len(values), np.int64)
    for r in range(len(values)):
        sweeps[r] = survey(values[r], observed[r], plan, p, at_least)
    return sweeps


@kernel
def impute_batch(
    rng: Generator,
    values: Floats,
    observed: Flags,
    plan: Plan,
    schedule: Schedule,
    iterations: Integers,
    out: Floats,
    trace: Floats,
) -> tuple[Integers, Integers, Flags]:
    """Fill `out` (replications, m, room), with each replication's own number of sweeps.

    A `schedule` with steps is that of the only replication. Returns for each its status, the column at
    fault, and `Chain.adjusted`. `trace` is the last one's.
    """
    replications, p, _ = values.shape
    status, culprit = np.zeros(replications, np.int64), np.zeros(replications, np.int64)
    adjusted = np.zeros((replications, p, p), np.bool_)
    for r in range(replications):
        chain = build_chain(values[r], observed[r], plan, schedule)
        status[r], culprit[r] = run_chains(rng, chain, iterations[r], out[r], trace)
        for a in range(p):
            for b in range(p):
                adjusted[r, a, b] = chain.adjusted[a, b]
    return status, culprit, adjusted


@routine
def _take_rows(
    values: Floats, observed: Flags, keep: Flags, out: Floats, holes: Indices, ends: Integers
) -> int:
    """Copy the kept rows, and list where each column's imputations go; returns the number of rows."""
    size = hole = 0
    for j in range(len(values)):
        size = 0
        for i in range(len(keep)):
            out[j, size], holes[hole] = values[j, i], size
            hole += keep[i] & (not observed[j, i])
            size += keep[i]
        ends[j + 1] = hole
    return size


@kernel
def full_rank_batch(values: Floats, observed: Flags, keep: Flags, x: Program) -> Flags:
    """Whether each replication's kept rows, complete in its variables, give the design full rank."""
    (replications, p, n), k = values.shape, x.outputs
    variables, stack, basis = zero_rows(p, n + 1), zero_rows(x.height, n), zero_rows(k, k)
    holes, ends = np.empty(p * n + 1, np.uint32), np.zeros(p + 1, np.int64)
    is_full = np.empty(replications, np.bool_)
    for r in range(replications):
        size = _take_rows(values[r], observed[r], keep[r], variables, holes, ends)
        evaluate(x, variables, size, stack)
        is_full[r] = prepare_design(stack[:k], size, basis) == OK
    return is_full


@routine
def _reads_imputations(program: Program, ends: Integers) -> bool:
    for step in range(len(program.operations)):
        if program.operations[step] == VARIABLE:
            j = int(program.operands[step])
            if ends[j + 1] > ends[j]:
                return True
    return False


@routine
def _fill_holes(imputation: Floats, holes: Indices, ends: Integers, variables: Floats) -> None:
    for j in range(len(variables)):
        for hole in range(ends[j], ends[j + 1]):
            variables[j, holes[hole]] = imputation[hole]


@routine
def _is_finite(outcome: Floats, ones: Floats, n: int) -> bool:
    whole = 0.0
    for j in range(len(outcome)):
        whole += dot(outcome[j], ones, n)
    return math.isfinite(whole)


@kernel
def analyse_batch(
    values: Floats,
    observed: Flags,
    keep: Flags,
    imputations: Floats,
    x: Program,
    y: Program,
    family: int,
    extra: int,
    status: Integers,
) -> tuple[Floats, Floats, Floats]:
    """Fit y on x in each completed data set.

    Returns estimates and variances (m, replications, terms), and each replication's mean covariance matrix.
    Either the kept rows are complete in the model's variables and `imputations` is (replications, 1, 0),
    or all rows are kept and it fills every hole. A replication whose `status` is a failure is skipped;
    the others get the worst status of their fits.
    """
    (replications, p, n), m, k = values.shape, imputations.shape[1], x.outputs
    terms = k + extra
    estimates, variances = (
        np.full((m, replications, terms), np.nan),
        np.full((m, replications, terms), np.nan),
    )
    covariances = np.zeros((replications, terms, terms))
    variables, x_stack, y_stack = zero_rows(p, n + 1), zero_rows(x.height, n), zero_rows(y.height, n)
    design, outcome, ones = x_stack[:k], y_stack[: y.outputs], zero_row(n)
    work, basis, root = new_fit(family, k, extra, n)
    holes, ends = np.empty(p * n + 1, np.uint32), np.zeros(p + 1, np.int64)
    for r in range(replications):
        size = _take_rows(values[r], observed[r], keep[r], variables, holes, ends)
        fill(ones, 0, size, 1.0)
        fill(ones, size, len(ones), 0.0)
        sample, x_varies = (
            Sample(design, basis, outcome, ones, False, size, extra),
            _reads_imputations(x, ends),
        )
        start_afresh(work, terms)  # each later fit starts from the one before
        for i in range(m):
            if status[r] > BOUNDARY:
                break
            if imputations.shape[2]:
                _fill_holes(imputations[r, i], holes, ends, variables)
            own = OK
            if i == 0 or x_varies:
                evaluate(x, variables, size, x_stack)
                own = prepare_design(design, size, basis)
            evaluate(y, variables, size, y_stack)
            if own == OK:
                own = fit_sample(family, sample, work).status if _is_finite(outcome, ones, size) else SINGULAR
            if own <= BOUNDARY:
                to_original_units(work, terms, basis, 0, estimates[i, r], variances[i, r], root)
                add_covariance(root, terms, 1.0 / m, covariances[r])
            status[r] = max(status[r], own)
    return estimates, variances, covariances


@kernel
def ibrahim_lipsitz_batch(
    x: Floats, z: Floats, y: Floats, observed: Flags, keep: Flags, firth: bool
) -> tuple[Floats, Floats, Floats, Floats, Integers]:
    """Fits to the kept rows.

    Returns the estimates and standard errors of both models, the covariance of the outcome's
    coefficients, the log-likelihoods and the statuses.
    """
    (replications, kx, n), kz = x.shape, z.shape[1]
    estimates, errors = np.empty((replications, kx + kz + 1)), np.empty((replications, kx + kz + 1))
    loglik, status = np.empty(replications), np.empty(replications, np.int64)
    covariances = np.zeros((replications, kx, kx))
    own_x, own_z, own_y, seen = (
        np.empty((n + 1, kx)),
        np.empty((n + 1, kz)),
        np.empty(n + 1),
        np.empty(n + 1, np.bool_),
    )
    for r in range(replications):
        size = 0
        for i in range(n):
            for j in range(kx):
                own_x[size, j] = x[r, j, i]
            for j in range(kz):
                own_z[size, j] = z[r, j, i]
            own_y[size], seen[size] = y[r, i], observed[r, i]
            size += keep[r, i]
        fit = solve_ibrahim_lipsitz(
            own_x[:size], own_z[:size], own_y[:size], seen[:size], firth, covariances[r]
        )
        copy(fit.estimate, estimates[r], kx)
        copy(fit.missingness, estimates[r][kx:], kz + 1)
        copy(fit.se, errors[r], kx)
        copy(fit.missingness_se, errors[r][kx:], kz + 1)
        loglik[r], status[r] = fit.loglik, fit.status
    return estimates, errors, covariances, loglik, status
