"""Compiling on a second core. One process compiles one function at a time, but two share the cache."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from fastmc.core.assistant import assistant
from fastmc.engine.planning import with_every_level
from fastmc.engine.record import Request, has_code
from fastmc.engine.replications import run_replications
from fastmc.engine.tasks import Task
from fastmc.study.study import Study
from fastmc_kernels.compiler.internals import event


def _try_out(study: Study, tasks: Sequence[Task]) -> None:
    for task in tasks:
        scenario = study.scenario(task.cell)
        if scenario.block > 1:  # larger data could take longer than their kernels' compiling
            run_replications(scenario, study.seed, task, with_truth=False)


def _rehearse(study: Study, tasks: Sequence[Task]) -> None:
    """Not in the main thread, which would wait for each plug-in that the run is compiling."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(_try_out, study, tasks)


def _rehearsal(request: Request) -> list[Task]:
    """A replication of each method at every level. The last method is first, as the run comes to it last."""
    cells, _ = with_every_level(request.cells)
    return [Task(cell, (label,), 0, 1) for cell in cells for label in reversed(request.methods)]


class _AtFirstCompiling(event.Listener):
    def __init__(self, request: Request, cleanup: ExitStack) -> None:
        self._request, self._cleanup, self._has_come = request, cleanup, False

    def on_start(self, compilation: Any) -> None:
        if self._has_come or not getattr(compilation.data["dispatcher"], "cache", None):
            return
        self._has_come, study = True, self._request.study
        if not has_code(study.as_data()):  # a user's function runs only where they asked for it
            call = functools.partial(_rehearse, study, _rehearsal(self._request))
            self._cleanup.enter_context(assistant(lambda ask: ask(call)))

    def on_end(self, compilation: Any) -> None:
        pass


@contextmanager
def compiling_ahead(request: Request) -> Iterator[None]:
    """Meanwhile, if a kernel is not in the cache, a second process compiles those needed later."""
    with ExitStack() as cleanup, event.install_listener("numba:compile", _AtFirstCompiling(request, cleanup)):
        yield
