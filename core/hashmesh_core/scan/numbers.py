"""`Lanes` as 16 numbers of 32 bits."""

from typing import Any

from llvmlite import ir
from numba import types

from hashmesh_core.scan.lanes import LANES, VECTOR, address, builtin, called, picked

COUNT = 16
_INTEGERS = ir.VectorType(ir.IntType(32), COUNT)


@builtin
def spread(_: Any, number: Any) -> Any:
    """An int32 or a float32 in every place."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        one = builder.insert_element(
            _INTEGERS(ir.Undefined), builder.bitcast(args[0], ir.IntType(32)), ir.IntType(32)(0)
        )
        return builder.bitcast(picked(builder, one, one, [0] * COUNT), VECTOR)

    return LANES(number), build


@builtin
def add_products(_: Any, sums: Any, weights: Any, start: Any, factors: Any) -> Any:
    """To each int32 of `sums`, add two int8 or int16 `weights` times the two int16 `factors` in its place."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, wide = ir.VectorType(ir.IntType(weights.dtype.bitwidth), 32), ir.VectorType(ir.IntType(32), 32)
        first = builder.gep(context.make_array(weights)(context, builder, args[1]).data, [args[2]])
        values = builder.load(builder.bitcast(first, kind.as_pointer()), align=1)
        shorts = builder.bitcast(args[3], ir.VectorType(ir.IntType(16), 32))
        products = builder.mul(builder.sext(values, wide), builder.sext(shorts, wide))
        pairs = builder.add(*(picked(builder, products, products, range(odd, 32, 2)) for odd in (0, 1)))
        return builder.bitcast(builder.add(builder.bitcast(args[0], _INTEGERS), pairs), VECTOR)

    return LANES(LANES, weights, types.int64, LANES), build


@builtin
def squared_gaps(_: Any, first: Any, second: Any, start: Any) -> Any:
    """The squared differences of two arrays' 16 bytes at `start`, summed in pairs. The rest is 0."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = []
        for kind, array in zip(signature.args[:2], args[:2], strict=True):
            place = builder.gep(context.make_array(kind)(context, builder, array).data, [args[2]])
            values = builder.load(
                builder.bitcast(place, ir.VectorType(ir.IntType(8), COUNT).as_pointer()), align=1
            )
            sides.append(builder.zext(values, ir.VectorType(ir.IntType(16), COUNT)))
        gaps = builder.sext(builder.sub(*sides), _INTEGERS)
        squares = builder.mul(gaps, gaps)
        pairs = builder.add(*(picked(builder, squares, squares, range(odd, COUNT, 2)) for odd in (0, 1)))
        return builder.bitcast(picked(builder, pairs, pairs.type(None), range(COUNT)), VECTOR)

    return LANES(first, second, types.int64), build


@builtin
def total(_: Any, value: Any) -> Any:
    """The sum of the int32."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        integers = builder.bitcast(args[0], _INTEGERS)
        return called(builder, "llvm.vector.reduce.add.v16i32", ir.IntType(32), [integers])

    return types.int32(LANES), build


@builtin
def clipped(_: Any, value: Any, low: Any, high: Any) -> Any:
    """Each int32 of `value`, brought between those of `low` and `high`."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        value, low, high = (builder.bitcast(lanes, _INTEGERS) for lanes in args)
        for name, bound in (("smax", low), ("smin", high)):
            value = called(builder, f"llvm.{name}.v16i32", _INTEGERS, [value, bound])
        return builder.bitcast(value, VECTOR)

    return LANES(LANES, LANES, LANES), build


@builtin
def below(_: Any, floats: Any, start: Any, bound: Any) -> Any:
    """A word whose bit j says whether `floats[start + j] < bound`, unchecked."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.FloatType(), 64)
        values = builder.load(
            builder.bitcast(address(context, builder, signature, args), kind.as_pointer()), align=1
        )
        one = builder.insert_element(kind(ir.Undefined), args[2], ir.IntType(32)(0))
        flags, word = builder.fcmp_ordered("<", values, picked(builder, one, one, [0] * 64)), ir.IntType(64)
        # An empty instruction, or LLVM carries the 64 flags from block to block one by one.
        return builder.asm(ir.FunctionType(word, [word]), "", "=r,0", [builder.bitcast(flags, word)], False)

    return types.int64(floats, types.int64, types.float32), build
