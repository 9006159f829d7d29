"""The best rows so far: a max-heap by (score, row) in the output itself, which starts at infinity."""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan.distances import in_metric
from hashmesh_core.scan.jit import inlined, kernel, reads, writes

BEST = (writes("int64", 2), writes("float64", 2))


@inlined
def offer(rows: Array, scores: Array, size: int, row: int, score: float) -> None:
    """Put (row, score) in place of the worst of the heap's first `size` entries."""
    one, end = np.uint64(1), np.uint64(size)  # unsigned, so that indexing needs no test for negative places
    at, child = np.uint64(0), one
    while child < end:
        other = min(child + one, end - one)
        worse = (scores[other] > scores[child]) | (
            (scores[other] == scores[child]) & (rows[other] > rows[child])
        )
        child += np.uint64(worse)
        if (scores[child] < score) | ((scores[child] == score) & (rows[child] <= row)):
            break
        rows[at], scores[at] = rows[child], scores[child]
        at, child = child, child + child + one
    rows[at], scores[at] = row, score


@inlined
def sort_heap(rows: Array, scores: Array) -> None:
    for last in range(len(rows) - 1, 0, -1):
        row, score = rows[last], scores[last]
        rows[last], scores[last] = rows[0], scores[0]
        offer(rows, scores, last, row, score)


@inlined
def to_metric(scores: Array, cosine: bool) -> None:
    for rank in range(len(scores)):
        scores[rank] = in_metric(scores[rank], cosine)


@kernel((BEST[1], numba.boolean))
def all_to_metric(scores: Array, cosine: bool) -> None:
    for query in range(len(scores)):
        to_metric(scores[query], cosine)


@kernel(BEST)
def sort_best(rows: Array, scores: Array) -> None:
    for query in range(len(rows)):
        sort_heap(rows[query], scores[query])


@kernel((*BEST, writes("int64", 1), numba.int64, reads("int64", 2), reads("float64", 2), reads("int64", 1)))
def merge_into(
    best: Array, scores: Array, counts: Array, first: int, rows: Array, more: Array, n_more: Array
) -> None:
    """Merge sorted hits among later rows, numbered from `first`, into sorted hits. It goes from the back."""
    for query in range(len(best)):
        old, new = counts[query], n_more[query]
        counts[query] = min(old + new, best.shape[1])
        while new:
            if old and scores[query, old - 1] > more[query, new - 1]:
                old -= 1
                row, score = best[query, old], scores[query, old]
            else:
                new -= 1
                row, score = first + rows[query, new], more[query, new]
            if old + new < best.shape[1]:
                best[query, old + new], scores[query, old + new] = row, score
