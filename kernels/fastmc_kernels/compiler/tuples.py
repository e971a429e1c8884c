"""Keeping the packing and unpacking of tuples out of the code that LLVM must read.

Numba passes a tuple field by field, packs it on arrival, and unpacks it again for each call. With tuples of
dozens of arrays, that is most of a function's instructions, and each is slow to print and to parse.
"""

from typing import Any

from llvmlite import ir


class ForwardingBuilder(ir.IRBuilder):
    """For a field of a tuple that this function has packed, it takes the value that was put in."""

    def extract_value(self, agg: Any, idx: Any, name: str = "") -> Any:
        packed, place = agg, list(idx) if isinstance(idx, list | tuple) else [idx]
        while isinstance(packed, ir.InsertValue) and len(packed.indices) == len(place) == 1:
            if packed.indices[0] == place[0]:
                return packed.value
            packed = packed.aggregate
        return super().extract_value(agg, idx, name)


def _inputs(instruction: Any) -> list[Any]:
    if isinstance(instruction, ir.PhiInstr):
        return [value for value, _ in instruction.incomings]
    return [getattr(operand, "wrapped_value", operand) for operand in instruction.operands]


def drop_unused_packing(function: Any) -> None:
    def is_packing(value: Any) -> bool:
        return isinstance(value, ir.InsertValue | ir.ExtractValue)

    needed = [one for block in function.blocks for one in block.instructions if not is_packing(one)]
    kept = set(map(id, needed))
    while needed:
        for value in _inputs(needed.pop()):
            if is_packing(value) and id(value) not in kept:
                kept.add(id(value))
                needed.append(value)
    for block in function.blocks:
        block.instructions = [one for one in block.instructions if id(one) in kept]
