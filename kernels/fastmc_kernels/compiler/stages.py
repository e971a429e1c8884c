"""Numba's compiler, with the stages from typed code to LLVM's in our hands. `linking` says what they do.

This overrides private methods, whose names `internals` checks.
"""

import collections
import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm

from fastmc_kernels.compiler.internals import (
    Compiler,
    Dispatcher,
    JITCodeLibrary,
    Lower,
    NativeLowering,
    compile_result,
    cpu_target,
    dumps,
    event,
    ir,
    must_use_alloca,
    register_pass,
)
from fastmc_kernels.compiler.tuples import ForwardingBuilder, drop_unused_packing


class Library(JITCodeLibrary):
    """The LLVM code of one function. How it is optimised and linked is left to a subclass."""

    _linking_libraries: list[Any]

    def simplify(self, module: Any) -> None:
        """The first passes, on freshly translated code."""
        raise NotImplementedError

    def _optimize_functions(self, module: Any) -> None:
        self.simplify(module)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            drop_unused_packing(function)
        super().add_ir_module(module)

    def take_callees(self) -> list[Any]:
        """The libraries of all that it calls, which Numba then does not link."""
        callees, self._linking_libraries = self._linking_libraries, []
        return list(dict.fromkeys(callees))

    @property
    def module(self) -> Any:
        return self._final_module

    @property
    def target_machine(self) -> Any:
        return self.codegen._tm


class EmittedLibrary(Library):
    """One that becomes machine code."""

    def finish(self) -> None:
        raise NotImplementedError

    def finalize(self) -> None:
        self.finish()
        self._final_module.verify()
        self._finalize_final_module()


class TranslatedLibrary(Library):
    """One that only its callers turn into machine code."""

    environment = ""  # the symbol under which Numba keeps the function's Python objects

    def finish(self) -> None:
        raise NotImplementedError

    def with_callees(self) -> Any:
        """A module that is complete, for a caller that Numba links."""
        raise NotImplementedError

    def finalize(self) -> None:
        names = (variable.name for variable in self._final_module.global_variables)
        self.environment = next(name for name in names if name.startswith("_ZN08NumbaEnv"))
        self.finish()
        self.release()

    def release(self) -> None:
        """Give the JIT nothing but the place of the function's environment, which Numba is about to fill."""
        stub = self.codegen._create_empty_module(self.name)
        cpu_target.target_context.declare_env_global(stub, self.environment)
        self._final_module = llvm.parse_assembly(str(stub))
        self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        return self.with_callees()


def module_for_linking(library: Any) -> Any:
    return library._get_module_for_linking()


class _Lower(Lower):
    """Numba's translation, less the memory traffic that LLVM would only have to remove again.

    Numba keeps a variable in a stack slot, and loads the whole of a tuple for each field that is read.
    One that is assigned once, at the start, can be used as it is.
    """

    def init(self) -> None:
        super().init()
        assigned = {
            label: [assignment.target.name for assignment in block.find_insts(ir.Assign)]
            for label, block in self.blocks.items()
        }
        times = collections.Counter(name for names in assigned.values() for name in names)
        self.fixed = {name for name in assigned[self.firstblk] if times[name] == 1}
        self.fixed -= must_use_alloca(self.func_ir.blocks)
        if self.generator_info:  # it starts again after each yield
            self.fixed.clear()
        self.values: dict[str, Any] = {}

    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.builder = ForwardingBuilder(self.entry_block)

    def _needs_slot(self, name: str) -> bool:
        """A slot also records whether a counted reference has been given up."""
        return self.context.enable_nrt or name not in self.fixed

    def _alloca_var(self, name: str, kind: Any) -> None:
        if self._needs_slot(name):
            super()._alloca_var(name, kind)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if self._needs_slot(name):
            super().storevar(value, name, argidx)
        if name in self.fixed:
            self.values[name] = value

    def loadvar(self, name: str) -> Any:
        return self.values[name] if name in self.values else super().loadvar(name)

    def delvar(self, name: str) -> None:
        if self.context.enable_nrt:
            super().delvar(name)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "fastmc_lowering"
    lowering_class = _Lower


def pipeline(new_library: Callable[[Any, str], Library], number: Callable[[Any], int] | None = None) -> type:
    """Numba's compiler, emitting into such a library.

    A function's symbol holds a serial number of the process, unless `number(argument_types)` gives another.
    """

    class Pipeline(Compiler):
        def _compile_bytecode(self) -> Any:
            state = self.state
            state.library = new_library(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
            if number:
                state.func_id.unique_id = number(state.args)
            # The annotation would keep all of the function's IR alive.
            return super()._compile_bytecode()._replace(type_annotation=None)

        def define_pipelines(self) -> list[Any]:
            (manager,) = super().define_pipelines()
            manager.passes = [
                (_Lowering if step is NativeLowering else step, text) for step, text in manager.passes
            ]
            manager.finalize()
            return [manager]

    return Pipeline


def _is_numbas_own(dispatcher: Any) -> bool:
    options = getattr(dispatcher, "targetoptions", {})
    return dispatcher.py_func.__module__.startswith("numba.") and bool(options.get("no_cpython_wrapper"))


@contextlib.contextmanager
def helpers_compiled_by(compiler: type) -> Iterator[None]:
    """Meanwhile, the kernels' np.zeros, max and the like, which Numba implements, get this compiler.

    Python cannot call those. What a user's function calls is left to Numba, since it may be anything.
    """
    is_ours = [False]  # of each function that is being compiled, the innermost last

    class Listener(event.Listener):
        def on_start(self, started: Any) -> None:
            dispatcher = started.data["dispatcher"]
            is_helper = is_ours[-1] and _is_numbas_own(dispatcher)
            is_ours.append(is_helper or isinstance(dispatcher, Dispatcher))
            if is_helper:
                dispatcher._compiler.pipeline_class = compiler
                dispatcher._compiler.targetoptions = dispatcher.targetoptions | {"no_cfunc_wrapper": True}

        def on_end(self, ended: Any) -> None:
            is_ours.pop()

    with event.install_listener("numba:compile", Listener()):
        yield


def translation_to_bytes(compiled: Any, code: Any) -> bytes:
    """A function with a `TranslatedLibrary`, of which `code` is the content."""
    compiled.fndesc.typemap = compiled.fndesc.calltypes = None  # large, and of no more use
    return dumps((code, compiled.fndesc, compiled.environment, compiled.signature))


def translation_from_bytes(stored: bytes, context: Any, library_of: Callable[..., TranslatedLibrary]) -> Any:
    """`library_of(codegen, name, code)` makes the library again."""
    code, description, environment, signature = pickle.loads(stored)
    library = library_of(context.codegen(), description.qualname, code)
    library.environment = context.get_env_name(description)
    library.release()
    return compile_result(
        typing_context=context.typing_context,
        target_context=context,
        entry_point=context.get_executable(library, description, environment),
        signature=signature,
        objectmode=False,
        lifted=(),
        fndesc=description,
        library=library,
        environment=environment,
    )
