"""Work that several threads need at once, so that each does a part of it and none repeats another's."""

import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_NONE_LEFT = object()


class _Job:
    """Items are made one at a time and in order, so no result depends on who computes it."""

    def __init__(self, function: Callable[[Any], Any], items: Iterator[Any]) -> None:
        self._function, self._items = function, items
        self._turn, self._results = threading.Lock(), list[Future[Any]]()

    def _do_one(self) -> bool:
        result = Future[Any]()
        try:
            with self._turn:
                self._results.append(result)  # first, so that all hear of an item that cannot be made
                item = next(self._items, _NONE_LEFT)
            result.set_result(item if item is _NONE_LEFT else self._function(item))
        except BaseException as error:
            result.set_exception(error)
            raise
        return item is not _NONE_LEFT

    def finish(self) -> list[Any]:
        while self._do_one():
            pass
        results = [result.result() for result in self._results]
        return [result for result in results if result is not _NONE_LEFT]


_UNDER_WAY: dict[Hashable, _Job] = {}


def map_together(key: Hashable, function: Callable[[Item], Result], items: Iterator[Item]) -> list[Result]:
    """The function of each item. A thread that finds a call with this key under way joins that one."""
    try:
        return _UNDER_WAY.setdefault(key, _Job(function, items)).finish()
    finally:
        _UNDER_WAY.pop(key, None)
