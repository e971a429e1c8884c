"""One tree on plain arrays."""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Floats, Generator, Integers, routine, setup, signed
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.numerics.checks import check_design, check_finite, check_length, check_vector
from fastmc_kernels.status import OK, TOO_FEW_ROWS
from fastmc_kernels.trees.grower import NO_PREDICTOR, Grower, Rules, new_grower
from fastmc_kernels.trees.growth import grow

_MOST_LEVELS = 1000


class Tree(NamedTuple):
    """The first four have an entry for each node, from the root on."""

    predictor: Integers  # -1 in a leaf
    threshold: Floats  # values up to it go left; NaN for a factor, whose smaller side is the left
    gain: Floats  # as a share of the root's impurity
    left: Integers  # the left child, which the right one follows; -1 in a leaf
    leaves: Integers  # that of each row of x
    new_leaves: Integers  # and of x_new
    status: int


@routine
def _check_codes(values: Floats, levels: int) -> None:
    if levels != 0 and not 2 <= levels <= _MOST_LEVELS:
        raise ValueError("levels and classes must be 0, for a number, or from 2 to 1000")
    for value in values:
        if not abs(value) < 1e150:
            raise ValueError("a value is too large to square")
        if levels and not (0 <= value < levels and value == math.floor(value)):
            raise ValueError("a column with levels must hold the codes 0 to levels - 1")


@setup
def _as_tree(grower: Grower, size: int, status: int) -> Tree:
    n = len(grower.y)
    predictor, left, threshold = np.full(size, NO_PREDICTOR), np.full(size, -1), np.full(size, np.nan)
    gain, leaves = np.zeros(size), np.zeros(n + len(grower.recipients), np.int64)
    for k in range(size):
        node = grower.nodes[k]
        if node.predictor != NO_PREDICTOR:
            predictor[k], threshold[k], gain[k], left[k] = (
                node.predictor,
                node.threshold,
                node.gain,
                node.left,
            )
            continue
        for case in grower.donors[node.first_donor :][: node.donors]:
            leaves[case] = k
        for case in grower.recipients[node.first_recipient :][: node.recipients]:
            leaves[case] = k
    return Tree(predictor, threshold, gain, left, leaves[:n], leaves[n:], status)


@checked_kernel("x", "x_new")
def grow_tree(
    rng: Generator,
    x: Floats,
    levels: Integers,
    y: Floats,
    classes: int,
    counts: Integers,
    x_new: Floats,
    leaf_size: int,
    node_size: int,
    min_gain: float,
    candidates: int,
) -> Tree:
    """A tree of y on x (n, p), whose rows count `counts` times each, and the leaves of x and x_new (any, p).

    `levels` (p) and `classes` are 0 for a number; otherwise the values are codes from 0. Each split lowers
    the sum of squares, or Gini's impurity, the most among `candidates` random predictors that vary in the
    node. It must lower it by `min_gain` of the root's, leave `leaf_size` rows on each side, and divide
    more than `node_size` rows.
    """
    check_design(x)
    check_finite(x_new)
    n, p = x.shape
    check_vector(y, n)
    check_length(counts, n)
    check_length(levels, p)
    if n == 0 or x_new.shape[1] != p:
        raise ValueError("x must have at least one row, and x_new the same columns")
    if leaf_size < 1 or candidates < 1 or node_size < 0 or not min_gain >= 0.0:
        raise ValueError("leaf_size and candidates must be at least 1, and node_size and min_gain at least 0")
    rows, own_levels, outcome = zero_rows(p, n + len(x_new)), np.empty(p, np.int64), np.empty(n)
    for t in range(p):
        for i in range(n + len(x_new)):
            rows[t, i] = x[i, t] if i < n else x_new[i - n, t]
        own_levels[t] = levels[t]
        _check_codes(rows[t], own_levels[t])
    for i in range(n):
        outcome[i] = y[i]
    _check_codes(outcome, signed(classes))

    grower, status = new_grower(rows, own_levels, outcome, signed(classes), len(x_new)), TOO_FEW_ROWS
    for i in range(n):
        if counts[i] < 0:
            raise ValueError("counts must not be negative")
        grower.weight[i], status = counts[i], OK if counts[i] else status
    rules = Rules(float(leaf_size), float(node_size), float(min_gain), signed(candidates), True)
    return _as_tree(grower, grow(rng, grower, rules), status)
