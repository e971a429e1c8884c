"""The best split of a node by one factor, which sends a subset of its levels each way.

For a number or two classes the levels are put in order of their means, and cut like a number. For more
classes every subset is tried, or, where those are too many, the order of each class's share.
"""

import math

from fastmc_kernels.compiler.jit import Floats, Integers, inlined, routine, signed
from fastmc_kernels.numerics.linalg import fill
from fastmc_kernels.trees.grower import RANK_SHIFT, Grower, Levels, case_of
from fastmc_kernels.trees.splits import NO_SPLIT, Contest

_MOST_FOR_SUBSETS = 10
_SIZE = -1


@inlined
def _tabulate(grower: Grower, values: Floats, entries: Integers, size: float) -> int:
    """Fill in the codes and sums of the node's levels; returns how many it has."""
    sums, present, rank = grower.factor.sums, 0, -1
    for entry in entries:
        case = case_of(entry)
        if entry >> RANK_SHIFT != rank:
            grower.factor.codes[present], rank = values[case], entry >> RANK_SHIFT
            fill(sums[present], 0, sums.shape[1], 0.0)
            present += 1
        sums[present - 1, _SIZE] += grower.weight[case]
        if grower.classes:
            sums[present - 1, signed(grower.y[case])] += grower.weight[case]
        else:
            sums[present - 1, 0] += grower.score[case]
    for level in range(present):
        for c in range(grower.classes):
            sums[level, c] -= sums[level, _SIZE] * grower.counts[0, c] / size
    return present


@inlined
def _gain_on_moving(factor: Levels, level: int, sign: float, contest: Contest) -> float:
    """Add a level to the picked ones, or take it away; returns their gain, or 0 if a side is too small."""
    running, squares = factor.running, 0.0
    for c in range(len(running) - 1):
        running[c] += sign * factor.sums[level, c]
        squares += running[c] * running[c]
    running[_SIZE] += sign * factor.sums[level, _SIZE]
    left, right = running[_SIZE], contest.size - running[_SIZE]
    return squares * contest.size / (left * right) if min(left, right) >= contest.leaf_size else 0.0


@inlined
def _try_subsets(factor: Levels, present: int, contest: Contest, bar: float) -> float:
    """In the order of Gray's code, where each subset differs from the last by one level."""
    fill(factor.running, 0, len(factor.running), 0.0)
    for step in range(1, 1 << (present - 1)):
        subset, level = step ^ (step >> 1), 0
        while not step >> level & 1:
            level += 1
        gain = _gain_on_moving(factor, level, 1.0 if subset >> level & 1 else -1.0, contest)
        if gain > bar:
            bar = gain + contest.margin
            for other in range(present):
                factor.picked[other] = subset >> other & 1
    return bar


@inlined
def _try_order(factor: Levels, present: int, c: int, contest: Contest, bar: float) -> float:
    """Cut the levels in the order of their means of the c-th sum."""
    sums, order, best = factor.sums, factor.order, NO_SPLIT
    rounding = 1e-5 * math.sqrt(contest.margin / contest.size)
    for level in range(present):
        place, mean = level, sums[level, c] / sums[level, _SIZE] + rounding
        while place and sums[order[place - 1], c] > mean * sums[order[place - 1], _SIZE]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = level
    fill(factor.running, 0, len(factor.running), 0.0)
    for place in range(present - 1):
        gain = _gain_on_moving(factor, order[place], 1.0, contest)
        if gain > bar:
            best, bar = place, gain + contest.margin
    if best != NO_SPLIT:
        for place in range(present):
            factor.picked[order[place]] = place <= best
    return bar


@inlined
def _choose_smaller_side(factor: Levels, present: int, size: float) -> int:
    """So a level that the node lacks goes with the majority; in a tie, with the node's first level."""
    picked_size, chosen = 0.0, 0
    for level in range(present):
        picked_size += factor.sums[level, _SIZE] * factor.picked[level]
    side = not factor.picked[0] if 2.0 * picked_size == size else 2.0 * picked_size < size
    for level in range(present):
        if factor.picked[level] == side:
            factor.chosen[chosen] = factor.codes[level]
            chosen += 1
    return chosen


@routine
def cut_levels(grower: Grower, t: int, entries: Integers, contest: Contest, bar: float) -> tuple[int, float]:
    """How many `chosen` levels the best split above `bar` sends left, or NO_SPLIT; and the new bar."""
    factor, present, raised = grower.factor, _tabulate(grower, grower.x[t], entries, contest.size), bar
    if grower.classes and present <= _MOST_FOR_SUBSETS:
        raised = _try_subsets(factor, present, contest, raised)
    else:
        for c in range(max(grower.classes, 1)):
            if not grower.classes or grower.counts[0, c] > 0.0:
                raised = _try_order(factor, present, c, contest, raised)
    return _choose_smaller_side(factor, present, contest.size) if raised > bar else NO_SPLIT, raised
