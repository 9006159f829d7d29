"""Scores one collection's searches against its exact search. It only ever reads."""

import math
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hashmesh.client import Client
from hashmesh.evaluation.holdout import Queries
from hashmesh.fields import Where
from hashmesh.results import SearchResult
from hashmesh_core import limits, metrics
from hashmesh_core.arrays import Array
from hashmesh_core.labels import LabelSet

_WARM_UP, _SINGLE_QUERIES = 32, 15
_FEWEST_LOOKUPS, _LOOKUP_HITS, _CURVE_HITS = 200, 2_000_000, 200_000
_SHORT_SECONDS = 0.3  # one timing of less is too noisy
_RADIUS = 2


@dataclass(frozen=True)
class Score:
    """One mode's figures. Those that need labels are None without, and those of a radius in other modes."""

    mode: str
    map: float | None
    precision: float | None
    recall: float
    ndcg: float
    queries_a_second: float
    ms_a_query: float
    each_query: Array = field(repr=False, compare=False)  # the average precisions
    precision_within_2: float | None = None
    precision_by_radius: list[float] | None = None
    recall_by_radius: list[float] | None = None


class Judge:
    """With `true_labels`, ids are row numbers, and a hit is judged by its row there, whatever is stored."""

    def __init__(
        self, client: Client, queries: Queries, k: int, true_labels: Sequence[LabelSet] | None = None
    ) -> None:
        self._client, self._queries, self._k, self._true_labels = client, queries, k, true_labels
        self.truth, *speed = self._timed("exact")
        self._nearest = _items(self.truth)
        any_labels = any(any(hits) for hits in self._labels(self.truth))
        self._labelled = [place for place, names in enumerate(queries.labels) if names and any_labels]
        self.exact = self._scored(self.truth, *speed)

    def score(self, mode: str | None) -> Score:
        return self._scored(*self._timed(mode))

    def exact_at_its_best(self) -> Score:
        """Timed again if that is quick, so that nothing seems faster only because exact search ran first."""
        first = self.exact
        if len(self._nearest) / first.queries_a_second > 10 * _SHORT_SECONDS:
            return first
        _, speed, alone = self._timed("exact")
        return replace(
            first,
            queries_a_second=max(speed, first.queries_a_second),
            ms_a_query=min(alone, first.ms_a_query),
        )

    def precision_within_2(self) -> float:
        """Of the rows within Hamming radius 2, or of the nearest 10,000 of them."""
        k = min(self._n_rows, limits.K)
        asked = self._some(max(_FEWEST_LOOKUPS, _LOOKUP_HITS // k))
        found = self._client.search(self._queries.vectors[asked], k, "hamming", radius=_RADIUS)
        wanted, hits, _ = self._judged(asked, found, [self._nearest[place] for place in asked])
        return metrics.precision(wanted, hits)

    def by_radius(self, sample: Where) -> tuple[list[float], list[float]] | None:
        """Precision and recall among the rows of `sample`; None if one search cannot return them all."""
        n_rows = self._client.count(sample)
        if n_rows > limits.K:
            return None
        asked = self._some(max(_FEWEST_LOOKUPS // 2, _CURVE_HITS // n_rows))
        vectors = self._queries.vectors[asked]
        found = self._client.search(vectors, n_rows, "hamming", sample)
        nearest = [] if self._labelled else _items(self._client.search(vectors, self._k, "exact", sample))
        largest = math.ceil(max(scores[-1] for scores in found.scores))
        precision, recall = metrics.precision_recall_by_radius(*self._judged(asked, found, nearest), largest)
        return precision.tolist(), recall.tolist()

    def overlap(self, other: "Judge") -> float:
        """The share of the nearest rows that another collection of the same rows also finds nearest."""
        return metrics.recall(self.truth.ids, other.truth.ids)

    @cached_property
    def _n_rows(self) -> int:
        return self._client.count()

    def _some(self, most: int) -> list[int]:
        """Evenly spaced, since a file of queries may be sorted by class."""
        places = self._labelled or range(len(self._queries.labels))
        return list(places[:: -(-len(places) // most)])

    def _timed(self, mode: str | None) -> tuple[SearchResult, float, float]:
        """The hits, the queries a second of one batch, and the median milliseconds of a query alone."""

        def search(vectors: Array) -> tuple[SearchResult, float]:
            started = time.perf_counter()
            return self._client.search(vectors, self._k, mode), time.perf_counter() - started

        vectors = self._queries.vectors
        search(vectors[:_WARM_UP])  # a vertex builds its tables on first use
        alone = [search(vector)[1] for vector in vectors[:_SINGLE_QUERIES]]
        found, seconds = search(vectors)
        if seconds < _SHORT_SECONDS:
            seconds = float(np.median([seconds, search(vectors)[1], search(vectors)[1]]))
        return found, len(vectors) / seconds, 1000 * float(np.median(alone))

    def _labels(self, found: SearchResult) -> list[list[LabelSet]]:
        if self._true_labels is None:
            return found.labels
        return [[self._true_labels[int(item)] for item in ids] for ids in found.ids]

    def _judged(
        self, asked: list[int], found: SearchResult, nearest: list[list[Hashable]]
    ) -> tuple[list[Any], list[list[Any]], list[list[float]]]:
        """The labels of the queries, those of their hits, and the hits' scores.

        A hit without labels is neither right nor wrong, and is left out. If nothing has labels, each
        row is a label of its own, and a query has those of its `nearest` rows.
        """
        if not self._labelled:
            return nearest, [[(item,) for item in items] for items in _items(found)], found.scores
        labels = self._labels(found)
        return (
            [self._queries.labels[place] for place in asked],
            [[names for names in hits if names] for hits in labels],
            [
                [score for score, names in zip(scores, hits, strict=True) if names]
                for scores, hits in zip(found.scores, labels, strict=True)
            ],
        )

    def _scored(self, found: SearchResult, queries_a_second: float, ms_a_query: float) -> Score:
        mean_ap, precision, each_query = None, None, np.empty(0)
        if self._labelled:
            wanted, hits, _ = self._judged(list(range(len(found.ids))), found, [])
            wanted, hits = ([part[place] for place in self._labelled] for part in (wanted, hits))
            each_query = metrics.average_precisions(wanted, hits)
            mean_ap, precision = float(each_query.mean()), metrics.precision(wanted, hits)
        items = _items(found)
        recall, ndcg = metrics.recall(self._nearest, items), metrics.ndcg(self._nearest, items)
        return Score(found.mode, mean_ap, precision, recall, ndcg, queries_a_second, ms_a_query, each_query)


def _items(found: SearchResult) -> list[list[Hashable]]:
    """Two sites may use the same id."""
    return [list(zip(*pair, strict=True)) for pair in zip(found.vertices, found.ids, strict=True)]
