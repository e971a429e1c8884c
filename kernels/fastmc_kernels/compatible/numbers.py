"""Drawing a numeric covariate, by Gibbs steps on lattices.

A recipient's residual e in f(x | z) is mapped to v in (-1, 1) by e = 2 v / sqrt(1 - v^2). Its next value
is one of an even lattice through the current v, chosen by the target's density there. That leaves the target
exactly as it is, tails included, and nothing is ever rejected. The first lattice spans the whole line, and so
crosses between modes. Where it is too coarse for the evidence, finer windows follow, each placed at random
about the current point.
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
from fastmc_kernels.compiler.jit import Generator, inlined, routine
from fastmc_kernels.compiler.lanes import (
    WIDTH,
    Lanes,
    count,
    first_of,
    floor,
    load,
    maximum,
    splat,
    sqrt,
    store,
    where,
)
from fastmc_kernels.numerics.linalg import gather

_MEAN, _SD, _PLACE, _START, _VALUE = range(FREE, FREE + 5)
_SCALE = 2.0
_WINDOW = 8  # points
_ZOOM = 5.0
_MOST_WINDOWS = 8
_STUCK, _LOOSE = 0.6, 0.25  # shares of recipients that a window leaves where they were
_DOMINANT = 0.9  # a share of a lattice's weight. If one point has it, the lattice is too coarse
_HARDLY_ANY = 0.005  # of the recipients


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


@routine
def _move(rng: Generator, state: State, size: int, points: int, gap: float) -> tuple[int, int]:
    """Choose each recipient's point; returns how many stay, and how many had a real choice."""
    own, stayed, free = state.recipients, 0, 0
    draw_uniform(rng, size, own.rows[CHOSEN])
    for i in range(0, size, WIDTH):
        chosen = choose(own.weights, points, i, load(own.rows, CHOSEN, i), own.candidates[LATTICE:])
        old, value = load(own.rows, _PLACE, i), load(own.rows, _VALUE, i)
        whole = largest = splat(0.0)
        for k in range(points):
            value = where(chosen == k, load(own.candidates, k, i), value)
            largest, whole = maximum(load(own.weights, k, i) - whole, largest), load(own.weights, k, i)
        free += count(first_of(_DOMINANT * whole - largest, size - i) > 0.0)
        place = where(chosen < 0.0, old, load(own.rows, _START, i) + chosen * gap)
        stayed += count(first_of(0.5 * gap - abs(place - old), size - i) > 0.0)
        store(own.rows, _PLACE, i, place)
        store(own.rows, _VALUE, i, value)
    return stayed, free


@routine
def _draw_chunk(
    rng: Generator, chain: Chain, state: State, j: int, size: int, auxiliaries: Auxiliaries
) -> tuple[int, int]:
    """Returns how many recipients the finest lattice left where they were, and how many the first suited."""
    own, values, rows = state.recipients, imputed(chain, j), state.recipients.rows
    gap = (2.0 + 0.6 * rng.random()) / LATTICE  # were it fixed, it could miss a narrow mode for ever
    gather(state.latent[MEANS], own.cases[:size], rows[_MEAN])
    gather(state.latent[SDS], own.cases[:size], rows[_SD])
    gather(state.latent[SCORES], own.cases[:size], rows[_PLACE])
    gather(values, own.holes[:size], rows[_VALUE])
    for i in range(0, size, WIDTH):
        place = _to_place((load(rows, _PLACE, i) - load(rows, _MEAN, i)) / load(rows, _SD, i))
        store(rows, _PLACE, i, place)
        store(rows, _START, i, place - gap * floor((place + 1.0) / gap))
    points = min(math.ceil(2.0 / gap), LATTICE)  # any more would lie past the end
    _weigh(chain, state, j, size, points, gap, auxiliaries)
    stayed, suited = _move(rng, state, size, points, gap)
    # Later visits go by the one before. Were a step to depend on its own recipients, it would not be exact.
    is_enough = chain.columns[j].is_first_sweep and suited == size
    for window in range(0 if is_enough else state.margins[j].windows):
        own_gap = gap * math.exp(rng.random() - 0.5) / _ZOOM ** (window + 1)
        draw_uniform(rng, size, rows[_START])
        for i in range(0, size, WIDTH):
            store(rows, _START, i, load(rows, _PLACE, i) - own_gap * floor(_WINDOW * load(rows, _START, i)))
        _weigh(chain, state, j, size, _WINDOW, own_gap, auxiliaries)
        stayed = _move(rng, state, size, _WINDOW, own_gap)[0]
    for i in range(size):
        values[own.holes[i]] = rows[_VALUE, i]
    return stayed, suited


@routine
def draw_numbers(rng: Generator, chain: Chain, state: State, step: int, auxiliaries: Auxiliaries) -> None:
    """Where the evidence is so sharp that few recipients move, the next visit has a further window."""
    j, holes, stayed = chain.schedule.columns[step], step_size(chain, step), 0
    unsuited = holes
    for first in range(0, holes, CHUNK):
        size = list_recipients(chain, state, step, first)
        gather_evidence(chain, state, j, size, auxiliaries)
        unmoved, suited = _draw_chunk(rng, chain, state, j, size, auxiliaries)
        stayed, unsuited = stayed + unmoved, unsuited - suited
    margin = state.margins[j]
    if unsuited <= _HARDLY_ANY * holes:
        margin.windows = 0
    elif stayed > _STUCK * holes or margin.windows == 0:
        margin.windows = min(margin.windows + 1, _MOST_WINDOWS)
    elif stayed < _LOOSE * holes:
        margin.windows = max(margin.windows - 1, 1)
