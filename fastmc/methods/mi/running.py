"""Handing chains to the kernels."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastmc.core.batch import Batch
from fastmc.errors import InputError
from fastmc.methods.execution import Chains
from fastmc.methods.mi.choices import load_imputer
from fastmc.methods.mi.clusters import Clusters
from fastmc.methods.mi.guidance import Guidance
from fastmc_kernels import IMPUTERS, Plan
from fastmc_kernels.batches import impute_batch
from fastmc_kernels.chained.chain import Schedule
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, Integers
from fastmc_kernels.guided_batches import impute_guided_batch
from fastmc_kernels.imputers import DEFAULTS, NORM, PMM
from fastmc_kernels.sampling.streams import NO_STATES, States

_BYTES_PER_VALUE = 20  # of a running chain's design
_QUICK_VISITS = 1e6  # to values; they take about as long as a blink
_QUICK_IMPUTERS, _MANY_LEVELS = {*DEFAULTS.values(), NORM, PMM}, 10
_CALL_PRODUCTS = 3e8  # of values with predictors; they take a third of a second, and progress must show
_GROUP_VISITS, _LARGEST_GROUP = 5e5, 10


class Outcome(NamedTuple):
    """How each replication's chains ended: the status, the column at fault, and `Chain.adjusted`."""

    status: Integers
    culprit: Integers
    adjusted: Flags


Runner = Callable[[Generator, Plan, Schedule, Batch, Integers, Floats, Floats], Outcome]
Work = Callable[[Generator, Integers, Floats, Floats], Outcome]  # a runner that has its plan and data


def combined(outcomes: Iterable[Outcome]) -> Outcome:
    """Of several chains on the same data. They stop at the first that fails."""
    outcomes = iter(outcomes)
    whole = next(outcomes)
    while not whole.status.any() and (later := next(outcomes, None)):
        whole = Outcome(later.status, later.culprit, whole.adjusted | later.adjusted)
    return whole


class Pilot(NamedTuple):
    outcome: Outcome
    values: Floats  # (replications, 1, room)
    trace: Floats


def run_pilot(work: Work, rng: Generator, data: Batch, sweeps: int) -> Pilot:
    """One short chain for each replication."""
    out, trace = (
        np.zeros((len(data), 1, data.most_missing())),
        np.full((1, sweeps, len(data.columns), 2), np.nan),
    )
    return Pilot(work(rng, np.full(len(data), sweeps), out, trace), out, trace)


def _widths(plan: Plan) -> Integers:
    """Each column's rows in the design."""
    return np.maximum(plan.levels - 1, 1)


def predictor_counts(plan: Plan) -> Integers:
    """The slopes in each column's model, for one of its levels."""
    return plan.predictors @ _widths(plan)


def coefficients_of(plan: Plan, j: int) -> int:
    """Of a model with slopes for each of the column's levels but the first."""
    widths = _widths(plan)
    return int(widths[j] * (1 + widths @ plan.predictors[j]))


def check_size(plan: Plan, names: list[str], has_holes: Flags) -> None:
    """Refuse a model that is past its imputer's limit."""
    for j in np.flatnonzero(has_holes).tolist():
        limit = IMPUTERS.records[plan.imputers[j]].most_coefficients
        if limit < math.inf and (coefficients := coefficients_of(plan, j)) > limit:
            raise InputError(
                f"imputing the {plan.levels[j]} levels of {names[j]!r} takes {coefficients:,} coefficients "
                f"and the limit is {limit:,}; merge levels, name fewer predictors for it, or carry it"
            )


def describe_chains(
    plan: Plan, rows: int, out: Floats, iterations: int, share_a_fit: bool, copies: int, has_samplers: bool
) -> Chains:
    """Of those that will fill `out` (replications, m, room).

    Short chains with samplers run in groups, whose size does not depend on m. They take long to set up.
    """
    m, size = out.shape[1], rows * int(_widths(plan).sum())
    visits = size * iterations * (1 if share_a_fit else m)
    are_quick = visits < _QUICK_VISITS and plan.levels.max() < _MANY_LEVELS
    group = max(int(_GROUP_VISITS / (size * iterations)), 1) if has_samplers else 1
    together = m if share_a_fit else min(group, _LARGEST_GROUP)
    return Chains(m, together, size * _BYTES_PER_VALUE * copies, are_quick, out[:, 0].nbytes)


def chains_a_call(plan: Plan, rows: int, iterations: int) -> int:
    """How many plain chains one call should run, so that they are laid out only once."""
    if plan.levels.max() >= _MANY_LEVELS or not _QUICK_IMPUTERS.issuperset(plan.imputers.tolist()):
        return 1
    return max(int(_CALL_PRODUCTS / (rows * int(_widths(plan).sum()) ** 2 * iterations)), 2)


def load_imputers(plan: Plan, has_holes: Flags) -> None:
    """Here, and not from inside a kernel, so that an error or Ctrl-C gets through."""
    for number in set(plan.imputers[has_holes].tolist()):
        load_imputer(IMPUTERS.records[number])


def run_plan(
    rng: Generator,
    plan: Plan,
    schedule: Schedule,
    data: Batch,
    iterations: Integers,
    out: Floats,
    trace: Floats,
    states: States = NO_STATES,
) -> Outcome:
    """Fill `out` (replications, chains, room) and `trace` (chains, iterations, any columns, 2)."""
    return Outcome(
        *impute_batch(rng, data.values, data.observed, plan, schedule, iterations, out, trace, states)
    )


def runner(guidance: Guidance | None, batch: Batch, clusters: Sequence[Clusters]) -> Runner:
    """A `run_plan` for these replications, which are not yet encoded."""
    if guidance is None:
        return run_plan
    guidance.load()
    of = (
        np.array([own.of for own in clusters])
        if guidance.has_effects
        else np.zeros((len(batch), 0), np.uint32)
    )
    rows = *guidance.rows_of(batch), of
    told = guidance.guide, guidance.analysis, guidance.nesting

    def run_guided(rng: Generator, plan: Plan, schedule: Schedule, data: Batch, *rest: np.ndarray) -> Outcome:
        return Outcome(
            *impute_guided_batch(rng, data.values, data.observed, *rows, plan, *told, schedule, *rest)
        )

    return run_guided
