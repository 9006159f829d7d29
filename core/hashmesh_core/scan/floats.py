"""`Lanes` as 16 float32. LLVM's own vector loops end in a slow tail, which is most of a short row."""

from typing import Any

from llvmlite import ir
from numba import types

from hashmesh_core.scan.lanes import LANES, VECTOR, builtin, called
from hashmesh_core.scan.numbers import COUNT

_FLOATS = ir.VectorType(ir.FloatType(), COUNT)


@builtin
def load_floats(_: Any, array: Any, start: Any, count: Any) -> Any:
    """`count` bytes or float32 from `start` on, up to 16, then zeros. Nothing behind them is read."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        kind, word = ir.VectorType(context.get_data_type(array.dtype), COUNT), ir.IntType(64)
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        bits = builder.trunc(builder.sub(builder.shl(word(1), args[2]), word(1)), ir.IntType(COUNT))
        wanted = builder.bitcast(bits, ir.VectorType(ir.IntType(1), COUNT))
        name = f"llvm.masked.load.v16{kind.element.intrinsic_name}.p0"
        values = called(builder, name, kind, [first, ir.IntType(32)(1), wanted, kind(None)])
        return builder.bitcast(values if kind == _FLOATS else builder.uitofp(values, _FLOATS), VECTOR)

    return LANES(array, types.int64, types.int64), build


def _floats(builder: Any, args: Any) -> list[Any]:
    return [builder.bitcast(value, _FLOATS) for value in args]


@builtin
def minus(_: Any, left: Any, right: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fsub(*_floats(builder, args)), VECTOR)

    return LANES(LANES, LANES), build


@builtin
def times_plus(_: Any, left: Any, right: Any, sums: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(
            called(builder, "llvm.fmuladd.v16f32", _FLOATS, _floats(builder, args)), VECTOR
        )

    return LANES(LANES, LANES, LANES), build


@builtin
def sum_floats(_: Any, value: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        given = [ir.FloatType()(-0.0), *_floats(builder, args)]
        return called(builder, "llvm.vector.reduce.fadd.v16f32", ir.FloatType(), given, fastmath=("reassoc",))

    return types.float32(LANES), build
