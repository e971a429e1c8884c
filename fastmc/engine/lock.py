"""One writer at a time in a run directory."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import psutil  # type: ignore[import-untyped]

from fastmc.errors import RunError

_LOCK, _LEASE = ".lock", ".lease"
_RENEWAL_SECONDS = 10
_LEASE_SECONDS = 120


def _busy(folder: Path, advice: str = "") -> RunError:
    return RunError(f"another run is writing to {folder}; wait for it, or choose another directory{advice}")


def _has_lapsed(lease: Path) -> bool:
    host, _, process = lease.read_text("utf-8", "replace").rpartition(" ")
    if host == socket.gethostname() and process.isdecimal() and not psutil.pid_exists(int(process)):
        return True
    return time.time() - lease.stat().st_mtime > _LEASE_SECONDS


@contextmanager
def _leasing(folder: Path) -> Iterator[None]:
    """A file that its holder keeps touching. No system removes it after a crash, so it lapses instead."""
    lease, released = folder / _LEASE, threading.Event()
    with suppress(FileNotFoundError):
        if _has_lapsed(lease):
            lease.unlink()
    try:
        with lease.open("x", encoding="utf-8") as file:
            file.write(f"{socket.gethostname()} {psutil.Process().pid}")
    except FileExistsError:
        raise _busy(folder, f". If that run was killed, this clears within {_LEASE_SECONDS} s") from None

    def renew() -> None:
        while not released.wait(_RENEWAL_SECONDS):
            with suppress(OSError):
                lease.touch()

    renewal = threading.Thread(target=renew, name="fastmc-lease", daemon=True)
    renewal.start()
    try:
        yield
    finally:
        released.set()
        renewal.join()
        lease.unlink(missing_ok=True)


def _lock(file: BinaryIO, release: ExitStack) -> None:
    import fcntl

    fcntl.flock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
    # Closing is not enough while a child that a user's function forked still has the file.
    release.callback(fcntl.flock, file.fileno(), fcntl.LOCK_UN)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder; a RunError if one is in it."""
    with (folder / _LOCK).open("ab") as file, ExitStack() as release:
        try:
            _lock(file, release)
        except (BlockingIOError, PermissionError):
            raise _busy(folder) from None
        except (ImportError, OSError):  # no flock here, as on Windows and on the disks of many clusters
            release.enter_context(_leasing(folder))
        yield
