"""Counters of 512 rows, held one bit plane at a time. `hamming` says what they count."""

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.jit import inlined
from hashmesh_core.scan.lanes import (
    WORDS,
    Lanes,
    count_ones,
    load,
    splat,
    store,
)

GROUP = 16  # planes added at a time


@inlined
def _add(total: Lanes, first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    """A full adder: the sum and the carry."""
    differ = first ^ second
    return total ^ differ, (first & second) | (total & differ)


@inlined
def _add_four(planes: Array, base: int, picks: Array, at: np.uint32, ones: Lanes, twos: Lanes) -> Lanes:
    ones, first = _add(ones, load(planes, base + picks[at]), load(planes, base + picks[at + 1]))
    ones, second = _add(ones, load(planes, base + picks[at + 2]), load(planes, base + picks[at + 3]))
    twos, carry = _add(twos, first, second)
    return ones, twos, carry


@inlined
def start_count(planes: Array, base: int, bits: int, counter: Array) -> None:
    """`counter` holds `v` of 512 rows, lowest plane first. It starts as the rows' zeros."""
    for level in range(len(counter) // WORDS):
        store(counter, level * WORDS, load(planes, base + (bits + 1 + level) * planes.shape[1]))


@inlined
def add_planes(
    planes: Array, base: int, picks: Array, first_group: int, end_group: int, counter: Array
) -> None:
    depth = len(counter) // WORDS
    ones, twos = load(counter, WORDS), load(counter, 2 * WORDS)
    fours, eights = load(counter, 3 * WORDS), load(counter, 4 * WORDS)
    for group in range(first_group, end_group):
        at = np.uint32(group * GROUP)  # unsigned, so that indexing needs no test for negative places
        ones, twos, first = _add_four(planes, base, picks, at, ones, twos)
        ones, twos, second = _add_four(planes, base, picks, at + 4, ones, twos)
        fours, early = _add(fours, first, second)
        ones, twos, first = _add_four(planes, base, picks, at + 8, ones, twos)
        ones, twos, second = _add_four(planes, base, picks, at + 12, ones, twos)
        fours, late = _add(fours, first, second)
        eights, carry = _add(eights, early, late)
        for level in range(5, depth):
            plane = load(counter, level * WORDS)
            store(counter, level * WORDS, plane ^ carry)
            carry = plane & carry
    store(counter, WORDS, ones)
    store(counter, 2 * WORDS, twos)
    store(counter, 3 * WORDS, fours)
    store(counter, 4 * WORDS, eights)


@inlined
def count_tile(planes: Array, base: int, bits: int, picks: Array, n_groups: int, counters: Array) -> None:
    """The same for many lanes, a group of planes at a time.

    A few queries wait for memory, not for the adders, and the CPU reads ahead in only so many streams.
    """
    n_lanes = min(len(counters), (planes.shape[1] - base) // WORDS)
    for lane in range(n_lanes):
        start_count(planes, base + lane * WORDS, bits, counters[lane])
    for group in range(n_groups):
        for lane in range(n_lanes):
            add_planes(planes, base + lane * WORDS, picks, group, group + 1, counters[lane])


@inlined
def at_least(counter: Array, bound: int) -> Lanes:
    depth = len(counter) // WORDS
    if bound >> depth > 0:
        return splat(0)
    bound = max(bound, 0)
    result = splat(-1)
    for level in range(depth):
        plane = load(counter, level * WORDS)
        result = (plane & result) | (splat(((bound >> level) & 1) - 1) & (plane | result))
    return result


@inlined
def kth_best(counters: Array, allowed: Array, k: int, largest: bool, tied: Array) -> int:
    """The k-th best `v` of some lanes, found from its highest bit down. `tied` is room for a bit a row."""
    flip, value = 0 if largest else -1, 0
    for lane in range(len(counters)):
        store(tied, lane * WORDS, load(allowed, lane * WORDS) if len(allowed) else splat(-1))
    for level in range(counters.shape[1] // WORDS - 1, -1, -1):
        better = 0
        for lane in range(len(counters)):
            rows, plane = tied[lane * WORDS :], counters[lane, level * WORDS :]
            for word in range(WORDS):
                better += count_ones(rows[word] & (plane[word] ^ flip))
        side, k = (flip, k) if better >= k else (~flip, k - better)
        value |= (~side & 1) << level
        for lane in range(len(counters)):
            store(
                tied,
                lane * WORDS,
                load(tied, lane * WORDS) & (load(counters[lane], level * WORDS) ^ splat(side)),
            )
    return value
