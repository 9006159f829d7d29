"""The best `k` rows of each query by exact scores."""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.distances import STORED, as_bytes, in_integers, rough_floor, squared_distance, widen
from hashmesh_core.scan.heaps import BEST, offer, sort_heap
from hashmesh_core.scan.jit import inlined, kernel, reads, writes
from hashmesh_core.scan.lanes import lowest_bit, prefetch

_BYTES_AHEAD = 8000
_LONG_ROW = 256  # bytes; the CPU reads ahead in shorter ones by itself
_CACHED = 1 << 23  # bytes that are likely to be in the cache
_CODES_AHEAD = 12
_FLOORS_AT_ONCE = 64
# The vectors, whether the metric is cosine, the columns' weights, and the queries.
_GIVEN = [(stored, numba.boolean, reads("float64", 1), reads("float64", 2)) for stored in STORED]


@inlined
def _any_chance(floors: Array, worst: np.float32) -> bool:
    ruled_out = np.int32(0)
    for at in range(len(floors)):
        ruled_out = np.int32(ruled_out + np.int32((worst < floors[at]) & (floors[at] < np.float32(np.inf))))
    return bool(ruled_out < len(floors))


@inlined
def _fetch(vectors: Array, row: int) -> None:
    for column in range(0, vectors.shape[1], 64 // vectors.itemsize):
        prefetch(vectors, row * vectors.shape[1] + column)


@inlined
def _score_promising(
    vectors: Array,
    cosine: bool,
    weights: Array,
    query: Array,
    room: Array,
    rows: Array,
    floors: Array,
    best: Array,
    scores: Array,
) -> None:
    n_bytes = -1
    for start in range(0, len(rows), _FLOORS_AT_ONCE):
        if _any_chance(floors[start : start + _FLOORS_AT_ONCE], np.float32(scores[0])):
            if n_bytes < 0:
                n_bytes = as_bytes(vectors, cosine, weights, query, room)
            for at in range(start, min(start + _FLOORS_AT_ONCE, len(rows))):
                if not scores[0] < floors[at] < np.inf:
                    score = squared_distance(vectors[rows[at]], cosine, weights, query, room[:n_bytes])
                    if score < scores[0]:
                        offer(best, scores, len(best), rows[at], score)


@inlined
def _score_each(
    vectors: Array,
    cosine: bool,
    weights: Array,
    query: Array,
    room: tuple[Array, Array],
    rows: Array,
    best: Array,
    scores: Array,
) -> None:
    (single, narrow), worst, size = room, scores[0], vectors.shape[1] * vectors.itemsize
    query_bytes, ahead = narrow[: as_bytes(vectors, cosine, weights, query, narrow)], 1 + 2048 // size
    fetching = size >= _LONG_ROW and size * len(vectors) > _CACHED
    for column in range(len(query)):
        single[column] = query[column]
    if len(query_bytes) and not len(weights) and size < _LONG_ROW:
        for row in rows:
            score = in_integers(vectors[np.uint64(row)], query_bytes)
            if score < worst:
                offer(best, scores, len(best), row, score)
                worst = scores[0]
        return
    for at in range(len(rows)):
        if fetching and at + ahead < len(rows):
            _fetch(vectors, rows[at + ahead])
        values = vectors[np.uint64(rows[at])]
        if len(weights) or len(query_bytes) or rough_floor(values, cosine, single) <= worst:
            score = squared_distance(values, cosine, weights, query, query_bytes)
            if score < worst:
                offer(best, scores, len(best), rows[at], score)
                worst = scores[0]


@kernel(*[(*given, reads("int64", 1), reads("float32", 2), *BEST) for given in _GIVEN])
def score_rows(
    vectors: Array,
    cosine: bool,
    weights: Array,
    queries: Array,
    rows: Array,
    floors: Array,
    best: Array,
    scores: Array,
) -> None:
    """Offer `rows` to every query by squared distance. `floors`, if any, are lower bounds of it."""
    room = np.empty(vectors.shape[1], np.float32), np.empty(vectors.shape[1], np.uint8)
    for query in range(len(queries)):
        if len(floors):
            _score_promising(
                vectors,
                cosine,
                weights,
                queries[query],
                room[1],
                rows,
                floors[query],
                best[query],
                scores[query],
            )
        else:
            _score_each(vectors, cosine, weights, queries[query], room, rows, best[query], scores[query])


@inlined
def rank_shortlist(
    vectors: Array,
    cosine: bool,
    weights: Array,
    query: Array,
    room: tuple[Array, Array],
    rows: Array,
    penalties: Array,
    best: Array,
    scores: Array,
) -> None:
    """The best of one query's `rows`, by squared distance plus any penalty. Infinity follows if they are few.

    `room` is a float64 and a byte for each column.
    """
    (wide, narrow), width = room, vectors.shape[1]
    ahead = min(8, 1 + _BYTES_AHEAD // (width * vectors.itemsize))
    widen(query, cosine, wide)
    query_bytes = narrow[: as_bytes(vectors, cosine, weights, wide, narrow)]
    for rank in range(len(best)):
        best[rank], scores[rank] = 0, np.inf
    for at in range(-ahead, len(rows)):
        # A shortlist's rows lie far apart.
        if at + ahead < len(rows) and not (len(penalties) and penalties[at + ahead] > scores[0]):
            _fetch(vectors, rows[at + ahead])
        if at >= 0:
            row, score = rows[at], penalties[at] if len(penalties) else 0.0
            if score <= scores[0]:
                score += squared_distance(vectors[row], cosine, weights, wide, query_bytes)
                if (score, row) < (scores[0], best[0]):
                    offer(best, scores, len(best), row, score)
    sort_heap(best, scores)


@kernel(
    *[
        (*given[:3], reads("float32", 2), reads("int64", 2), reads("int64", 1), reads("float64", 2), *BEST)
        for given in _GIVEN
    ]
)
def rank_shortlists(
    vectors: Array,
    cosine: bool,
    weights: Array,
    queries: Array,
    rows: Array,
    counts: Array,
    penalties: Array,
    best: Array,
    scores: Array,
) -> None:
    room = np.empty(vectors.shape[1]), np.empty(vectors.shape[1], np.uint8)
    for query in range(len(queries)):
        own, some = penalties[query] if len(penalties) else weights[:0], rows[query, : counts[query]]
        rank_shortlist(vectors, cosine, weights, queries[query], room, some, own, best[query], scores[query])


@kernel(*[(*given, reads("int64", 1), writes("float64", 2)) for given in _GIVEN])
def score_all(
    vectors: Array, cosine: bool, weights: Array, queries: Array, rows: Array, scores: Array
) -> None:
    no_bytes = np.empty(0, np.uint8)
    for at in range(len(rows)):
        for query in range(len(queries)):
            scores[query, at] = squared_distance(vectors[rows[at]], cosine, weights, queries[query], no_bytes)


@kernel((reads("uint8", 2), reads("uint8", 2), reads("float64", 2), reads("int64", 2), reads("int64", 1)))
def weighted_hamming(codes: Array, query_codes: Array, weights: Array, rows: Array, counts: Array) -> Array:
    """For each query's `rows`, the sum of `weights` over the leading bits in which the codes differ."""
    n_bytes = (weights.shape[1] + 7) // 8
    sums, costs = np.empty(rows.shape), np.zeros((2 * n_bytes, 16))
    for query in range(len(rows)):
        own, found = query_codes[query], rows[query, : counts[query]]
        for row in found[:_CODES_AHEAD]:
            prefetch(codes, row * codes.shape[1])
        for nibble in range(len(costs)):  # what each pattern of differing bits costs
            for pattern in range(1, 16):
                bit = 4 * nibble + 3 - lowest_bit(pattern)
                weight = weights[query, bit] if bit < weights.shape[1] else 0.0
                costs[nibble, pattern] = costs[nibble, pattern & (pattern - 1)] + weight
        for at in range(len(found)):
            prefetch(codes, found[min(at + _CODES_AHEAD, len(found) - 1)] * codes.shape[1])
            code, total = codes[found[at]], 0.0
            for byte in range(n_bytes):
                differing = np.uint8(code[byte] ^ own[byte])
                total += (
                    costs[2 * byte, differing >> np.uint8(4)] + costs[2 * byte + 1, differing & np.uint8(15)]
                )
            sums[query, at] = total
    return sums
