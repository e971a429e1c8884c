"""Running the chains of one table, side by side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.progress import showing_progress
from fastmc.core.workers import worker_count
from fastmc.errors import InputError
from fastmc.methods.mi.dependencies import DependentChains
from fastmc.methods.mi.linear_search import EXACT, find_relations
from fastmc.methods.mi.model import Draws, ImputationModel
from fastmc.own_data.arguments import quoted
from fastmc_kernels import OK, POLYREG, STATUS_NAMES, TOO_FEW_ROWS
from fastmc_kernels.compiler.jit import Flags, Floats

MOST_COEFFICIENTS = 1000  # of one polyreg model, whose cost grows with their square
_WORKING_BYTES = 600e6  # for all running chains, unless the user sets `workers`
_BYTES_PER_CELL = 20
_QUICK_CELLS = 1e6  # visits that take about as long as a blink


class ImputationFailure(InputError):
    def __init__(self, column: str, status: int) -> None:
        advice = "it has too few observed values" if status == TOO_FEW_ROWS else "try another imputer"
        super().__init__(f"cannot impute column {column!r} ({STATUS_NAMES[status]}): {advice}")
        self.status = status


@dataclass(frozen=True)
class Chains:
    cells: Floats  # (m, missing values): column by column, in the order of the rows
    trace: Floats  # (m, iterations, columns, 2); NaN for a column that no chain imputed
    notes: list[str]


def _check_size(model: ImputationModel, batch: Batch) -> int:
    """Returns the number of columns in the design."""
    widths = np.maximum(model.plan.levels - 1, 1)
    for j in np.flatnonzero(model.plan.imputers == POLYREG):
        coefficients = widths[j] * (1 + widths @ model.plan.predictors[j])
        if coefficients > MOST_COEFFICIENTS and not batch.observed[0, j].all():
            raise InputError(
                f"imputing the {widths[j] + 1} levels of {batch.columns[j].name!r} takes {coefficients:,} "
                f"coefficients and the limit is {MOST_COEFFICIENTS:,}; "
                "merge levels, name fewer predictors for it, or carry it"
            )
    return int(widths.sum())


def _adjustments(adjusted: Flags, model: ImputationModel, batch: Batch) -> Iterator[str]:
    names = [column.name for column in batch.columns]
    if ridged := [names[j] for j in np.flatnonzero(adjusted.diagonal())]:
        yield f"the models of {quoted(ridged)} have more predictors than rows, so they took a ridge penalty"
    np.fill_diagonal(adjusted, False)
    is_complete = batch.observed[0].all(axis=1)
    if not adjusted.any() and (model.plan.levels[: len(names)][~is_complete]).any():
        complete = [j for j in np.flatnonzero(is_complete).tolist() if batch.columns[j].levels <= 2]
        for members, _, _ in find_relations(batch.values[0], complete, complete[::-1], EXACT):
            yield f"{quoted(names[j] for j in sorted(members))} are collinear, so they shared their effect"
    for c in np.flatnonzero(adjusted.any(axis=0)):
        name = (
            repr(names[c])
            if c < len(names)
            else f"a term in {quoted(names[j] for j in model.inputs[c].inputs)}"
        )
        yield (
            f"{name} is constant, duplicated or collinear where "
            f"{quoted(names[j] for j in np.flatnonzero(adjusted[:, c]))} is observed, "
            "so its redundant part was dropped as a predictor"
        )


def _each(work: Callable[[int], Draws], count: int, threads: int) -> Iterator[Draws]:
    """In order. The caller only waits for its daemon threads, so Ctrl-C need not wait for a kernel."""
    if not threads:
        yield from map(work, range(count))
        return
    with ThreadPool(threads) as pool:
        yield from pool.imap(work, range(count))


def run_chains(
    model: ImputationModel,
    batch: Batch,
    protected: set[int],
    m: int,
    iterations: int,
    may_lengthen: bool,
    seed: int,
    workers: int | None,
    progress: bool,
) -> Chains:
    """Each chain has a stream of its own, so the result depends on the seed alone."""
    (p, n), threads = batch.values.shape[1:], worker_count(workers)
    holes = n - np.count_nonzero(batch.observed[0], axis=1)
    if not holes.any():
        return Chains(np.empty((m, 0)), np.empty((m, iterations, p, 2)), [])
    dependent = DependentChains(model, batch, protected)
    notes = dependent.notes
    if np.count_nonzero(holes) > 1 and (needed := dependent.needed_iterations()) > iterations:
        outcome = "took" if may_lengthen else f"may be biased at {iterations} and need about"
        notes.append(
            f"closely related columns are missing together, so the chains {outcome} {needed} iterations"
        )
        iterations = needed if may_lengthen else iterations
    trace = np.full((m, iterations, p, 2), np.nan)
    size = n * _check_size(dependent.model, batch)
    together = m if np.count_nonzero(holes) == 1 and not dependent.is_needed else 1  # one fit serves all
    count, cells = m // together, np.empty((m, holes.sum()))
    if workers is None:
        threads = min(
            threads, max(int(_WORKING_BYTES / (size * _BYTES_PER_CELL * (1 + dependent.is_needed))), 1)
        )
    threads = min(threads, count)
    if (
        size * iterations * (1 if threads == 1 else m) < _QUICK_CELLS
        and dependent.model.plan.levels.max() < 10
    ):
        threads = 0
    streams = [np.random.Generator(np.random.SFC64([i, seed])) for i in range(count)]

    def work(i: int) -> Draws:
        part = slice(i, i + together)
        if dependent.is_needed:
            draws = dependent.draw(streams[i], iterations, trace[part])
        else:
            draws = model.draw(streams[i], batch, together, iterations, trace[part])
        if draws.status[0] != OK:
            raise ImputationFailure(batch.columns[draws.culprit].name, draws.status[0])
        cells[part] = draws.cells[0]
        return Draws(cells[None, part], draws.status, draws.culprit, draws.adjusted)

    adjusted = np.zeros(model.plan.predictors.shape, bool)
    with showing_progress("Imputing", progress) as bar:
        bar.expect(count)
        for draws in _each(work, count, threads):
            adjusted |= draws.adjusted
            bar.advance(1)
    return Chains(cells, trace, [*notes, *_adjustments(adjusted, model, batch)])
