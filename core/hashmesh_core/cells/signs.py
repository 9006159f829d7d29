"""The first sieve: estimates of squared distances from one sign bit a component.

A cell's rows fill whole blocks of 64 slots. In a block, byte `j` of step `s` has the signs of components
8s to 8s + 7 for one slot, so one table lookup serves four components of 64 rows.
"""

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.jit import estimating, inlined
from hashmesh_core.scan.lanes import add_bytes, load, load_table, look_up, prefetch, splat, store

BLOCK = 64
COMPONENTS_A_SUM = 32  # added up in one byte
_SLOT_OF_BYTE = np.arange(BLOCK).reshape(2, -1).T.ravel()  # even bytes are summed apart from odd ones
_MOST_A_SUM = 255 - COMPONENTS_A_SUM // 2  # leaves room for rounding

# Entry e of table t is the sum of the components 4t + j whose bit j is set in e.
_PICKS = np.array([[4 * (at // 16) + j for at in range(BLOCK)] for j in range(4)], np.uint8).ravel()
_MASKS = np.array([[255 * (at >> j & 1) for at in range(BLOCK)] for j in range(4)], np.uint8).ravel()


def in_blocks(signs: Array, row_of_slot: Array) -> Array:
    """From each row's packed signs, lowest bit first."""
    return signs[row_of_slot.reshape(-1, BLOCK)[:, _SLOT_OF_BYTE]].transpose(0, 2, 1).ravel()


@estimating
def _size(values: Array, start: int) -> np.float32:
    total = np.float32(0)
    for at in range(COMPONENTS_A_SUM):
        total += abs(values[np.uint64(start + at)])
    return total


@estimating
def _quantise(values: Array, gain: np.float32, levels: Array) -> tuple[np.int32, np.int32]:
    """Returns the sizes of the negative levels, and of all."""
    negative = size = np.int32(0)
    for at in range(COMPONENTS_A_SUM):
        level = np.int32(np.rint(values[at] * gain))
        levels[at] = level
        negative, size = np.int32(negative + max(np.int32(-level), np.int32(0))), np.int32(size + abs(level))
    return negative, size


@inlined
def write_tables(point: Array, levels: Array, tables: Array, firsts: Array) -> tuple[np.float32, np.float32]:
    """Returns the gain and the shift that take a slot's sum to its signs times `point`.

    Each part of a sum starts at its byte of `firsts`, and so ends as the size of the levels whose sign the
    slot shares. That fits a byte, whatever wraps around on the way.
    """
    largest, size = np.float32(1e-18), 0
    for part in range(len(firsts)):
        largest = max(largest, _size(point, COMPONENTS_A_SUM * part))
    step = largest / np.float32(_MOST_A_SUM)
    for part in range(len(firsts)):
        start = COMPONENTS_A_SUM * part
        negative, own = _quantise(point[start:], np.float32(1) / step, levels[start:])
        firsts[part], size = negative * 0x0101010101010101, size + own  # type: ignore[assignment]
    for at in range(0, len(levels), 16):
        values, total = load_table(levels, at), splat(0)
        for bit in range(4):
            total = add_bytes(total, look_up(values, load(_PICKS, BLOCK * bit)) & load(_MASKS, BLOCK * bit))
        store(tables, 4 * at, total)
    return np.float32(2) * step, np.float32(-size) * step


@inlined
def sum_block(
    signs: Array, start: int, ahead: int, tables: Array, firsts: Array, sums: Array, slot: int
) -> None:
    """The sums of the block at byte `start`. Meanwhile the block at `ahead` is fetched."""
    nibbles, low_bytes = splat(0x0F0F0F0F0F0F0F0F), splat(0x00FF00FF00FF00FF)
    even = odd = splat(0)
    for part in range(len(firsts)):
        total = splat(firsts[part])
        for step in range(4):
            prefetch(signs, ahead + BLOCK * (4 * part + step))
            bits, table = load(signs, start + BLOCK * (4 * part + step)), 32 * (4 * part + step)
            low = look_up(load_table(tables, table), bits & nibbles)
            high = look_up(load_table(tables, table + 16), (bits >> splat(4)) & nibbles)
            total = add_bytes(total, add_bytes(low, high))
        even, odd = even + (total & low_bytes), odd + ((total >> splat(8)) & low_bytes)
    store(sums, slot, even)
    store(sums, slot + BLOCK // 2, odd)


@estimating
def estimate(
    sums: Array,
    factors: Array,
    biases: Array,
    gain: np.float32,
    shift: np.float32,
    base: np.float32,
    out: Array,
) -> None:
    for at in range(len(out)):
        value = base + biases[at] + factors[at] * (np.float32(np.int32(sums[at])) * gain + shift)
        out[at] = value if value > 0 else np.float32(0)
