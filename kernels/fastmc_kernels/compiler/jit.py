"""How kernels are compiled, and the names of their argument types."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from fastmc_kernels.compiler.cache import use_cache
from fastmc_kernels.compiler.linking import KernelCompiler

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Indices = NDArray[np.uint32]  # unsigned, so that indexing skips the test for negative values
Flags = NDArray[np.bool_]
Generator = np.random.Generator
# In compiled code `int` leaves an unsigned number unsigned, and mixing the two kinds gives a float.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)  # for an index only

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiler(*, allocates: bool, public: bool, inline: bool) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        # Every option is given, because one left out is inherited from the caller, who may be a user.
        dispatcher = numba.njit(
            fastmath={"contract"},
            error_model="numpy",
            nogil=True,
            _nrt=allocates,
            forceinline=inline,
            no_cpython_wrapper=not public,
            no_cfunc_wrapper=True,
            pipeline_class=KernelCompiler,
        )(function)
        if public:
            use_cache(dispatcher)

        # Numba would compile a callee again for each constant that is passed to it.
        resolve = dispatcher.get_call_template
        dispatcher.get_call_template = lambda args, keywords: resolve(
            [numba.types.unliteral(arg) for arg in args],
            {name: numba.types.unliteral(arg) for name, arg in keywords.items()},
        )
        return dispatcher

    return compile_lazily


# Callable from Python and from compiled code, and cached.
kernel = _compiler(allocates=True, public=True, inline=False)
# The rest are callable from compiled code only. A `setup` may allocate. A `routine` may not, which
# frees it of reference counting, and `inlined` is a routine that is copied into its callers.
setup = _compiler(allocates=True, public=False, inline=False)
routine = _compiler(allocates=False, public=False, inline=False)
inlined = _compiler(allocates=False, public=False, inline=True)
