"""A hash table over packed texts, with four bytes a slot and no copy of any text.

Text `i` is `data[starts[i]:starts[i + 1]]`. A slot is 0, or has a row's number plus one in its low bits.
The bits that are left over hold some of the hash, so that hardly any other text is ever compared.
"""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.jit import inlined, kernel, reads, writes
from hashmesh_core.scan.lanes import prefetch

ONLY_LOOK = -1
_TEXTS = reads("uint8", 1), reads("int64", 1)
_HALF = np.uint64(32)
_AHEAD = 32  # slots on their way from memory at a time, so that a large table is as quick as a small one


@inlined
def _hash(secret: Array, data: Array, start: int, end: int) -> np.uint64:
    mixed: np.uint64 = secret[0]
    for at in range(start, end):
        mixed = (mixed ^ np.uint64(data[np.uint64(at)])) * secret[1]
        mixed ^= mixed >> _HALF
    return mixed


@inlined
def _equal(one: Array, other: Array) -> bool:
    same = 0
    while same < min(len(one), len(other)) and one[same] == other[same]:
        same += 1
    return same == len(one) == len(other)


@kernel((writes("uint32", 1), reads("uint64", 1), *_TEXTS, *_TEXTS, numba.int64, writes("int64", 1)))
def probe(
    slots: Array,
    secret: Array,
    data: Array,
    starts: Array,
    asked: Array,
    asked_starts: Array,
    first_row: int,
    found: Array,
) -> None:
    """Enter the asked texts as the rows from `first_row` on, each in place of an earlier equal one.

    With ONLY_LOOK, `found` gets the row of each instead, or -1. There must be more slots than rows.
    """
    row_mask, n_asked = 1, len(asked_starts) - 1
    while row_mask < len(slots):
        row_mask = 2 * row_mask + 1
    homes, tags = np.empty(_AHEAD, np.int64), np.empty(_AHEAD, np.int64)
    for first in range(0, n_asked, _AHEAD):
        end = min(first + _AHEAD, n_asked)
        for at in range(first, end):
            mixed = _hash(secret, asked, asked_starts[at], asked_starts[at + 1])
            homes[at - first] = (mixed >> _HALF) * np.uint64(len(slots)) >> _HALF
            tags[at - first] = np.int64(np.uint32(mixed)) & ~row_mask
            prefetch(slots, homes[at - first])
        for at in range(first, end):
            slot, tag, text = (
                homes[at - first],
                tags[at - first],
                asked[asked_starts[at] : asked_starts[at + 1]],
            )
            while slots[slot]:
                row = (slots[slot] & row_mask) - 1
                if slots[slot] & ~row_mask == tag and _equal(data[starts[row] : starts[row + 1]], text):
                    break
                slot = slot + 1 if slot + 1 < len(slots) else 0
            if first_row == ONLY_LOOK:
                found[at] = (slots[slot] & row_mask) - 1
            else:
                slots[slot] = tag | (first_row + at + 1)
