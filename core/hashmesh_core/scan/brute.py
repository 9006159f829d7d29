"""Kernels that score every row. A cheap lower bound, a *floor*, spares most rows their exact distance."""

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.distances import (
    as_bytes,
    in_integers,
    in_metric,
    rough_floor,
    squared_distance,
    widen,
)
from hashmesh_core.scan.heaps import BEST, offer, sort_heap, to_metric
from hashmesh_core.scan.jit import inlined, kernel, reads, writes
from hashmesh_core.scan.lanes import lowest_bit, to_line
from hashmesh_core.scan.numbers import COUNT, below
from hashmesh_core.scan.scoring import BYTES_AHEAD, GIVEN, fetch

FLOORS_AT_ONCE = 64
_LONG_ROW = 256  # bytes; the CPU reads ahead in shorter ones by itself
_CACHED = 1 << 23  # bytes that are likely to be in the cache
_SHARED = 1 << 18  # bytes that one query leaves in the cache for the next


@kernel(*[(*given, reads("float64", 2), reads("int64", 1), reads("float32", 1), *BEST) for given in GIVEN])
def offer_promising(
    vectors: Array,
    cosine: bool,
    weights: Array,
    queries: Array,
    rows: Array,
    floors: Array,
    best: Array,
    scores: Array,
) -> None:
    """Offer `rows` to each query's heap. `floors` has theirs for each query, then FLOORS_AT_ONCE to spare."""
    room = np.empty(vectors.shape[1], np.uint8)
    for query in range(len(queries)):
        n_bytes, wide, own = -1, queries[query], scores[query]
        for start in range(0, len(rows), FLOORS_AT_ONCE):
            first, worst = query * len(rows) + start, np.float32(own[0] * (1 + 2.0**-22) + 1e-37)
            passed = below(floors, first, worst) | ~below(floors, first, np.float32(np.inf))
            if len(rows) - start < FLOORS_AT_ONCE:
                passed &= (1 << len(rows) - start) - 1
            if passed and n_bytes < 0:
                n_bytes = as_bytes(vectors, cosine, weights, wide, room)
            while passed:
                at, passed = lowest_bit(passed), passed & (passed - 1)
                if not own[0] < floors[first + at] < np.inf:
                    score = squared_distance(vectors[rows[start + at]], cosine, weights, wide, room[:n_bytes])
                    if score < own[0]:
                        offer(best[query], own, len(own), rows[start + at], score)


@inlined
def _fetch_ahead(vectors: Array, rows: Array, at: int, ahead: int) -> None:
    if at + ahead < len(rows):
        fetch(vectors, rows[np.uint64(at + ahead)])


@inlined
def _next_promising(
    vectors: Array, cosine: bool, query: Array, rows: Array, first: int, ahead: int, worst: float
) -> int:
    for at in range(first, len(rows)):
        _fetch_ahead(vectors, rows, at, ahead)
        if rough_floor(vectors[np.uint64(rows[np.uint64(at)])], cosine, query) <= worst:
            return at
    return len(rows)


@inlined
def _offer_each(
    vectors: Array,
    cosine: bool,
    weights: Array,
    query: Array,
    room: tuple[Array, Array, Array],
    rows: Array,
    best: Array,
    scores: Array,
) -> None:
    (wide, single, narrow), worst, size = room, scores[0], vectors.shape[1] * vectors.itemsize
    widen(query, cosine, wide)
    query_bytes = narrow[: as_bytes(vectors, cosine, weights, wide, narrow)]
    ahead = 1 + BYTES_AHEAD // size if size >= _LONG_ROW and size * len(vectors) > _CACHED else len(rows)
    for column in range(len(query)):
        single[column] = wide[column]
    if len(query_bytes) and not len(weights) and size < _LONG_ROW:
        for row in rows:
            score = in_integers(vectors[np.uint64(row)], query_bytes)
            if score < worst:
                offer(best, scores, len(best), row, score)
                worst = scores[0]
        return
    at, flooring = 0, not (len(weights) or len(query_bytes))
    while at < len(rows):
        if flooring and cosine:  # with a constant metric, each gets a loop of its own
            at = _next_promising(vectors, True, single, rows, at, ahead, worst)
        elif flooring:
            at = _next_promising(vectors, False, single, rows, at, ahead, worst)
        else:
            _fetch_ahead(vectors, rows, at, ahead)
        if at < len(rows):
            score = squared_distance(vectors[np.uint64(rows[at])], cosine, weights, wide, query_bytes)
            if score < worst:
                offer(best, scores, len(best), rows[at], score)
                worst = scores[0]
        at += 1


@kernel(*[(*given, reads("float32", 2), reads("int64", 1), *BEST) for given in GIVEN])
def find_best(
    vectors: Array, cosine: bool, weights: Array, queries: Array, rows: Array, best: Array, scores: Array
) -> None:
    """The best of `rows` for a few queries, in order and by the metric."""
    width = vectors.shape[1]
    single = np.empty(width + COUNT, np.float32)
    room = np.empty(width), single[to_line(single) :], np.empty(width, np.uint8)
    step = 64 + _SHARED // (width * vectors.itemsize) if len(queries) > 1 else len(rows) + 1
    best[:], scores[:] = 0, np.inf
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        for query in range(len(queries)):
            _offer_each(vectors, cosine, weights, queries[query], room, some, best[query], scores[query])
    for query in range(len(queries)):
        sort_heap(best[query], scores[query])
        to_metric(scores[query], cosine)


@kernel(*[(*given, reads("float64", 2), reads("int64", 1), writes("float64", 2)) for given in GIVEN])
def score_all(
    vectors: Array, cosine: bool, weights: Array, queries: Array, rows: Array, scores: Array
) -> None:
    no_bytes = np.empty(0, np.uint8)
    for at in range(len(rows)):
        for query in range(len(queries)):
            squared = squared_distance(vectors[rows[at]], cosine, weights, queries[query], no_bytes)
            scores[query, at] = in_metric(squared, cosine)
