"""A hash table over packed texts, with four bytes a slot and no copy of any text.

Text `i` is `data[starts[i]:starts[i + 1]]`. A slot is 0, or has a row's number plus one in its low bits.
The bits that are left over hold some of the hash, so that hardly any other text is ever compared.
"""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.jit import kernel, reads, writes

ONLY_LOOK = -1
_TEXTS = reads("uint8", 1), reads("int64", 1)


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
    half, row_mask = np.uint64(32), 1
    while row_mask < len(slots):
        row_mask = 2 * row_mask + 1
    for at in range(len(asked_starts) - 1):
        start, length = asked_starts[at], asked_starts[at + 1] - asked_starts[at]
        mixed = secret[0]
        for byte in range(length):
            mixed = (mixed ^ np.uint64(asked[np.uint64(start + byte)])) * secret[1]
            mixed ^= mixed >> half
        tag = np.int64(np.uint32(mixed)) & ~row_mask
        slot, row = np.int64((mixed >> half) * np.uint64(len(slots)) >> half), -1
        while slots[slot]:
            held = np.int64(slots[slot])
            other = int(held & row_mask) - 1
            if held & ~row_mask == tag and starts[other + 1] - starts[other] == length:
                same = 0
                while same < length and data[starts[other] + same] == asked[start + same]:
                    same += 1
                if same == length:
                    row = other
                    break
            slot = slot + 1 if slot + 1 < len(slots) else np.int64(0)
        if first_row == ONLY_LOOK:
            found[at] = row
        else:
            slots[slot] = tag | (first_row + at + 1)
