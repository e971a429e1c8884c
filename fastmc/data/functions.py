"""Calling a user's own function, and recognising it in a later session."""

import functools
import hashlib
import inspect
import numbers
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastmc.errors import InputError


@dataclass(frozen=True)
class Failure:
    """An exception in a user's function."""

    message: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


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


def _code_parts(code: types.CodeType, scope: Mapping[str, Any]) -> Iterator[Any]:
    yield code.co_code, code.co_names
    yield from (scope[name] for name in code.co_names if name in scope)
    for value in code.co_consts:
        yield from _code_parts(value, scope) if isinstance(value, types.CodeType) else [value]


def _essence(value: Any, home: str, path: tuple[int, ...]) -> Any:
    """What decides a value's behaviour, in a form whose repr is the same in every session."""
    if value is None or isinstance(value, numbers.Number | str | bytes):
        return value
    if isinstance(value, pd.DataFrame | pd.Series):
        value = pd.util.hash_pandas_object(value).to_numpy()
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else hashlib.sha256(value.tobytes()).hexdigest()
    if id(value) in path:
        return "..."
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, Mapping | list | tuple):
        parts: Any = value.items() if isinstance(value, Mapping) else value
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, types.MethodType):
        parts = value.__func__, vars(value.__self__)
    elif isinstance(value, types.FunctionType) and (value.__module__ == home or value.__closure__):
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        scope = value.__globals__ if value.__module__ == home else {}
        parts = *_code_parts(value.__code__, scope), value.__defaults__, value.__kwdefaults__, enclosed
    elif type(value).__module__ == home:
        parts = vars(type(value)), getattr(value, "__dict__", None)
    elif hasattr(value, "py_func"):  # compiled by Numba
        parts = [value.py_func]
    elif hasattr(value, "get_params") and not isinstance(value, type):  # a scikit-learn estimator
        parts = type(value), value.get_params()
    else:
        return getattr(value, "__name__", type(value).__name__)
    return [_essence(part, home, (*path, id(value))) for part in parts]


def fingerprint(value: Any, home: str = "") -> str:
    """A digest of data, or of a function with the values and the functions of module `home` that it uses."""
    return hashlib.sha256(repr(_essence(value, home, ())).encode()).hexdigest()[:16]


def describe_function(function: Callable[..., Any]) -> dict[str, str]:
    """What a run directory keeps of a function. Nothing in it is ever imported or run."""
    inner = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
    name = getattr(inner, "__qualname__", type(inner).__qualname__)
    return {"function": name, "fingerprint": fingerprint(function, getattr(inner, "__module__", ""))}
