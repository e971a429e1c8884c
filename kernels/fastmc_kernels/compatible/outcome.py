"""f(y | x, z): the analysis's family, on the covariates and all its terms. Each other cause has its own."""

import math

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.compatible.errors import draw_errors
from fastmc_kernels.compatible.stacking import list_column, stack_independent
from fastmc_kernels.compatible.state import COVARIATE, State
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine, view
from fastmc_kernels.compiler.lanes import WIDTH, load, store
from fastmc_kernels.families.family import (
    Sample,
    fit_sample,
    has_event,
    is_centred,
    kept_rows,
    prepare_sample,
    set_baseline,
    set_dispersion,
)
from fastmc_kernels.families.fitting import start_afresh
from fastmc_kernels.guided.guide import run_program
from fastmc_kernels.numerics.linalg import cholesky, copy, fill, predict, project
from fastmc_kernels.numerics.newton import Workspace, draw_parameters
from fastmc_kernels.status import BOUNDARY, OK, SEPARATED


@routine
def prepare_listed(chain: Chain, state: State, size: int, tolerance: float) -> tuple[Sample, int]:
    """A sample of the listed rows, which begin with the intercept, and a status.

    After the parameters' rows, its basis has the means that centring took.
    """
    family, extra, n = state.analysis.family, state.analysis.extra, chain.values.shape[1]
    k = stack_independent(chain, state, size, not is_centred(family))
    basis = state.outcomes.basis
    fill(basis[k + extra], 0, k, 0.0)
    y, weight = state.stacked[k : k + state.outcomes.rows.shape[1]], state.weight
    sample = Sample(state.stacked[:k], basis, y, weight, state.informing < n, n, extra, weight[:0], tolerance)
    return sample, prepare_sample(family, sample, basis[k + extra])


@inlined
def _take_outcome(sample: Sample, rows: Floats) -> None:
    for t in range(len(sample.y)):
        for i in range(0, sample.n, WIDTH):
            store(sample.y, t, i, load(rows, t, i))


@view
def _workspace(state: State, cause: int) -> Workspace:
    """Its last rows are those that the family keeps for this cause."""
    work = state.work
    rows = work.rows[: len(work.rows) - cause * kept_rows(state.analysis.family)]
    return Workspace(work.theta, work.gradient, work.step, work.information, work.factor, rows)


@routine
def _fit(state: State, sample: Sample, cause: int) -> int:
    """From the cause's last fit, or else from nothing."""
    outcomes, work, size = state.outcomes, _workspace(state, cause), len(sample.x) + sample.extra
    status, is_warm = OK, outcomes.sizes[cause] == size
    for attempt in range(0 if is_warm else 1, 2):
        start_afresh(work, size)
        if attempt == 0:
            copy(outcomes.starts[cause], work.theta, size)
        _take_outcome(sample, outcomes.rows[cause])
        status = fit_sample(state.analysis.family, sample, work).status
        if status <= BOUNDARY:
            break
    copy(work.theta, outcomes.starts[cause], size)
    outcomes.sizes[cause] = size if status <= BOUNDARY else 0
    _take_outcome(sample, outcomes.rows[cause])
    return status


@routine
def _draw_by_sandwich(rng: Generator, state: State, sample: Sample) -> None:
    """For least squares on an orthonormal design: each residual counts again, times a normal number."""
    work, noise = state.work, state.work.rows[0]
    predict(sample.x, work.theta, sample.n, noise)
    for i in range(sample.n):
        noise[i] = (sample.y[0, i] - noise[i]) * rng.standard_normal() / sample.n
    project(sample.x, noise, sample.n, work.step)
    for t in range(len(sample.x)):
        work.theta[t] += work.step[t]


@routine
def _draw(rng: Generator, state: State, sample: Sample) -> None:
    """Replace the fit by a draw from its normal approximation. A fitted scale is drawn as a normal SD is."""
    work, size = state.work, len(sample.x) + sample.extra
    if work.theta[size] == 1.0:
        spread = math.sqrt(set_dispersion(state.analysis.family, sample, work))
    else:
        squares = rng.chisquare(state.informing - size)
        spread = math.sqrt((state.informing - size) / squares)
        work.theta[size] *= math.sqrt(state.informing / squares)
    draw_parameters(rng, work, size, spread)
    for e in range(len(sample.x) + 1, size):  # cut points keep their order
        if work.theta[e] > work.theta[e - 1] and work.step[e] <= work.step[e - 1]:
            work.step[e] = work.step[e - 1] + work.theta[e] - work.theta[e - 1]
    copy(work.step, work.theta, size)


@routine
def draw_cause(rng: Generator, state: State, sample: Sample, cause: int) -> int:
    """Draw its parameters, for the outcome in its `rows`. After a failed fit, the last draw stands."""
    outcomes, work, k = state.outcomes, state.work, len(sample.x)
    status, theta = _fit(state, sample, cause), work.theta
    if status == SEPARATED:  # what has run off stays far out, and the rest is drawn as ever
        cholesky(work.information, k + sample.extra, 1.0, 0.0, work.factor)
    elif status > BOUNDARY:
        return status
    if state.errors[0].has_spread:
        _draw_by_sandwich(rng, state, sample)
    else:
        _draw(rng, state, sample)
    coefficients, means = outcomes.coefficients[cause], sample.basis[k + sample.extra]
    fill(coefficients, 0, len(coefficients), 0.0)
    for j in range(k):
        slope = 0.0
        for t in range(j, k):
            slope += sample.basis[t, j] * theta[t]
        coefficients[state.listed[j]] += slope
        coefficients[0] -= slope * means[j]
    copy(theta[k:], outcomes.further[cause], sample.extra + 1)
    outcomes.has_draw[cause] = True
    return status


@routine
def _give_events_a_hazard(rows: Floats, n: int) -> None:
    """One that the fit left out may precede all that it saw. With no hazard, no risk would be too high."""
    least = math.inf
    for hazard in rows[0, :n]:
        least = min(least, hazard) if hazard > 0.0 else least
    for i in range(n):
        if rows[1, i] > 0.5:
            rows[0, i] = max(rows[0, i], least)


@routine
def _set_baseline(state: State, sample: Sample, cause: int) -> None:
    """At the cause's current coefficients, which solve basis' theta = coefficients."""
    coefficients, theta, k = state.outcomes.coefficients[cause], state.work.theta, len(sample.x)
    for j in range(k - 1, -1, -1):
        rest = coefficients[state.listed[j]]
        for t in range(j + 1, k):
            rest -= sample.basis[t, j] * theta[t]
        theta[j] = rest / sample.basis[j, j]
    set_baseline(state.analysis.family, sample, _workspace(state, cause))
    for i in range(0, sample.n, WIDTH):
        store(state.outcomes.rows[cause], 0, i, load(sample.y, 0, i))
    if sample.weighted and has_event(state.analysis.family):
        _give_events_a_hazard(state.outcomes.rows[cause], sample.n)


@routine
def draw_outcome_models(rng: Generator, chain: Chain, state: State, tolerance: float) -> int:
    """Returns the status of the analysis's own model, if it has no parameters to go on with."""
    outcomes, completed, n = state.outcomes, state.completed, chain.values.shape[1]
    size, state.listed[0] = 1, 0
    for c, side in enumerate(state.sides):
        if side == COVARIATE:
            size = list_column(chain, state, c, size)
    sample, status = prepare_listed(chain, state, size, tolerance)
    if status != OK:
        return status
    for cause, programs in enumerate(state.analysis.outcomes):
        for t, program in enumerate(programs):
            run_program(state.guide.programs, program, completed.values, n, completed.stack)
            for i in range(0, n, WIDTH):
                store(outcomes.rows[cause], t, i, load(completed.stack, 0, i))
        status = draw_cause(rng, state, sample, cause)
        if outcomes.has_draw[cause]:
            _set_baseline(state, sample, cause)
        elif cause == 0:
            return status
    if state.analysis.has_errors:
        draw_errors(rng, chain, state, len(sample.x))
    return OK
