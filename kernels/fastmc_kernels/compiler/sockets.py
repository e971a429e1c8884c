"""Calling a plug-in, such as an imputer, by its number.

A kernel holds no plug-in's code. It looks up an address, and each plug-in is compiled and cached as a
unit of its own at its first use. So nobody waits for one that they did not ask for, and no combination
of them is ever compiled.
"""

import ctypes
import inspect
import pkgutil
import threading
from collections.abc import Callable, Hashable
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastmc_kernels.compiler import internals
from fastmc_kernels.compiler.cache import is_being_compiled
from fastmc_kernels.compiler.jit import Compiled, Flags, Floats, Generator, Indices, Integers, Style, inlined

MOST_RECORDS = 2**16
Record = TypeVar("Record", bound=Hashable)

_ELEMENTS = {Floats: types.float64, Integers: types.int64, Indices: types.uint32, Flags: types.boolean}
_OTHERS = {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}


def numba_type(annotation: Any) -> Any:
    """The type of a scalar, a contiguous array or a named tuple of those, from its annotation.

    An array is a vector unless it is annotated with its number of axes, or with the dtype of its records.
    """
    if get_origin(annotation) is Annotated:
        array, detail = get_args(annotation)
        if isinstance(detail, np.dtype):
            return types.Array(numba.from_dtype(detail), 1, "C")
        return types.Array(_ELEMENTS[array], detail, "C")
    if annotation in _ELEMENTS:
        return types.Array(_ELEMENTS[annotation], 1, "C")
    if annotation in _OTHERS:
        return _OTHERS[annotation]
    if annotation is Generator:
        return internals.GENERATOR
    fields = [numba_type(field) for field in inspect.get_annotations(annotation).values()]
    return types.BaseTuple.from_types(fields, annotation)


def reference_type(annotation: Any) -> Any:
    return types.CPointer(numba_type(annotation))


@intrinsic
def reference_to(typing: Any, value: Any) -> Any:
    """A pointer to a copy on the stack, cheaper to pass than a large tuple. `pointer[0]` reads it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.get_value_as_data(builder, value, arguments[0])
        return internals.cgutils.alloca_once_value(builder, data)

    return types.CPointer(value)(value), emit


class SharedArray:
    """Numbers that Python writes in `values`, and that compiled code gets with `read(i)`: 0 past the end.

    A global array would be frozen into the code. This one is found by its symbol when the code is loaded.
    """

    def __init__(self, symbol: str, size: int = MOST_RECORDS, dtype: type = np.int64) -> None:
        self.values: np.ndarray = np.zeros(size, dtype)
        llvm.add_symbol(symbol, self.values.ctypes.data)
        element = numba.from_dtype(self.values.dtype)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            module, kind = builder.module, context.get_value_type(element)
            table = module.globals.get(symbol) or ir.GlobalVariable(module, kind, symbol)
            return builder.load(builder.gep(table, arguments))

        entry = intrinsic(lambda typing, i: (element(types.int64), emit))

        @inlined
        def read(i: int) -> Any:
            return entry(i) if 0 <= i < size else 0

        self.read = read


class Registry(Generic[Record]):
    """The plug-ins of one kind, numbered as they come. `named` holds those that an option can name.

    `code(record)` gives its compiled functions, by which a built-in one is known whatever its options.
    """

    def __init__(self, package: str, code: Callable[[Record], Hashable]) -> None:
        self._package, self._code, self._lock = package, code, threading.Lock()
        self._traits: list[tuple[np.ndarray, Callable[[Record], Any]]] = []
        self._numbers: dict[Record, int] = {}
        self._built_in: set[Hashable] = set()
        self.records: list[Record] = []
        self.named: dict[str, Record] = {}

    def trait(self, name: str, of: Callable[[Record], Any], width: int = 1, dtype: type = np.int64) -> Any:
        """A compiled function that gives `of(record)` from the record's number, or 0 if there is no such one.

        Where that is a list of up to `width` numbers, the i-th is found at number * width + i.
        """
        table = SharedArray(f"{self._package}.{name}", MOST_RECORDS * width, dtype)
        self._traits.append((table.values.reshape(MOST_RECORDS, width), of))
        return table.read

    def add(self, place: str, named: bool = True) -> int:
        """Register the built-in record at "module:NAME" in the package; returns its number."""
        record = pkgutil.resolve_name(f"{self._package}.{place}")
        self._built_in.add(self._code(record))
        if named:
            self.named[record.name] = record
        return self.number(record)

    def is_built_in(self, record: Record) -> bool:
        return self._code(record) in self._built_in

    def number(self, record: Record) -> int:
        """The record's number in this process."""
        with self._lock:
            if record not in self._numbers:
                for table, of in self._traits:
                    values = np.ravel(of(record))
                    table[len(self.records), : len(values)] = values
                self._numbers[record] = len(self.records)
                self.records.append(record)
            return self._numbers[record]


def unit_calling(*functions: Any) -> Style:
    """The style of a socket's function. A user's callees inherit it, so they must be allowed to allocate."""
    return Style(unit=True, allocates=not all(isinstance(function, Compiled) for function in functions))


class Socket:
    """A signature that plug-ins share. In compiled code, `call(number, *arguments)` calls one of them.

    `unit_of(number)` makes that plug-in's function, decorated by `unit_calling`.
    """

    def __init__(self, name: str, arguments: list[Any], result: Any, unit_of: Callable[[int], Any]) -> None:
        kinds = [kind if isinstance(kind, types.Type) else numba_type(kind) for kind in arguments]
        self._signature, self._unit_of = numba_type(result)(*kinds), unit_of
        self._addresses = SharedArray(f"fastmc_kernels.{name}")
        self._units: list[Any] = []  # an address lasts as long as its function
        self._loader = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._load_now)
        symbol = f"fastmc_kernels.load_{name}"
        llvm.add_symbol(symbol, ctypes.cast(self._loader, ctypes.c_void_p).value)
        load = types.ExternalFunction(symbol, types.none(types.int64))
        address_of, call_address = self._addresses.read, self._caller()

        @inlined
        def call(number: int, *arguments: Any) -> Any:
            if not address_of(number):
                load(number)
                if not address_of(number):
                    raise RuntimeError("a plug-in could not be compiled; the cause is printed above")
            return call_address(address_of(number), arguments)

        self.call = call

    def _caller(self) -> Any:
        wanted = self._signature

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = internals.cgutils.unpack_tuple(builder, arguments[1])
            triples = zip(values, signature.args[1], wanted.args, strict=True)
            cast = [context.cast(builder, *triple) for triple in triples]
            return internals.emit_call(context, builder, arguments[0], wanted, cast)

        return intrinsic(lambda typing, address, given: (wanted.return_type(types.int64, given), emit))

    def is_loaded(self, number: int) -> bool:
        return bool(self._addresses.values[number])

    def load(self, number: int) -> None:
        """Compile a plug-in, or take it from the cache. `call` does so too, but cannot pass an error on.

        A built-in one that another process is compiling is left to `call`, so that this one can get on with
        its own kernels. Not in the main thread, where Ctrl-C must get through.
        """
        if self.is_loaded(number):
            return
        cache = self._unit_of(number).cache
        may_leave = cache and threading.current_thread() is not threading.main_thread()
        if not (may_leave and is_being_compiled(cache.name)):
            self._load_now(number)

    def _load_now(self, number: int) -> None:
        unit = self._unit_of(number)
        unit.compile(self._signature)
        self._units.append(unit)
        self._addresses.values[number] = internals.address_of(unit.overloads[self._signature.args])
