"""A piece of a run, and the rows that it makes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastmc.analysis.fits import Fits
from fastmc.core.functions import Failure
from fastmc.core.measure_names import FMI
from fastmc.study.grid import Cell
from fastmc_kernels.status import ERROR, NOT_ESTIMATED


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

    def __init__(self, task: Task, terms: list[str], measures: Iterable[str], has_truth: bool) -> None:
        self.task, self.terms, self.has_truth = task, terms, has_truth
        shape = (task.replications, len(task.methods), len(terms))
        self.estimate, self.se, self.df, self.fmi, self.truth, self.missing_rate = np.full(
            (6, *shape), np.nan
        )
        self.truth_se: np.ndarray | None = None  # of each term, unless every truth is exact
        self.limits = np.full((2, *shape), np.nan)  # where a method gives its own
        self.status, self.n_used = np.zeros((2, *shape), np.int64)
        self.measures = {name: np.full(shape, np.nan) for name in measures}
        self.failures: list[tuple[int, int, slice, Failure]] = []  # replication here, method, terms
        self.notes = [Counter[str]() for _ in task.methods]  # with the replications that have each
        self.seconds = [0.0] * len(task.methods)

    def span(self, first: int, count: int) -> tuple[slice, slice]:
        """Where replications from `first` on go here, and which of them are wanted."""
        skipped = min(max(self.task.start - first, 0), count)
        here = max(first - self.task.start, 0)
        return slice(here, here + count - skipped), slice(skipped, count)

    def clear(self, replication: int) -> None:
        here = replication - self.task.start
        for values in (
            self.estimate,
            self.fmi,
            self.truth,
            self.missing_rate,
            *self.limits,
            *self.measures.values(),
        ):
            values[here] = np.nan
        self.failures = [failure for failure in self.failures if failure[0] != here]

    def put(self, first: int, method: int, results: list[Fits]) -> None:
        here, wanted = self.span(first, len(results[0].status))
        terms, notes = slice(0, 0), set[tuple[int, str]]()
        for fits in results:
            terms = slice(terms.stop, terms.stop + fits.estimate.shape[1])
            place = here, method, terms
            self.estimate[place], self.se[place] = fits.estimate[wanted], fits.se[wanted]
            self.df[place], self.status[place] = fits.df[wanted], fits.statuses[wanted]
            self.n_used[place] = fits.n_used[wanted, None]
            if FMI in fits.columns:
                self.fmi[place] = np.where(np.isnan(fits.estimate), np.nan, fits.columns[FMI])[wanted]
            if fits.limits is not None:
                self.limits[:, *place] = fits.limits[:, wanted]
            for r, failure in fits.failures.items():
                if r >= wanted.start:
                    self.failures.append((first + r - self.task.start, method, terms, failure))
            notes.update((r, note) for r, own in fits.notes.items() for note in own if r >= wanted.start)
        if notes:
            self.notes[method].update(note for _, note in sorted(notes))
        if terms.stop < len(self.terms):
            self._leave_unscored(first, method, slice(terms.stop, None), results[0])

    def _leave_unscored(self, first: int, method: int, terms: slice, fits: Fits) -> None:
        """The terms of imputed columns, until they get scores. A method that raised has failed in them."""
        here, wanted = self.span(first, len(fits.status))
        self.status[here, method, terms], self.n_used[here, method, terms] = NOT_ESTIMATED, 0
        for r, failure in fits.failures.items():
            if r >= wanted.start and fits.completed is None:
                self.fail(first + r, method, terms, failure)

    def fail(self, replication: int, method: int, terms: slice, failure: Failure) -> None:
        self.status[replication - self.task.start, method, terms] = ERROR
        self.failures.append((replication - self.task.start, method, terms, failure))

    @property
    def all_errors(self) -> bool:
        return len({failure[:2] for failure in self.failures}) == self.task.size
