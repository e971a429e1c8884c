"""Running tasks on a Dask cluster: the user's, or local processes.

The scheduler unpickles all that it is sent. It gets only bytes and local functions, which travel by value,
so it needs no fastmc.
"""

import functools
import itertools
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import cloudpickle
from distributed import Client, KilledWorker, as_completed

from fastmc.engine.executor import Item, Result
from fastmc.errors import RunError
from fastmc.study.study import Study
from fastmc.version import __version__

_GATHER_SECONDS = 0.05  # results that arrive meanwhile share one trip to the scheduler
_MOST_GATHERED = 64  # at a time, which bounds the driver's memory
# Tasks in flight. An adaptive cluster grows until they would take its target duration (5 s by default).
_QUEUED_PER_WORKER, _QUEUED_BESIDES = 32, 1024
_WATCH_SECONDS = 1.0
# Dask gives a task up once four workers have died with it. Walltimes do that to harmless ones, so it is
# sent again: this often at most, and this often while no other task ends.
_MOST_ROUNDS, _MOST_FRUITLESS_ROUNDS = 5, 2


def _refusal(worker: str, found: str, wanted: str) -> RunError:
    return RunError(f"{worker} has {found}, and this run needs fastmc {wanted}; install that on every worker")


def _compute_remotely(study: bytes, work: bytes, item: bytes, version: str) -> bytes:
    """What a worker does with a task."""
    if version != __version__:
        raise _refusal("a worker", f"fastmc {__version__}", version)
    return pickle.dumps(_unpickled(work)(_unpickled(study), pickle.loads(item)))


@functools.lru_cache(maxsize=4)
def _unpickled(shared: bytes) -> Any:
    try:
        return cloudpickle.loads(shared)
    except ImportError as error:
        raise RunError(
            f"a worker cannot load the study's functions: {error}; install that module there"
        ) from None


def _travelling_functions() -> tuple[Callable[[], str], Callable[..., bytes | str]]:
    """They refer to nothing of fastmc's, so they also load where it is absent or different."""
    compute = pickle.dumps(_compute_remotely)

    def installed() -> str:
        try:
            return f"fastmc {__import__('fastmc').__version__}"
        except ImportError:
            return "no fastmc"

    def fastmc_task(study: bytes, work: bytes, item: bytes, version: str) -> bytes | str:
        """The result; or what a worker has instead, which joined after the run began."""
        if installed() != f"fastmc {version}":
            return installed()
        return pickle.loads(compute)(study, work, item, version)

    return installed, fastmc_task


@dataclass
class _Errand:
    """An item on its way through the cluster."""

    item: Any
    delivered_before: int = 0  # results of others, when it was last sent
    rounds: int = 0
    fruitless_rounds: int = 0

    def lost(self, delivered: int) -> Self:
        """Count that Dask gave it up; a RunError if that can no longer be chance."""
        self.rounds += 1
        self.fruitless_rounds += delivered == self.delivered_before
        if self.rounds >= _MOST_ROUNDS or self.fruitless_rounds >= _MOST_FRUITLESS_ROUNDS:
            raise RunError(
                "workers keep dying on one task: they may lack memory, or the walltime for it, or a "
                "function crashes them. Finished work is kept"
            )
        return self


class _Shared:
    """What all tasks need. A task and not scattered data, so that the scheduler can restore it."""

    def __init__(self, client: Client, value: Any) -> None:
        try:
            self._packed = cloudpickle.dumps(value)
        except (TypeError, pickle.PicklingError) as error:
            raise RunError(
                f"the study's functions cannot be sent to workers ({error}); use threads"
            ) from None
        self._client, self._future = client, None

    @property
    def future(self) -> Any:
        if self._future is None or self._future.status == "error":
            self._future = self._client.submit(bytes, self._packed, pure=False)
        return self._future


class ClusterExecutor:
    """Workers return bytes, so they need no shared disk. The client is left as it was found.

    It never waits for a worker before it sends tasks, since only tasks make an adaptive cluster start one.
    """

    def __init__(self, study: Study, client: Client, say: Callable[[str], None]) -> None:
        self._client, self._say, self._study = client, say, _Shared(client, study)
        installed, self._task = _travelling_functions()
        self._ended, self._delivered = threading.Event(), 0
        self._threads = sum(client.nthreads().values())
        if not self._threads:
            say("Waiting for the cluster's first worker.")
        for address, found in client.run(installed, on_error="ignore").items():
            if found != f"fastmc {__version__}":
                raise _refusal(f"the worker at {address}", found, __version__)

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="fastmc-watch", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()

    def _watch(self) -> None:
        """Count the workers. It has a thread, since any wait for a result can outlast them all."""
        while not self._ended.wait(_WATCH_SECONDS):
            with suppress(Exception):  # a lost scheduler shows in the tasks
                before, self._threads = self._threads, sum(self._client.nthreads().values())
                if before and not self._threads and not self._ended.is_set():
                    self._say(
                        "The cluster has lost all its workers. Waiting for new ones; finished work is kept."
                    )

    @property
    def workers(self) -> int:
        return max(self._threads, 1)

    def execute(
        self, work: Callable[[Study, Item], Result], items: Sequence[Item], deliver: Callable[[Result], None]
    ) -> None:
        shared, waiting = _Shared(self._client, work), map(_Errand, items)
        running: dict[Any, _Errand] = {}
        finished, ended = as_completed(loop=self._client.loop), deque[Any]()

        def send(errands: list[_Errand], priority: int = 0) -> None:
            futures = self._submit(shared, errands, priority)
            running.update(zip(futures, errands, strict=True))
            finished.update(futures)

        try:
            while True:
                room = _QUEUED_PER_WORKER * self.workers + _QUEUED_BESIDES
                if len(running) <= room * 3 // 4:
                    send(list(itertools.islice(waiting, room - len(running))))
                if not running:
                    return
                if not ended:
                    if len(running) > _MOST_GATHERED:
                        time.sleep(_GATHER_SECONDS)
                    ended.extend(finished.next_batch())
                batch = [ended.popleft() for _ in range(min(len(ended), _MOST_GATHERED))]
                killed = self._collect(batch, deliver)
                errands = {future: running.pop(future) for future in batch}
                if again := [errands[future].lost(self._delivered) for future in killed]:
                    time.sleep(_WATCH_SECONDS)  # workers that began together also end together
                    send(again, priority=1)
        except CancelledError:
            raise RunError(
                "the cluster went away. Finished work is kept: run the same command to go on"
            ) from None
        finally:
            if running and self._client.status == "running":
                self._client.cancel(list(running))

    def _submit(self, work: _Shared, errands: list[_Errand], priority: int) -> list[Any]:
        if not errands:
            return []
        for errand in errands:
            errand.delivered_before = self._delivered
        shared = ([part.future] * len(errands) for part in (self._study, work))
        items = [pickle.dumps(errand.item) for errand in errands]
        return self._client.map(
            self._task, *shared, items, version=__version__, pure=False, priority=priority
        )

    def _collect(self, batch: list[Any], deliver: Callable[[Any], None]) -> list[Any]:
        """Deliver the results, and return the futures that were lost with their workers."""
        good = [future for future in batch if future.status != "error"]
        try:
            results = self._client.gather(good)
        except KilledWorker:  # a result was lost before it was fetched, and so was its second computation
            if all(future.status != "error" for future in good):
                raise
            return self._collect(batch, deliver)
        for result in results:
            if isinstance(result, str):
                raise _refusal("a worker", result, __version__)
            deliver(pickle.loads(result))
            self._delivered += 1
        failed = [future for future in batch if future not in good]
        for future in failed:
            with suppress(KilledWorker):
                future.result()
        return failed
