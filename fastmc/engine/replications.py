"""The loop: generate, make missing, handle, and keep one row per term."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastmc.analysis.fits import Fits
from fastmc.core.batch import Batch
from fastmc.core.functions import Failure
from fastmc.engine.clock import CLOCKS
from fastmc.engine.streams import Streams
from fastmc.methods.custom import failed_fits
from fastmc.study.grid import Cell
from fastmc.study.scenario import Scenario


@dataclass(frozen=True)
class Task:
    """Replications `start` to `stop - 1` of some methods in one cell."""

    cell: Cell
    methods: tuple[str, ...]
    start: int
    stop: int

    @property
    def replications(self) -> int:
        return self.stop - self.start

    @property
    def size(self) -> int:
        return self.replications * len(self.methods)


class Rows:
    """A task's results, as (replications, methods, terms) arrays."""

    def __init__(self, task: Task, terms: list[str]) -> None:
        self.task, self.terms = task, terms
        shape = (task.replications, len(task.methods), len(terms))
        self.estimate, self.se, self.df, self.truth, self.missing_rate = np.full((5, *shape), np.nan)
        self.limits = np.full((2, *shape), np.nan)  # where a method gives its own
        self.status, self.n_used = np.zeros((2, *shape), np.int64)
        self.failures: dict[tuple[int, int], Failure] = {}
        self.seconds = [0.0] * len(task.methods)

    def span(self, first: int, count: int) -> tuple[slice, slice]:
        """Where replications from `first` on go here, and which of them are wanted."""
        start = max(first, self.task.start)
        return slice(start - self.task.start, first + count - self.task.start), slice(start - first, None)

    def put(self, first: int, method: int, fits: list[Fits]) -> None:
        (here, wanted), left = self.span(first, len(fits[0].status)), 0
        for one in fits:
            place = here, method, slice(left, left := left + one.se.shape[1])
            self.estimate[place], self.se[place], self.df[place] = (
                one.estimate[wanted],
                one.se[wanted],
                one.df[wanted],
            )
            self.status[place], self.n_used[place] = one.status[wanted, None], one.n_used[wanted, None]
            if one.limits is not None:
                self.limits[:, *place] = one.limits[:, wanted]
        if fits[0].failure:
            self.failures[here.start, method] = fits[0].failure


def make_data(scenario: Scenario, streams: Streams, first: int) -> Batch:
    """The whole block that begins at `first`, so that no replication depends on how many are wanted."""
    batch = scenario.population.draw(streams("population", first), scenario.block)
    rng = streams("missing", first)
    for remover in scenario.removers:
        remover.apply(rng, batch)
    return batch


def _truths(scenario: Scenario, batch: Batch) -> Iterator[np.ndarray]:
    for analysis, truth in zip(scenario.setting.analyses, scenario.truths, strict=True):
        if truth is None:
            complete = Batch.complete(batch.columns, batch.values)
            yield analysis.fit_rows(complete, complete.complete_rows([])).estimate
        else:
            yield truth()[None].repeat(len(batch), axis=0)


def _run_block(scenario: Scenario, streams: Streams, first: int, batch: Batch, rows: Rows) -> None:
    here, wanted = rows.span(first, len(batch))
    rows.truth[here] = np.concatenate(list(_truths(scenario, batch)), axis=1)[wanted, None]
    rows.missing_rate[here] = (~batch.complete_rows(scenario.setting.incomplete)).mean(axis=1)[
        wanted, None, None
    ]
    for position, label in enumerate(rows.task.methods):
        handler, stage = scenario.handlers[label], f"method {label}"
        # A kernel's CPU time leaves out waiting for other threads; a user's function may start its own.
        clock = CLOCKS.cpu if handler.compiled else CLOCKS.wall
        began = clock()
        if handler.compiled:
            rows.put(first, position, handler.fit(streams(stage, first), batch))
        else:
            for r in range(wanted.start, len(batch)):
                rows.put(first + r, position, handler.fit(streams(stage, first + r), batch[r : r + 1]))
        repeated = wanted.start / len(batch) if handler.compiled else 0.0
        rows.seconds[position] += (clock() - began) * (1 - repeated)


def run_replications(scenario: Scenario, seed: int, task: Task) -> Rows:
    rows, streams, block = Rows(task, scenario.terms), Streams(seed, task.cell), scenario.block
    for first in range(task.start - task.start % block, task.stop, block):
        try:
            batch = make_data(scenario, streams, first)
        except Exception as error:
            if scenario.compiled:
                raise
            for position in range(len(task.methods)):
                rows.put(first, position, failed_fits(scenario.setting, Failure.of(error, in_data=True)))
        else:
            _run_block(scenario, streams, first, batch[: task.stop - first], rows)
    return rows
