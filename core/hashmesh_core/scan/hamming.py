"""The Hamming scan, on codes stored one bit plane at a time.

A plane holds the same bit of many rows, so one logic instruction works on 512 rows. A query needs
only the planes of its ones, or of its zeros where those are fewer. With `s` the number of those
planes in which a row has a one, and `v = 2s + (the row's zeros)`, the distance is

    ones(query) + bits - v    when the planes are the query's ones
    ones(query) - bits + v    when they are its zeros

so a scan reads at most half of the codes. Each row's zeros are stored as further planes, `v` is
added up in planes too, and only rows that beat the present k-th best are ever looked at singly.
"""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.counters import GROUP, add_planes, at_least, count_tile, kth_best, start_count
from hashmesh_core.scan.jit import inlined, kernel, reads, writes
from hashmesh_core.scan.lanes import (
    WORDS,
    any_set,
    load,
    lowest_bit,
    prefetch,
    splat,
    store,
)

LANE_ROWS = 64 * WORDS
OVERFLOWED = -1
FEW_QUERIES = 6
BOUND_FROM = 16  # hits; for fewer, the first rows set a bound as quickly
_TILE_LANES = 128


def counter_planes(bits: int) -> int:
    """Planes that hold `v`. Five is the least that adding a whole group needs."""
    return max(5, (2 * bits).bit_length())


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


@inlined
def _drop_beyond(cutoff: int, rows: Array, distances: Array, count: int) -> int:
    kept = 0
    for at in range(count):
        rows[kept], distances[kept] = rows[at], distances[at]
        kept += distances[at] <= cutoff
    return kept


@inlined
def _sort(cutoff: int, tally: Array, rows: Array, distances: Array, count: int, spare: Array) -> None:
    """A counting sort by distance, which keeps rows in order among ties."""
    start = 0
    for distance in range(cutoff + 1):
        start, tally[distance] = start + tally[distance], start
    for at in range(count):
        spare[tally[distances[at]]] = rows[at]
        tally[distances[at]] += 1
    distance = 0
    for at in range(count):
        while at >= tally[distance]:
            distance += 1
        rows[at], distances[at] = spare[at], distance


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
    n_queries, bits, capacity = len(queries), 8 * queries.shape[1], rows.shape[1]
    depth = len(planes) - bits - 1
    picks = np.empty((n_queries, bits // 2 + GROUP), np.int64)
    share = -(-len(planes) // max(1, n_queries))
    plans = np.empty((n_queries, 3), np.int64)
    tallies = np.zeros((n_queries, bits + 1), np.int64)
    cutoffs = np.empty(n_queries, np.int64)  # the k-th best distance so far
    nearer = np.zeros(n_queries, np.int64)  # rows held that beat it
    limits = np.empty(n_queries, np.int64)  # the largest distance still of use
    few = n_queries <= FEW_QUERIES
    counters = np.empty((n_queries if few else 1, _TILE_LANES if few else 1, depth * WORDS), np.int64)
    tile_start, tied = -_TILE_LANES * LANE_ROWS, np.empty(_TILE_LANES * WORDS, np.int64)
    passed, room = np.empty(WORDS, np.int64), np.empty((len(planes) + 1) * WORDS, np.int64)
    skipped = -(np.int64(room.ctypes.data) // 8) % WORDS  # to the start of a cache line
    gathered = room[skipped : skipped + len(planes) * WORDS].reshape(len(planes), WORDS)
    for query in range(n_queries):
        plan = _pick_planes(queries[query], planes.shape[1] if few else WORDS, picks[query])
        plans[query, 0], plans[query, 1], plans[query, 2] = plan
        cutoffs[query] = limits[query] = bits

    for first_row in range(0, n_rows, LANE_ROWS):
        open_rows = load(allowed, first_row // 64) if len(allowed) else splat(-1)
        if not any_set(open_rows):
            continue
        lane = (first_row - tile_start) // LANE_ROWS
        if lane >= counters.shape[1]:
            tile_start, lane = first_row, 0
        if not few:  # each plane is on a page of its own, and the CPU remembers only so many
            for plane in range(len(planes)):
                store(gathered, plane * WORDS, load(planes, plane * planes.shape[1] + first_row // 64))
        for query in range(n_queries):
            offset, sign, limit = plans[query, 1], plans[query, 2], limits[query]
            if limit < 0:
                continue
            n_groups, counter = plans[query, 0] // GROUP, counters[query * few, lane]
            if not few:
                # There are too many planes for the CPU to read ahead in, so each query asks for some.
                for plane in range(query * share, min(len(planes), (query + 1) * share)):
                    prefetch(planes, plane * planes.shape[1] + first_row // 64 + WORDS)
                start_count(gathered, 0, bits, counter)
                add_planes(gathered, 0, picks[query], 0, n_groups, counter)
            elif not lane:
                count_tile(planes, first_row // 64, bits, picks[query], n_groups, counters[query])
                if k >= BOUND_FROM and not counts[query]:
                    whole = counters[query, : (n_rows - first_row) // LANE_ROWS]
                    value = kth_best(whole, allowed[first_row // 64 :], k, sign < 0, tied)
                    cutoffs[query] = limits[query] = limit = min(limit, offset + sign * value)
            bound = offset - limit if sign < 0 else limit - offset + 1
            near = (at_least(counter, bound) ^ splat(0 if sign < 0 else -1)) & open_rows
            if not any_set(near):
                continue
            store(passed, 0, near)
            for word in range(WORDS):
                while passed[word]:
                    bit = lowest_bit(passed[word])
                    passed[word] &= passed[word] - 1
                    row, value = first_row + 64 * word + bit, 0
                    for level in range(depth):
                        value |= ((counter[level * WORDS + word] >> bit) & 1) << level
                    distance = offset + sign * value
                    if distance > limits[query] or row >= n_rows:
                        continue
                    if counts[query] == capacity:
                        counts[query] = _drop_beyond(cutoffs[query], rows[query], distances[query], capacity)
                        if 4 * counts[query] > 3 * capacity:
                            counts[query], limits[query] = OVERFLOWED, -1
                            continue
                    rows[query, counts[query]], distances[query, counts[query]] = row, distance
                    counts[query] += 1
                    tallies[query, distance] += 1
                    nearer[query] += distance < cutoffs[query]
                    while nearer[query] >= k:
                        cutoffs[query] -= 1
                        nearer[query] -= tallies[query, cutoffs[query]]
                    full = not ties and nearer[query] + tallies[query, cutoffs[query]] >= k
                    limits[query] = cutoffs[query] - full

    spare = np.empty(capacity, np.int64)
    for query in range(n_queries):
        if counts[query] != OVERFLOWED:
            count = _drop_beyond(cutoffs[query], rows[query], distances[query], counts[query])
            _sort(cutoffs[query], tallies[query], rows[query], distances[query], count, spare)
            counts[query] = count if ties else min(count, k)
