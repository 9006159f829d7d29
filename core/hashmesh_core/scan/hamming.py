"""The Hamming scan, on codes stored one bit plane at a time.

A plane holds the same bit of many rows, so one logic instruction works on 512 rows. A query needs
only the planes of its ones, or of its zeros where those are fewer. With `s` the number of those
planes in which a row has a one, and `v = 2s + (the row's zeros)`, the distance is

    ones(query) + bits - v    when the planes are the query's ones
    ones(query) - bits + v    when they are its zeros

so a scan reads at most half of the codes. Each row's zeros are stored as further planes, `v` is
added up in planes too, and only rows that beat the present k-th best are ever looked at singly.
"""

from typing import NamedTuple

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.counters import (
    GROUP,
    STRIP,
    add_planes,
    at_least,
    count_tile,
    kth_best,
    open_rows,
    start_count,
    value_at,
)
from hashmesh_core.scan.jit import inlined, kernel, reads, writes
from hashmesh_core.scan.lanes import (
    WORDS,
    load,
    lowest_bit,
    prefetch,
    splat,
    store,
    to_line,
    words_set,
)
from hashmesh_core.scan.tallies import Found, finish, hold

LANE_ROWS = 64 * WORDS
FEW_QUERIES = 6
BOUND_FROM = 16  # hits; for fewer, the first rows set a bound as quickly
_FIRST_LANES = 256


def counter_planes(bits: int) -> int:
    """Planes that hold `v`. Five is the least that adding a whole group needs.

    `s` is at most the row's ones, and at most half of the bits, so `v` is at most 1.5 times the bits.
    """
    return max(5, (3 * bits // 2).bit_length())


@kernel((reads("uint8", 2), numba.int64, writes("int64", 2)))
def write_planes(codes: Array, first_row: int, planes: Array) -> None:
    """Set the bits of `codes` in zeroed `planes`: the code's planes, an empty one, then the zeros."""
    bits = 8 * codes.shape[1]
    words = np.zeros(len(planes), np.int64)
    for at in range(len(codes)):
        row = first_row + at
        zeros = bits
        for byte in range(codes.shape[1]):
            value = np.int64(codes[at, byte])
            for bit in range(8):
                one = (value >> bit) & 1
                words[8 * byte + bit] |= one << (row & 63)
                zeros -= int(one)
        for level in range(len(words) - bits - 1):
            words[bits + 1 + level] |= ((zeros >> level) & 1) << (row & 63)
        if row & 63 == 63 or at == len(codes) - 1:
            for plane in range(len(words)):
                planes[plane, row // 64] |= words[plane]
                words[plane] = 0


@inlined
def _pick_planes(query: Array, stride: int, picks: Array) -> tuple[int, int, int]:
    """List the planes that `query` needs. Its distances are then `offset + sign * v`."""
    bits = 8 * len(query)
    ones = 0
    for bit in range(bits):
        ones += (query[bit >> 3] >> (bit & 7)) & 1
    wanted = 1 if 2 * ones <= bits else 0
    n_picks = 0
    for bit in range(bits):
        if (query[bit >> 3] >> (bit & 7)) & 1 == wanted:
            picks[n_picks] = bit * stride
            n_picks += 1
    while n_picks % GROUP:
        picks[n_picks] = bits * stride
        n_picks += 1
    return (n_picks, ones + bits, -1) if wanted else (n_picks, ones - bits, 1)


class _Scan(NamedTuple):
    planes: Array
    n_rows: int
    allowed: Array
    picks: Array  # each query's planes
    plans: Array  # and what `_pick_planes` returned for it
    counters: Array
    room: Array  # words that start on a cache line


@inlined
def _any_open(allowed: Array, first_row: int, n_lanes: int) -> bool:
    rows = splat(0)
    for lane in range(n_lanes):
        rows = rows | open_rows(allowed, first_row // 64 + lane * WORDS)
    return bool(words_set(rows))


@inlined
def _collect(scan: _Scan, found: Found, query: int, first_row: int, counter: Array) -> None:
    """Hold the rows of a counted lane that are within the query's limit."""
    offset, sign, limit = scan.plans[query, 1], scan.plans[query, 2], found.limits[query]
    bound = offset - limit if sign < 0 else limit - offset + 1
    near = (at_least(counter, bound) ^ splat(0 if sign < 0 else -1)) & open_rows(
        scan.allowed, first_row // 64
    )
    words, passed = words_set(near), scan.room
    if words:
        store(passed, 0, near)
    while words:
        word, words = lowest_bit(words), words & (words - 1)
        left = passed[word]
        while left:
            bit, left = lowest_bit(left), left & (left - 1)
            row, distance = first_row + 64 * word + bit, offset + sign * value_at(counter, word, bit)
            if distance <= found.limits[query] and row < scan.n_rows:
                hold(found, query, row, distance)


@inlined
def _scan_few(scan: _Scan, found: Found, bits: int) -> None:
    """Each query counts some lanes straight from the planes: many at first, to set a bound."""
    end, n_lanes = 0, len(scan.counters)
    while end < scan.n_rows:
        first_row, left, allowed = end, scan.n_rows - end, scan.allowed[end // 64 :]
        counters = scan.counters[: min(n_lanes, -(-left // LANE_ROWS))]
        end += len(counters) * LANE_ROWS
        if not _any_open(scan.allowed, first_row, len(counters)):
            continue
        n_lanes = STRIP
        for query in range(len(scan.plans)):
            if found.limits[query] < 0:
                continue
            n_picks, offset, sign = scan.plans[query, 0], scan.plans[query, 1], scan.plans[query, 2]
            count_tile(scan.planes, first_row // 64, bits, scan.picks[query], n_picks // GROUP, counters)
            if found.k >= BOUND_FROM and not found.counts[query]:
                value = kth_best(counters[: left // LANE_ROWS], allowed, found.k, sign < 0, scan.room)
                found.cutoffs[query] = found.limits[query] = min(found.limits[query], offset + sign * value)
            for lane in range(len(counters)):
                _collect(scan, found, query, first_row + lane * LANE_ROWS, counters[lane])


@inlined
def _scan_many(scan: _Scan, found: Found, bits: int) -> None:
    """All queries count a lane from one copy: each plane is on its own page, and the CPU remembers few."""
    planes, counter, gathered = scan.planes, scan.counters[0], scan.room[WORDS:]
    share = -(-len(planes) // len(scan.plans))
    for first_row in range(0, scan.n_rows, LANE_ROWS):
        if not _any_open(scan.allowed, first_row, 1):
            continue
        for plane in range(len(planes)):
            store(gathered, plane * WORDS, load(planes, plane * planes.shape[1] + first_row // 64))
        for query in range(len(scan.plans)):
            # There are too many planes for the CPU to read ahead in, so each query asks for some.
            for plane in range(query * share, min(len(planes), (query + 1) * share)):
                prefetch(planes, plane * planes.shape[1] + first_row // 64 + WORDS)
            if found.limits[query] >= 0:
                start_count(gathered, (bits + 1) * WORDS, WORDS, counter)
                add_planes(gathered, 0, scan.picks[query], 0, scan.plans[query, 0] // GROUP, counter)
                _collect(scan, found, query, first_row, counter)


@kernel(
    (
        *(reads("int64", 2), numba.int64, reads("int64", 1), reads("uint8", 2), numba.int64, numba.boolean),
        *(writes("int64", 2), writes("int32", 2), writes("int64", 1)),
    )
)
def scan(
    planes: Array,
    n_rows: int,
    allowed: Array,
    queries: Array,
    k: int,
    ties: bool,
    rows: Array,
    distances: Array,
    counts: Array,
) -> None:
    """Find each query's nearest `k` rows, and with `ties` every row as near as the last.

    `allowed` is a bit a row, padded to whole lanes, or empty for all rows. `counts` starts at 0, and
    ends at OVERFLOWED for a query whose ties do not fit its line of `rows`.
    """
    n_queries, bits, few = len(queries), 8 * queries.shape[1], len(queries) <= FEW_QUERIES
    n_lanes, depth = min(_FIRST_LANES, n_rows // LANE_ROWS + 1) if few else 1, len(planes) - bits - 1
    words = np.empty((n_lanes * depth + max(n_lanes, len(planes) + 1) + 1) * WORDS, np.int64)
    words = words[to_line(words) :]
    counters, room = words[: n_lanes * depth * WORDS].reshape(n_lanes, -1), words[n_lanes * depth * WORDS :]
    picks, plans = np.empty((n_queries, bits // 2 + GROUP), np.int64), np.empty((n_queries, 3), np.int64)
    for query in range(n_queries):
        plans[query] = _pick_planes(queries[query], planes.shape[1] if few else WORDS, picks[query])
    tallies, nearer = np.zeros((n_queries, bits + 1), np.int64), np.zeros(n_queries, np.int64)
    found = Found(k, ties, rows, distances, counts, tallies, nearer + bits, nearer, nearer + bits)
    given = _Scan(planes, n_rows, allowed, picks, plans, counters, room)
    if few:
        _scan_few(given, found, bits)
    else:
        _scan_many(given, found, bits)
    finish(found, np.empty(rows.shape[1], np.int64))
