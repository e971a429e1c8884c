"""Running tasks on Dask's local scheduler. It needs no set-up and opens no port."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import dask.threaded

from fastmc.engine.executor import Item, Result
from fastmc.study.study import Study


class ThreadExecutor:
    """Kernels release the GIL, so threads use every core."""

    def __init__(self, study: Study, workers: int) -> None:
        self._study, self.workers = study, workers

    def execute(
        self, work: Callable[[Study, Item], Result], items: Sequence[Item], deliver: Callable[[Result], None]
    ) -> None:
        lock = threading.Lock()

        def run(item: Item) -> None:
            result = work(self._study, item)
            with lock:
                deliver(result)

        # Dask starts independent tasks in the order of their keys, upwards or downwards.
        graph = {f"task-{i:09d}": (functools.partial(run, item),) for i, item in enumerate(items)}
        # Leaving the pool waits for running tasks, so Ctrl-C loses none of them.
        with ThreadPoolExecutor(self.workers, thread_name_prefix="fastmc") as pool:
            # Without the process's registered callbacks: a cache among them would skip keys that it knows.
            dask.threaded.get(graph, list(graph), pool=pool, chunksize=1, callbacks=())
