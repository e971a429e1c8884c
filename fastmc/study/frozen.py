"""Nested tables that cannot change after a study has been checked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np


class FrozenTable(dict[Any, Any]):
    """A read-only dict that, unlike a mapping proxy, can be sent to a worker."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a study cannot be changed in place; use study.replace(...)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenTable, (dict(self),)


def freeze(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return FrozenTable(
            {key if isinstance(key, str) else str(key): freeze(item) for key, item in value.items()}
        )
    if isinstance(value, list | tuple | range):
        return tuple(map(freeze, value))
    return str(value) if isinstance(value, Path) else value
