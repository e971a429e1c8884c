"""f(x | z) for a number: h(x) = z'g + e, with a normal e and a rising h that is drawn too.

h is a Yeo-Johnson power, which shapes the tails, and then straight segments, which shape humps and ends. With
the segments' slopes s, their stretches B(x) and n_k cases in each, the log-likelihood is

    -|B s - Z g|^2 / 2 + sum_k n_k log s_k + the power's Jacobian.

That is for an SD of 1; the rows are weighted if theirs differ. A value that is rounded, or piled at an end,
stands for a latent one within its range.
"""

import math

import numpy as np

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.compatible.scores import segments_of, undo_scores
from fastmc_kernels.compatible.spreads import draw_spread, spread_by_row
from fastmc_kernels.compatible.stacking import (
    cross,
    fit_power,
    list_other_covariates,
    regress_crossed,
    stack_listed,
)
from fastmc_kernels.compatible.state import NUMBER, State
from fastmc_kernels.compiler.jit import Floats, Generator, routine, view
from fastmc_kernels.compiler.lanes import (
    WIDTH,
    highest,
    load,
    maximum,
    minimum,
    padded,
    splat,
    store,
    total,
    where,
)
from fastmc_kernels.numerics.linalg import fill, predict, solve_upper, weighted_cross
from fastmc_kernels.numerics.newton import RUNNING, advance, begin, draw_parameters
from fastmc_kernels.numerics.yeo_johnson import (
    INVERTIBLE,
    power_from_log,
    power_of,
    signed_log,
    within,
)
from fastmc_kernels.sampling.truncated import fill_truncated
from fastmc_kernels.status import OK, SINGULAR, TOO_FEW_ROWS

# The rows of State.latent. After a draw: the mean of h(x), its SD, and h(x).
MEANS, SDS, SCORES, _PRECISION, _LOGS, _LOWER, _UPPER = range(7)
_ROUGHNESS = 0.5  # the prior SD of the logarithm of the ratio of neighbouring slopes
_TOLERANCE = 0.5


@routine
def _settle(margin: np.record) -> None:
    """Derive the rest of h from its power and slopes."""
    for k in range(margin.segments):
        margin.runs[k] = 1.0 / margin.slopes[k] - (1.0 / margin.slopes[k - 1] if k else 0.0)
    height = joint = 0.0
    for k in range(margin.segments - 1):
        height += margin.slopes[k] * (margin.joints[k] - joint)
        margin.heights[k], joint = height, margin.joints[k]


@routine
def _place_joints(margin: np.record) -> None:
    for k in range(margin.segments - 1):
        margin.joints[k] = highest(power_of(splat(margin.knots[k]), margin.power))


@routine
def start_transformation(margin: np.record) -> None:
    margin.has_spread = False
    margin.power = within(margin.bend, INVERTIBLE)
    for k in range(margin.segments):
        margin.slopes[k] = 1.0
    _place_joints(margin)
    _settle(margin)


@routine
def _draw_latent(rng: Generator, chain: Chain, state: State, j: int, k: int) -> None:
    """Replace the values in row SCORES by latent ones, given the last visit's parameters."""
    margin, row, n, latent = (
        state.margins[j],
        chain.rows[chain.columns[j].row],
        len(chain.values[j]),
        state.latent,
    )
    for t in range(k):
        state.work.theta[t] = state.covariate_models[state.first_model[j], state.listed[t]]
    predict(state.stacked[:k], state.work.theta, n, latent[MEANS])
    half = 0.5 * row.shrink if margin.is_whole else 0.0
    lowest = (margin.low - row.centre) * row.shrink if margin.piles_low else -math.inf
    greatest = (margin.high - row.centre) * row.shrink if margin.piles_high else math.inf
    for i in range(0, n, WIDTH):
        value = load(latent, SCORES, i)
        lower = segments_of(power_of(value - half, margin.power), margin)
        upper = segments_of(power_of(value + half, margin.power), margin)
        store(latent, _LOWER, i, where(value <= lowest, -math.inf, lower))
        store(latent, _UPPER, i, where(value >= greatest, math.inf, upper))
    for i in range(n):
        lower, upper, out = latent[_LOWER, i], latent[_UPPER, i], latent[SCORES][i : i + 1]
        if lower < upper and (margin.is_coarse or upper - lower == math.inf):
            fill_truncated(rng, latent[MEANS, i], latent[SDS, i], lower, upper, out)
        else:
            out[0] = 0.5 * (lower + upper)
    undo_scores(latent[SCORES], n, margin)
    fill(latent[SCORES], n, padded(n), 0.0)


@routine
def _stack_segments(
    state: State, margin: np.record, k: int, precision: Floats, n: int, counts: Floats
) -> None:
    """Stack B, whose rows add up to the power, and count the cases in each segment.

    It leaves the Gram matrix of Z and B. A case that has entered a segment has filled all earlier ones, so
    their products need no pass of their own.
    """
    last, beyond, low = margin.segments - 1, 1.0 * state.informing, -math.inf
    powers, z, b = state.latent[_UPPER], state.stacked[:k], state.stacked[k : k + margin.segments]
    weight, gram = precision if len(precision) else state.weight, state.work.information
    for i in range(0, n, WIDTH):
        store(powers, i, power_from_log(load(state.latent, _LOGS, i), margin.power))
    for s in range(last + 1):
        high, start = margin.joints[s] if s < last else math.inf, low if s else 0.0
        past = squares = splat(0.0)
        for i in range(0, n, WIDTH):
            power = load(powers, i)
            own = minimum(high, maximum(low, power)) - start
            past += where(power > high, load(state.weight, i), 0.0)
            squares += own * load(weight, i) * own
            store(b, s, i, own)
        fill(b[s], n, padded(n), 0.0)
        gram[k + s, k + s] = total(squares)
        fill(gram[k + s], k + s + 1, k + last + 1, high - start)
        counts[s], beyond, low = beyond - total(past), total(past), high
    cross(state, z, precision, n)
    weighted_cross(b, z, weight, n, gram, k, 0)
    for s in range(last + 1):
        for t in range(k):
            gram[t, k + s] = gram[k + s, t]
        for earlier in range(s):
            gram[k + earlier, k + s] *= gram[0, k + s]


@routine
def _slopes_likelihood(state: State, margin: np.record, counts: Floats) -> float:
    """With g integrated out and with the prior, in the slopes' logarithms."""
    work, size, value = state.small, margin.segments, 0.0
    for a in range(size):
        margin.slopes[a] = math.exp(work.theta[a])
    for a in range(size):
        squares = 0.0
        for b in range(size):
            work.information[a, b] = margin.slopes[a] * work.rows[a, b] * margin.slopes[b]
            squares += work.information[a, b]
        value += counts[a] * work.theta[a] - 0.5 * squares
        work.gradient[a] = counts[a] - squares
        work.information[a, a] += max(counts[a], squares)
    for a in range(1, size):
        change, precision = work.theta[a] - work.theta[a - 1], 1.0 / _ROUGHNESS**2
        value -= 0.5 * precision * change * change
        work.gradient[a] -= precision * change
        work.gradient[a - 1] += precision * change
        work.information[a, a] += precision
        work.information[a - 1, a - 1] += precision
        work.information[a - 1, a] -= precision
    return value


@routine
def _draw_slopes(rng: Generator, state: State, margin: np.record, counts: Floats, df: int) -> int:
    work, size, squares = state.small, margin.segments, 0.0
    for a in range(size):
        counts[a] *= df / state.informing
        for b in range(size):
            squares += margin.slopes[a] * work.rows[a, b] * margin.slopes[b]
    if not 0.0 < squares < math.inf:
        return SINGULAR
    if size == 1:
        margin.slopes[0] *= math.sqrt(rng.chisquare(df) / squares)
        return OK
    for a in range(size):
        work.theta[a] = math.log(margin.slopes[a] * math.sqrt(df / squares))
    search = begin()
    while search.status == RUNNING:
        search = advance(search, _slopes_likelihood(state, margin, counts), work, size, _TOLERANCE)
    draw_parameters(rng, work, size, 1.0)
    for a in range(size):
        margin.slopes[a] = math.exp(work.step[a])
    return OK


@view
def _weigh_rows(chain: Chain, state: State, j: int) -> Floats:
    """Set each row's SD; returns the precisions, which are empty if all are 1."""
    latent, n = state.latent, chain.values.shape[1]
    if not state.margins[j].has_spread:
        for i in range(0, n, WIDTH):
            store(latent, SDS, i, 1.0)
        return latent[_PRECISION][:0]
    spread_by_row(chain, state.spreads[state.first_model[j]], latent[SDS])
    for i in range(0, n, WIDTH):
        store(latent, _PRECISION, i, load(state.weight, i) / (load(latent, SDS, i) * load(latent, SDS, i)))
    return latent[_PRECISION]


@routine
def draw_transformation(rng: Generator, chain: Chain, state: State, step: int) -> int:
    """Draw h and g for the step's column, and leave each case's mean and score in `latent`."""
    j, n, latent = chain.schedule.columns[step], chain.values.shape[1], state.latent
    margin, k = state.margins[j], list_other_covariates(chain, state, step)
    stack_listed(chain, state, 0, k)
    for i in range(0, n, WIDTH):
        store(latent, SCORES, i, load(chain.design, chain.columns[j].row, i))
    precision = _weigh_rows(chain, state, j)
    if margin.is_coarse or margin.piles_low or margin.piles_high:
        _draw_latent(rng, chain, state, j, k)
    for i in range(0, n, WIDTH):
        store(latent, _LOGS, i, signed_log(load(latent, SCORES, i)))
    if state.analysis.samplers[j] == NUMBER:
        mode, error = fit_power(state, latent[_LOGS], margin.power, k, precision, n)  # without the segments
        margin.power = within(mode + error * rng.standard_normal(), INVERTIBLE)
        _place_joints(margin)
    counts, drawn = state.work.gradient, state.work.step
    _stack_segments(state, margin, k, precision, n, counts)
    df = regress_crossed(state, k, margin.segments)
    status = _draw_slopes(rng, state, margin, counts, df) if df > 0 else TOO_FEW_ROWS
    if status != OK:
        return status
    _settle(margin)
    for t in range(k):
        drawn[t] = rng.standard_normal()
        for s in range(margin.segments):
            drawn[t] += margin.slopes[s] * state.solved[s, t]
    solve_upper(state.work.factor, k, drawn)
    for t in range(k):
        state.covariate_models[state.first_model[j], state.listed[t]] = drawn[t]
    predict(state.stacked[:k], drawn, n, latent[MEANS])
    for s in range(margin.segments):
        drawn[s] = margin.slopes[s]
    predict(state.stacked[k : k + margin.segments], drawn, n, latent[SCORES])
    if state.analysis.samplers[j] == NUMBER:  # for the next visit, whose h can then suit it
        for i in range(0, n, WIDTH):
            store(latent, _LOWER, i, load(latent, SCORES, i) - load(latent, MEANS, i))
        margin.has_spread = draw_spread(
            rng, chain, state, latent[_LOWER], k, state.spreads[state.first_model[j]]
        )
    return OK
