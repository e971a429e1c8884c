"""Telling the user how far long work has come. Everything goes to standard error."""

import datetime
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fastmc_kernels.compiler.internals import event

COMPILING = "Compiling kernels for this machine. That takes under a minute, and they are kept for next time."
_PATIENCE_SECONDS = 0.5  # quicker work shows no bar
_LOG_SECONDS = 30.0


class Progress(event.Listener):
    """A bar with the time left on a terminal; in a log or a notebook, a line now and then."""

    def __init__(self, label: str, enabled: bool, cleanup: ExitStack) -> None:
        self._label, self._enabled, self._cleanup = label, enabled, cleanup
        self._bar: Any = None
        self._said: set[str] = set()
        self._total = self._done = self._timed_from = 0
        self._began = self._timed_since = self._logged = time.monotonic()

    def say(self, message: str, again: bool = False) -> None:
        """Print a message, by default only once."""
        if self._enabled and (again or message not in self._said):
            self._said.add(message)
            print(message, file=sys.stderr, flush=True)

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("fastmc_kernels"):
            self.say(COMPILING)

    def on_end(self, compilation: Any) -> None:
        self._timed_from, self._timed_since = self._done, time.monotonic()

    def expect(self, work: int) -> None:
        """Say how much is left to do."""
        self._total = self._done + work

    def advance(self, work: int) -> None:
        self._done += work
        now = time.monotonic()
        if not self._enabled or now - self._began < _PATIENCE_SECONDS:
            return
        seconds = (
            (now - self._timed_since) * (self._total - self._done) / max(self._done - self._timed_from, 1)
        )
        left = f"{datetime.timedelta(seconds=round(seconds))} left"
        if sys.stderr.isatty() or self._bar:
            self._bar = self._bar or self._start_bar()
            self._bar.update(self._bar.task_ids[0], completed=self._done, total=self._total, left=left)
        elif now - max(self._logged, self._timed_since) >= min(_LOG_SECONDS, 2 + self._logged - self._began):
            self._logged = now
            print(f"{self._label}: {self._done / self._total:.0%}, {left}", file=sys.stderr, flush=True)

    def _start_bar(self) -> Any:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[left]}"),
            console=Console(stderr=True),
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task(self._label, left="")
        return self._cleanup.enter_context(bar)


@contextmanager
def showing_progress(label: str, enabled: bool) -> Iterator[Progress]:
    """Also announces the kernels' compilation, if that happens meanwhile."""
    with ExitStack() as cleanup:
        progress = Progress(label, enabled, cleanup)
        cleanup.enter_context(event.install_listener("numba:compile", progress))
        yield progress
