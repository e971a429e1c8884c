"""Columns that merely restate whether an outcome is missing, and so cannot be in its selection equation."""

from collections.abc import Iterable

import numpy as np

from fastmc.core.batch import Batch
from fastmc_kernels.compiler.jit import Flags, Floats

_SHARED_HOLES = 0.25  # how much more often it is missing with the outcome than without
_BEYOND_CHANCE = 4.0  # standard errors
_NEARLY_ALL = 0.8  # Youden's index. An instrument would need 3 probits per SD to reach it


def _shares_holes(seen: Flags, holes: Flags) -> bool:
    excess = seen[~holes].mean() - seen[holes].mean()
    error = seen.std() / holes.std() / len(holes) ** 0.5
    return bool(excess > max(_SHARED_HOLES, _BEYOND_CHANCE * error) or not seen[holes].any())


def _best_split(values: Floats, holes: Flags, is_factor: bool) -> float:
    """Sensitivity plus specificity less 1, of the best rule that tells the holes from these values."""
    which = np.unique(values, return_inverse=True)[1]
    gaps = np.bincount(which, np.where(holes, 1 / holes.sum(), -1 / (~holes).sum()))
    if is_factor:
        return float(gaps.clip(0).sum())
    return float(np.abs(gaps.cumsum()).max())


def _gives_away(batch: Batch, c: int, outcome: int) -> bool:
    holes, values, seen = ~batch.observed[0, outcome], batch.values[0, c], batch.observed[0, c]
    if not holes.any() or holes.all():
        return False
    if _shares_holes(seen, holes) or not seen[~holes].any():
        return True
    by_chance = _BEYOND_CHANCE / 2 / holes[seen].std() / seen.sum() ** 0.5
    return _best_split(values[seen], holes[seen], bool(batch.columns[c].levels)) > max(_NEARLY_ALL, by_chance)


def giveaways(batch: Batch, candidates: Iterable[int], outcome: int) -> frozenset[int]:
    """In one replication: those that share the outcome's holes, or whose values mark them."""
    return frozenset(c for c in candidates if _gives_away(batch, c, outcome))
