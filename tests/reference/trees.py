"""A tree that tries every split of every node, and measures each from scratch."""

import itertools

import numpy as np


def impurity(y, classes):
    """The sum of squares, of the outcome or of its dummies."""
    values = np.eye(classes)[y.astype(int)] if classes else y
    return ((values - values.mean(axis=0)) ** 2).sum()


def splits(values, levels):
    """Each as its threshold and the rows that go left."""
    present = np.unique(values)
    if levels > 2:
        for size in range(1, len(present)):
            for chosen in itertools.combinations(present, size):
                yield np.nan, np.isin(values, chosen)
    else:
        for low, high in itertools.pairwise(present):
            yield (low + high) / 2, values <= low


def best_split(x, levels, y, classes, leaf_size):
    """The gain, predictor, threshold and left rows of the best. Of equal ones it takes the first."""
    best, whole = (0.0, None, None, None), impurity(y, classes)
    for t in range(x.shape[1]):
        for threshold, left in splits(x[:, t], levels[t]):
            if min(left.sum(), (~left).sum()) >= leaf_size:
                gain = whole - impurity(y[left], classes) - impurity(y[~left], classes)
                if gain > best[0] + 1e-9 * whole + 1e-12:
                    best = gain, t, threshold, left
    return best


def grow(x, y, classes, leaf_size, node_size, least_gain):
    """On numbers: nested tuples of a predictor, a threshold and two subtrees. A leaf is None."""
    gain, t, threshold, left = best_split(x, [0] * x.shape[1], y, classes, leaf_size)
    if t is None or len(y) <= node_size or gain < least_gain:
        return None
    rules = classes, leaf_size, node_size, least_gain
    return t, threshold, grow(x[left], y[left], *rules), grow(x[~left], y[~left], *rules)
