"""Which columns a default selection equation takes beyond the outcome's own.

Such a column must predict the outcome's holes and have no bearing on the outcome itself. A cause or an effect
of the outcome follows it more closely than any rho could explain. Columns that drive both the outcome and its
holes show only by disagreeing with others, or in large samples.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.text import quoted
from fastmc.formulas.expressions import Design
from fastmc.methods.exclusion_tests import p_of_exclusion, p_of_relevance
from fastmc.methods.giveaways import giveaways
from fastmc_kernels.compiler.jit import Flags, Floats

# Levels of the tests. To leave a column out costs little, but a refusal must be beyond doubt.
_BEYOND_DOUBT, _UNLIKELY, _DOUBTFUL, _HINTED = 1e-4, 1e-3, 0.01, 0.05


def _names(columns: Sequence[Column], members: Collection[int]) -> str:
    return quoted((columns[j].name for j in sorted(members)), len(members))


class Verdict(NamedTuple):
    """The columns that a selection equation does without; and those that leave no safe choice, if any."""

    giveaways: frozenset[int] = frozenset()
    idle: frozenset[int] = frozenset()
    bearing: frozenset[int] = frozenset()
    contradicted: frozenset[int] = frozenset()

    @classmethod
    def joined(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        return cls(*(frozenset().union(*parts) for parts in zip(*verdicts, strict=True)))

    @property
    def left_out(self) -> frozenset[int]:
        return self.giveaways | self.idle | self.bearing

    def notes(self, columns: Sequence[Column]) -> list[str]:
        reasons = (
            ("they only mark the outcome's holes", self.giveaways),
            ("they tell little of the outcome's holes", self.idle),
            ("they seem to bear on the outcome itself", self.bearing),
        )
        return [
            f"left out of the selection equation, since {reason}: {_names(columns, members)}"
            for reason, members in reasons
            if members
        ]

    def refusal(self, columns: Sequence[Column]) -> str | None:
        if not self.contradicted:
            return None
        names = _names(columns, self.contradicted)
        subject = names if len(self.contradicted) == 1 else f"at least one of {names}"
        return (
            f"{subject} seems to bear on the outcome itself, and the data show no column that predicts just "
            "its holes; give selection (--selection): the formula's predictors, and any such column you know"
        )


def assumption_note(columns: Sequence[Column], exclusions: Collection[int]) -> str:
    return (
        f"the result assumes that the outcome itself is unrelated to {_names(columns, exclusions)}, given "
        "its predictors; the data cannot prove that, so give selection (--selection) if you doubt it"
    )


class _Cases:
    """One replication's rows that have the outcome's predictors."""

    def __init__(self, batch: Batch, x: Design, y: Design) -> None:
        self._batch, self._observed = batch, batch.complete_rows(y.inputs)[0]
        self._x, self._y = x(batch.values)[0].T, np.where(self._observed, y(batch.values)[0, 0], 0.0)
        self._usable = batch.complete_rows(x.inputs)[0] & np.isfinite(self._x.sum(axis=1) + self._y)

    def _further(self, members: list[int]) -> tuple[Flags, Floats]:
        """The rows that have these columns too, and their numbers and dummies there."""
        rows, design = self._usable & self._batch.complete_rows(members)[0], []
        for j in members:
            column, values = self._batch.columns[j], self._batch.values[0, j, rows, None]
            design.append(values == column.stored[1:] if column.levels else values - values[:1])
        return rows, np.concatenate(design, axis=1, dtype=float)

    def relevance(self, j: int) -> float:
        rows, further = self._further([j])
        return p_of_relevance(self._x[rows], further, 1.0 * self._observed[rows])

    def relation_to_outcome(self, j: int) -> float:
        rows, further = self._further([j])
        seen = self._observed[rows]
        return p_of_relevance(self._x[rows][seen], further[seen], self._y[rows][seen])

    def exclusion(self, members: list[int]) -> float:
        rows, further = self._further(members)
        return p_of_exclusion(self._x[rows], further, self._y[rows], self._observed[rows])


def _without_the_doubtful(cases: _Cases, members: list[int]) -> tuple[list[int], float]:
    """While they fail together, drop the one that fails worst alone. Also returns the rest's p value."""
    together = cases.exclusion(members)
    if together > _DOUBTFUL or len(members) == 1:
        return members, together
    alone = {j: cases.exclusion([j]) for j in members}
    kept = sorted(members, key=alone.__getitem__)
    while together <= _DOUBTFUL and len(kept) > 1 and alone[kept[0]] <= _DOUBTFUL:
        kept = kept[1:]
        together = cases.exclusion(kept) if len(kept) > 1 else alone[kept[0]]
    return kept, together


def _among_weak_columns(cases: _Cases, relevance: dict[int, float]) -> Verdict:
    """Selection alone cannot tie the outcome closely to a column that hardly predicts its holes."""
    relation = {j: cases.relation_to_outcome(j) for j in relevance}
    hinted = {j: cases.exclusion([j]) for j in relevance if relevance[j] < _HINTED}
    kept = {j for j in hinted if hinted[j] >= _HINTED}
    bearing = frozenset(j for j in relevance if j not in kept and (j in hinted or relation[j] < _UNLIKELY))
    certain = frozenset(j for j in bearing if relation[j] < _BEYOND_DOUBT and hinted.get(j, 0) < _DOUBTFUL)
    if certain and not kept:
        return Verdict(contradicted=certain)
    return Verdict(idle=frozenset(relevance) - kept - bearing, bearing=bearing)


def judge_columns(batch: Batch, candidates: Collection[int], x: Design | None, y: Design) -> Verdict:
    """For one replication. `x` is the outcome's equation; None if that has every column."""
    marks = giveaways(batch, candidates, min(y.inputs))
    if x is None or not (offered := sorted(set(candidates) - marks - x.inputs)):
        return Verdict(marks)
    cases = _Cases(batch, x, y)
    relevance = {j: cases.relevance(j) for j in offered}
    if strong := [j for j in offered if relevance[j] < _BEYOND_DOUBT]:
        kept, together = _without_the_doubtful(cases, strong)
        if together < (_UNLIKELY if len(kept) > 1 else _BEYOND_DOUBT):
            return Verdict(marks, contradicted=frozenset(strong))
        if together <= _DOUBTFUL:
            kept = []
        return Verdict(marks, frozenset(offered).difference(strong), frozenset(strong).difference(kept))
    return _among_weak_columns(cases, relevance)._replace(giveaways=marks)
