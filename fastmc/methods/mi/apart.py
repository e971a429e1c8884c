"""Imputing groups of one data set's rows apart, each with models of its own."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from fastmc.analysis.fits import Details
from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.methods.execution import Chains, Execution
from fastmc_kernels import OK
from fastmc_kernels.compiler.jit import Flags, Generator

Draw = Callable[[Execution, Batch], Imputations]
Result = TypeVar("Result")


class _GroupExecution(Execution):
    """A table gives its chains the same streams in every call, and no two groups may share theirs."""

    def __init__(self, whole: Execution, group: int) -> None:
        super().__init__(lambda: whole.rng)
        self._whole, self._group, self.keeps_traces = whole, group, whole.keeps_traces

    def each_chain(self, work: Callable[[Generator, slice], Result], chains: Chains) -> Iterator[Result]:
        def branched(rng: Generator, own: slice) -> Result:
            seed = [self._group, *rng.integers(2**63, size=2).tolist()]
            return work(np.random.Generator(np.random.SFC64(seed)), own)

        return self._whole.each_chain(branched, chains._replace(most_a_call=1))


def rows_of(batch: Batch, rows: Flags) -> Batch:
    """A copy."""
    return Batch(batch.columns, batch.values.compress(rows, axis=2), batch.observed.compress(rows, axis=2))


def draw_singly(draw_one: Callable[[int], Imputations], batch: Batch) -> Imputations:
    """Those of a batch, from `draw_one(r)` for each of its replications."""
    each = [draw_one(r) for r in range(len(batch))]
    if len(each) == 1:
        return each[0]
    whole = Imputations.empty(batch, each[0].m)
    whole.left = np.concatenate([own.left for own in each])
    for r, own in enumerate(each):
        whole.values[r, :, : own.values.shape[2]], whole.status[r] = own.values[0], own.status[0]
    whole.notes = {r: own.notes[0] for r, own in enumerate(each) if own.notes}
    whole.failures = {r: own.failures[0] for r, own in enumerate(each) if own.failures}
    whole.blank = frozenset().union(*(own.blank for own in each))
    return whole


def draw_apart(
    draw: Draw, execution: Execution, batch: Batch, groups: Sequence[tuple[Flags, Batch]]
) -> Imputations:
    """Of one replication, from each group's rows and data. What it says of its model is the first group's."""
    parts = [draw(_GroupExecution(execution, k), data) for k, (_, data) in enumerate(groups)]
    left = batch.observed.copy()
    for (rows, _), part in zip(groups, parts, strict=True):
        left[:, :, rows] = part.left
    places = np.cumsum(~left).reshape(left.shape) - 1
    values = np.empty((1, parts[0].m, batch.most_missing()))
    for (rows, _), part in zip(groups, parts, strict=True):
        own = places[:, :, rows][~part.left]
        values[:, :, own] = part.values[:, :, : len(own)]
    worst = next((part for part in parts if part.status[0] != OK), parts[0])
    noted = parts if worst.status[0] == OK else [worst]
    return dataclasses.replace(
        parts[0],
        batch=batch,
        left=left,
        values=values,
        status=worst.status,
        failures=worst.failures,
        notes={0: list(dict.fromkeys(note for part in noted for note in part.notes.get(0, ())))},
        details=lambda r: Details([*dict.fromkeys(note for part in parts for note in part.details(r).notes)]),
    )
