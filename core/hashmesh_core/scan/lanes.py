"""A numba value of 512 bits with `&`, `|` and `^`. LLVM maps it onto whatever registers the CPU has."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WORDS = 8
Lanes = Any

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WORDS)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("hashmesh.Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    words = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(words.data, [args[1]]), _VECTOR.as_pointer())


@_intrinsic
def load(_: Any, words: Any, start: Any) -> Any:
    """`words[start : start + WORDS]`, unchecked."""
    return _LANES(words, types.int64), lambda *call: call[1].load(_address(*call), align=8)


@_intrinsic
def store(_: Any, words: Any, start: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.void(words, types.int64, _LANES), build


@_intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Ask for the cache line of a contiguous array's element ahead of its use."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, number = _address(context, builder, signature, args), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, number(0), number(3), number(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), build


@_intrinsic
def splat(_: Any, word: Any) -> Any:
    """`word` in every place: 0 gives no bits, and -1 all."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WORDS)([0] * WORDS))

    return _LANES(types.int64), build


@_intrinsic
def any_set(_: Any, value: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        whole = ir.IntType(64 * WORDS)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], whole), whole(0))

    return types.boolean(_LANES), build


@_intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest set bit of a word that is not 0."""
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.cttz(args[0], ir.IntType(1)(1))


def _define(operation: Any, instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda _c, builder, _s, args: getattr(builder, instruction)(*args)

    overload(operation, jit_options={"forceinline": True})(
        lambda left, right: (lambda left, right: apply(left, right)) if left == right == _LANES else None
    )


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
