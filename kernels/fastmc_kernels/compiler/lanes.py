"""Eight float64 values at a time, as a Numba type.

Loops written with `Lanes` are vector code by construction: one AVX-512 register, two AVX2 registers
or four NEON ones. The order of every sum is fixed, and equal inputs give equal bits in any lane.
Arithmetic and comparisons work as on floats, and a scalar operand stands for eight copies.

Arrays are read in whole packs, so rows are padded to a multiple of `WIDTH`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from fastmc_kernels.compiler.internals import cgutils, has_avx512
from fastmc_kernels.compiler.jit import Floats, inlined, routine, setup, signed
from fastmc_kernels.compiler.pages import prefer_huge_pages

WIDTH = 8
MANY_REGISTERS = has_avx512()  # they hold 32 packs; those of AVX2 and NEON hold 8
Lanes = Any  # for annotations; the values exist in compiled code only

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)
_MANTISSA_BITS = 52


class _VectorType(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)


_LANES = _VectorType("Lanes")
_MASK = _VectorType("LaneMask")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(
            manager, numba_type, _FLOATS if numba_type == _LANES else ir.VectorType(ir.IntType(1), WIDTH)
        )


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_INDICES, order))


def _as_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if isinstance(numba_type, _VectorType):
        return value
    scalar = context.cast(builder, value, numba_type, types.float64)
    first = builder.insert_element(ir.Constant(_FLOATS, None), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * WIDTH)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, vectors)


def primitive(result: Any, lower: Callable[..., Any]) -> Callable[..., Any]:
    """A new function for compiled code; `lower(context, builder, signature, arguments)` emits it."""

    def function(*arguments: Any) -> Any:
        raise NotImplementedError("lanes exist in compiled code only")

    @type_callable(function)
    def typer(context: Any) -> Callable[..., Any]:
        return lambda a, b=None, c=None, d=None: result

    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


def _on_vectors(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *[_as_vector(context, builder, *pair) for pair in pairs])

    return lower


def _operator(function: Any, operand: Any, result: Any, emit: Callable[..., Any]) -> None:
    @type_callable(function)
    def typer(context: Any) -> Callable[..., Any]:
        return lambda a, b=None: result if operand in (a, b) else None

    vector, scalar = _VectorType, types.Number
    for pattern in ((vector,), (vector, vector), (vector, scalar), (scalar, vector)):
        lower_builtin(function, *pattern)(_on_vectors(emit))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _prefix in ("", "i"):
        _operator(getattr(operator, _prefix + _name), _LANES, _LANES, getattr(ir.IRBuilder, _instruction))
for _name, _symbol in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _operator(getattr(operator, _name), _LANES, _MASK, _comparison(_symbol))
_operator(operator.neg, _LANES, _LANES, ir.IRBuilder.fneg)
_operator(abs, _LANES, _LANES, lambda builder, a: _call(builder, "fabs", a))


def address(context: Any, builder: Any, kinds: Any, values: Any, vector: Any) -> Any:
    """The address of `array[..., i : i + WIDTH]`, from the array and its indices."""
    array_type, *index_types = kinds
    if array_type.layout != "C" or array_type.ndim != len(index_types):
        raise TypeError(f"lanes need a C-contiguous array and one index per axis, not {kinds}")
    array = context.make_array(array_type)(context, builder, values[0])
    indices = [context.cast(builder, *pair, types.intp) for pair in zip(values[1:], index_types, strict=True)]
    if context.enable_boundscheck:
        last = [*indices[:-1], builder.add(indices[-1], indices[-1].type(vector.count - 1))]
        for checked in (indices, last):
            cgutils.get_item_pointer(context, builder, array_type, array, checked, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, vector.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if signature.args[0].dtype == types.boolean:
        flags = builder.load(address(context, builder, signature.args, arguments, _BYTES), align=1)
        return builder.uitofp(builder.icmp_unsigned("!=", flags, _BYTES(None)), _FLOATS)
    stored = _INDICES if signature.args[0].dtype == types.uint32 else _FLOATS
    value = builder.load(address(context, builder, signature.args, arguments, stored), align=4)
    return value if stored is _FLOATS else builder.sitofp(value, _FLOATS)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = _as_vector(context, builder, arguments[-1], signature.args[-1])
    if signature.args[0].dtype == types.uint32:
        value = builder.fptosi(value, _INDICES)
    builder.store(value, address(context, builder, signature.args[:-1], arguments[:-1], value.type), align=4)
    return context.get_dummy_value()


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        for distance in (4, 2, 1):
            vector = combine(builder, vector, _shuffle(builder, vector, [i ^ distance for i in range(WIDTH)]))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _on_vectors(emit)


def _totals(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four totals in half the operations: each step adds neighbours, and packs two vectors into one."""

    def fold(first: Any, second: Any, distance: int) -> Any:
        order = [i - distance + WIDTH if i & distance else i for i in range(WIDTH)]
        halves = [
            builder.shuffle_vector(first, second, ir.Constant(_INDICES, o))
            for o in (order, [i + distance for i in order])
        ]
        return builder.fadd(*halves)

    packed = fold(fold(a, b, 1), fold(c, d, 1), 2)
    packed = fold(packed, packed, 4)
    return cgutils.pack_array(builder, [builder.extract_element(packed, ir.IntType(32)(i)) for i in range(4)])


def _count(builder: Any, mask: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64)))


def _step_if(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    condition, step = arguments[0], context.cast(builder, arguments[1], signature.args[1], types.int64)
    choice = builder.select(condition, step, step.type(0))
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


def _polynomial(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Estrin's scheme, whose chain of dependent operations is shorter than Horner's."""
    power, coefficients = arguments
    terms = [
        _as_vector(context, builder, c, types.float64) for c in cgutils.unpack_tuple(builder, coefficients)
    ]
    while len(terms) > 1:
        pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
        terms = [
            _call(builder, "fmuladd", pair[1], power, pair[0]) if pair[1:] else pair[0] for pair in pairs
        ]
        power = builder.fmul(power, power)
    return terms[0]


def _on_bits(emit: Callable[..., Any]) -> Callable[..., Any]:
    def on_floats(builder: Any, *vectors: Any) -> Any:
        return builder.bitcast(emit(builder, *[builder.bitcast(v, _BITS) for v in vectors]), _FLOATS)

    return _on_vectors(on_floats)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


_SHIFT = ir.Constant(_BITS, [_MANTISSA_BITS] * WIDTH)

load = primitive(_LANES, _load)  # load(array, *indices)
store = primitive(types.none, _store)  # store(array, *indices, lanes); truncates into a uint32 array
splat = primitive(_LANES, _on_vectors(lambda builder, a: a))
where = primitive(_LANES, _on_vectors(ir.IRBuilder.select))
minimum = primitive(_LANES, _on_vectors(_extreme("<")))  # like maximum, the second operand if either is NaN
maximum = primitive(_LANES, _on_vectors(_extreme(">")))
sqrt = primitive(_LANES, _on_vectors(lambda builder, a: _call(builder, "sqrt", a)))
floor = primitive(_LANES, _on_vectors(lambda builder, a: _call(builder, "floor", a)))
total = primitive(types.float64, _reduction(ir.IRBuilder.fadd))
highest = primitive(types.float64, _reduction(_extreme(">")))
totals = primitive(types.UniTuple(types.float64, 4), _on_vectors(_totals))
count = primitive(types.int64, _on_vectors(_count))  # of the true lanes of a comparison
# step_if(condition, step) is the step or 0. For some processors, LLVM would make a branch of the product.
step_if = primitive(types.int64, _step_if)
polynomial = primitive(_LANES, _polynomial)  # polynomial(x, coefficients), the constant first
# positions(i) is i, i + 1, ..., i + 7.
positions = primitive(
    _LANES, _on_vectors(lambda builder, i: builder.fadd(i, ir.Constant(_FLOATS, list(range(WIDTH)))))
)
# Operations on the bit patterns, for exp and log.
bits_to_exponent = primitive(_LANES, _on_bits(lambda builder, a: builder.shl(a, _SHIFT)))
exponent_to_bits = primitive(_LANES, _on_bits(lambda builder, a: builder.lshr(a, _SHIFT)))
add_bits = primitive(_LANES, _on_bits(ir.IRBuilder.add))
subtract_bits = primitive(_LANES, _on_bits(ir.IRBuilder.sub))
and_bits = primitive(_LANES, _on_bits(ir.IRBuilder.and_))


@inlined
def first_of(values: Lanes, n: int) -> Lanes:
    """The first n values, and zeros after them."""
    return values if n >= WIDTH else where(positions(0) < n, values, 0.0)


@inlined
def load_unpadded(row: np.ndarray, i: int) -> Lanes:
    """From a row of numbers or flags that may end within the pack; zeros follow it."""
    return load(row, i) if i + WIDTH <= len(row) else _last_pack(row, i)


@routine
def _last_pack(row: np.ndarray, i: int) -> Lanes:
    pack = splat(0.0)
    for case in range(i, len(row)):
        pack = where(positions(i) == case, row[case], pack)
    return pack


@inlined
def padded(n: int) -> int:
    """n, rounded up to whole packs."""
    return (n + WIDTH - 1) & -WIDTH


@setup
def zero_rows(rows: int, n: int) -> Floats:
    """A zero matrix whose rows hold n values, are padded, and start on a cache line."""
    size = rows * padded(n)
    memory = np.empty(size + WIDTH)
    first = signed(memory.ctypes.data)
    prefer_huge_pages(first, 8 * size)
    for i in range(size + WIDTH):
        memory[i] = 0.0
    skip = (-first & 63) >> 3
    return memory[skip : skip + size].reshape((rows, padded(n)))


@setup
def zero_row(n: int) -> Floats:
    return zero_rows(1, n)[0]
