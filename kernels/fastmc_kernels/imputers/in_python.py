"""An imputer that is a plain Python function, which the compiled chain calls back."""

import ctypes
import dataclasses
import itertools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import types

from fastmc_kernels.chained.chain import Chain, imputed
from fastmc_kernels.chained.imputer import IMPUTERS, Imputer
from fastmc_kernels.compiler.jit import Floats, Generator, routine, setup, signed
from fastmc_kernels.imputers.on_arrays import training_data
from fastmc_kernels.kinds import Kind
from fastmc_kernels.status import ERROR, OK

_SYMBOL, _ARGUMENTS = "fastmc_kernels.call_python_imputer", 9
_call_python = types.ExternalFunction(_SYMBOL, types.int64(*[types.int64] * _ARGUMENTS))


@routine
def _call(handle: int, seed: int, x: Floats, y: Floats, x_missing: Floats, out: Floats) -> int:
    """A call of its own, so that the arrays are held for as long as their addresses are in use."""
    addresses = x.ctypes.data, y.ctypes.data, x_missing.ctypes.data, out.ctypes.data
    return _call_python(handle, seed, len(x), len(x_missing), x.shape[1], *addresses)


@setup
def draw(rng: Generator, chain: Chain, j: int) -> int:
    x, y, x_missing = training_data(chain, j)
    handle, seed = signed(chain.options[j, 0]), signed(rng.random() * 2.0**53)
    return _call(handle, seed, x, y, x_missing, imputed(chain, j))


_IN_PYTHON = Imputer("function", Kind.ANY, draw, options={"handle": 0}, new_values=Kind.NUMBERS)
_functions: dict[int, Callable[..., Any]] = {}
_handles = itertools.count(1)
_raised = threading.local()


def python_imputer(function: Callable[..., Any], name: str) -> Imputer:
    """An imputer that calls `function(rng, x, y, x_missing)`, with the arrays of `training_data`.

    It works in this process only. An exception ends the chain with the status ERROR, and waits for
    `raise_pending`.
    """
    IMPUTERS.number(_IN_PYTHON)  # first, so that the registry does not keep a copy and its function alive
    handle = next(_handles)
    imputer = dataclasses.replace(_IN_PYTHON, name=name, options={"handle": handle})
    _functions[handle] = function
    weakref.finalize(imputer, _functions.pop, handle)
    return imputer


def raise_pending() -> None:
    """Raise what a Python imputer has raised on this thread, if anything."""
    if error := vars(_raised).pop("error", None):
        raise error


def _view(address: int, *shape: int) -> Floats:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_double)), shape)


@ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * _ARGUMENTS)
def _serve(handle: int, seed: int, n: int, missing: int, k: int, x: int, y: int, new: int, out: int) -> int:
    try:
        # Copies, since the function may keep them.
        arrays = _view(x, n, k).copy(), _view(y, n).copy(), _view(new, missing, k).copy()
        values = np.asarray(_functions[handle](np.random.default_rng(seed), *arrays), np.float64)
        if values.shape not in ((missing,), (missing, 1)):
            raise ValueError(
                f"an imputer must return one value for each of the {missing} rows of x_missing, "
                f"not an array of shape {values.shape}"
            )
        _view(out, missing)[:] = values.ravel()
    except BaseException as error:  # even Ctrl-C cannot pass through compiled code
        _raised.error = error
        return ERROR
    return OK


llvm.add_symbol(_SYMBOL, ctypes.cast(_serve, ctypes.c_void_p).value)
