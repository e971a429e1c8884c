"""What a row's outcome and auxiliaries say of its covariate, as a log density of any candidate for it.

With the covariate's parts u, each linear predictor is c_0 + c'u, and the auxiliaries' log density is a
quadratic in u. The coefficients are found once for each recipient, so a candidate costs little.
"""

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.compatible.errors import add_error_densities
from fastmc_kernels.compatible.recipients import (
    face_the_label,
    gather_bends,
    gather_completed,
    gather_precisions,
)
from fastmc_kernels.compatible.stacking import bend_of
from fastmc_kernels.compatible.state import Auxiliaries, State
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, Lanes, load, maximum, padded, splat, store, where
from fastmc_kernels.families.family import add_log_densities
from fastmc_kernels.guided.guide import run_program
from fastmc_kernels.numerics.linalg import fill, predict
from fastmc_kernels.numerics.special import log_expit, rough_exp2
from fastmc_kernels.numerics.yeo_johnson import LOG2_E, power_of

IMPOSSIBLE = -1e300
# The rows of Recipients.rows. Samplers have those from FREE on.
_ETA, _LOG_SD, CHOSEN, FREE = range(4)


@routine
def _split(
    chain: Chain, state: State, j: int, coefficients: Floats, rows: int, size: int, out: Floats
) -> None:
    """From a linear predictor in so many of the design's rows to its c_0 and c."""
    analysis, own = state.analysis, state.recipients
    predict(own.design[:rows], coefficients, size, out[0])
    for part in range(analysis.first_part[j + 1] - analysis.first_part[j]):
        for i in range(0, size, WIDTH):
            store(out, 1 + part, i, 0.0)
    for e, moving in enumerate(analysis.moving[analysis.first_moving[j] : analysis.first_moving[j + 1]]):
        r = chain.columns[moving.place].row + moving.level
        slope, total = coefficients[r] * chain.rows[r].shrink, out[1 + moving.part]
        for i in range(0, size, WIDTH):
            store(total, i, load(total, i) + slope * load(own.cofactors, e, i))


@routine
def _add_auxiliary(state: State, residual: Floats, precisions: Floats, parts: int, size: int) -> None:
    """Add -w r^2 / 2 to the quadratic, for a residual r that is split, and its precisions w."""
    quadratic, row = state.recipients.quadratic, 0
    for a in range(parts + 1):
        for b in range(max(a, 1), parts + 1):
            share = 0.5 if a == b else 1.0
            for i in range(0, size, WIDTH):
                product = load(residual, a, i) * load(residual, b, i) * load(precisions, i)
                store(quadratic, row, i, load(quadratic, row, i) - share * product)
            row += 1


@routine
def _gather_auxiliaries(chain: Chain, state: State, j: int, size: int, auxiliaries: Auxiliaries) -> None:
    """Here the covariate has one more part, which is its bent row."""
    own, height, residual = state.recipients, len(chain.design), state.recipients.linear[-1]
    parts, precisions = state.analysis.first_part[j + 1] - state.analysis.first_part[j] + 1, own.rows[_ETA]
    gather_bends(chain, state, size)
    fill(own.design[height + chain.columns[j].row], 0, padded(size), 0.0)
    for dummy in range(auxiliaries.dummies):
        odds, logit = own.odds[dummy], state.group_models[dummy]
        _split(chain, state, j, logit, 2 * height, size, odds)
        fill(odds[parts], 0, padded(size), logit[height + chain.columns[j].row])
        face_the_label(chain, state, state.group_rows[dummy], size, odds[: parts + 1])
    for row in range(parts * (parts + 3) // 2):
        fill(own.quadratic[row], 0, padded(size), 0.0)
    for equation, coefficients in enumerate(state.auxiliary_models[: auxiliaries.numbers]):
        gather_precisions(state, equation, size, precisions)
        _split(chain, state, j, coefficients, 2 * height, size, residual)
        fill(residual[parts], 0, padded(size), coefficients[height + chain.columns[j].row])
        _add_auxiliary(state, residual, precisions, parts, size)


@routine
def gather_evidence(chain: Chain, state: State, j: int, size: int, auxiliaries: Auxiliaries) -> None:
    """Find the coefficients, for the listed recipients."""
    analysis, outcomes, own = state.analysis, state.outcomes, state.recipients
    gather_completed(chain, state, size)
    for e, moving in enumerate(analysis.moving[analysis.first_moving[j] : analysis.first_moving[j + 1]]):
        r = chain.columns[moving.place].row + moving.level
        at_zero = -chain.rows[r].centre * chain.rows[r].shrink
        run_program(state.guide.programs, moving.cofactor, own.variables, size, own.stack)
        for i in range(0, size, WIDTH):
            store(own.design, r, i, at_zero)
            store(own.cofactors, e, i, load(own.stack, 0, i))
    for cause in range(len(outcomes.rows)):
        _split(chain, state, j, outcomes.coefficients[cause], len(chain.design), size, own.linear[cause])
    if state.errors[0].has_spread:
        _split(chain, state, j, state.spreads[-1], len(chain.design), size, own.linear[-2])
    if auxiliaries.dummies or auxiliaries.numbers:
        _gather_auxiliaries(chain, state, j, size, auxiliaries)


@inlined
def _at_candidates(linear: Floats, parts: Floats, size: int, out: Floats) -> None:
    for i in range(0, size, WIDTH):
        value = load(linear, 0, i)
        for part in range(len(parts)):
            value += load(linear, 1 + part, i) * load(parts, part, i)
        store(out, i, value)


@inlined
def add_outcome(state: State, cause: int, eta: Floats, log_sd: Floats, size: int, out: Floats) -> None:
    """Add the log density of the recipients' outcome for one cause, at these linear predictors."""
    errors, outcome = state.errors[0], state.recipients.outcome[cause]
    if errors.has_spread or errors.is_mixture:
        add_error_densities(errors, outcome[0], eta, log_sd, size, out)
    elif state.outcomes.has_draw[cause]:
        add_log_densities(state.analysis.family, outcome, eta, state.outcomes.further[cause], size, out)


@inlined
def add_label(log_odds: Floats, size: int, out: Floats) -> None:
    """Add the log probability of an auxiliary's label, from the log-odds of the one that was seen."""
    for i in range(0, size, WIDTH):
        store(out, i, load(out, i) + log_expit(load(log_odds, i)))


@routine
def _add_auxiliaries(
    chain: Chain, state: State, j: int, parts: int, size: int, dummies: int, out: Floats
) -> None:
    own, units, bend = state.recipients, chain.rows[chain.columns[j].row], bend_of(state, j)
    for i in range(0, size, WIDTH):
        value = (load(own.variables, state.guide.variables[j], i) - units.centre) * units.shrink
        store(own.parts, parts - 1, i, power_of(value, bend))
    for dummy in range(dummies):
        _at_candidates(own.odds[dummy], own.parts[:parts], size, own.rows[_ETA])
        add_label(own.rows[_ETA], size, out)
    for i in range(0, size, WIDTH):
        whole, row = load(out, i), parts
        for a in range(parts):
            slope = load(own.quadratic, a, i)
            for b in range(a, parts):
                slope += load(own.quadratic, row, i) * load(own.parts, b, i)
                row += 1
            whole += slope * load(own.parts, a, i)
        store(out, i, whole)


@routine
def add_evidence(
    chain: Chain, state: State, j: int, size: int, auxiliaries: Auxiliaries, out: Floats
) -> None:
    """Add the log density to `out`, for the candidates that stand in the recipients' variable."""
    analysis, own = state.analysis, state.recipients
    programs = analysis.parts[analysis.first_part[j] : analysis.first_part[j + 1]]
    for part, program in enumerate(programs):
        run_program(state.guide.programs, program, own.variables, size, own.stack)
        for i in range(0, size, WIDTH):
            store(own.parts, part, i, load(own.stack, 0, i))
    errors, parts, eta = state.errors[0], own.parts[: len(programs)], own.rows[_ETA]
    if errors.has_spread:
        _at_candidates(own.linear[-2], parts, size, own.rows[_LOG_SD])
    for cause in range(len(own.outcome)):
        _at_candidates(own.linear[cause], parts, size, eta)
        add_outcome(state, cause, eta, own.rows[_LOG_SD], size, out)
    if auxiliaries.dummies or auxiliaries.numbers:
        _add_auxiliaries(chain, state, j, len(programs) + 1, size, auxiliaries.dummies, out)


@inlined
def draw_uniform(rng: Generator, size: int, out: Floats) -> None:
    for i in range(size):
        out[i] = rng.random()


@inlined
def choose(weights: Floats, count: int, i: int, uniform: Lanes, factors: Floats | None) -> Lanes:
    """For a pack of recipients, one of `count` candidates, by exp(weights) times any factors.

    It is -1 where all are impossible, as one with a weight of NaN is. The weights become their running sums.
    """
    top = splat(IMPOSSIBLE)
    for k in range(count):
        top = maximum(load(weights, k, i), top)
    whole = splat(0.0)
    for k in range(count):
        share = where(load(weights, k, i) > IMPOSSIBLE, rough_exp2(LOG2_E * (load(weights, k, i) - top)), 0.0)
        whole += share if factors is None else share * load(factors, k, i)
        store(weights, k, i, whole)
    point, chosen = uniform * whole, splat(0.0)
    for k in range(count - 1):
        chosen += where(load(weights, k, i) <= point, 1.0, 0.0)
    return where(whole > 0.0, chosen, -1.0)
