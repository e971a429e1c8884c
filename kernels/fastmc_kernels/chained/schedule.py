"""The steps of a sweep. Holes that hold one another in place are drawn as a block.

If x and y are close and missing in the same row, drawing each given the other barely moves either. So x is
drawn without y, and y directly after it, before any other model reads either. That is a blocked Gibbs step.
"""

import numpy as np

from fastmc_kernels.chained.chain import Schedule
from fastmc_kernels.chained.imputer import has_selection
from fastmc_kernels.chained.plan import Plan
from fastmc_kernels.chained.seen import count_seen
from fastmc_kernels.compiler.jit import Flags, Integers, kernel, routine, setup

NO_PARENT = -1


@kernel
def no_schedule() -> Schedule:
    """Stands for that of `nested_schedule`."""
    none = np.zeros((0, 0), np.bool_)
    return Schedule(np.zeros(0, np.int64), none, np.zeros(1, np.int64), np.zeros(0, np.uint32), none)


@routine
def _covers(observed: Flags, outer: int, inner: int) -> bool:
    """Whether one column is missing wherever the other is."""
    for i in range(observed.shape[1]):  # noqa: SIM110
        if observed[outer, i] and not observed[inner, i]:
            return False
    return True


@setup
def nest(observed: Flags, plan: Plan, last: Flags, anchored: Flags) -> tuple[Integers, Integers]:
    """Each column's parent, and the incomplete columns in an order where each directly follows its offspring.

    A parent is missing wherever its child is, so it says nothing of the child's holes. Of such columns it
    is the one with fewest. Among columns with the same holes, categories come before numbers, and those
    marked `last` after both. A column that is not missing at random, by its imputer or a delta, is no parent.
    Nor is an `anchored` one, which no step may leave out.
    """
    p, n = observed.shape
    rank, parents, size = np.zeros(p, np.int64), np.full(p, NO_PARENT), np.ones(p, np.int64)
    ranked, incomplete = np.empty(p, np.int64), 0
    for j in range(p):
        holes = n - count_seen(observed[j])
        if holes:
            is_shifted = has_selection(plan.imputers[j]) or plan.delta[j] != 0.0
            standing = 0 if is_shifted or anchored[j] else 3 if last[j] else 1 if plan.levels[j] else 2
            rank[j], place = 4 * holes + standing, incomplete
            while place and rank[ranked[place - 1]] > rank[j]:
                ranked[place] = ranked[place - 1]
                place -= 1
            ranked[place] = j
            incomplete += 1
    for place in range(incomplete):
        j = ranked[place]
        for c in ranked[place + 1 : incomplete]:
            if rank[c] % 4 and _covers(observed, c, j):
                parents[j] = c
                size[c] += size[j]
                break

    # Each family takes a stretch of the order, and its head the end of it. Parents rank above children.
    order, free, end = np.empty(incomplete, np.int64), np.zeros(p, np.int64), 0
    for j in range(p):
        if rank[j] and parents[j] == NO_PARENT:
            end += size[j]
            order[end - 1], free[j] = j, end - 1
    for place in range(incomplete - 1, -1, -1):
        j = ranked[place]
        if parents[j] != NO_PARENT:
            free[j] = free[parents[j]] - 1
            order[free[j]] = j
            free[parents[j]] -= size[j]
    return parents, order


@kernel
def nested_schedule(observed: Flags, plan: Plan, last: Flags, anchored: Flags) -> Schedule:
    """A step for each incomplete column, without its ancestors. Dropout is then exact in one sweep."""
    parents, order = nest(observed, plan, last, anchored)
    left_out = np.zeros((len(order), len(observed)), np.bool_)
    for step in range(len(order)):
        ancestor = parents[order[step]]
        while ancestor != NO_PARENT:
            left_out[step, ancestor] = True
            ancestor = parents[ancestor]
    bounds, borrowed = np.zeros(len(order) + 1, np.int64), np.zeros(left_out.shape, np.bool_)
    return Schedule(order, left_out, bounds, np.zeros(0, np.uint32), borrowed)
