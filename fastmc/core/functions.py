"""Calling a user's own function."""

import functools
import inspect
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fastmc.errors import InputError


@dataclass(frozen=True)
class Failure:
    """An exception in a user's function."""

    message: str
    traceback: str
    in_data: bool  # while the data were made, and so no method's fault

    @classmethod
    def of(cls, error: BaseException, in_data: bool = False) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)), in_data)


def wanted_factors(function: Callable[..., Any], factors: Mapping[str, Any]) -> dict[str, Any]:
    """The factors that a function names as parameters; all of them if it takes **keywords."""
    parameters = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in factors.items() if takes_all or name in parameters}


def with_factors(
    function: Callable[..., Any], given: list[str], factors: Mapping[str, Any]
) -> Callable[..., Any]:
    """The function with this cell's factors filled in, leaving the arguments that fastmc gives."""
    keywords = wanted_factors(function, factors)
    try:
        inspect.signature(function).bind(*given, **keywords)
    except TypeError as error:
        raise InputError(
            f"the function must take ({', '.join(given)}) and then only factors of the grid, by name: {error}"
        ) from None
    return functools.partial(function, **keywords)
