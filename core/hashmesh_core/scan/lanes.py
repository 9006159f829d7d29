"""A numba value of 512 bits with operators on its words. LLVM maps it onto whatever registers the CPU has."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from hashmesh_core.arrays import Array
from hashmesh_core.scan.jit import inlined

WORDS = 8
Lanes = Any

_WORD = ir.IntType(64)
VECTOR = ir.VectorType(_WORD, WORDS)
builtin: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _LanesType(types.Type):  # type: ignore[misc]
    pass


LANES = _LanesType("hashmesh.Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    words = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(words.data, [args[1]]), VECTOR.as_pointer())


def called(builder: Any, name: str, result: Any, args: Sequence[Any], **options: Any) -> Any:
    """What one of LLVM's own functions returns."""
    kind = ir.FunctionType(result, [value.type for value in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


@builtin
def load(_: Any, words: Any, start: Any) -> Any:
    """`words[start : start + WORDS]`, unchecked."""
    return LANES(words, types.int64), lambda *call: call[1].load(address(*call), align=1)


@builtin
def store(_: Any, words: Any, start: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], address(context, builder, signature, args), align=1)
        return context.get_dummy_value()

    return types.void(words, types.int64, LANES), build


@builtin
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Ask for the cache line of a contiguous array's element ahead of its use."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place, number = address(context, builder, signature, args), ir.IntType(32)
        called(builder, "llvm.prefetch.p0", ir.VoidType(), [place, number(0), number(3), number(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), build


@inlined
def to_line(array: Array) -> int:
    """The elements of `array` that come before the start of a cache line."""
    return int(-np.int64(array.ctypes.data) % 64 // array.itemsize)


@builtin
def splat(_: Any, word: Any) -> Any:
    """`word` in every place: 0 gives no bits, and -1 all."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(VECTOR(ir.Undefined), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WORDS)([0] * WORDS))

    return LANES(types.int64), build


@builtin
def words_set(_: Any, value: Any) -> Any:
    """A bit for each word that is not 0."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        flags = builder.icmp_unsigned("!=", args[0], VECTOR(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(WORDS)), _WORD)

    return types.int64(LANES), build


@builtin
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest set bit of a word that is not 0."""
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.cttz(args[0], ir.IntType(1)(1))


@builtin
def count_ones(_: Any, value: Any) -> Any:
    """Of each word."""
    return LANES(LANES), lambda _c, builder, _s, args: called(builder, "llvm.ctpop.v8i64", VECTOR, args)


@builtin
def sum_words(_: Any, value: Any) -> Any:
    name = "llvm.vector.reduce.add.v8i64"
    return types.int64(LANES), lambda _c, builder, _s, args: called(builder, name, _WORD, args)


def _bytes(count: int) -> Any:
    return ir.VectorType(ir.IntType(8), count)


def picked(builder: Any, first: Any, second: Any, places: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(places))(list(places)))


@builtin
def load_table(_: Any, array: Any, start: Any) -> Any:
    """The 16 bytes at `start`, four times over: what `look_up` takes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.bitcast(address(context, builder, signature, args), _bytes(16).as_pointer())
        table = builder.load(place, align=1)
        return builder.bitcast(picked(builder, table, table, [*range(16)] * 4), VECTOR)

    return LANES(array, types.int64), build


@builtin
def look_up(_: Any, table: Any, places: Any) -> Any:
    """For each byte of `places`, which is below 16, that byte of the table."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        table, places = (builder.bitcast(value, _bytes(64)) for value in args)
        _, cpu, features = context.codegen().magic_tuple()
        width = 32 if "+avx2" in features or cpu in ("x86-64-v3", "x86-64-v4") else 16
        table, found = picked(builder, table, table, range(width)), []
        for start in range(0, 64, width):
            some, part = picked(builder, places, places, range(start, start + width)), table
            if width == 32:
                part = called(builder, "llvm.x86.avx2.pshuf.b", _bytes(32), [table, some])
            else:  # LLVM knows this pattern, and uses what the CPU has
                for place in map(ir.IntType(32), range(16)):
                    value = builder.extract_element(table, builder.extract_element(some, place))
                    part = builder.insert_element(part, value, place)
            found.append(part)
        while len(found) > 1:
            found = [*found[2:], picked(builder, found[0], found[1], range(2 * found[0].type.count))]
        return builder.bitcast(found[0], VECTOR)

    return LANES(LANES, LANES), build


@builtin
def add_bytes(_: Any, left: Any, right: Any) -> Any:
    """Each byte wraps around by itself."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.add(*(builder.bitcast(value, _bytes(64)) for value in args)), VECTOR)

    return LANES(LANES, LANES), build


def _define(operation: Any, instruction: str) -> None:
    @builtin
    def apply(_: Any, left: Any, right: Any) -> Any:
        return LANES(LANES, LANES), lambda _c, builder, _s, args: getattr(builder, instruction)(*args)

    overload(operation, jit_options={"forceinline": True})(
        lambda left, right: (lambda left, right: apply(left, right)) if left == right == LANES else None
    )


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.add, "add")
_define(operator.rshift, "lshr")
