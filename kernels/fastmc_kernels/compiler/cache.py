"""The compile cache.

Numba's own cache notices edits in a function's file but not in its callees', and processes that
start together can overwrite each other's index. Here the directory is named after all kernel
sources, and each entry is one file, named after its key and written atomically. There is no index.
An entry starts with a checksum, because damaged machine code would crash or give wrong numbers.
"""

import contextlib
import functools
import hashlib
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numba
import numpy as np
import platformdirs
from numba.extending import is_jitted

from fastmc_kernels.compiler import internals, linking, stages

_LONGEST_WAIT_SECONDS, _POLL_SECONDS = 120, 0.01
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


# Taken at import: a later edit must not give its name to the code that is already loaded.
SOURCE_HASH = _digest(
    [hashlib.sha256(path.read_bytes()).digest() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
)


@functools.cache
def cache_directory() -> Path:
    """Where this version of the kernels keeps its compiled code; FASTMC_CACHE_DIR moves it."""
    root = os.environ.get("FASTMC_CACHE_DIR") or platformdirs.user_cache_dir("fastmc")
    toolchain = (numba.__version__, np.__version__, sys.version, numba.config.BOUNDSCHECK, numba.config.OPT)
    return Path(root) / _digest(SOURCE_HASH, toolchain)


def cache_name(function: Any) -> str | None:
    """What tells a function's code from all other, or None if the kernel sources do not settle it.

    A factory's closures share a qualified name, so what they enclose is part of theirs.
    """
    function = function.py_func if is_jitted(function) else function
    if function.__module__.partition(".")[0] != __name__.partition(".")[0]:
        return None
    enclosed = []
    for cell in function.__closure__ or ():
        value = cell.cell_contents
        if is_jitted(value):
            enclosed.append(cache_name(value))
        else:
            enclosed.append(repr(value) if isinstance(value, int | float | str) else None)
    if None in enclosed:
        return None
    name = f"{function.__module__}.{function.__code__.co_qualname}".replace(".<locals>", "")
    return f"{name}_{_digest(enclosed)}" if enclosed else name


def _checksum(path: Path, code: bytes) -> bytes:
    """It covers the entry's place too, so that sound code under another's name does not pass."""
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + code).digest()


class KernelCache(internals.NullCache):
    """The cache of one function. An entry that is damaged, or cannot be read or written, is compiled."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _to_bytes(self, compiled: Any) -> bytes:
        return internals.to_bytes(compiled)

    def _from_bytes(self, code: bytes, context: Any) -> Any:
        return internals.from_bytes(code, context)

    def _path(self, signature: Any, codegen: Any) -> Path:
        return cache_directory() / f"{self.name}-{_digest(signature, internals.processor(codegen))}"

    def stored_code(self, signature: Any, codegen: Any) -> bytes | None:
        """What was saved for this signature, if it is there and unchanged."""
        path = self._path(signature, codegen)
        try:
            entry = path.read_bytes()
        except OSError:
            return None
        checksum, code = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        return code if checksum == _checksum(path, code) else None

    def load_overload(self, signature: Any, context: Any) -> Any:
        code = self.stored_code(signature, context.codegen())
        return None if code is None else self._from_bytes(code, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path, code = self._path(signature, compiled.codegen), self._to_bytes(compiled)
        draft = path.with_name(uuid.uuid4().hex)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(path, code) + code)
            draft.replace(path)
        except OSError:
            # On a full disk, each try would otherwise leave a part of a file behind.
            with contextlib.suppress(OSError):
                draft.unlink()


class RoutineCache(KernelCache):
    """It keeps a translation, so that a unit which another process compiles need not repeat that."""

    def symbol_number(self, argument_types: Any) -> int:
        return int(_digest(self.name, argument_types), 16)

    def _to_bytes(self, compiled: Any) -> bytes:
        return stages.translation_to_bytes(compiled, compiled.library.pieces)

    def _from_bytes(self, code: bytes, context: Any) -> Any:
        return stages.translation_from_bytes(code, context, linking.piece_library)


@functools.cache
def _machine_lock(name: str) -> filelock.BaseFileLock:
    return filelock.FileLock(cache_directory() / "locks" / name)


def is_being_compiled(name: str) -> bool:
    """Whether another process or thread is at work on this function."""
    try:
        with _machine_lock(name).acquire(timeout=0):
            return False
    except (OSError, NotImplementedError) as error:
        return isinstance(error, filelock.Timeout)


@contextlib.contextmanager
def one_compiler_at_a_time(name: str) -> Iterator[None]:
    """Of processes that need one function, one compiles, and the rest wait and load its work."""
    with internals.global_compiler_lock, contextlib.ExitStack() as held:
        # The lock only saves work, so a disk that cannot give one does without.
        with contextlib.suppress(OSError, NotImplementedError):
            held.enter_context(_machine_lock(name).acquire(_LONGEST_WAIT_SECONDS, _POLL_SECONDS))
        yield
