"""Checks on the types of a public kernel's arguments, made once, before it is compiled for them.

Left to Numba, a wrong type gives pages of typing errors, or compiles: a mask of integers would be
counted up into an index out of bounds.
"""

import inspect
from collections.abc import Callable
from typing import Any

from numba import types

from fastmc_kernels.compiler.internals import argument_types
from fastmc_kernels.compiler.jit import Flags, Floats, Function, Generator, Integers, kernel

_REAL = (types.Float, types.Integer, types.Boolean)
_ARRAYS = {
    Floats: (_REAL, "real numbers"),
    Integers: (types.Integer, "integers"),
    Flags: (types.Boolean, "booleans"),
}
_OTHERS = {
    float: (_REAL, "a real number"),
    int: (types.Integer, "an integer"),
    bool: (types.Boolean, "True or False"),
    Generator: (types.NumPyRandomGeneratorType, "a numpy.random.Generator"),
}


def _check(name: str, annotation: Any, given: Any, matrices: tuple[str, ...]) -> None:
    if annotation in _ARRAYS:
        kinds, contents = _ARRAYS[annotation]
        ndim = 2 if name in matrices else 1
        if not (isinstance(given, types.Array) and given.ndim == ndim and isinstance(given.dtype, kinds)):
            raise ValueError(f"{name} must be a {ndim}-dimensional NumPy array of {contents}, not {given}")
    elif annotation in _OTHERS:
        kinds, description = _OTHERS[annotation]
        if not isinstance(given, kinds):
            raise ValueError(f"{name} must be {description}, not {given}")
    elif getattr(given, "instance_class", None) is not annotation:
        raise ValueError(f"{name} must be a {annotation.__name__}, not {given}")


def checked_kernel(*matrices: str) -> Callable[[Function], Function]:
    """A kernel that holds its callers to its annotations. Arrays not named in `matrices` are vectors.

    The fields of a named tuple are checked too if one of them is named, as in "plan.predictors".
    """

    def decorate(function: Function) -> Function:
        dispatcher: Any = kernel(function)
        compile_unchecked, parameters = dispatcher.compile, inspect.signature(function).parameters

        def compile_checked(signature: Any) -> Any:
            for (name, parameter), given in zip(parameters.items(), argument_types(signature), strict=True):
                _check(name, parameter.annotation, given, matrices)
                if any(matrix.startswith(f"{name}.") for matrix in matrices):
                    fields = inspect.get_annotations(parameter.annotation).items()
                    for (field, annotation), part in zip(fields, given, strict=True):
                        _check(f"{name}.{field}", annotation, part, matrices)
            return compile_unchecked(signature)

        dispatcher.compile = compile_checked
        return dispatcher

    return decorate
