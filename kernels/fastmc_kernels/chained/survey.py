"""A quick look at a data set before its chains run, to tell whether it needs more than a plain schedule.

It costs a few passes over the data, so that every replication of a study gets it.
"""

import math

import numpy as np

from fastmc_kernels.chained.feedback import sweeps_for_feedback
from fastmc_kernels.chained.mixing import MOST_ITERATIONS, sweeps_by_bisection
from fastmc_kernels.chained.plan import Plan
from fastmc_kernels.chained.schedule import NO_PARENT, nest
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, kernel, routine, setup
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.numerics.correlations import inverse_above, padded_copy, pairwise
from fastmc_kernels.numerics.thinning import SURVEYED_ROWS, sampled_rows

UNSURE = -1
MOST_PLAIN_SWEEPS = 20  # past these, blocks pay
MOST_SURVEYED_LEVELS = 20
SPARE_ROWS = 10
RIDGE = 1e-13
NEAR = (
    0.02  # the share of a column's variance that others leave unexplained, where it is nearly their function
)
_SUSPECT = 0.25  # the same by pairwise correlations, which are noisy


@setup
def _screening(sample: Floats, n: int) -> tuple[Floats, float, float]:
    p, complete, size = len(sample), zero_rows(len(sample), n + 1), 0
    for i in range(n):
        is_complete = True
        for j in range(p):
            complete[j, size] = sample[j, i]
            is_complete &= not math.isnan(sample[j, i])
        size += is_complete
    if size >= 2 * p + SPARE_ROWS:
        return pairwise(complete, size), RIDGE, 2 * NEAR
    return pairwise(sample, n), 0.01, _SUSPECT


@kernel
def screening(sample: Floats) -> tuple[Floats, float, float]:
    """The correlations by which to look for linear relations: of the complete rows, if there are enough.

    Also returns a floor for their eigenvalues, and the unexplained share below which a column is suspect.
    """
    matrix, floor, suspect = _screening(padded_copy(sample), sample.shape[1])
    return matrix[:, : len(sample)], floor, suspect


@setup
def _may_be_linear(sample: Floats, n: int, is_incomplete: Flags) -> bool:
    if len(sample) < 2:
        return False
    matrix, floor, suspect = _screening(sample, n)
    precision = inverse_above(matrix, floor)
    for j in range(len(sample)):
        # Pairwise correlations blur a relation, which then shows best in its total.
        counts = is_incomplete[j] or suspect == _SUSPECT
        if counts and (len(precision) == 0 or precision[j, j] * suspect > 0.999):
            return True
    return False


@routine
def _may_recode(values: Floats, observed: Flags, source: int, target: int, bounds: Floats) -> bool:
    """Whether each level of the source goes with one value of the target. `bounds` has a place for each."""
    for level in range(len(bounds)):
        bounds[level] = math.nan
    for i in range(values.shape[1]):
        if observed[source, i] and observed[target, i]:
            level = int(values[source, i])
            if not math.isnan(bounds[level]) and bounds[level] != values[target, i]:
                return False
            bounds[level] = values[target, i]
    return True


@routine
def _may_group(values: Floats, observed: Flags, source: int, target: int, low: Floats, high: Floats) -> bool:
    """Whether the target's levels cut the numeric source into ranges. Each has a place in low and high."""
    for level in range(len(low)):
        low[level], high[level] = math.inf, -math.inf
    for i in range(values.shape[1]):
        if observed[source, i] and observed[target, i]:
            own, value = int(values[target, i]), values[source, i]
            low[own], high[own] = min(low[own], value), max(high[own], value)
            for other in range(len(low)):
                if other != own and low[other] <= high[own] and low[own] <= high[other]:
                    return False
    return True


@routine
def _may_be_dummies(values: Floats, observed: Flags, a: int, b: int) -> bool:
    """Whether two binary columns have the same holes, and are never 1 together."""
    for i in range(values.shape[1]):
        if observed[a, i] != observed[b, i] or (observed[a, i] and values[a, i] + values[b, i] == 2.0):
            return False
    return True


@setup
def _may_be_recoded(values: Floats, observed: Flags, levels: Integers, is_incomplete: Flags) -> bool:
    for a in range(len(levels)):
        if not (is_incomplete[a] and levels[a]):
            continue
        low, high = np.empty(levels[a]), np.empty(levels[a])
        for b in range(len(levels)):
            if b == a or not is_incomplete[b]:
                continue
            if _may_recode(values, observed, a, b, low):
                return True
            if levels[b] == 0 and _may_group(values, observed, b, a, low, high):
                return True
            if levels[a] == levels[b] == 2 and _may_be_dummies(values, observed, a, b):
                return True
    return False


@routine
def _is_constant_where(values: Floats, observed: Flags, c: int, j: int) -> bool:
    first = math.nan
    for i in range(values.shape[1]):
        if observed[j, i] and observed[c, i]:
            if not math.isnan(first) and values[c, i] != first:
                return False
            first = values[c, i]
    return True


@routine
def _lacks_a_level_where(values: Floats, observed: Flags, c: int, j: int, seen: Flags) -> bool:
    for level in range(len(seen)):
        seen[level] = False
    unseen = len(seen)
    for i in range(values.shape[1]):
        if observed[j, i] and observed[c, i] and not seen[int(values[c, i])]:
            seen[int(values[c, i])] = True
            unseen -= 1
            if unseen == 0:
                return False
    return True


@kernel
def blind_spots(values: Floats, observed: Flags, plan: Plan) -> Flags:
    """[j, c]: predictor c is constant, or lacks a level, in the rows that j's model is fitted to."""
    p = len(values)
    is_blind, has_holes = np.zeros((p, p), np.bool_), np.zeros(p, np.bool_)
    for j in range(p):
        for is_observed in observed[j]:
            if not is_observed:
                has_holes[j] = True
                break
    for c in range(p):
        if _is_constant_where(values, observed, c, c):
            continue
        seen = np.empty(plan.levels[c], np.bool_)
        for j in range(p):
            if has_holes[j] and plan.predictors[j, c]:
                if len(seen):
                    is_blind[j, c] = _lacks_a_level_where(values, observed, c, j, seen)
                else:
                    is_blind[j, c] = _is_constant_where(values, observed, c, j)
    return is_blind


@setup
def _chains_of(parents: Integers, order: Integers) -> Integers:
    """Number the columns so that each shares its number with at most one child: siblings are not a block."""
    blocks = np.arange(len(parents))
    for j in order:
        if parents[j] != NO_PARENT:
            blocks[parents[j]] = blocks[j]
    return blocks


@routine
def _are_one_chain(chains: Integers, columns: Integers) -> bool:
    others = 0
    for j in columns:
        others += chains[j] != chains[columns[0]]
    return others == 0


@kernel
def thinned_design(values: Floats, observed: Flags, levels: Integers) -> tuple[Floats, Integers, int]:
    """The numeric and binary columns, then the others' dummies, in the sampled cases, with NaN for holes.

    Also returns each row's column, and the number of cases, past which the rows are padded.
    """
    cases, height = sampled_rows(values.shape[1], SURVEYED_ROWS), 0
    for count in levels:
        if count <= MOST_SURVEYED_LEVELS:
            height += max(count - 1, 1)
    n, row = len(cases), 0
    sample, owners = zero_rows(height, n), np.empty(height, np.int64)
    for takes_dummies in (False, True):
        for j in range(len(levels)):
            if (levels[j] > 2) != takes_dummies or levels[j] > MOST_SURVEYED_LEVELS:
                continue
            for level in range(1, max(levels[j], 2)):
                for i, case in enumerate(cases):
                    value = 1.0 * (values[j, case] == level) if takes_dummies else values[j, case]
                    sample[row, i] = value if observed[j, case] else math.nan
                owners[row] = j
                row += 1
    return sample, owners, n


@setup
def survey(values: Floats, observed: Flags, plan: Plan, anchored: Flags, p: int, at_least: int) -> int:
    """The sweeps that data need on their nested schedule, or UNSURE if they need a closer look.

    The first p of the plan's columns are the data's own, and the rest derived from them. The tests for
    columns that determine others are necessary conditions of all that a search can find.
    """
    levels, is_incomplete = plan.levels[:p], np.zeros(p, np.bool_)
    parents, order = nest(observed, plan, np.zeros(len(values), np.bool_), anchored)
    if len(order) == 0:
        return at_least
    for j in order:
        is_incomplete[j] = True
    for is_blind in blind_spots(values, observed, plan).flat:
        if is_blind:
            return UNSURE
    if _may_be_recoded(values, observed, levels, is_incomplete):
        return UNSURE
    sample, owners, n = thinned_design(values, observed, levels)
    chains, blocks = _chains_of(parents, order), np.empty(len(owners), np.int64)
    has_holes, numeric = np.empty(len(owners), np.bool_), 0
    for row, j in enumerate(owners):
        blocks[row], has_holes[row] = chains[j], is_incomplete[j]
        numeric += levels[j] <= 2
    if _may_be_linear(sample[:numeric], n, has_holes):
        return UNSURE
    if n < 2 * len(sample) or _are_one_chain(chains, order):
        return at_least
    correlations = pairwise(sample, n)
    precision = inverse_above(correlations, 1.0 / MOST_ITERATIONS)
    if len(precision) == 0:
        return UNSURE
    needed = sweeps_by_bisection(precision, sample, n, blocks, values.shape[1], at_least)
    needed = sweeps_for_feedback(correlations, sample, n, values.shape[1], needed)
    return needed if needed <= max(at_least, MOST_PLAIN_SWEEPS) else UNSURE
