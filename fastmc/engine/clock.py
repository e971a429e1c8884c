"""Clocks for the current thread that stand still while Numba compiles or loads from its cache."""

import threading
import time
from typing import Any

from fastmc_kernels.compiler.internals import event


class _Clocks(event.Listener, threading.local):
    depth, lost_cpu, lost_wall = 0, 0.0, 0.0

    def on_start(self, _: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.stopped_at = self.cpu(), self.wall()

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.lost_cpu += self.cpu() - self.stopped_at[0]
            self.lost_wall += self.wall() - self.stopped_at[1]

    def cpu(self) -> float:
        return time.thread_time() - self.lost_cpu

    def wall(self) -> float:
        return time.perf_counter() - self.lost_wall


CLOCKS = _Clocks()
event.register("numba:compiler_lock", CLOCKS)
