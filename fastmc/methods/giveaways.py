"""Columns that merely restate whether an outcome is missing, and so cannot be in its selection equation."""

from collections.abc import Iterable

import numpy as np

from fastmc.core.batch import Batch
from fastmc_kernels.compiler.jit import Flags, Floats

_SHARED_HOLES = 0.25  # how much more often it is missing with the outcome than without
_BEYOND_CHANCE = 4.0  # standard errors
_NEARLY_ALL = 0.8  # Youden's index. An instrument needs 3 probits per SD to reach it
_ALL = 0.95  # and 13 to reach this
_STRAYS = 0.025  # the share of one group that an instrument may leave beyond the other's median
_BANDWIDTH = 0.3  # of the smaller interquartile range
_NO_DIP = 0.85  # the density between the groups, over the lower of those at their medians


def _shares_holes(seen: Flags, holes: Flags) -> bool:
    excess = seen[~holes].mean() - seen[holes].mean()
    error = seen.std() / holes.std() / len(holes) ** 0.5
    return bool(excess > max(_SHARED_HOLES, _BEYOND_CHANCE * error) or not seen[holes].any())


def _is_gradual(values: Floats, holes: Flags, weights: Floats, border: Floats) -> bool:
    """Whether the holes take over along one unbroken scale, as they do under a strong instrument.

    A noisy copy of the holes has two clusters with a dip at their `border`, or strays at its far ends.
    """
    low, high = sorted((values[holes], values[~holes]), key=np.median)
    first, medians, third = np.transpose([np.quantile(own, [0.25, 0.5, 0.75]) for own in (low, high)])
    bandwidth = _BANDWIDTH * (third - first).min()
    if bandwidth == 0 or max((high <= medians[0]).mean(), (low >= medians[1]).mean()) > _STRAYS:
        return False
    at_border, at_medians = (
        np.exp(-0.5 * ((values - points[:, None]) / bandwidth) ** 2) @ weights for points in (border, medians)
    )
    return bool(at_border.mean() > _NO_DIP * at_medians.min())


def _marks_holes(values: Floats, holes: Flags, is_factor: bool) -> bool:
    """By Youden's index: sensitivity plus specificity less 1, of the best rule that tells the holes."""
    least = max(_NEARLY_ALL, _BEYOND_CHANCE / 2 / holes.std() / len(holes) ** 0.5)
    distinct, which = np.unique(values, return_inverse=True)
    weights = np.where(holes, 1 / holes.sum(), -1 / (~holes).sum())
    gaps = np.bincount(which, weights)
    if is_factor:
        return bool(gaps.clip(0).sum() > least)
    indices = np.abs(gaps.cumsum())
    best = indices.argmax()
    if indices[best] <= least:
        return False
    return bool(indices[best] > _ALL) or not _is_gradual(
        values, holes, abs(weights), distinct[best : best + 2]
    )


def _gives_away(batch: Batch, c: int, outcome: int) -> bool:
    holes, values, seen = ~batch.observed[0, outcome], batch.values[0, c], batch.observed[0, c]
    if not holes.any() or holes.all():
        return False
    if _shares_holes(seen, holes) or not seen[~holes].any():
        return True
    return _marks_holes(values[seen], holes[seen], bool(batch.columns[c].levels))


def giveaways(batch: Batch, candidates: Iterable[int], outcome: int) -> frozenset[int]:
    """In one replication: those that share the outcome's holes, or whose values mark them."""
    return frozenset(c for c in candidates if _gives_away(batch, c, outcome))
