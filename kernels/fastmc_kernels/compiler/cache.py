"""The compile cache.

Numba's own cache notices edits in a function's file but not in its callees', and processes that
start together can overwrite each other's index. Here the directory is named after all kernel
sources, and each entry is one file, named after its key and written atomically. There is no index.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numba
import numpy as np
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_LONGEST_WAIT_SECONDS = 120


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


# Taken at import: a later edit must not give its name to the code that is already loaded.
SOURCE_HASH = _digest([path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))])


@functools.cache
def cache_directory() -> Path:
    """Where this version of the kernels keeps its compiled code; FASTMC_CACHE_DIR moves it."""
    root = os.environ.get("FASTMC_CACHE_DIR") or platformdirs.user_cache_dir("fastmc")
    toolchain = (numba.__version__, np.__version__, sys.version, numba.config.BOUNDSCHECK, numba.config.OPT)
    return Path(root) / _digest(SOURCE_HASH, toolchain)


class KernelCache(NullCache):
    """The cache of one function. An entry that cannot be read or written is compiled instead."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def path(self, signature: Any, codegen: Any) -> Path:
        return cache_directory() / f"{self._name}-{_digest(signature, codegen.magic_tuple())}"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # all that loading needs of Numba's slow start-up
        try:
            payload = pickle.loads(self.path(signature, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return CompileResult._rebuild(target_context, *payload)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self.path(signature, compiled.codegen)
        draft = path.with_name(uuid.uuid4().hex)
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(dumps(compiled._reduce()))
            draft.replace(path)


@functools.cache
def _machine_lock() -> filelock.BaseFileLock:
    return filelock.FileLock(cache_directory() / "lock")


@contextlib.contextmanager
def _one_compiler_at_a_time() -> Iterator[None]:
    with global_compiler_lock, contextlib.ExitStack() as held:
        # The lock only saves work, so a disk that cannot give one does without.
        with contextlib.suppress(OSError, NotImplementedError):
            held.enter_context(_machine_lock().acquire(timeout=_LONGEST_WAIT_SECONDS))
        yield


def use_cache(dispatcher: Any) -> None:
    """Cache a kernel. Of processes that start together, one compiles it and the rest wait and load it."""
    cache = dispatcher._cache = KernelCache(dispatcher.py_func)
    compile_or_load = dispatcher.compile

    def compile_once(signature: Any) -> Any:
        stored = os.path.exists(cache.path(signature, dispatcher.targetctx.codegen()))
        with contextlib.nullcontext() if stored else _one_compiler_at_a_time():
            return compile_or_load(signature)

    dispatcher.compile = compile_once
