"""The samplers, each compiled at its first use. All take a chain and a state by reference."""

from typing import Any

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.compatible.auxiliary import draw_auxiliary_models
from fastmc_kernels.compatible.levels import draw_levels, draw_logit
from fastmc_kernels.compatible.margins import describe_margins, find_groups
from fastmc_kernels.compatible.numbers import draw_numbers
from fastmc_kernels.compatible.outcome import draw_outcome_models
from fastmc_kernels.compatible.pairs import move_pair
from fastmc_kernels.compatible.state import BY_IMPUTER, LEVEL, NORMAL_NUMBER, NUMBER, TIME, State
from fastmc_kernels.compatible.times import draw_hazards, draw_times
from fastmc_kernels.compatible.transformation import draw_transformation, start_transformation
from fastmc_kernels.compiler.jit import Generator, Style
from fastmc_kernels.compiler.sockets import Socket, reference_type
from fastmc_kernels.numerics.linalg import dot, fill
from fastmc_kernels.status import OK

# What a chain calls besides the samplers of its columns.
START, OUTCOME_MODELS, PAIR = range(TIME + 1, TIME + 4)
_ROWS_PER_COEFFICIENT = 3
_unit = Style(unit=True)


@_unit
def start(rng: Generator, chain: Any, reference: Any, step: int, refit: bool) -> int:
    """Forget the last chain's parameters. With `refit`, look at the data first."""
    state = reference[0]
    if refit:
        describe_margins(chain[0], state)
        find_groups(chain[0], state)
    for cause in range(len(state.outcomes.has_draw)):
        state.outcomes.has_draw[cause] = False
    state.errors[0].has_spread = state.errors[0].is_mixture = False
    for row in state.covariate_models:
        fill(row, 0, len(row), 0.0)
    for j, sampler in enumerate(state.analysis.samplers):
        state.margins[j].refits = 0
        if sampler != BY_IMPUTER:
            start_transformation(state.margins[j])
    return OK


@_unit
def outcome_models(rng: Generator, chain: Any, state: Any, step: int, refit: bool) -> int:
    """A chain's first come from the whole rows if they can, since its random start hides the relations."""
    column, own = chain[0].columns[chain[0].schedule.columns[step]], state[0]
    if column.is_first_sweep:
        whole = int(dot(own.is_whole, own.is_whole, chain[0].values.shape[1]))
        if whole > _ROWS_PER_COEFFICIENT * len(chain[0].design):
            of_whole = State(*own[:3], own.is_whole, whole, *own[5:])  # type: ignore[call-arg]
            if draw_outcome_models(rng, chain[0], of_whole, column.tolerance) == OK:
                return OK
    return draw_outcome_models(rng, chain[0], own, column.tolerance)


@_unit
def number(rng: Generator, chain: Any, state: Any, step: int, refit: bool) -> int:
    if chain[0].rows[chain[0].columns[chain[0].schedule.columns[step]].row].sd == 0.0:
        return OK  # a constant is at its value from the start
    status = draw_transformation(rng, chain[0], state[0], step) if refit else OK
    if status == OK:
        draw_numbers(rng, chain[0], state[0], step, draw_auxiliary_models(rng, chain[0], state[0], step))
    return status


@_unit
def level(rng: Generator, chain: Any, state: Any, step: int, refit: bool) -> int:
    status = draw_logit(rng, chain[0], state[0], step) if refit else OK
    if status == OK:
        draw_levels(rng, chain[0], state[0], step, draw_auxiliary_models(rng, chain[0], state[0], step))
    return status


@_unit
def time(rng: Generator, chain: Any, state: Any, step: int, refit: bool) -> int:
    status = draw_hazards(rng, chain[0], state[0], step) if refit else OK
    if status == OK:
        draw_times(rng, chain[0], state[0], step)
    return status


@_unit
def pair(rng: Generator, chain: Any, state: Any, step: int, refit: bool) -> int:
    move_pair(rng, chain[0], state[0], step)
    return OK


_UNITS = {
    START: start,
    OUTCOME_MODELS: outcome_models,
    NUMBER: number,
    NORMAL_NUMBER: number,
    LEVEL: level,
    TIME: time,
    PAIR: pair,
}
SAMPLER = Socket(
    "compatible_sampler",
    [Generator, reference_type(Chain), reference_type(State), int, bool],
    int,
    _UNITS.get,
)
sample = SAMPLER.call
