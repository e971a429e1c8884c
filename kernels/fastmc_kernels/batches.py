"""fastmc's own entry points, which cross into compiled code once for a block of replications.

Data are C-contiguous (replications, columns, rows). The caller is trusted with the shapes.
"""

import math

import numpy as np

from fastmc_kernels.chained.chain import build_chain
from fastmc_kernels.chained.plan import Plan
from fastmc_kernels.chained.sweeps import run_chains
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, Indices, Integers, kernel, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, maximum, minimum, store, zero_rows
from fastmc_kernels.families.binary import GAUSSIAN, SCRATCH_ROWS
from fastmc_kernels.families.fitting import fit_prepared, prepare_design
from fastmc_kernels.numerics.expressions import VARIABLE, Program, evaluate
from fastmc_kernels.numerics.linalg import copy, dot, fill
from fastmc_kernels.numerics.newton import new_workspace, to_original_units
from fastmc_kernels.sampling.amputation import ampute_patterns
from fastmc_kernels.selection.ibrahim_lipsitz import fit_ibrahim_lipsitz
from fastmc_kernels.status import OK, SINGULAR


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
def impute_batch(
    rng: Generator, values: Floats, observed: Flags, plan: Plan, iterations: int, cells: Floats, trace: Floats
) -> tuple[Integers, int, Flags]:
    """Fill cells (replications, m, room).

    Returns each status; and, like `trace`, for the last replication the column at fault and `adjusted`.
    """
    status, column, adjusted = np.zeros(len(values), np.int64), -1, np.zeros((0, 0), np.bool_)
    for r in range(len(values)):
        chain = build_chain(values[r], observed[r], plan)
        status[r], column = run_chains(rng, chain, iterations, cells[r], trace)
        adjusted = chain.adjusted
    return status, column, adjusted


@routine
def _take_rows(
    values: Floats, observed: Flags, keep: Flags, out: Floats, holes: Indices, ends: Integers
) -> int:
    """Copy the kept rows, and list where each column's cells go; returns the number of rows."""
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
def analyse_batch(
    values: Floats,
    observed: Flags,
    keep: Flags,
    cells: Floats,
    x: Program,
    y: Program,
    family: int,
    status: Integers,
) -> tuple[Floats, Floats]:
    """Fit y on x in each completed data set; returns estimates and variances (m, replications, terms).

    Either the kept rows are complete in the model's variables and `cells` is (replications, 1, 0), or
    all rows are kept and `cells` fills every hole. Only replications whose `status` is OK are fitted,
    and the first failure replaces it.
    """
    (replications, p, n), m, k = values.shape, cells.shape[1], x.outputs
    estimates, variances = np.full((m, replications, k), np.nan), np.full((m, replications, k), np.nan)
    variables, design, outcome = zero_rows(p, n + 1), zero_rows(x.height, n), zero_rows(y.height + 1, n)
    basis, work, ones = zero_rows(k, k), new_workspace(k, SCRATCH_ROWS, n), outcome[y.height]
    holes, ends = np.empty(p * n + 1, np.uint32), np.zeros(p + 1, np.int64)
    for r in range(replications):
        size = _take_rows(values[r], observed[r], keep[r], variables, holes, ends)
        fill(ones, 0, size, 1.0)
        fill(ones, size, len(ones), 0.0)
        fill(work.theta, 0, k, 0.0)
        x_varies = False
        for step in range(len(x.operations)):
            j = int(x.operands[step]) if x.operations[step] == VARIABLE else -1
            x_varies |= j >= 0 and ends[j + 1] > ends[j]
        for i in range(m):
            if status[r] != OK:
                break
            for j in range(p if cells.shape[2] else 0):
                for hole in range(ends[j], ends[j + 1]):
                    variables[j, holes[hole]] = cells[r, i, hole]
            if i == 0 or x_varies:
                evaluate(x, variables, size, design)
                status[r] = prepare_design(design[:k], size, basis)
            evaluate(y, variables, size, outcome)
            if status[r] == OK and not math.isfinite(dot(outcome[0], ones, size)):
                status[r] = SINGULAR
            if family != GAUSSIAN:  # a linear imputer can overshoot
                for case in range(0, size, WIDTH):
                    store(outcome, 0, case, minimum(maximum(load(outcome, 0, case), 0.0), 1.0))
            if status[r] == OK:
                status[r] = fit_prepared(family, design[:k], outcome[0], ones, size, work).status
            if status[r] == OK:
                to_original_units(work, k, basis, 0, estimates[i, r], variances[i, r])
    return estimates, variances


@kernel
def ibrahim_lipsitz_batch(
    x: Floats, z: Floats, y: Floats, observed: Flags, keep: Flags, firth: bool
) -> tuple[Floats, Floats, Floats, Integers]:
    """Estimates and standard errors of both models, log-likelihoods and statuses, from the kept rows."""
    (replications, kx, n), kz = x.shape, z.shape[1]
    estimates, errors = np.empty((replications, kx + kz + 1)), np.empty((replications, kx + kz + 1))
    loglik, status = np.empty(replications), np.empty(replications, np.int64)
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
        fit = fit_ibrahim_lipsitz(own_x[:size], own_z[:size], own_y[:size], seen[:size], firth)
        copy(fit.estimate, estimates[r], kx)
        copy(fit.missingness, estimates[r][kx:], kz + 1)
        copy(fit.se, errors[r], kx)
        copy(fit.missingness_se, errors[r][kx:], kz + 1)
        loglik[r], status[r] = fit.loglik, fit.status
    return estimates, errors, loglik, status
