"""Brute-force search, and the final ranking of shortlists."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hashmesh_core.arrays import Array, spans
from hashmesh_core.hits import Hits, SearchOptions
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan import brute, distances, heaps, scoring
from hashmesh_core.vectors import Schema

_NO_PENALTIES = np.empty((0, 0))
NO_WEIGHTS = np.empty(0)
MATRIX_PRODUCT_FROM = 8  # queries; for fewer, centring the rows costs more than the product saves
MATRIX_PRODUCT_GAIN = 6  # in speed
_ROWS_AT_ONCE = 1024
_QUERIES_AT_ONCE = 1024
_FLOORS_AT_ONCE = 1 << 19


@dataclass(slots=True)
class Rows:
    """A shard's vectors as one search sees them."""

    schema: Schema
    vectors: Array
    allowed: RowSet
    recall: float = SearchOptions.recall  # the share of the true hits that the caller wants
    radius: float | None = None  # hits beyond it will be dropped

    @property
    def cosine(self) -> bool:
        return self.schema.metric == "cosine"

    def within(self, span: range) -> "Rows":
        return replace(self, vectors=self.vectors[span.start : span.stop], allowed=self.allowed.within(span))

    def distances(self, queries: Array, rows: Array) -> Array:
        """The metric between each query and each of `rows`."""
        if self.schema.metric == "hamming":
            counts = [np.bitwise_count(self.vectors[rows] ^ query).sum(axis=1) for query in queries]
            return np.array(counts, np.float64)
        scores = np.empty((len(queries), len(rows)))
        brute.score_all(self.vectors, self.cosine, self.schema.weights, self._widened(queries), rows, scores)
        return scores

    def exact(self, queries: Array, k: int) -> Hits:
        """The nearest `k` allowed rows by the metric."""
        rows, fixed = self.allowed.rows, (self.vectors, self.cosine, self.schema.weights)
        queries, best = np.ascontiguousarray(queries, np.float32), self._room(len(queries), k)
        if len(queries) < MATRIX_PRODUCT_FROM or not len(rows):
            brute.find_best(*fixed, queries, rows, best.rows, best.scores)
            return best
        best.rows[:], best.scores[:] = 0, np.inf
        for some in spans(len(queries), _QUERIES_AT_ONCE):
            wide = self._widened(queries[some])
            for span, floors in self._floors(queries[some]):
                brute.offer_promising(*fixed, wide, rows[span], floors, best.rows[some], best.scores[some])
        heaps.sort_best(best.rows, best.scores)
        return self.in_metric(best)

    def _room(self, n_queries: int, k: int) -> Hits:
        shape = n_queries, min(k, self.allowed.count)
        return Hits(np.empty(shape, np.int64), np.empty(shape), np.array(shape[1:] * n_queries, np.int64))

    def rescored(
        self,
        queries: Array,
        k: int,
        shortlists: Iterable[tuple[slice, Hits, Array | None]],
        weights: Array = NO_WEIGHTS,
    ) -> Hits:
        """The best `k` of each shortlist by squared distance plus the penalties given.

        A query's last shortlist counts. `weights` are none, one for all columns, or one for each.
        """
        queries, best = np.ascontiguousarray(queries, np.float32), self._room(len(queries), k)
        if self.schema.scale:
            weights = self.schema.weights * (weights if len(weights) else 1)
        for span, shortlist, penalties in shortlists:
            scoring.rank_shortlists(
                *(self.vectors, self.cosine, weights, queries[span], shortlist.rows, shortlist.counts),
                *(_NO_PENALTIES if penalties is None else penalties, best.rows[span], best.scores[span]),
            )
        return best

    def joined(self, parts: Sequence[tuple[int, Hits]], k: int) -> Hits:
        """The best `k` over consecutive ranges of the rows, each given with its first row."""
        best = Hits.empty(len(parts[0][1].rows), min(k, self.allowed.count))
        for first, part in parts:
            heaps.merge_into(best.rows, best.scores, best.counts, first, part.rows, part.scores, part.counts)
        return best

    def in_metric(self, hits: Hits) -> Hits:
        """From squared distances to the metric, in place."""
        heaps.all_to_metric(hits.scores, self.cosine)
        return hits

    def _widened(self, queries: Array) -> Array:
        return distances.widened(np.ascontiguousarray(queries, np.float32), self.cosine)

    def _floors(self, queries: Array) -> Iterator[tuple[slice, Array]]:
        """Lower bounds of all squared distances, from a float32 product and its worst rounding."""
        rows, width, cosine = self.allowed.rows, self.schema.dimension, self.cosine
        margin = 1 - (2 * width + 32) * 2.0**-23
        multipliers = self.schema.multipliers if self.schema.scale else np.ones(width)
        middle = np.median(distances.widened(queries[:: -(-len(queries) // 9)].copy(), cosine), axis=0)

        def side(vectors: Array, rows: Array, own: int) -> Array:
            points = distances.centred(vectors, rows, cosine, middle, multipliers, 2)
            points[:, own], points[:, -3 - own] = margin * points[:, own] - 1e-37, 1
            return points

        with np.errstate(all="ignore"):  # a bound that overflows rules nothing out
            left = side(queries, np.arange(len(queries)), -1)
            left[:, :width] *= -2
        size = min(_ROWS_AT_ONCE, max(128, _FLOORS_AT_ONCE // len(queries)))
        room = np.empty(len(queries) * size + brute.FLOORS_AT_ONCE, np.float32)
        for span in spans(len(rows), size):
            with np.errstate(all="ignore"):
                right = side(self.vectors, rows[span], -2).T
                np.matmul(left, right, out=room[: len(left) * right.shape[1]].reshape(len(left), -1))
            yield span, room
