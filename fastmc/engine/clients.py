"""Getting a Dask client for a run, and leaving the process as it was found."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

import dask
from distributed import Client, LocalCluster

from fastmc.core.workers import environment_restored
from fastmc.errors import InputError, RunError

_CONNECT_SECONDS = 15


@contextmanager
def connect(target: Any) -> Iterator[Client]:
    """The user's own client, which stays open, or one to a cluster or an address, which is closed again."""
    if not (isinstance(target, str) or hasattr(target, "scheduler_address")):
        if not isinstance(target, Client):
            raise InputError(f"client must be a Dask client, a cluster or an address, not {target!r}")
        yield target
        return
    try:
        client = Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"cannot reach a Dask scheduler at {target}: {error}") from None
    try:
        yield client
    finally:
        client.close()


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """A spawned process runs the main script again, which a plain script does not expect.

    Workers have no need of it: its functions travel by value. multiprocessing skips a main module whose
    spec is named `__main__`, so `__file__` can stay.
    """
    main = sys.modules["__main__"]
    saved = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = saved


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def local_processes(workers: int) -> Iterator[Client]:
    """Single-threaded worker processes, with every port on loopback."""
    # Dask hands variables to a new worker by setting them in this process.
    handed = ["PYTHONHASHSEED", "__DASK_PARENT_PID", *dask.config.get("distributed.nanny.pre-spawn-environ")]
    with (
        environment_restored(handed),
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
        connect(cluster) as client,
    ):
        # A terminal sends Ctrl-C to the workers too, and it is for the driver to stop them.
        client.run(_ignore_interrupts)
        yield client
