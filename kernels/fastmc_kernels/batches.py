"""fastmc's own entry points, which cross into compiled code once for a block of replications.

Data are C-contiguous (replications, columns, rows). The caller is trusted with the shapes.
"""

import numpy as np

from fastmc_kernels.chained.building import build_chain, forget_fits
from fastmc_kernels.chained.chain import Schedule
from fastmc_kernels.chained.plan import Plan
from fastmc_kernels.chained.survey import survey
from fastmc_kernels.chained.sweeps import run_chains
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, Integers, kernel
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.numerics.expressions import Program, evaluate
from fastmc_kernels.numerics.linalg import copy
from fastmc_kernels.sampling.amputation import ampute_dropout, ampute_patterns
from fastmc_kernels.sampling.streams import States, restart
from fastmc_kernels.selection.ibrahim_lipsitz import solve_ibrahim_lipsitz
from fastmc_kernels.status import OK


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
def dropout_batch(rng: Generator, scores: Floats, group: Integers, hazards: Floats) -> Integers:
    """The visits that each row has under `ampute_dropout`, for scores (replications, rows, visits)."""
    stays = np.zeros(group.shape, np.int64)
    for r in range(len(scores)):
        mask = ampute_dropout(rng, scores[r], group[r], hazards)
        for i in range(len(mask)):
            for k in range(mask.shape[1]):
                stays[r, i] += not mask[i, k]
    return stays


@kernel
def survey_batch(
    values: Floats, observed: Flags, plan: Plan, anchored: Flags, p: int, at_least: int
) -> Integers:
    """The `survey` of each replication."""
    sweeps = np.empty(len(values), np.int64)
    for r in range(len(values)):
        sweeps[r] = survey(values[r], observed[r], plan, anchored, p, at_least)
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
    states: States,
) -> tuple[Integers, Integers, Flags]:
    """Fill `out` (replications, m, room), with each replication's own number of sweeps.

    A `schedule` with steps is that of the only replication. Returns for each its status, the column at
    fault, and `Chain.adjusted`. `trace` is the last one's. If there are `states`, each chain starts from
    its own, and gives what it would in a call of its own.
    """
    (replications, p, _), every_row = values.shape, np.zeros(0, np.bool_)
    every_value = np.zeros((0, 0), np.bool_)
    status, culprit = np.zeros(replications, np.int64), np.zeros(replications, np.int64)
    adjusted = np.zeros((replications, p, p), np.bool_)
    for r in range(replications):
        chain = build_chain(values[r], observed[r], plan, schedule, every_row, every_value)
        for i in range(max(len(states), 1)):
            stop = out.shape[1]
            if len(states):
                restart(rng, states[i])
                forget_fits(chain)
                stop = i + 1
            status[r], culprit[r] = run_chains(rng, chain, iterations[r], out[r][i:stop], trace[i:stop])
            if status[r] != OK:
                break
        for a in range(p):
            for b in range(p):
                adjusted[r, a, b] = chain.adjusted[a, b]
    return status, culprit, adjusted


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
