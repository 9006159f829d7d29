"""Counters of 512 rows, held one bit plane at a time. `hamming` says what they count."""

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.jit import inlined
from hashmesh_core.scan.lanes import WORDS, Lanes, count_ones, load, prefetch, splat, store, sum_words

GROUP = 16  # planes added at a time
STRIP = 16  # lanes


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
def start_count(planes: Array, zeros: int, stride: int, counter: Array) -> None:
    """`counter` holds `v` of 512 rows, lowest plane first. It starts as the planes from word `zeros` on."""
    for level in range(len(counter) // WORDS):
        store(counter, level * WORDS, load(planes, zeros + level * stride))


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

    A few queries wait for memory, not for the adders, so each group asks for the lines of the next.
    """
    stride, depth = planes.shape[1], counters.shape[1] // WORDS
    zeros = base + (bits + 1) * stride
    for first in range(0, len(counters), STRIP):
        strip = range(first, min(first + STRIP, len(counters)))
        for lane in strip:
            start_count(planes, zeros + lane * WORDS, stride, counters[lane])
        for group in range(n_groups):
            last, following = group + 1 == n_groups, (group + 1) % n_groups * GROUP
            for lane in strip:
                ahead = (lane + STRIP * last) * WORDS
                for pick in range(GROUP):
                    prefetch(planes, base + ahead + picks[np.uint32(following + pick)])
                for level in range(depth * last):
                    prefetch(planes, zeros + ahead + level * stride)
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
def open_rows(allowed: Array, word: int) -> Lanes:
    """A lane of `allowed`, which is empty if all rows are."""
    return load(allowed, word) if len(allowed) else splat(-1)


@inlined
def kth_best(counters: Array, allowed: Array, k: int, largest: bool, tied: Array) -> int:
    """The k-th best `v` of some lanes, found from its highest bit down. `tied` is room for a bit a row."""
    flip, value = 0 if largest else -1, 0
    for lane in range(len(counters)):
        store(tied, lane * WORDS, open_rows(allowed, lane * WORDS))
    for level in range(counters.shape[1] // WORDS - 1, -1, -1):
        ones = splat(0)
        for lane in range(len(counters)):
            plane = load(counters[lane], level * WORDS) ^ splat(flip)
            ones = ones + count_ones(load(tied, lane * WORDS) & plane)
        better = sum_words(ones)
        side, k = (flip, k) if better >= k else (~flip, k - better)
        value |= (~side & 1) << level
        for lane in range(len(counters)):
            store(
                tied,
                lane * WORDS,
                load(tied, lane * WORDS) & (load(counters[lane], level * WORDS) ^ splat(side)),
            )
    return value


@inlined
def value_at(counter: Array, word: int, bit: int) -> int:
    value = 0
    for level in range(len(counter) // WORDS):
        value |= ((counter[np.uint64(level * WORDS + word)] >> bit) & 1) << level
    return value
