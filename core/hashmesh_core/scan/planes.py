"""A growing table of packed codes, laid out for the Hamming scan."""

import threading
from collections.abc import Iterator

import numpy as np

from hashmesh_core.arrays import Array, aligned, spans
from hashmesh_core.hits import Hits
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan import hamming
from hashmesh_core.scan.lanes import WORDS
from hashmesh_core.scan.tallies import OVERFLOWED

_ROWS_AT_ONCE = 1 << 14
_QUERIES_AT_ONCE = 128
_ROWS_A_HIT = 2000
_CANDIDATES_AT_ONCE = 1 << 20


def _at_once(k: int, allowed: RowSet) -> int:
    """Many queries share the reading of the planes, but only a few start with a good bound."""
    return (
        hamming.FEW_QUERIES
        if k >= hamming.BOUND_FROM and allowed.n_rows < _ROWS_A_HIT * k
        else _QUERIES_AT_ONCE
    )


class PlaneTable:
    """Searches may run while rows are appended: each looks only at the rows of its `RowSet`."""

    def __init__(self, code_bytes: int) -> None:
        bits = 8 * code_bytes
        self._planes: Array = np.zeros((bits + 1 + hamming.counter_planes(bits), 0), np.int64)
        self._lock = threading.RLock()
        self.n_rows = 0

    def _grow(self, n_rows: int) -> None:
        """Planes start on a cache line and span an odd number of them, so they share no cache set."""
        shape = (len(self._planes), (-(-n_rows // hamming.LANE_ROWS) | 1) * WORDS)
        (grown,) = aligned((shape, np.int64))
        used = self._planes.shape[1]
        grown[:, :used], grown[:, used:] = self._planes, 0
        self._planes = grown

    def append(self, codes: Array) -> None:
        with self._lock:
            if self.n_rows + len(codes) > 64 * self._planes.shape[1]:
                # By little, since spare room lies between the planes and so is resident.
                self._grow(max(self.n_rows + len(codes), self.n_rows * 9 // 8))
            for span in spans(len(codes), _ROWS_AT_ONCE):
                hamming.write_planes(
                    np.ascontiguousarray(codes[span]), self.n_rows + span.start, self._planes
                )
            self.n_rows += len(codes)

    def follow(self, codes: Array) -> "PlaneTable":
        """Take the rows of an append-only array that the table does not have yet."""
        with self._lock:
            if len(codes) > self.n_rows:
                self.append(codes[self.n_rows :])
        return self

    def nearest(self, queries: Array, k: int, allowed: RowSet) -> Hits:
        """The nearest `k` rows; among ties, the earliest."""
        k = min(k, allowed.count)
        hits = Hits.empty(len(queries), k)
        for span in spans(len(queries) if k else 0, _at_once(k, allowed)):
            part = self._scan(queries[span], k, allowed, False, 4 * k)
            hits.rows[span], hits.scores[span] = part.rows[:, :k], part.scores[:, :k]
            hits.counts[span] = part.counts
        return hits

    def shortlists(self, queries: Array, size: int, allowed: RowSet) -> Iterator[tuple[slice, Hits]]:
        """The nearest `size` rows and every row tied with the last, for some queries at a time."""
        capacity = 4 * size + 1024
        for span in spans(len(queries), min(_at_once(size, allowed), _CANDIDATES_AT_ONCE // capacity)):
            part = self._scan(queries[span], size, allowed, True, capacity)
            crowded = [at for at, count in enumerate(part.counts.tolist()) if count == OVERFLOWED]
            for at in crowded:
                part.counts[at] = 0
            yield span, part
            for at in crowded:
                alone = slice(span.start + at, span.start + at + 1)
                yield alone, self._scan(queries[alone], size, allowed, True, allowed.count)

    def _scan(self, queries: Array, k: int, allowed: RowSet, ties: bool, capacity: int) -> Hits:
        shape = (len(queries), capacity)
        hits = Hits(np.empty(shape, np.int64), np.empty(shape, np.int32), np.zeros(len(queries), np.int64))
        queries = np.ascontiguousarray(queries)
        hamming.scan(
            self._planes, allowed.n_rows, allowed.words, queries, k, ties, hits.rows, hits.scores, hits.counts
        )
        return hits
