"""One query's list of likely rows: those that the second sieve has kept, then those that wait for it."""

from typing import NamedTuple

import numpy as np

from hashmesh_core.cells.products import dot
from hashmesh_core.cells.records import (
    OFFSETS,
    Room,
    Slots,
)
from hashmesh_core.cells.selection import FAR, bound_for, insert
from hashmesh_core.cells.signs import BLOCK
from hashmesh_core.scan.jit import inlined
from hashmesh_core.scan.lanes import lowest_bit, prefetch
from hashmesh_core.scan.numbers import below

_BATCH = 12  # rows that wait for the second sieve, so that their bytes have time to arrive


class Bounds(NamedTuple):
    """What a row's estimate must beat, given the k-th best so far."""

    own: np.float32  # the estimate of a stored copy of the query, which must always pass
    stretch: np.float32
    slack: np.float32


@inlined
def coarse_limit(bounds: Bounds, kth: np.float32) -> np.float32:
    return max(bounds.own, kth)


@inlined
def fine_limit(bounds: Bounds, kth: np.float32) -> np.float32:
    return max(bounds.own, kth * bounds.stretch + bounds.slack)


@inlined
def _enlist(slots: Slots, first_slot: int, passed: int, base: np.float32, room: Room, count: int) -> int:
    """Put the slots of a block whose bits are set behind the `count` that are kept."""
    width = slots.offsets.shape[1]
    while passed:
        slot = first_slot + lowest_bit(passed)
        room.kept[np.uint64(count)], room.fine[np.uint64(count)] = slot, base
        prefetch(slots.terms, 4 * slot)
        for column in range(0, width, 64):
            prefetch(slots.offsets, slot * width + column)
        count, passed = count + 1, passed & (passed - 1)
    return count


@inlined
def second_sieve(
    slots: Slots, step: np.float32, limit: np.float32, k: int, room: Room, done: int, count: int
) -> int:
    """Estimate the slots from `done` to `count`, keep those up to `limit`, and return how many are kept."""
    kept = np.uint64(done)
    for at in range(np.uint64(done), np.uint64(count)):
        slot = room.kept[at]
        terms = slots.terms[np.uint64(slot)]
        fine = room.fine[at] + terms[1] + terms[0] * step * dot(slots.offsets, slot, room.shorts)
        room.kept[kept], room.fine[kept] = slot, fine if fine > 0 else np.float32(0)
        kept += np.uint64(fine <= limit)
    for at in range(np.uint64(done), kept):
        insert(room.best, k, room.fine[at])
    room.work[OFFSETS] += count - done
    return np.int64(kept)  # type: ignore[return-value]


@inlined
def thin_out(limit: np.float32, room: Room, count: int) -> int:
    """Keep the slots up to `limit`, and return how many."""
    kept = np.uint64(0)
    for at in range(count):
        room.kept[kept], room.fine[kept] = room.kept[at], room.fine[at]
        kept += np.uint64(room.fine[at] <= limit)
    return np.int64(kept)  # type: ignore[return-value]


@inlined
def take(
    slots: Slots,
    cell: int,
    base: np.float32,
    step: np.float32,
    bounds: Bounds,
    k: int,
    eager: bool,
    room: Room,
    done: int,
    count: int,
) -> tuple[int, int]:
    """Pass a scanned cell's likely rows on. Returns `done` and `count` anew, or -1 if too many are kept."""
    coarse, worst = (
        room.coarse[: slots.starts[cell + 1] - slots.starts[cell]],
        coarse_limit(bounds, room.best[k]),
    )
    # Until k rows are known, the likeliest go first and set a bound for the others.
    early = bound_for(coarse, k) if worst == FAR else np.float32(0)
    for late in range(0 if early else 1, 2):
        for at in range(0, len(coarse), BLOCK):
            passed = below(coarse, at, worst if late else min(early, worst))
            if late and early:
                passed &= ~below(coarse, at, early)
            count = _enlist(slots, slots.starts[cell] + at, passed, base, room, count)
            last = at + BLOCK == len(coarse)
            if count - done >= (_BATCH if late else BLOCK) or (last and (eager or worst == FAR)):
                done = count = second_sieve(
                    slots, step, fine_limit(bounds, room.best[k]), k, room, done, count
                )
                worst = coarse_limit(bounds, room.best[k])
                if count > len(room.kept) - 2 * BLOCK:
                    done = count = thin_out(fine_limit(bounds, room.best[k]), room, count)
                    if count > len(room.kept) // 2:
                        return -1, -1
    return done, count
