"""How many threads or processes to use."""

import functools
import os
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numba
from dask.system import CPU_COUNT

from fastmc.errors import whole_number

MOST_WORKERS = 1024
_SEARCHING = threading.Lock()


def worker_count(asked: int | None) -> int:
    """By default, every core that this process is allowed."""
    return CPU_COUNT if asked is None else whole_number("workers", asked, 1, MOST_WORKERS)


@contextmanager
def environment_restored(names: Collection[str]) -> Iterator[None]:
    """Undo what a library does to these environment variables."""
    saved = {name: os.environ[name] for name in names if name in os.environ}
    try:
        yield
    finally:
        for name in set(names) - saved.keys():
            os.environ.pop(name, None)
        os.environ.update(saved)


@functools.lru_cache(maxsize=1)
def _search_thread_pools(modules: int) -> Any:
    """The search takes milliseconds, so it is repeated only when the number of `modules` has changed."""
    with environment_restored(["KMP_DUPLICATE_LIB_OK"]):  # which the import sets
        from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController()


def _thread_pools() -> Any:
    with _SEARCHING:
        return _search_thread_pools(len(sys.modules))


def _set_threads(library: Any, count: int) -> None:
    """A recent threadpoolctl lets only one thread at a time control OpenBLAS, and workers take turns."""
    hand_over = getattr(library, "clear_controlling_thread", lambda force: None)
    hand_over(force=True)
    library.set_num_threads(count)
    hand_over(force=True)


class _BlasLimit:
    """BLAS has one setting for the whole process, so the last thread to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._before: dict[str, tuple[Any, int]] = {}

    @contextmanager
    def held(self, pools: Any) -> Iterator[None]:
        with self._lock:
            self._holders += 1
            for library in pools.select(user_api="blas").lib_controllers:
                self._before.setdefault(library.filepath, (library, library.num_threads))
                _set_threads(library, 1)
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                while self._before and not self._holders:
                    library, threads = self._before.popitem()[1]
                    _set_threads(library, threads)


_BLAS = _BlasLimit()


def one_blas_thread() -> AbstractContextManager[None]:
    """For fastmc's own small matrices. Where a core is busy, BLAS's threads take far longer than one."""
    return _BLAS.held(_thread_pools())


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep BLAS, OpenMP and Numba to one thread for a user's function, and restore them afterwards.

    The workers already fill the cores, and a sum split over threads would round by their number.
    """
    with ExitStack() as restore:
        numba_threads = numba.get_num_threads()  # this may load OpenMP, so it comes first
        pools = _thread_pools()
        restore.enter_context(pools.select(user_api="openmp").limit(limits=1))
        restore.enter_context(_BLAS.held(pools))
        numba.set_num_threads(1)
        restore.callback(numba.set_num_threads, numba_threads)
        yield
