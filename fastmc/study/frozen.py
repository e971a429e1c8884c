"""Nested tables that cannot change after a study has been checked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from fastmc.errors import InputError

DEEPEST = 30
TOO_DEEP = f'tables, lists and "$" references may be nested at most {DEEPEST} deep in a study'


class FrozenTable(dict[Any, Any]):
    """A read-only dict that, unlike a mapping proxy, can be sent to a worker."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a study cannot be changed in place; use study.replace(...)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenTable, (dict(self),)


def check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise InputError(TOO_DEEP)


def freeze(value: Any, depth: int = 0) -> Any:
    check_depth(depth)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return FrozenTable(
            {
                key if isinstance(key, str) else str(key): freeze(item, depth + 1)
                for key, item in value.items()
            }
        )
    if isinstance(value, list | tuple | range):
        return tuple(freeze(item, depth + 1) for item in value)
    return str(value) if isinstance(value, Path) else value
