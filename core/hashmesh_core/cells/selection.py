"""Picks the smallest of many estimates with hardly a branch.

The bits of float32 values of at least 0 sort as the values do, and comparing those takes only a few
vector instructions.
"""

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.jit import inlined
from hashmesh_core.scan.lanes import load, store
from hashmesh_core.scan.numbers import COUNT, clipped, spread

BARRED = np.float32(3e38)  # added to the estimate of what may not be a hit
FAR = np.float32(1e38)  # above every other estimate


@inlined
def bits(value: np.float32) -> np.int32:
    return np.float32(value).view(np.int32)


@inlined
def value_of(key: int) -> np.float32:
    return np.int32(key).view(np.float32)


@inlined
def least(values: Array) -> np.float32:
    low = bits(BARRED)
    for at in range(len(values)):
        low = min(low, bits(values[at]))
    return value_of(low)  # type: ignore[arg-type]


@inlined
def next_key(keys: Array, first: int) -> int:
    """The smallest key from `first` on. Those before it wrap around, and so become the largest."""
    gap, start = np.uint32(0xFFFFFFFF), np.uint32(first)
    for at in range(len(keys)):
        gap = min(gap, np.uint32(keys[at] - start))
    return first + np.int64(gap)  # type: ignore[return-value]


@inlined
def bound_for(values: Array, wanted: int) -> np.float32:
    """A bound that `wanted` values are below, or up to half as many more, or all that are not barred."""
    low, high = bits(FAR), np.int32(0)
    for at in range(len(values)):
        key = bits(values[at])
        low, high = min(low, key), max(high, key if key < bits(FAR) else np.int32(0))
    lower, upper = value_of(low), value_of(high + 1)  # type: ignore[arg-type]
    for _ in range(12):
        middle, count = np.float32(0.7) * lower + np.float32(0.3) * upper, np.int32(0)
        for at in range(len(values)):
            count = np.int32(count + np.int32(values[at] < middle))
        if wanted <= count <= wanted + 1 + (wanted >> 1):
            return middle
        lower, upper = (middle, upper) if count < wanted else (lower, middle)
    return upper


@inlined
def insert(best: Array, k: int, value: np.float32) -> None:
    """`best[1 : k + 1]` are the smallest so far, in order, behind minus infinity. None is negative."""
    for at in range((k - 1) & -COUNT, -1, -COUNT):
        store(best, at + 1, clipped(spread(value), load(best, at), load(best, at + 1)))
        if best[at] <= value:
            break
