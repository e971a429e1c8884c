"""What the engine needs of threads, processes or a cluster."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from fastmc.study.study import Study

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    @property
    def workers(self) -> int: ...

    def execute(
        self, work: Callable[[Study, Item], Result], items: Sequence[Item], deliver: Callable[[Result], None]
    ) -> None:
        """Compute `work(study, item)` for every item, and pass the results to `deliver` one at a time."""
