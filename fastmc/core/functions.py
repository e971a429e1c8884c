"""Calling a user's own function."""

import functools
import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from fastmc.errors import InputError
from fastmc_kernels.compiler.internals import NumbaError


@dataclass(frozen=True)
class Failure:
    """An exception that fails one replication. `culprit` says what raised it, unless the method did."""

    message: str
    traceback: str
    culprit: str | None
    error: Exception | None = field(compare=False)  # to raise again where the replication is all there is

    @classmethod
    def of(cls, error: Exception, culprit: str | None = None) -> "Failure":
        text = "".join(traceback.format_exception(error))
        traceback.clear_frames(error.__traceback__)  # they would keep the replication's data alive
        return cls(f"{type(error).__name__}: {error}", text, culprit, error)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the exception, which a worker may be unable to send."""
        return Failure, (self.message, self.traceback, self.culprit, None)


def name_of(function: Callable[..., Any]) -> str:
    inner = function.func if isinstance(function, functools.partial) else function
    return getattr(inner, "__name__", type(inner).__name__)


class Factors:
    """The levels of one cell, for the functions that ask for them. `used` collects what was asked for."""

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        self.values, self.used = values or {}, set[str]()

    def wanted_by(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The factors that a function names as parameters; all of them if it takes **keywords."""
        parameters = inspect.signature(function).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        return {name: value for name, value in self.values.items() if takes_all or name in parameters}

    def fill(self, function: Callable[..., Any], given: list[str]) -> "functools.partial[Any]":
        """The function with its factors filled in, leaving the arguments that fastmc gives."""
        keywords = self.wanted_by(function)
        try:
            inspect.signature(function).bind(*given, **keywords)
        except TypeError as error:
            raise InputError(
                f"the function must take ({', '.join(given)}) and then only factors of the grid, "
                f"by name: {error}"
            ) from None
        self.used |= keywords.keys()
        return functools.partial(function, **keywords)


@contextmanager
def compiling(what: str) -> Iterator[None]:
    """Report Numba's complaint about a user's compiled function as a mistake in the input."""
    try:
        yield
    except NumbaError as error:
        raise InputError(f"Numba cannot compile {what}:\n{error}") from None
