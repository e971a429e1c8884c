"""An imputer that is a plain Python function, which the compiled chain calls back."""

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import types

from fastmc_kernels.chained.chain import Chain, imputed
from fastmc_kernels.chained.imputer import Imputer
from fastmc_kernels.compiler.jit import Floats, Generator, routine, setup, signed
from fastmc_kernels.imputers.on_arrays import training_data
from fastmc_kernels.kinds import Kind
from fastmc_kernels.status import ERROR, OK

_SYMBOL, _ARGUMENTS = "fastmc_kernels.call_python_imputer", 9
_call_python = types.ExternalFunction(_SYMBOL, types.int64(*[types.int64] * _ARGUMENTS))


@routine
def _call(j: int, seed: int, x: Floats, y: Floats, x_missing: Floats, out: Floats) -> int:
    """A call of its own, so that the arrays are held for as long as their addresses are in use."""
    addresses = x.ctypes.data, y.ctypes.data, x_missing.ctypes.data, out.ctypes.data
    return _call_python(j, seed, len(x), len(x_missing), x.shape[1], *addresses)


@setup
def draw(rng: Generator, chain: Chain, j: int) -> int:
    x, y, x_missing = training_data(chain, j)
    return _call(j, signed(rng.random() * 2.0**53), x, y, x_missing, imputed(chain, j))


@dataclass(frozen=True)
class PythonImputer(Imputer):
    """Inside `calling_back`, it calls `function(rng, x, y, x_missing)` on the `training_data`."""

    function: Any = field(default=None, compare=False)


def python_imputer(function: Callable[..., Any], name: str) -> Imputer:
    return PythonImputer(name, Kind.ANY, draw, new_values=Kind.NUMBERS, function=function)


_current = threading.local()


@contextmanager
def calling_back(imputers: Sequence[Imputer]) -> Iterator[None]:
    """Let this thread's chains call their columns' Python imputers. What one raises is raised at the end."""
    outer = dict(vars(_current))  # an imputer may itself impute
    _current.imputers, _current.error = imputers, None
    try:
        yield
        if _current.error:
            raise _current.error
    finally:
        vars(_current).clear()
        vars(_current).update(outer)


def _view(address: int, *shape: int) -> Floats:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_double)), shape)


@ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * _ARGUMENTS)
def _serve(j: int, seed: int, n: int, missing: int, k: int, x: int, y: int, new: int, out: int) -> int:
    try:
        # Copies, since the function may keep them.
        arrays = _view(x, n, k).copy(), _view(y, n).copy(), _view(new, missing, k).copy()
        values = np.asarray(_current.imputers[j].function(np.random.default_rng(seed), *arrays), np.float64)
        if values.shape not in ((missing,), (missing, 1)):
            raise ValueError(
                f"an imputer must return one value for each of the {missing} rows of x_missing, "
                f"not an array of shape {values.shape}"
            )
        _view(out, missing)[:] = values.ravel()
    except BaseException as error:  # even Ctrl-C cannot pass through compiled code
        _current.error = error
        return ERROR
    return OK


llvm.add_symbol(_SYMBOL, ctypes.cast(_serve, ctypes.c_void_p).value)
