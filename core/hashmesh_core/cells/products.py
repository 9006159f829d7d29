"""A matrix times a few vectors, in small integers.

One query at a time, a float32 matrix would not stay in the cache, and reading it would be most of a search.
"""

import numpy as np
from numpy.typing import DTypeLike

from hashmesh_core.arrays import Array
from hashmesh_core.scan.distances import squared_length
from hashmesh_core.scan.jit import estimating, inlined
from hashmesh_core.scan.lanes import load, splat, store
from hashmesh_core.scan.numbers import add_products, spread, total

OUTPUTS = 32  # computed together
_LENGTH = 32000  # of a rounded vector, so that the product of two fits 32 bits


def rounded(matrix: Array, dtype: DTypeLike) -> tuple[Array, Array]:
    """The lines of `matrix` as integers, and the step of each line."""
    sizes = np.abs(matrix).max(axis=1) / 127 if dtype == np.int8 else np.linalg.norm(matrix, axis=1) / _LENGTH
    steps = np.maximum(sizes, 1e-30).astype(np.float32)
    return np.rint(matrix / steps[:, None]).astype(dtype), steps


def packed(lines: Array) -> Array:
    """(groups of lines, pairs of columns × lines × 2), as `multiply` reads them."""
    lines = np.pad(lines, ((0, -len(lines) % OUTPUTS), (0, lines.shape[1] % 2)))
    return (
        lines.reshape(-1, OUTPUTS, lines.shape[1] // 2, 2)
        .transpose(0, 2, 1, 3)
        .reshape(len(lines) // OUTPUTS, -1)
        .copy()
    )


@estimating
def to_shorts(vector: Array, levels: Array) -> np.float32:
    """Round `vector` to int16, and return the step."""
    step = np.float32(np.sqrt(squared_length(vector)) / _LENGTH + 1e-22)
    gain = np.float32(1) / step
    for at in range(len(vector)):
        levels[at] = np.int32(np.rint(vector[at] * gain))
    return step


@inlined
def dot(lines: Array, line: int, levels: Array) -> np.float32:
    """One of `lines` times what `to_shorts` gave. Their length is a multiple of 32."""
    sums, width = splat(0), lines.shape[1]
    for at in range(0, width, 32):
        sums = add_products(sums, lines, line * width + at, load(levels, at))
    return np.float32(total(sums))


@estimating
def _scale(sums: Array, steps: Array, step: np.float32, out: Array) -> None:
    for at in range(len(out)):
        out[at] = np.float32(sums[at]) * steps[at] * step


@inlined
def _multiply_group(weights: Array, pairs: Array, sums: Array) -> None:
    first = second = splat(0)
    for pair in range(len(weights) // (2 * OUTPUTS)):
        factors = spread(pairs[pair])
        first = add_products(first, weights, 2 * OUTPUTS * pair, factors)
        second = add_products(second, weights, 2 * OUTPUTS * pair + OUTPUTS, factors)
    store(sums, 0, first)
    store(sums, OUTPUTS // 2, second)


@inlined
def multiply(
    lines: Array, steps: Array, vectors: Array, room: tuple[Array, Array, Array, Array], out: Array
) -> None:
    """`room` is a line for each vector as int16, the same as int32, a float for each, and OUTPUTS int32."""
    levels, pairs, own_steps, sums = room
    for at in range(len(vectors)):
        own_steps[at] = to_shorts(vectors[at], levels[at])
    for group in range(len(lines)):
        start = OUTPUTS * group
        for at in range(len(vectors)):
            _multiply_group(lines[group], pairs[at], sums)
            _scale(sums, steps[start:], own_steps[at], out[at, start : min(start + OUTPUTS, len(steps))])
