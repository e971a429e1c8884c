"""Trial calls before a run: the user's functions twice with one seed, and the study's witnesses."""

import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmc.core.workers import single_threaded
from fastmc.engine.agreement import Signature, disagreements, same_signature, signature
from fastmc.engine.clock import CLOCKS
from fastmc.engine.planning import with_every_level
from fastmc.engine.replications import make_data, run_replications
from fastmc.engine.streams import Streams
from fastmc.engine.tasks import Task
from fastmc.engine.witnesses import DATA, Witnesses, contradictions, of_method
from fastmc.errors import InputError, RunError
from fastmc.study.grid import Cell, in_cell
from fastmc.study.scenario import Scenario
from fastmc.study.study import Study

# Beyond one trial at every level: the most replications, and the seconds that they may take. A draw need
# not show in every result, so there are more of them once a global generator was seen to move.
_FURTHER = 5, 0.1
_FURTHER_IF_SUSPECT = 40, 2.0
_MAKERS = "the population function", "a function in missing"

Outcome = dict[str, np.ndarray]


@dataclass(frozen=True)
class Trials:
    """`cells` are those to try, which have the user's code. `witnessed` has cells by their witness key."""

    cells: Sequence[Cell]
    methods: Sequence[str]
    witnessed: dict[str, Cell]


def _global_state() -> tuple[Any, Any]:
    state: Any = np.random.get_state(legacy=False)["state"]
    return [np.asarray(part).tobytes() for part in state.values()], random.getstate()


class _Watch:
    """Watches the global generators of NumPy and Python across the two calls of a trial."""

    has_moved = False

    def after_first_call(self) -> None:
        self._after_first = _global_state()
        np.random.random()
        random.random()
        self._before_second = _global_state()

    def was_seeded(self) -> bool:
        """Only seeding takes a generator back. Its draws repeat here, but not beside other threads."""
        now = _global_state()
        self.has_moved |= now != self._before_second
        return any(state == earlier for state, earlier in zip(now, self._after_first, strict=True))


def _data(study: Study, cell: Cell, replication: int) -> list[Signature]:
    """The signatures of the values and of the holes; empty ones after an error, which the run will report."""
    scenario = study.scenario(cell)
    try:
        with nullcontext() if scenario.compiled else single_threaded():
            batch = make_data(scenario, Streams(study.seed, cell), replication, {})
    except Exception:
        return [[], []]
    return [signature(batch.values[0]), signature(batch.observed[0])]


def _outcome(study: Study, task: Task) -> Outcome:
    rows = run_replications(study.scenario(task.cell), study.seed, task, with_truth=False)
    fits = {name: getattr(rows, name) for name in ("estimate", "se", "df", "status", "n_used")}
    limits = {"lower": rows.limits[0], "upper": rows.limits[1]}
    return {name: values.ravel() for name, values in (fits | limits | rows.measures).items()}


def _refusal(culprit: str, seeds: bool) -> InputError:
    problem = "seeds a global random generator" if seeds else "gave two results for one seed"
    return InputError(
        f"{culprit} {problem}, so its replications could repeat or change from run to run. Draw from rng "
        "alone, never from np.random, random or a generator kept outside the function. Give a library "
        "random_state=int(rng.integers(2**31)), or a fixed one in an analysis or a measure"
    )


def _try_data(study: Study, cell: Cell, replication: int, watch: _Watch) -> None:
    first = _data(study, cell, replication)
    watch.after_first_call()
    second = _data(study, cell, replication)
    if watch.was_seeded():
        raise _refusal(" or ".join(_MAKERS), seeds=True)
    for maker, then, now in zip(_MAKERS, first, second, strict=True):
        if not same_signature(then, now):
            raise _refusal(maker if then and now else " or ".join(_MAKERS), seeds=False)


def _suspects(scenario: Scenario, label: str) -> list[str]:
    suspects = [f"the analysis {one.title}" for one in scenario.setting.analyses if one.runs_user_code]
    handler = scenario.handlers[label]
    if handler.runs_user_code or not suspects:
        suspects.insert(0, f"the method {label} (or an imputer of it)")
    return suspects


def _try_method(study: Study, task: Task, watch: _Watch) -> None:
    scenario = study.scenario(task.cell)
    first = _outcome(study, task)
    watch.after_first_call()
    changed = [name for name, _ in disagreements(first, _outcome(study, task))]
    suspects = _suspects(scenario, task.methods[0])
    if watch.was_seeded():
        measures = [f"the measure {name}" for name in scenario.measures]
        raise _refusal(" or ".join(suspects + measures), seeds=True)
    if changed:
        culprit = f"the measure {changed[0]}" if changed[0] in scenario.measures else " or ".join(suspects)
        raise _refusal(culprit, seeds=False)


def _try(study: Study, cell: Cell, methods: Sequence[str], replication: int, watch: _Watch) -> None:
    scenario = study.scenario(cell)
    with in_cell(cell):
        if not scenario.compiled:
            _try_data(study, cell, replication, watch)
        for label in filter(scenario.runs_user_code, methods):
            _try_method(study, Task(cell, (label,), replication, replication + 1), watch)


def _require_reproducible(study: Study, trials: Trials) -> None:
    needed, others = with_every_level(trials.cells)
    watch = _Watch()
    for cell in needed:
        _try(study, cell, trials.methods, 0, watch)
    began = CLOCKS.wall()
    later = ((cell, replication) for replication in range(1, study.replications) for cell in needed)
    for cell, replication in itertools.chain(((cell, 0) for cell in others), later):
        most, seconds = _FURTHER_IF_SUSPECT if watch.has_moved else _FURTHER
        if replication >= most or CLOCKS.wall() - began > seconds:
            break
        _try(study, cell, trials.methods, replication, watch)


def _signatures(study: Study, trials: Trials) -> Iterator[tuple[str, str, Signature]]:
    """Of the data in each witnessed cell, and of the user's own methods in the first."""
    for i, (key, cell) in enumerate(trials.witnessed.items()):
        values, holes = _data(study, cell, 0)
        if not values:
            continue
        yield DATA, key, values + holes
        for label in filter(study.scenario(cell).runs_user_code, trials.methods if i == 0 else ()):
            outcome = _outcome(study, Task(cell, (label,), 0, 1))
            groups = [outcome["estimate"], outcome["se"], *map(outcome.get, study.measures)]
            yield of_method(label), key, signature(np.array(groups))


def witnesses_of(study: Study, trials: Trials) -> Witnesses:
    found: Witnesses = {}
    for made, key, mark in _signatures(study, trials):
        found.setdefault(made, {})[key] = [mark]
    return found


def run_trials(study: Study, trials: Trials) -> Witnesses:
    """Refuse a function that the seed does not determine, and return the witnesses.

    It is one task, since two processes could start from the same global state and so agree.
    """
    if trials.cells:
        numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
        try:
            _require_reproducible(study, trials)
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)
    return witnesses_of(study, trials)


class WorkerCheck:
    """Holds each worker process, before its first task, to the witnesses that the run began with."""

    def __init__(self, trials: Trials, witnesses: Witnesses, has_passed: bool = True) -> None:
        self._trials, self._witnesses, self._has_passed = trials, witnesses, has_passed

    def __reduce__(self) -> tuple[Any, ...]:
        first = dict(itertools.islice(self._trials.witnessed.items(), 1))
        return WorkerCheck, (Trials((), self._trials.methods, first), self._witnesses, False)

    def __call__(self, study: Study) -> None:
        if self._has_passed:
            return
        if differing := dict(contradictions(self._witnesses, witnesses_of(study, self._trials))):
            raise RunError(
                f"{' and '.join(differing)} come out differently on two workers; give all of them the same "
                "modules, files and libraries"
            )
        self._has_passed = True
