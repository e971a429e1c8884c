"""Curves and products of the helping columns that drive the holes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.text import quoted
from fastmc.formulas.expressions import Expression, variable
from fastmc_kernels.chained.curves import LOGARITHM, NO_BEND, bend_values, needed_bends
from fastmc_kernels.compiler.jit import Floats, Integers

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


def _shared_out(pairs: Integers, targets: list[int]) -> list[Bend]:
    """The bends that most targets need serve all, and any further ones only those that need them.

    Otherwise each model of a wide table would carry the chance findings of all others.
    """
    needed_by = defaultdict[tuple[int, int], set[int]](set)
    for place, taken in np.argwhere(pairs[:, :, 0] != NO_BEND).tolist():
        needed_by[tuple(pairs[place, taken].tolist())].add(targets[place])
    shared = sorted(needed_by, key=lambda pair: -len(needed_by[pair]))[:_MOST_SHARED]
    return [
        Bend.of(*pair, spared=() if pair in shared else set(targets) - needed_by[pair])
        for pair in sorted(needed_by)
    ]


def find_bends(
    batch: Batch, candidates: Collection[int], targets: Collection[int], own: Collection[int]
) -> dict[int, list[Bend]]:
    """For each replication that has any: those that some target needs, beside the `own` columns."""
    columns = batch.columns
    members = [[j for j in sorted(some) if columns[j].levels <= 2] for some in (candidates, targets, own)]
    if not (members[0] and members[1]):
        return {}
    pairs = needed_bends(batch.values, batch.observed, *(np.array(some, np.int64) for some in members))
    has_any = (pairs[..., 0] != NO_BEND).any(axis=(1, 2))
    return {r: _shared_out(pairs[r], members[1]) for r in np.flatnonzero(has_any).tolist()}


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
