"""Compiling each kernel, with all the routines that it calls, as one private unit.

By default Numba optimises and emits a routine again at every level of its callers, and keeps it
visible to other code, so that each call must pass every field of every array. Here a routine is only
translated, and its kernel optimises it once, free to drop the arguments that are never read.

A routine that the sources settle has the same symbol in every process. Its translation is a *piece*, which
can be cached, and which a unit links once however many call it. Any other callee has a symbol that means
something else in another process, so each caller takes a private copy.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm

from fastmc_kernels.compiler import internals, stages
from fastmc_kernels.compiler.garbage import collecting_afterwards

Pieces = dict[str, bytes]  # bitcode by symbol, each after those that it calls
_CACHE_LINE = 64


def _definitions(module: Any, linkage: str) -> list[Any]:
    return [
        function
        for function in module.functions
        if not function.is_declaration
        and function.linkage.name == linkage
        and function.name.startswith("_ZN")
    ]


def _make_private(module: Any) -> None:
    # Not "internal", whose names the JIT would offer to other code, although their arguments change.
    for function in _definitions(module, "linkonce_odr"):
        function.linkage = "private"


def _link(module: Any, pieces: Pieces) -> None:
    # Callers come first, because the linker drops what nothing calls yet.
    for bitcode in reversed(pieces.values()):
        module.link_in(llvm.parse_bitcode(bitcode))


def _pass_builder(library: stages.Library) -> Any:
    # Long loops are written on lanes. Vectorising the short ones only slows their start.
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = False
    return llvm.create_pass_builder(library.target_machine, tuning)


class _Linked(stages.Library):
    def simplify(self, module: Any) -> None:
        """Only what makes the code small. The unit runs the rest."""
        for function in module.functions:
            if not function.is_declaration:
                passes = llvm.create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_instruction_combine_pass()
                passes.add_simplify_cfg_pass()
                passes.add_refprune_pass()
                passes.run(function, _pass_builder(self))

    def copy_callees(self) -> Pieces:
        """Take in the callees that are no pieces; returns the pieces that are still to be linked."""
        pieces: Pieces = {}
        for callee in self.take_callees():
            if not isinstance(callee, _Helper):
                self.module.link_in(stages.module_for_linking(callee), preserve=True)
                continue
            pieces |= callee.pieces
            if callee.to_copy:
                self.module.link_in(llvm.parse_bitcode(callee.to_copy))
        _make_private(self.module)
        return pieces


class _Aligned(stages.Library):
    def add_ir_module(self, module: Any) -> None:
        # Otherwise the vectors that a function keeps on its stack straddle cache lines.
        for function in module.functions:
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.alignstack = _CACHE_LINE
                function.attributes.add("nounwind")  # llvmlite writes the alignment only beside a flag
        super().add_ir_module(module)


class _Helper(_Linked, stages.TranslatedLibrary):
    """A function that is only translated, and that LLVM may inline or not."""

    pieces: Pieces
    to_copy = b""

    def finish(self) -> None:
        self.pieces = self.copy_callees()
        for function in _definitions(self.module, "external"):
            self.mark(function)
        for function in self.module.functions:  # the unpackers of exceptions' arguments too
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"
        self.keep(self.module.as_bitcode())

    def mark(self, function: Any) -> None:
        pass

    def keep(self, bitcode: bytes) -> None:
        self.to_copy = bitcode

    def with_callees(self) -> Any:
        module = llvm.parse_bitcode(self.to_copy or self.pieces[self.environment])
        _link(module, self.pieces)
        return module


class _Routine(_Aligned, _Helper):
    def mark(self, function: Any) -> None:
        # Left as a call, a routine has the registers to itself, which beats one vast function.
        if not any(b"alwaysinline" in attribute for attribute in function.attributes):
            function.add_function_attribute("noinline")


class _Piece(_Routine):
    def keep(self, bitcode: bytes) -> None:
        self.pieces[self.environment] = bitcode  # that symbol holds the function's own


class _Unit(_Aligned, _Linked, stages.EmittedLibrary):
    def _drop_unread_arguments(self) -> None:
        """The usual passes do so only at their end, after hundreds of arguments have slowed them all."""
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.add_dead_arg_elimination_pass()
        passes.add_aggressive_dce_pass()
        passes.run(self.module, _pass_builder(self))

    def finish(self) -> None:
        _link(self.module, self.copy_callees())
        _make_private(self.module)
        self._drop_unread_arguments()
        builder = _pass_builder(self)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self.module, builder)


AS_UNIT, AS_ROUTINE, _AS_HELPER = map(stages.pipeline, (_Unit, _Routine, _Helper))


def as_piece(number: Callable[[Any], int]) -> type:
    """The compiler of a routine whose symbols take `number(argument_types)`."""
    return stages.pipeline(_Piece, number)


def piece_library(codegen: Any, name: str, pieces: Pieces) -> stages.TranslatedLibrary:
    library = _Piece(codegen, name)
    library.pieces = pieces
    return library


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """The surroundings of a compilation, which may be inside another."""
    with internals.global_compiler_lock, stages.helpers_compiled_by(_AS_HELPER), collecting_afterwards():
        yield
