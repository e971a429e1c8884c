"""Curves and products of the helping columns that drive the holes."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.text import quoted
from fastmc.formulas.expressions import Expression, variable
from fastmc_kernels.chained.curves import LOGARITHM, NO_BEND, bend_values, needed_bends
from fastmc_kernels.compiler.jit import Flags, Floats, Integers

_MOST_SHARED = 8


@dataclass(frozen=True)
class Bend(Expression):
    """A term that is computed once, from observed values. Its factors only say what it reads.

    It predicts all columns but those that are `spared`.
    """

    pair: tuple[int, int] = field(kw_only=True)
    spared: frozenset[int] = field(kw_only=True)

    @classmethod
    def of(cls, a: int, b: int, spared: Collection[int] = ()) -> "Bend":
        factors = (variable(b if a == LOGARITHM else a) * variable(b)).factors
        return cls(factors, pair=(a, b), spared=frozenset(spared))

    def values(self, batch: Batch) -> Floats:
        return bend_values(batch.values, batch.observed, *self.pair)


def _shared_out(pairs: Integers, is_driver: Flags, targets: Integers) -> list[Bend]:
    """The bends that most targets need serve all, and further ones those whose holes their parts tell of.

    Otherwise each model of a wide table would carry the chance findings of all others.
    """
    needs = Counter(map(tuple, pairs[pairs[..., 0] != NO_BEND].tolist()))
    shared, bends = dict(needs.most_common(_MOST_SHARED)), []
    for a, b in sorted(needs):
        is_driven = is_driver[:, [b] if a == LOGARITHM else [a, b]].any(axis=1)
        bends.append(Bend.of(a, b, spared=() if (a, b) in shared else targets[~is_driven].tolist()))
    return bends


def find_bends(
    batch: Batch, candidates: Collection[int], targets: Collection[int], own: Collection[int]
) -> dict[int, list[Bend]]:
    """For each replication that has any: those that some target needs, beside the `own` columns."""
    offered, tested, given = (
        np.array([j for j in sorted(some) if batch.columns[j].levels <= 2], np.int64)
        for some in (candidates, targets, own)
    )
    if not (len(offered) and len(tested)):
        return {}
    pairs, is_driver = needed_bends(batch.values, batch.observed, offered, tested, given)
    has_any = (pairs[..., 0] != NO_BEND).any(axis=(1, 2))
    return {r: _shared_out(pairs[r], is_driver[r], tested) for r in np.flatnonzero(has_any).tolist()}


def bend_notes(bends: Sequence[Bend], columns: Sequence[Column]) -> list[str]:
    named: dict[str, list[str]] = {}
    for a, b in (bend.pair for bend in bends):
        if a in (b, LOGARITHM):
            named.setdefault("squared" if a == b else "on a log scale", []).append(columns[b].name)
        else:
            named.setdefault("multiplied", []).append(f"{columns[a].name}:{columns[b].name}")
    return [
        f"related to the holes, and to the values by a curve, so also {how}: {quoted(names, len(names))}"
        for how, names in named.items()
    ]


def is_passive(term: Expression, changing: frozenset[int]) -> bool:
    """Whether a chain must compute a term again as these columns change."""
    return not (isinstance(term, Bend) or term.inputs.isdisjoint(changing))
