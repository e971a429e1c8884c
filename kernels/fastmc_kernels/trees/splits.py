"""The best split of a node by one number. Its gain is the fall in the sum of squares or Gini's impurity."""

from typing import NamedTuple

from fastmc_kernels.compiler.jit import Integers, inlined, routine, unsigned
from fastmc_kernels.numerics.linalg import fill
from fastmc_kernels.trees.grower import RANK_SHIFT, Grower, case_of

NO_SPLIT = -1


class Contest(NamedTuple):
    """What a split of one node must do to be the best so far."""

    size: float  # the node's
    leaf_size: float
    margin: float  # by which a gain must beat an earlier one, so that rounding decides no tie


@inlined
def describe_numbers(grower: Grower, entries: Integers) -> tuple[float, float]:
    """A node's size and sum of squares, which is exactly zero if its values are equal. Sets the scores."""
    y, weight, origin = grower.y, grower.weight, grower.y[case_of(entries[0])]
    size = mean = squares = 0.0
    for entry in entries:
        size += weight[case_of(entry)]
        mean += weight[case_of(entry)] * (y[case_of(entry)] - origin)
    mean /= size
    for entry in entries:
        distance = y[case_of(entry)] - origin - mean
        grower.score[case_of(entry)] = score = weight[case_of(entry)] * distance
        squares += score * distance
    return size, squares


@inlined
def _squared_counts(grower: Grower) -> float:
    squares = 0.0
    for count in grower.counts[0]:
        squares += count * count
    return squares


@routine
def describe_classes(grower: Grower, entries: Integers) -> tuple[float, float]:
    """A node's size and impurity, size - sum(count^2) / size. Sets its counts."""
    counts, size = grower.counts[0], 0.0
    fill(counts, 0, grower.classes, 0.0)
    for entry in entries:
        counts[unsigned(grower.y[case_of(entry)])] += grower.weight[case_of(entry)]
        size += grower.weight[case_of(entry)]
    return size, size - _squared_counts(grower) / size


@inlined
def _may_cut(entries: Integers, i: int, left: float, contest: Contest) -> bool:
    differs = entries[unsigned(i)] >> RANK_SHIFT != entries[unsigned(i + 1)] >> RANK_SHIFT
    return differs & (min(left, contest.size - left) >= contest.leaf_size)


@routine
def cut_numbers(grower: Grower, entries: Integers, contest: Contest, bar: float) -> tuple[int, float]:
    """The last entry left of the best cut whose gain exceeds `bar`, or NO_SPLIT; and the new bar."""
    best, left, score, per_row = NO_SPLIT, 0.0, 0.0, bar / contest.size
    for i in range(len(entries) - 1):
        case = case_of(entries[i])
        left += grower.weight[case]
        score += grower.score[case]
        spread = left * (contest.size - left)
        # Few cuts beat the bar, so the others are spared the division and the tests.
        if score * score > per_row * spread and _may_cut(entries, i, left, contest):
            best, bar = i, score * score * contest.size / spread + contest.margin
            per_row = bar / contest.size
    return best, bar


@routine
def cut_classes(grower: Grower, entries: Integers, contest: Contest, bar: float) -> tuple[int, float]:
    """The same for an outcome with classes."""
    in_node, on_left = grower.counts[0], grower.counts[1]
    fill(on_left, 0, grower.classes, 0.0)
    best, left, left_squares, right_squares = NO_SPLIT, 0.0, 0.0, _squared_counts(grower)
    unsplit = right_squares / contest.size
    for i in range(len(entries) - 1):
        weight, c = grower.weight[case_of(entries[i])], unsigned(grower.y[case_of(entries[i])])
        left_squares += weight * (2.0 * on_left[c] + weight)
        right_squares -= weight * (2.0 * (in_node[c] - on_left[c]) - weight)
        on_left[c] += weight
        left += weight
        right = contest.size - left
        gain = (left_squares * right + right_squares * left) / (left * right) - unsplit
        wins = (gain > bar) & _may_cut(entries, i, left, contest)
        best, bar = i if wins else best, gain + contest.margin if wins else bar
    return best, bar
