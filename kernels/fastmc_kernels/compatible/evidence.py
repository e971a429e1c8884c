"""What a row's outcome and auxiliaries say of its covariate, as a log density of any candidate for it.

With the covariate's parts u, each linear predictor is c_0 + c'u, and the auxiliaries' log density is a
quadratic in u. The coefficients are found once for each recipient, so a candidate costs little.
"""

from fastmc_kernels.chained.chain import Chain, missing_cases
from fastmc_kernels.compatible.state import CHUNK, State
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, Lanes, load, maximum, padded, splat, store, where
from fastmc_kernels.families.family import add_log_densities
from fastmc_kernels.guided.guide import run_program
from fastmc_kernels.numerics.linalg import fill, gather, predict
from fastmc_kernels.numerics.special import exp

IMPOSSIBLE = -1e300
# The rows of Recipients.rows. Samplers have those from FREE on.
_ETA, CHOSEN, FREE = range(3)


@inlined
def step_size(chain: Chain, step: int) -> int:
    """The number of holes that a step takes."""
    schedule = chain.schedule
    return schedule.bounds[step + 1] - schedule.bounds[step] or chain.columns[schedule.columns[step]].missing


@routine
def list_recipients(chain: Chain, state: State, step: int, first: int) -> int:
    """List the chunk of a step's holes that begins with its `first`; returns their number."""
    schedule, own, size = chain.schedule, state.recipients, min(step_size(chain, step) - first, CHUNK)
    cases, listed = missing_cases(chain, schedule.columns[step]), schedule.holes[schedule.bounds[step] :]
    takes_all = schedule.bounds[step + 1] == schedule.bounds[step]
    for i in range(size):
        own.holes[i] = first + i if takes_all else listed[first + i]
        own.cases[i] = cases[own.holes[i]]
    return size


@routine
def _split(chain: Chain, state: State, j: int, coefficients: Floats, size: int, out: Floats) -> None:
    """From a linear predictor in the design's rows to its c_0 and c."""
    analysis, own = state.analysis, state.recipients
    predict(own.design, coefficients, size, out[0])
    for part in range(analysis.first_part[j + 1] - analysis.first_part[j]):
        for i in range(0, size, WIDTH):
            store(out, 1 + part, i, 0.0)
    for e, moving in enumerate(analysis.moving[analysis.first_moving[j] : analysis.first_moving[j + 1]]):
        r = chain.columns[moving.place].row + moving.level
        slope, total = coefficients[r] * chain.rows[r].shrink, out[1 + moving.part]
        for i in range(0, size, WIDTH):
            store(total, i, load(total, i) + slope * load(own.cofactors, e, i))


@routine
def _add_auxiliary(state: State, residual: Floats, parts: int, size: int) -> None:
    """Add -r^2 / 2 to the quadratic, for a residual r that is split."""
    quadratic, row = state.recipients.quadratic, 0
    for a in range(parts + 1):
        for b in range(max(a, 1), parts + 1):
            share = 0.5 if a == b else 1.0
            for i in range(0, size, WIDTH):
                product = load(residual, a, i) * load(residual, b, i)
                store(quadratic, row, i, load(quadratic, row, i) - share * product)
            row += 1


@routine
def gather_evidence(chain: Chain, state: State, j: int, size: int, auxiliaries: int) -> None:
    """Find the coefficients, for the listed recipients."""
    analysis, outcomes, own = state.analysis, state.outcomes, state.recipients
    cases, parts = own.cases[:size], analysis.first_part[j + 1] - analysis.first_part[j]
    for v in range(len(own.variables)):
        gather(state.completed.values[v], cases, own.variables[v])
    for r in range(len(chain.design)):
        gather(chain.design[r], cases, own.design[r])
    for e, moving in enumerate(analysis.moving[analysis.first_moving[j] : analysis.first_moving[j + 1]]):
        r = chain.columns[moving.place].row + moving.level
        at_zero = -chain.rows[r].centre * chain.rows[r].shrink
        run_program(state.guide.programs, moving.cofactor, own.variables, size, own.stack)
        for i in range(0, size, WIDTH):
            store(own.design, r, i, at_zero)
            store(own.cofactors, e, i, load(own.stack, 0, i))
    for cause in range(len(outcomes.rows)):
        _split(chain, state, j, outcomes.coefficients[cause], size, own.linear[cause])
        for t in range(outcomes.rows.shape[1]):
            gather(outcomes.rows[cause, t], cases, own.outcome[cause, t])
    for a in range(auxiliaries):
        if a == 0:
            for row in range(parts * (parts + 3) // 2):
                fill(own.quadratic[row], 0, padded(size), 0.0)
        _split(chain, state, j, state.auxiliary_models[a], size, own.linear[len(outcomes.rows)])
        _add_auxiliary(state, own.linear[len(outcomes.rows)], parts, size)


@routine
def add_evidence(state: State, j: int, size: int, has_auxiliaries: bool, out: Floats) -> None:
    """Add the log density to `out`, for the candidates that stand in the recipients' variable."""
    analysis, own = state.analysis, state.recipients
    programs = analysis.parts[analysis.first_part[j] : analysis.first_part[j + 1]]
    for part, program in enumerate(programs):
        run_program(state.guide.programs, program, own.variables, size, own.stack)
        for i in range(0, size, WIDTH):
            store(own.parts, part, i, load(own.stack, 0, i))
    for cause in range(len(own.outcome)):
        if state.outcomes.has_draw[cause]:
            linear = own.linear[cause]
            for i in range(0, size, WIDTH):
                eta = load(linear, 0, i)
                for part in range(len(programs)):
                    eta += load(linear, 1 + part, i) * load(own.parts, part, i)
                store(own.rows, _ETA, i, eta)
            further = state.outcomes.further[cause]
            add_log_densities(analysis.family, own.outcome[cause], own.rows[_ETA], further, size, out)
    if has_auxiliaries:
        for i in range(0, size, WIDTH):
            whole, row = load(out, i), len(programs)
            for a in range(len(programs)):
                slope = load(own.quadratic, a, i)
                for b in range(a, len(programs)):
                    slope += load(own.quadratic, row, i) * load(own.parts, b, i)
                    row += 1
                whole += slope * load(own.parts, a, i)
            store(out, i, whole)


@inlined
def draw_uniform(rng: Generator, size: int, out: Floats) -> None:
    for i in range(size):
        out[i] = rng.random()


@inlined
def choose(weights: Floats, count: int, i: int, uniform: Lanes, factors: Floats | None) -> Lanes:
    """For a pack of recipients, one of `count` candidates, by exp(weights) times any factors.

    It is -1 where all are impossible, as one with a weight of NaN is.
    """
    top = splat(IMPOSSIBLE)
    for k in range(count):
        top = maximum(load(weights, k, i), top)
    whole = splat(0.0)
    for k in range(count):
        share = where(load(weights, k, i) > IMPOSSIBLE, exp(load(weights, k, i) - top), 0.0)
        whole += share if factors is None else share * load(factors, k, i)
        store(weights, k, i, whole)
    point, chosen = uniform * whole, splat(0.0)
    for k in range(count - 1):
        chosen += where(load(weights, k, i) <= point, 1.0, 0.0)
    return where(whole > 0.0, chosen, -1.0)
