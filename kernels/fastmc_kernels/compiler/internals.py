"""Every name of Numba's that is not its public interface, checked on import.

A Numba that has moved one would otherwise fail deep inside a compilation, or compile something else.
"""

import functools
import pickle
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np


def _refusal(problem: object) -> ImportError:
    return ImportError(
        f"fastmc's kernels cannot run on Numba {numba.__version__} ({problem}); "
        "reinstall fastmc, which brings a Numba that it was tested with",
        name="numba",
    )


if numba.config.DISABLE_JIT:
    raise ImportError(
        "fastmc's kernels are vector code that exists only when compiled, so NUMBA_DISABLE_JIT must not "
        "be set; to debug them, set NUMBA_BOUNDSCHECK=1 instead",
        name="numba",
    )

try:
    from numba.core import cgutils, event, ir
    from numba.core.analysis import must_use_alloca
    from numba.core.bytecode import FunctionIdentity
    from numba.core.caching import NullCache
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler, CompileResult, compile_result
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.compiler_machinery import register_pass
    from numba.core.cpu import CPUTargetOptions
    from numba.core.errors import NumbaError
    from numba.core.lowering import Lower
    from numba.core.registry import CPUDispatcher, cpu_target
    from numba.core.runtime import rtsys
    from numba.core.serialize import dumps
    from numba.core.sigutils import normalize_signature
    from numba.core.typed_passes import NativeLowering
    from numba.np.random.generator_core import next_uint64
except ImportError as error:
    raise _refusal(error) from error

__all__ = [
    "Compiler",
    "JITCodeLibrary",
    "Lower",
    "NativeLowering",
    "NullCache",
    "NumbaError",
    "cgutils",
    "compile_result",
    "cpu_target",
    "dumps",
    "event",
    "global_compiler_lock",
    "ir",
    "must_use_alloca",
    "next_uint64",
    "register_pass",
]


def _check_names() -> None:
    dispatcher = CPUDispatcher(lambda: None)
    context = dispatcher.targetctx
    library = JITCodeLibrary(context.codegen(), "probe")
    required = [
        (dispatcher, "_cache _compiler compile get_call_template typeof_pyval"),
        (dispatcher._compiler, "pipeline_class targetoptions"),
        (library, "_final_module _finalize_final_module _get_module_for_linking _linking_libraries"),
        (library, "_optimize_functions add_ir_module"),
        (context, "declare_env_global get_env_name get_executable"),
        (context.codegen(), "_create_empty_module _engine _tm magic_tuple"),
        (context.codegen()._engine, "_defined_symbols"),
        (context.call_conv, "call_function get_function_type return_status_propagate"),
        (dispatcher.typingctx, "resolve_function_type"),
        (CompileResult, "_rebuild _reduce"),
        (Compiler, "_compile_bytecode define_pipelines"),
        (Lower, "_alloca_var delvar init loadvar setup_function storevar"),
        (NativeLowering, "lowering_class"),
        (FunctionIdentity.from_function(_refusal), "unique_id"),
        (CPUTargetOptions, "_nrt forceinline inline no_cfunc_wrapper no_cpython_wrapper"),
        (cgutils, "alloca_once_value get_item_pointer get_or_insert_function if_unlikely"),
        (cgutils, "pack_array unpack_tuple"),
    ]
    for owner, names in required:
        for name in names.split():
            if not hasattr(owner, name):
                raise _refusal(f"{getattr(owner, '__name__', type(owner).__name__)} has no {name}")


_check_names()
GENERATOR = numba.typeof(np.random.default_rng(0))


class Dispatcher(CPUDispatcher):
    """A function that is compiled at its first call with each set of types."""

    def __init__(self, function: Callable[..., Any], compiler: type, style: Any) -> None:
        # Every option is given, because one left out is inherited from the caller, who may be a user.
        options = {
            "nopython": True,
            "fastmath": {"contract"},
            "error_model": "numpy",
            "nogil": True,
            "boundscheck": None,
            "_nrt": style.allocates,
            "forceinline": style.inline,
            "inline": "always" if style.in_caller else "never",
            "no_cpython_wrapper": not style.from_python,
            "no_cfunc_wrapper": True,
        }
        super().__init__(function, targetoptions=options, pipeline_class=compiler)

    def use_cache(self, cache: NullCache) -> None:
        self._cache = cache

    def typeof_pyval(self, value: Any) -> Any:
        """Numba would make a generator's type anew at each call, which takes longer than a small fit."""
        return GENERATOR if isinstance(value, np.random.Generator) else super().typeof_pyval(value)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Numba would compile a callee again for each constant that is passed to it."""
        return super().get_call_template(
            [numba.types.unliteral(arg) for arg in args],
            {name: numba.types.unliteral(arg) for name, arg in keywords.items()},
        )


def argument_types(signature: Any) -> tuple[Any, ...]:
    return tuple(normalize_signature(signature)[0])


def result_type(function: Any, arguments: tuple[Any, ...]) -> Any:
    """What a compiled function returns for arguments of these types. It is compiled for them."""
    signature = function.typingctx.resolve_function_type(numba.typeof(function), arguments, {})
    if signature is None:
        raise NumbaError(f"its signatures do not take {arguments}")
    return signature.return_type


def processor(codegen: Any) -> Any:
    return codegen.magic_tuple()


def has_avx512() -> bool:
    """Whether the processor that Numba compiles for has it."""
    return "+avx512f" in processor(CPUDispatcher.targetdescr.target_context.codegen())[2]


def _shared_symbols(module: Any) -> set[str]:
    return {
        value.name
        for value in (*module.functions, *module.global_variables)
        if not value.is_declaration and value.linkage.name not in ("private", "internal")
    }


def to_bytes(compiled: Any) -> bytes:
    return dumps((compiled._reduce(), _shared_symbols(compiled.library._final_module)))


def from_bytes(stored: bytes, context: Any) -> Any:
    """Numba would parse the bitcode to list its symbols, though only a compiled caller needs it."""
    rtsys.initialize(context)  # all that loading needs of Numba's slow start-up
    ((name, form, (machine_code, bitcode)), *rest), symbols = pickle.loads(stored)
    context.codegen()._engine._defined_symbols |= symbols
    no_bitcode = llvm.parse_assembly("").as_bitcode()
    compiled = CompileResult._rebuild(context, (name, form, (machine_code, no_bitcode)), *rest)
    compiled.library._get_module_for_linking = functools.cache(lambda: llvm.parse_bitcode(bitcode))
    return compiled


def address_of(compiled: Any) -> int:
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def emit_call(context: Any, builder: Any, address: Any, signature: Any, arguments: Any) -> Any:
    """Call the compiled function at `address`, and pass on what it raises."""
    convention = context.call_conv
    kind = convention.get_function_type(signature.return_type, signature.args)
    function = builder.inttoptr(address, kind.as_pointer())
    status, result = convention.call_function(
        builder, function, signature.return_type, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result
