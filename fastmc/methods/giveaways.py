"""Columns that merely restate whether an outcome is missing, and so cannot be in its selection equation."""

from collections.abc import Iterable

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.text import quoted

_SHARED_HOLES = 0.9  # of the outcome's


def _gives_away(batch: Batch, c: int, outcome: int) -> bool:
    holes, values, seen = ~batch.observed[0, outcome], batch.values[0, c], batch.observed[0, c]
    if not holes.any() or holes.all():
        return False
    if np.mean(~seen[holes]) >= _SHARED_HOLES:
        return True
    there, elsewhere = values[holes & seen], values[~holes & seen]
    if not len(elsewhere):
        return True
    if batch.columns[c].levels:
        return not np.isin(there, elsewhere).any()
    return bool(there.max() < elsewhere.min() or there.min() > elsewhere.max())


def giveaways(batch: Batch, candidates: Iterable[int], outcome: int) -> frozenset[int]:
    """In one replication: those that share the outcome's holes, or whose values mark them."""
    return frozenset(c for c in candidates if _gives_away(batch, c, outcome))


def giveaway_note(names: Iterable[str]) -> str:
    return f"left out of the selection equation, since they only mark the outcome's holes: {quoted(names)}"
