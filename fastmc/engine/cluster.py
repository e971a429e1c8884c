"""Running tasks on a Dask cluster: the user's, or local processes."""

import functools
import itertools
import logging
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, LocalCluster, as_completed

from fastmc.engine.parts import Part, compute_part
from fastmc.engine.tasks import Task
from fastmc.errors import RunError
from fastmc.study.study import Study
from fastmc.version import __version__

_CONNECT_SECONDS = 15
_GATHER_SECONDS = 0.05  # results that arrive meanwhile share one trip to the scheduler
_QUEUED_PER_WORKER = 4  # tasks in flight, which bounds the memory of the driver and the scheduler


def _refusal(worker: str, found: str, wanted: str) -> RunError:
    return RunError(f"{worker} has {found}, and this run needs fastmc {wanted}; install that on every worker")


def _compute_remotely(study: bytes, task: Task, version: str) -> Part:
    if version != __version__:  # a worker that joined after the run began
        raise _refusal("a worker", f"fastmc {__version__}", version)
    return compute_part(_unpickled(study), task)


@functools.lru_cache(maxsize=2)
def _unpickled(study: bytes) -> Study:
    try:
        return cloudpickle.loads(study)
    except ImportError as error:
        raise RunError(
            f"a worker cannot load the study's functions: {error}; install that module there"
        ) from None


def _check_versions(client: Client) -> None:
    # A local function is sent by value, so it also runs where fastmc is absent or different.
    def installed() -> str:
        try:
            return f"fastmc {__import__('fastmc').__version__}"
        except ImportError:
            return "no fastmc"

    for address, found in client.run(installed).items():
        if found != f"fastmc {__version__}":
            raise _refusal(f"the worker at {address}", found, __version__)


class ClusterExecutor:
    """Workers return bytes, so they need no shared disk. The client is left as it was found."""

    def __init__(self, study: Study, client: Client, say: Callable[[str], None]) -> None:
        self._client = client
        if not client.nthreads():
            say("Waiting for the cluster's first worker.")
            client.wait_for_workers(1)
        _check_versions(client)
        try:
            packed = cloudpickle.dumps(study)
        except (TypeError, pickle.PicklingError) as error:
            raise RunError(
                f"the study's functions cannot be sent to workers ({error}); use threads"
            ) from None
        # A task and not scattered data, so that the scheduler can restore it when workers die.
        self._study = client.submit(bytes, packed, pure=False)

    @property
    def workers(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def execute(self, tasks: Sequence[Task], deliver: Callable[[Part], None]) -> None:
        waiting, running, checked = iter(tasks), set[Any](), 0.0
        finished = as_completed(loop=self._client.loop)
        try:
            while True:
                if time.monotonic() - checked > 1:  # clusters grow
                    room, checked = _QUEUED_PER_WORKER * self.workers + 64, time.monotonic()
                if len(running) <= room * 3 // 4 and (
                    more := list(itertools.islice(waiting, room - len(running)))
                ):
                    futures = self._submit(more)
                    running.update(futures)
                    finished.update(futures)
                if not running:
                    return
                if len(running) > room // 2:
                    time.sleep(_GATHER_SECONDS)
                batch = finished.next_batch()
                for part in self._client.gather([future for future in batch if future.status != "error"]):
                    deliver(part)
                running.difference_update(batch)
                for future in batch:
                    if future.status == "error":
                        future.result()
        except KilledWorker:
            raise RunError(
                "one task has killed several workers in turn; they may lack memory. Finished work is kept"
            ) from None
        except CancelledError:
            raise RunError(
                "the cluster went away. Finished work is kept: run the same command to go on"
            ) from None
        finally:
            if running and self._client.status == "running":
                self._client.cancel(list(running))

    def _submit(self, tasks: list[Task]) -> list[Any]:
        studies = [self._study] * len(tasks)
        return self._client.map(_compute_remotely, studies, tasks, version=__version__, pure=False)


@contextmanager
def connect(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """A spawned process runs the main script again, which a plain script does not expect.

    Workers have no need of it: its functions travel by value.
    """
    main = vars(sys.modules["__main__"])
    saved: dict[str, Any] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
    main.update(dict.fromkeys(saved))
    try:
        yield
    finally:
        main.update(saved)


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def local_processes(workers: int) -> Iterator[Client]:
    """Single-threaded worker processes, with every port on loopback."""
    with (
        _main_script_hidden(),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        # A terminal sends Ctrl-C to the workers too, and it is for the driver to stop them.
        client.run(_ignore_interrupts)
        yield client
