"""The loop: generate, make missing, handle, and keep one row per term."""

import functools
import itertools
import numbers
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from fastmc.analysis.fits import Fits
from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.core.frames import to_frame
from fastmc.core.functions import Failure
from fastmc.core.measure_names import IMPUTED_RMSE, MISCLASSIFIED
from fastmc.core.workers import single_threaded
from fastmc.engine.clock import CLOCKS
from fastmc.engine.scores import as_imputations, score
from fastmc.engine.streams import Streams
from fastmc.engine.tasks import Rows, Task
from fastmc.errors import InputError
from fastmc.methods.execution import Execution
from fastmc.methods.method import Handler
from fastmc.study.scenario import Scenario
from fastmc_kernels.status import NOT_ESTIMATED, OK

# Values held at once, unless one replication or one block needs more.
_MOST_IMPUTED, _MOST_GENERATED = 2**24, 2**18


def has_own_code(scenario: Scenario, labels: Iterable[str]) -> bool:
    """Whether these methods' rows involve any function of the user's."""
    return not scenario.compiled or any(map(scenario.runs_user_code, labels))


def thread_limit(scenario: Scenario, labels: Iterable[str]) -> AbstractContextManager[object]:
    """Keeps the libraries that a user's function calls to one thread."""
    return single_threaded() if has_own_code(scenario, labels) else nullcontext()


def make_data(scenario: Scenario, streams: Streams, first: int, spoiled: dict[int, str]) -> Batch:
    """The whole block that begins at `first`, so that no replication depends on how many are wanted.

    `spoiled` gets the replications of the block whose data could not be made, with the cause.
    """
    batch = scenario.population.generate(streams("population", first), scenario.block, spoiled)
    rng = streams("missing", first)
    for remover in scenario.removers:
        remover.apply(rng, batch)
    return batch.with_columns(scenario.population.shown)


def _truths(scenario: Scenario, batch: Batch) -> Iterator[np.ndarray]:
    for analysis, truth in zip(scenario.setting.analyses, scenario.truths, strict=True):
        if truth is None:
            complete = Batch.complete(batch.columns, batch.values)
            yield analysis.report(analysis.fit_available(complete), complete).estimate
        else:
            yield truth().values[None].repeat(len(batch), axis=0)


def _measure(scenario: Scenario, first: int, method: int, batch: Batch, fits: Fits, rows: Rows) -> None:
    """The user's own measures, where a method has imputed. Each gets copies of the data."""
    if fits.completed is None:
        return
    wanted = rows.span(first, len(batch))[1]
    complete = Batch.complete(batch.columns, batch.values)
    for r, (name, measure) in itertools.product(range(wanted.start, wanted.stop), scenario.measures.items()):
        if imputed := fits.completed(r):
            here = first + r - rows.task.start
            try:
                value = measure(to_frame(complete, r), to_frame(batch, r), imputed)
                if not isinstance(value, numbers.Real | np.bool_):
                    raise InputError(f"a measure must return one number, not {type(value).__name__}")
                rows.measures[name][here, method] = value
            except Exception as error:
                rows.failures.append((here, method, slice(None), Failure.of(error, f"the measure {name}")))


def _put_scores(
    scenario: Scenario, first: int, method: int, batch: Batch, imputations: Imputations, rows: Rows
) -> None:
    """The estimate of an imputed column's row is its error, and `n_used` its number of holes."""
    here, wanted = rows.span(first, len(batch))
    terms = slice(-len(scenario.scored), None)
    place = here, method, terms
    scored, measures = score(batch, imputations, scenario.scored)
    error = np.fmax(measures[IMPUTED_RMSE], measures[MISCLASSIFIED])  # a column has one of them
    status = np.where(
        scored | (imputations.status != OK)[:, None], imputations.status[:, None], NOT_ESTIMATED
    )
    rows.estimate[place], rows.status[place] = error[wanted], status[wanted]
    rows.n_used[place] = ((~batch.observed).sum(axis=2)[:, scenario.scored] * scored)[wanted]
    for name in scenario.scores:
        rows.measures[name][place] = measures[name][wanted]
    for r, failure in imputations.failures.items():
        if r >= wanted.start:
            rows.fail(first + r, method, terms, failure)


def _score(scenario: Scenario, first: int, method: int, batch: Batch, fits: Fits, rows: Rows) -> None:
    if fits.imputations is not None:
        _put_scores(scenario, first, method, batch, fits.imputations, rows)
    elif fits.completed is not None:
        for r in range(len(batch))[rows.span(first, len(batch))[1]]:
            try:
                frames = fits.completed(r)
                imputations = as_imputations(frames, batch[r : r + 1]) if frames else None
            except InputError as error:
                failure = Failure.of(error, f"scoring {rows.task.methods[method]}")
                rows.fail(first + r, method, slice(-len(scenario.scored), None), failure)
                continue
            if imputations is not None:
                _put_scores(scenario, first + r, method, batch[r : r + 1], imputations, rows)


def _pieces(handler: Handler, batch: Batch, skipped: int) -> Iterator[slice]:
    """The replications that a method takes at a time. Those of one stream must all be computed."""
    if not handler.in_blocks:
        return (slice(r, r + 1) for r in range(skipped, len(batch)))
    size = len(batch)
    if handler.imputations * batch.observed.size > _MOST_IMPUTED:
        size = max(_MOST_IMPUTED // max(handler.imputations * batch.most_missing(), 1), 1)
    return (slice(r, r + size) for r in range(0, len(batch), size))


def _handle(scenario: Scenario, handler: Handler, execution: Execution, batch: Batch) -> list[Fits]:
    if handler.in_blocks:
        return handler.fit(execution, batch)
    try:
        return handler.fit(execution, batch)
    except Exception as error:
        return scenario.setting.failed(Failure.of(error))


def _run_method(
    scenario: Scenario, streams: Streams, first: int, batch: Batch, method: int, rows: Rows
) -> None:
    label = rows.task.methods[method]
    handler, skipped = scenario.handlers[label], rows.span(first, len(batch))[1].start
    # A kernel's CPU time leaves out waiting for other threads; a user's function may start its own.
    clock = CLOCKS.wall if handler.runs_user_code else CLOCKS.cpu
    wanted_share = 1 - skipped / len(batch) if handler.in_blocks else 1.0
    for piece in _pieces(handler, batch, skipped):
        began = clock()
        if piece.start == 0 or not handler.in_blocks:
            execution = Execution(functools.partial(streams, f"method {label}", first + piece.start))
        results = _handle(scenario, handler, execution, batch[piece])
        rows.put(first + piece.start, method, results)
        rows.seconds[method] += (clock() - began) * wanted_share
        if scenario.scored:
            _score(scenario, first + piece.start, method, batch[piece], results[0], rows)
        if scenario.measures:
            _measure(scenario, first + piece.start, method, batch[piece], results[0], rows)


def _describe_data(scenario: Scenario, first: int, batch: Batch, rows: Rows) -> None:
    here, wanted = rows.span(first, len(batch))
    if rows.has_truth:
        truths = np.concatenate(list(_truths(scenario, batch)), axis=1)
        rows.truth[here, :, : truths.shape[1]] = truths[wanted, None]
    missing_rate = (~batch.complete_rows(scenario.setting.incomplete)).mean(axis=1)
    rows.missing_rate[here] = missing_rate[wanted, None, None]


def _fail(scenario: Scenario, replication: int, error: Exception, rows: Rows) -> None:
    """A replication without data fails for every method, whatever was computed from its stand-in."""
    rows.clear(replication)
    for method in range(len(rows.task.methods)):
        rows.put(replication, method, scenario.setting.failed(Failure.of(error, "making the data")))


def _run_blocks(scenario: Scenario, streams: Streams, firsts: range, rows: Rows) -> None:
    """Each step for all of these blocks in turn, which finds its code still in the processor's caches."""
    task, batches, causes = rows.task, dict[int, Batch](), dict[int, str]()
    for first in firsts:
        spoiled: dict[int, str] = {}
        try:
            batch = make_data(scenario, streams, first, spoiled)
        except Exception as error:
            if scenario.compiled:
                raise
            _fail(scenario, first, error, rows)
            continue
        if len(spoiled) < len(batch):
            batches[first] = batch[: task.stop - first]
            _describe_data(scenario, first, batches[first], rows)
        causes |= {first + r: cause for r, cause in spoiled.items()}
    for method, (first, batch) in itertools.product(range(len(task.methods)), batches.items()):
        _run_method(scenario, streams, first, batch, method, rows)
    for replication, cause in causes.items():
        if task.start <= replication < task.stop:
            _fail(scenario, replication, InputError(cause), rows)


def _fill(scenario: Scenario, streams: Streams, rows: Rows) -> None:
    task, block, population = rows.task, scenario.block, scenario.population
    firsts = range(task.start - task.start % block, task.stop, block)
    at_once = (
        max(_MOST_GENERATED // (block * population.n * len(population.generated)), 1) if block > 1 else 1
    )
    for i in range(0, len(firsts), at_once):
        _run_blocks(scenario, streams, firsts[i : i + at_once], rows)


def run_replications(scenario: Scenario, seed: int, task: Task, with_truth: bool = True) -> Rows:
    """A task's rows. True values can take long, so a trial leaves them out."""
    rows = Rows(task, scenario.terms, [*scenario.scores, *scenario.measures], with_truth)
    for notes in rows.notes:
        notes.update(dict.fromkeys(scenario.population.notes, task.replications))
    with thread_limit(scenario, task.methods):
        _fill(scenario, Streams(seed, task.cell), rows)
    return rows
