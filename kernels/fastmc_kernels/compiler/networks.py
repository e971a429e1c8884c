"""Batcher's (1968) bitonic sorting network, on blocks of numbers that are held in registers.

The numbers are *long*, that is float64, or *short*: those of a uint32 array, read as signed.

A stage of the network compares each wire w with wire w ^ mask, and gives the smaller number to the lower
wire. All its comparisons are two shuffles, one minimum and one maximum. Nothing is shuffled back between
stages: `_Block` only remembers, while it is compiled, where each wire has gone.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from fastmc_kernels.compiler.jit import Floats, Indices, routine
from fastmc_kernels.compiler.lanes import MANY_REGISTERS, address, primitive

LONG_BLOCK, SHORT_BLOCK = 64, 256 if MANY_REGISTERS else 64
_BLOCKS = {
    types.float64: ir.VectorType(ir.DoubleType(), LONG_BLOCK),
    types.uint32: ir.VectorType(ir.IntType(32), SHORT_BLOCK),
}


def _pick(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(places))(places))


def _lower_and_higher(builder: Any, a: Any, b: Any) -> tuple[Any, Any]:
    compare = builder.fcmp_ordered if a.type.element == ir.DoubleType() else builder.icmp_signed
    return tuple(builder.select(compare(symbol, a, b), a, b) for symbol in "<>")


class _Block:
    """Two vectors, whose lanes hold the `wires` in turn."""

    def __init__(self, builder: Any, pointer: Any) -> None:
        whole = builder.load(pointer, align=4)
        self.builder, self.pointer, self.size = builder, pointer, whole.type.count
        self.wires, half = list(range(self.size)), self.size // 2
        self.halves = tuple(_pick(builder, whole, whole, self.wires[i : i + half]) for i in (0, half))

    def _gather(self, wires: list[int]) -> Any:
        lanes = {wire: lane for lane, wire in enumerate(self.wires)}
        return _pick(self.builder, self.halves[0], self.halves[1], [lanes[wire] for wire in wires])

    def compare(self, mask: int) -> None:
        # Half of the wires stay in their lanes, which keeps the shuffles simple on narrow registers.
        bit, half = 1 << self.wires.index(self.wires[0] ^ mask).bit_length() - 1, self.size // 2
        own = [self.wires[i ^ bit ^ half if i & bit else i] for i in range(half)]
        self.halves = _lower_and_higher(
            self.builder, self._gather(own), self._gather([w ^ mask for w in own])
        )
        self.wires = [extreme(wire, wire ^ mask) for extreme in (min, max) for wire in own]

    def finish_merge(self, size: int) -> None:
        """Sort each run of `size` wires that is bitonic."""
        while size := size // 2:
            self.compare(size)

    def store(self) -> None:
        self.builder.store(self._gather(list(range(self.size))), self.pointer, align=4)


def _on_blocks(emit: Callable[..., None]) -> Callable[..., None]:
    """A compiled function of an array, and of where in it each block begins."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds, blocks = signature.args, range(1, len(arguments))
        places = [((kinds[0], kinds[i]), (arguments[0], arguments[i])) for i in blocks]
        emit(builder, *[address(context, builder, *place, _BLOCKS[kinds[0].dtype]) for place in places])
        return context.get_dummy_value()

    return primitive(types.none, lower)


@_on_blocks
def _sort_block(builder: Any, pointer: Any) -> None:
    block = _Block(builder, pointer)
    bits = block.size.bit_length() - 1
    # Any lane may start as any wire. With their bits reversed, the first stages need no shuffle.
    block.wires = [int(f"{i:0{bits}b}"[::-1], 2) for i in block.wires]
    for bit in range(bits):
        block.compare((2 << bit) - 1)
        block.finish_merge(1 << bit)
    block.store()


@_on_blocks
def _sort_bitonic_block(builder: Any, pointer: Any) -> None:
    block = _Block(builder, pointer)
    block.finish_merge(block.size)
    block.store()


def _exchanger(step: int) -> Callable[..., None]:
    @_on_blocks
    def exchange(builder: Any, low: Any, high: Any) -> None:
        first, second = builder.load(low, align=4), builder.load(high, align=4)
        places = list(range(first.type.count))[::step]
        lower, higher = _lower_and_higher(builder, first, _pick(builder, second, second, places))
        builder.store(lower, low, align=4)
        builder.store(_pick(builder, higher, higher, places), high, align=4)

    return exchange


# _exchange(array, i, j) leaves the smaller of each pair in block i; the mirrored one pairs first with last.
_exchange, _exchange_mirrored = _exchanger(1), _exchanger(-1)
_block_size = primitive(
    types.int64,
    lambda context, builder, signature, arguments: ir.IntType(64)(_BLOCKS[signature.args[0].dtype].count),
)


@routine
def sort_blocks(numbers: Floats | Indices, size: int) -> None:
    """Sort the blocks that hold the first `size` numbers, by merging ever longer runs of them.

    Blocks past the end count as infinite, so nothing would move there.
    """
    run = block = _block_size(numbers)
    for i in range(0, size, block):
        _sort_block(numbers, i)
    while run < size:
        for i in range(run, size, block):
            if i & run:
                _exchange_mirrored(numbers, i ^ (2 * run - block), i)
        distance = run >> 1
        while distance >= block:
            for i in range(distance, size, block):
                if i & distance:
                    _exchange(numbers, i - distance, i)
            distance >>= 1
        for i in range(0, size, block):
            if i & -(2 * run) < size - run:
                _sort_bitonic_block(numbers, i)
        run *= 2
