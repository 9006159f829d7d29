"""Array types, and an append-only array whose earlier views stay valid."""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
_LINE = 64  # bytes


def spans(length: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most `size` that cover `length`."""
    size = max(1, size)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def aligned(*forms: tuple[tuple[int, ...], DTypeLike]) -> list[Array]:
    """An empty array for each shape and type.

    Each starts on a cache line, since a load across two costs double. They share a block, and so huge pages.
    """
    sizes = [(math.prod(shape) * np.dtype(dtype).itemsize + _LINE - 1) & -_LINE for shape, dtype in forms]
    block = np.empty(sum(sizes) + _LINE, np.uint8)
    starts = accumulate(sizes, initial=-block.ctypes.data % _LINE)
    return [np.ndarray(*form, block, start) for form, start in zip(forms, starts, strict=False)]


def with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


class Growing:
    """Rows are only ever added, so a reader may keep `values` while a writer appends."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._buffer: Array = np.empty((0, *row_shape), dtype)
        self.values: Array = self._buffer

    def reserve(self, n_rows: int) -> None:
        """Make room for so many rows in all."""
        if n_rows > len(self._buffer):
            used = len(self.values)
            (grown,) = aligned(((max(n_rows, used * 3 // 2), *self._buffer.shape[1:]), self._buffer.dtype))
            grown[:used] = self.values
            self._buffer = grown

    def append(self, rows: Array) -> None:
        used = len(self.values)
        self.reserve(needed := used + len(rows))
        self._buffer[used:needed] = rows
        self.values = self._buffer[:needed]
