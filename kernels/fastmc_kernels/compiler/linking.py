"""Compiling each public kernel, with all the routines that it calls, as one private unit.

By default Numba optimises and emits a routine again at every level of its callers, and keeps it
visible to other code, so that each call must pass every field of every array. Here a routine is only
translated, and its public kernel optimises it once, free to drop the arguments that are never read.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


def _relink(module: Any, old: tuple[str, ...], new: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name in old and function.name.startswith("_ZN"):
            function.linkage = new


class _RoutineLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # Left as a call, a routine has the registers to itself, which beats one vast function.
        for function in self._final_module.functions:
            own = function.linkage.name == "external" and not function.is_declaration
            if own and not any(b"alwaysinline" in attribute for attribute in function.attributes):
                function.add_function_attribute("noinline")
        self._shared_module = self._final_module.clone()
        _relink(self._shared_module, ("external",), "linkonce_odr")
        _relink(self._final_module, ("external", "linkonce_odr"), "available_externally")


class _KernelLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # Not "internal", whose names the JIT would offer to other code, although their arguments change.
        _relink(self._final_module, ("linkonce_odr",), "private")
        # Long loops are written on lanes. Vectorising the short ones only slows their start.
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        kind = _RoutineLibrary if self.state.flags.no_cpython_wrapper else _KernelLibrary
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
