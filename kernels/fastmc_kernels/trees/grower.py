"""The data of a tree, sorted once by each predictor, and room to grow any number of trees on them.

A split divides each predictor's list in two and keeps its order, so no node ever sorts.
"""

from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import (
    Flags,
    Floats,
    Indices,
    Integers,
    inlined,
    routine,
    setup,
    signed,
    unsigned,
)
from fastmc_kernels.numerics.sorting import CASES, MARGIN, SORTED, Pool, new_pool, sort_donors

NO_PREDICTOR = -1
RANK_SHIFT = 32  # an entry of a list holds a rank above these bits, and a case in them

NODE = np.dtype(
    [
        ("predictor", "i8"),  # NO_PREDICTOR in a leaf
        ("threshold", "f8"),
        ("gain", "f8"),
        ("left", "i8"),  # the right child follows it
        ("layer", "i8"),  # of Grower.lists
        # Its stretches of the lists, of Grower.donors and of Grower.recipients:
        ("start", "i8"),
        ("stop", "i8"),
        ("first_donor", "i8"),
        ("donors", "i8"),
        ("first_recipient", "i8"),
        ("recipients", "i8"),
    ]
)


class Rules(NamedTuple):
    """When a node is split. Sizes are sums of weights."""

    leaf_size: float  # the least that a child may have
    node_size: float  # a node no larger than this is a leaf
    min_gain: float  # as a share of the root's impurity
    candidates: int  # the predictors that a split may choose from
    whole: bool  # if not, a node without recipients is a leaf


class Levels(NamedTuple):
    """Room to split a factor. The first four go by the levels that a node has."""

    codes: Integers
    sums: Floats  # the outcome's centred sums, then the size
    order: Integers
    picked: Flags
    running: Floats  # the sums of the picked levels
    chosen: Integers  # the codes that the best split so far sends left
    goes_left: Flags  # by code


class Grower(NamedTuple):
    x: Floats  # a row for each predictor: the donors' values, then the recipients'
    levels: Integers  # of each predictor; 0 for a number
    y: Floats
    classes: int  # 0 for a number, and for two classes, whose Gini impurity is twice their sum of squares
    weight: Floats  # a donor without any shapes no split, but still gets a leaf
    ranked: Integers  # for each predictor the entries of all donors, in order
    lists: Integers  # two layers of the same, of those with weight; a split moves them to the other layer
    donors: Indices
    recipients: Indices
    nodes: np.ndarray
    pending: Integers
    shuffled: Integers  # the predictors
    score: Floats  # a donor's weight times its distance from its node's mean
    is_left: Flags
    counts: Floats  # of each class: in the node, and left of a split
    factor: Levels


@inlined
def case_of(entry: int) -> int:
    return unsigned(entry & ((1 << RANK_SHIFT) - 1))


@routine
def _rank(values: Floats, cases: Indices, pool: Pool, out: Integers) -> None:
    """Equal values share a rank."""
    if not sort_donors(values, cases, pool):
        raise ValueError("a predictor's values are too large to add up")
    keys, order, rank = pool.keys[SORTED][MARGIN - 1 :], pool.numbers[CASES], 0
    for i in range(len(cases)):
        rank += keys[i + 1] > keys[i]
        out[i] = (rank << RANK_SHIFT) | signed(order[i])


@setup
def new_grower(x: Floats, levels: Integers, y: Floats, classes: int, recipients: int) -> Grower:
    """For a padded x. Every weight is 1."""
    p, n, most = len(levels), len(y), 0
    classes = classes if classes > 2 else 0
    ranked, shuffled, pool = np.empty((p, n), np.int64), np.empty(p, np.int64), new_pool(n)
    donors, weight = np.empty(n, np.uint32), np.empty(n)
    for i in range(n):
        donors[i], weight[i] = i, 1.0
    for t in range(p):
        _rank(x[t], donors, pool, ranked[t])
        shuffled[t], most = t, max(most, levels[t])
    factor = Levels(
        np.empty(most, np.int64),
        np.empty((most, max(classes, 1) + 1)),
        np.empty(most, np.int64),
        np.empty(most, np.bool_),
        np.empty(max(classes, 1) + 1),
        np.empty(most, np.int64),
        np.zeros(most, np.bool_),
    )
    return Grower(
        x,
        levels,
        y,
        classes,
        weight,
        ranked,
        np.empty((2, p, n + 1), np.int64),
        donors,
        np.empty(recipients, np.uint32),
        np.empty(2 * n, NODE),
        np.empty(n + 1, np.int64),
        shuffled,
        np.empty(n),
        np.empty(n, np.bool_),
        np.empty((2, classes)),
        factor,
    )
