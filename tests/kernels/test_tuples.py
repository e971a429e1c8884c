"""Tuples that are packed and unpacked leave no instructions behind, and keep their values."""

import llvmlite.binding as llvm
from llvmlite import ir

from fastmc_kernels.compiler.tuples import ForwardingBuilder, drop_unused_packing

WHOLE = ir.IntType(64)
PAIR = ir.LiteralStructType([WHOLE, WHOLE])


def packed(result):
    """A function that puts its three arguments in the fields 0, 1 and 0 again."""
    function = ir.Function(ir.Module(), ir.FunctionType(result, [WHOLE] * 3), "function")
    builder, pair = ForwardingBuilder(function.append_basic_block()), PAIR(ir.Undefined)
    for argument, field in zip(function.args, [0, 1, 0], strict=True):
        pair = builder.insert_value(pair, argument, field)
    return function, builder, pair


def test_a_field_is_the_last_value_put_there():
    function, builder, pair = packed(WHOLE)
    assert builder.extract_value(pair, [1]) is function.args[1]
    builder.ret(builder.extract_value(pair, 0))
    drop_unused_packing(function)
    (only,) = function.blocks[0].instructions
    assert only.operands[0] is function.args[2]


def test_a_tuple_that_only_a_later_block_uses_is_kept():
    function, builder, pair = packed(PAIR)
    builder.branch(later := function.append_basic_block())
    builder.position_at_end(later)
    joined = builder.phi(PAIR)
    joined.add_incoming(pair, function.blocks[0])
    builder.ret(joined)
    drop_unused_packing(function)
    llvm.parse_assembly(str(function.module)).verify()
    assert str(function).count("insertvalue") == 3
