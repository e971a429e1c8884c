"""Drawing a numeric covariate, by a Gibbs step on a lattice, and a slice step where that is too coarse.

A recipient's residual e in f(x | z) is mapped to v in (-1, 1) by e = 2 v / sqrt(1 - v^2). Its next value
is one of an even lattice through the current v, chosen by the target's density there. The lattice spans the
whole line, and so crosses between modes.

A point that far outweighs its two neighbours is a spike: the lattice would hold it there for ever. Such a
recipient also takes a slice step (Neal 2003), which shrinks to the scale of its own evidence, however sharp.
That step is reversible, and is undone unless it ends on a spike too. So although the current value decides
who takes it, both steps leave the target exactly as it is.
"""

import math

from fastmc_kernels.chained.chain import Chain, imputed
from fastmc_kernels.compatible.evidence import (
    CHOSEN,
    FREE,
    add_evidence,
    choose,
    draw_uniform,
    gather_evidence,
)
from fastmc_kernels.compatible.recipients import list_recipients, step_size
from fastmc_kernels.compatible.scores import as_recorded, undo_scores
from fastmc_kernels.compatible.state import CHUNK, LATTICE, Auxiliaries, State
from fastmc_kernels.compatible.transformation import MEANS, SCORES, SDS
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, Lanes, count, first_of, floor, load, sqrt, store, where
from fastmc_kernels.numerics.linalg import copy, gather
from fastmc_kernels.numerics.special import log

_MEAN, _SD, _PLACE, _START, _LEVEL, _LOW, _HIGH = range(FREE, FREE + 7)
_SCALE = 2.0
_SPIKE = 0.9  # its share of the weight that it and its neighbours have
_BRACKET = 2.0  # gaps
_MOST_SHRINKS = 60
_CLIMB = 5.0  # a rise in log density that a settled recipient hardly ever makes
_MOST_CLIMBS = 30


@inlined
def _to_place(residual: Lanes) -> Lanes:
    return residual / sqrt(residual * residual + _SCALE**2)


@routine
def _weigh(
    chain: Chain, state: State, j: int, size: int, points: int, gap: float, auxiliaries: Auxiliaries
) -> None:
    """The values, the Jacobians and the log densities of a lattice from each recipient's start."""
    own, margin, row = state.recipients, state.margins[j], chain.rows[chain.columns[j].row]
    variable = own.variables[state.guide.variables[j]]
    for k in range(points):
        for i in range(0, size, WIDTH):
            place = load(own.rows, _START, i) + k * gap
            stretch = 1.0 / sqrt(1.0 - place * place)  # NaN past the ends
            residual = _SCALE * place * stretch
            store(variable, i, load(own.rows, _MEAN, i) + load(own.rows, _SD, i) * residual)
            store(own.candidates, LATTICE + k, i, where(stretch < 1e9, stretch * stretch * stretch, 0.0))
            store(own.weights, k, i, -0.5 * residual * residual)
        undo_scores(variable, size, margin)
        as_recorded(variable, size, row, margin)
        for i in range(0, size, WIDTH):
            store(own.candidates, k, i, load(variable, i))
            store(own.weights, k, i, load(own.weights, k, i) + 0.0 * load(variable, i))  # which passes NaN on
        add_evidence(chain, state, j, size, auxiliaries, own.weights[k])


@inlined
def _is_spike(sums: Floats, points: int, k: int, i: int) -> bool:
    """For the k-th point of recipient i, from the running sums of its lattice's weights."""
    own = sums[k, i] - (sums[k - 1, i] if k > 0 else 0.0)
    return own > _SPIKE * (sums[min(k + 1, points - 1), i] - (sums[k - 2, i] if k > 1 else 0.0))


@routine
def _choose_points(state: State, size: int, points: int) -> None:
    """Turn the uniform numbers in row CHOSEN into points of the lattice that has been weighed."""
    own = state.recipients
    for i in range(0, size, WIDTH):
        chosen = choose(own.weights, points, i, load(own.rows, CHOSEN, i), own.candidates[LATTICE:])
        store(own.rows, CHOSEN, i, chosen)


@routine
def _step_on_lattice(
    rng: Generator, chain: Chain, state: State, j: int, size: int, gap: float, auxiliaries: Auxiliaries
) -> int:
    """Afterwards only the recipients on spikes are listed; returns their number."""
    own, values, rows = state.recipients, imputed(chain, j), state.recipients.rows
    gather(state.latent[MEANS], own.cases[:size], rows[_MEAN])
    gather(state.latent[SDS], own.cases[:size], rows[_SD])
    gather(state.latent[SCORES], own.cases[:size], rows[_PLACE])
    for i in range(0, size, WIDTH):
        place = _to_place((load(rows, _PLACE, i) - load(rows, _MEAN, i)) / load(rows, _SD, i))
        store(rows, _START, i, place - gap * floor((place + 1.0) / gap))
    points = min(math.ceil(2.0 / gap), LATTICE)  # any more would lie past the end
    _weigh(chain, state, j, size, points, gap, auxiliaries)
    draw_uniform(rng, size, rows[CHOSEN])
    _choose_points(state, size, points)
    spikes = 0
    for i in range(size):
        k = int(rows[CHOSEN, i])
        if k < 0:
            continue
        values[own.holes[i]] = own.candidates[k, i]
        if _is_spike(own.weights, points, k, i):
            own.cases[spikes], own.holes[spikes] = own.cases[i], own.holes[i]
            rows[_MEAN, spikes], rows[_SD, spikes] = rows[_MEAN, i], rows[_SD, i]
            rows[_PLACE, spikes] = rows[_START, i] + k * gap
            spikes += 1
    return spikes


@inlined
def _log_density(state: State, i: int) -> Lanes:
    """Of the first point that has been weighed."""
    return load(state.recipients.weights, 0, i) + log(load(state.recipients.candidates, LATTICE, i))


@routine
def _step_in_slice(
    rng: Generator, chain: Chain, state: State, j: int, size: int, gap: float, auxiliaries: Auxiliaries
) -> bool:
    """Move each place to one whose density is above a random level; returns whether any climbed far.

    A bracket is laid at random about the place. Each miss becomes one of its ends, and a hit closes it.
    """
    rows = state.recipients.rows
    copy(rows[_PLACE], rows[_START], size)
    _weigh(chain, state, j, size, 1, gap, auxiliaries)
    for i in range(size):
        rows[_LEVEL, i] = -rng.standard_exponential()
        rows[_LOW, i] = rows[_PLACE, i] - _BRACKET * gap * rng.random()
        rows[_HIGH, i] = rows[_LOW, i] + _BRACKET * gap
    for i in range(0, size, WIDTH):
        store(rows, _LEVEL, i, load(rows, _LEVEL, i) + _log_density(state, i))
    for _ in range(_MOST_SHRINKS):
        for i in range(size):
            width = rows[_HIGH, i] - rows[_LOW, i]
            rows[_START, i] = rows[_LOW, i] + (width * rng.random() if width > 0.0 else 0.0)
        _weigh(chain, state, j, size, 1, gap, auxiliaries)
        open_brackets = 0
        for i in range(0, size, WIDTH):
            tried, is_hit = load(rows, _START, i), _log_density(state, i) > load(rows, _LEVEL, i)
            place = where(is_hit, tried, load(rows, _PLACE, i))
            low = where(tried <= place, tried, load(rows, _LOW, i))
            high = where(tried >= place, tried, load(rows, _HIGH, i))
            store(rows, _PLACE, i, place)
            store(rows, _LOW, i, low)
            store(rows, _HIGH, i, high)
            open_brackets += count(first_of(high - low, size - i) > 0.0)
        if open_brackets == 0:
            break
    climbers = 0
    for i in range(0, size, WIDTH):
        climbers += count(first_of(_log_density(state, i) - load(rows, _LEVEL, i), size - i) > _CLIMB)
    return climbers > 0


@routine
def _step_on_spikes(
    rng: Generator, chain: Chain, state: State, j: int, size: int, gap: float, auxiliaries: Auxiliaries
) -> None:
    """The first sweep goes on until all have reached their peaks.

    A far row that was left short of its own would bend the next fit to itself, and be held there by it.
    """
    own, values = state.recipients, imputed(chain, j)
    for _ in range(_MOST_CLIMBS if chain.columns[j].is_first_sweep else 1):
        if not _step_in_slice(rng, chain, state, j, size, gap, auxiliaries):
            break
    for i in range(0, size, WIDTH):
        store(own.rows, _START, i, load(own.rows, _PLACE, i) - gap)
    _weigh(chain, state, j, size, 3, gap, auxiliaries)
    _choose_points(state, size, 3)  # only for the running sums
    for i in range(size):
        if _is_spike(own.weights, 3, 1, i):
            values[own.holes[i]] = own.candidates[1, i]


@routine
def draw_numbers(rng: Generator, chain: Chain, state: State, step: int, auxiliaries: Auxiliaries) -> None:
    j = chain.schedule.columns[step]
    for first in range(0, step_size(chain, step), CHUNK):
        gap = (2.0 + 0.6 * rng.random()) / LATTICE  # were it fixed, it could miss a narrow mode for ever
        size = list_recipients(chain, state, step, first)
        gather_evidence(chain, state, j, size, auxiliaries)
        spikes = _step_on_lattice(rng, chain, state, j, size, gap, auxiliaries)
        if spikes:
            gather_evidence(chain, state, j, spikes, auxiliaries)
            _step_on_spikes(rng, chain, state, j, spikes, gap, auxiliaries)
