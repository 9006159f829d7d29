"""The best `k` rows of each query's shortlist, by exact scores."""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.distances import STORED, as_bytes, squared_distance, widen
from hashmesh_core.scan.heaps import BEST, offer, sort_heap
from hashmesh_core.scan.jit import inlined, kernel, reads
from hashmesh_core.scan.lanes import lowest_bit, prefetch

BYTES_AHEAD = 8000  # enough to cover the wait for memory
_CODES_AHEAD = 12
# The vectors, whether the metric is cosine, and the columns' weights.
GIVEN = [(stored, numba.boolean, reads("float64", 1)) for stored in STORED]


@inlined
def fetch(vectors: Array, row: int) -> None:
    for column in range(0, vectors.shape[1], 64 // vectors.itemsize):
        prefetch(vectors, row * vectors.shape[1] + column)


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
    ahead = min(8, 1 + BYTES_AHEAD // (width * vectors.itemsize))
    widen(query, cosine, wide)
    query_bytes = narrow[: as_bytes(vectors, cosine, weights, wide, narrow)]
    for rank in range(len(best)):
        best[rank], scores[rank] = 0, np.inf
    for at in range(-ahead, len(rows)):
        # A shortlist's rows lie far apart.
        if at + ahead < len(rows) and not (len(penalties) and penalties[at + ahead] > scores[0]):
            fetch(vectors, rows[at + ahead])
        if at >= 0:
            row, score = rows[at], penalties[at] if len(penalties) else 0.0
            if score <= scores[0]:
                score += squared_distance(vectors[row], cosine, weights, wide, query_bytes)
                if (score, row) < (scores[0], best[0]):
                    offer(best, scores, len(best), row, score)
    sort_heap(best, scores)


@kernel(
    *[
        (*given, reads("float32", 2), reads("int64", 2), reads("int64", 1), reads("float64", 2), *BEST)
        for given in GIVEN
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
