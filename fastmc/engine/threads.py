"""Running tasks on Dask's local scheduler. It needs no set-up and opens no port."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import dask.threaded

from fastmc.engine.parts import Part, compute_part
from fastmc.engine.tasks import Task
from fastmc.study.study import Study


class ThreadExecutor:
    """Kernels release the GIL, so threads use every core."""

    def __init__(self, study: Study, workers: int) -> None:
        self._study, self.workers = study, workers

    def execute(self, tasks: Sequence[Task], deliver: Callable[[Part], None]) -> None:
        lock = threading.Lock()

        def run(task: Task) -> None:
            part = compute_part(self._study, task)
            with lock:
                deliver(part)

        # Dask starts independent tasks in the order of their keys.
        graph = {f"task-{i:09d}": (functools.partial(run, task),) for i, task in enumerate(tasks)}
        # Leaving the pool waits for running tasks, so Ctrl-C loses none of them.
        with ThreadPoolExecutor(self.workers, thread_name_prefix="fastmc") as pool:
            dask.threaded.get(graph, list(graph), pool=pool, chunksize=1)
