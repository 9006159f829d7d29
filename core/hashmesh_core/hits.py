"""What a search is asked, what it finds, and how the findings of several shards merge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from hashmesh_core import limits
from hashmesh_core.arrays import Array
from hashmesh_core.errors import InvalidInputError, shown

MODES = ("semantic", "nearest", "hamming", "exact")


@dataclass(frozen=True)
class SearchOptions:
    k: int = 10
    mode: str | None = None
    radius: float | None = None
    recall: float = 0.95

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", limits.count_up_to(self.k, limits.K, "k"))
        if self.mode is not None and self.mode not in MODES:
            raise InvalidInputError(f"unknown mode {shown(self.mode)}; choose from {', '.join(MODES)}")
        if self.radius is not None and not (isinstance(self.radius, Real) and self.radius >= 0):
            raise InvalidInputError(f"radius must be a number of at least 0, not {shown(self.radius)}")
        if not (isinstance(self.recall, (float, Real)) and 0 < self.recall <= 1):
            raise InvalidInputError(f"recall must be above 0 and at most 1, not {shown(self.recall)}")


@dataclass(slots=True)
class Hits:
    """Query `q` found `rows[q, :counts[q]]`, best first. The rest of each line is padding."""

    rows: Array
    scores: Array
    counts: Array

    @classmethod
    def empty(cls, n_queries: int, k: int) -> "Hits":
        scores = np.empty((n_queries, k))
        scores.fill(np.inf)  # `np.full` takes longer than all the rest
        return cls(np.zeros(scores.shape, np.int64), scores, np.zeros(n_queries, np.int64))

    @classmethod
    def stacked(cls, parts: Sequence["Hits"]) -> "Hits":
        """The hits of consecutive batches of queries."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.counts for part in parts]),
        )

    @classmethod
    def best_of(cls, rows: Array, scores: Array, k: int) -> "Hits":
        """From a line for each query, in any order. A row that comes again counts with its best score."""
        lines = np.arange(len(rows))[:, None]
        by_row = lines, np.lexsort((scores, rows))
        rows, scores = rows[by_row], scores[by_row]
        again = rows[:, 1:] == rows[:, :-1]
        scores[:, 1:][again] = np.inf
        best, hits = (lines, scores.argsort(kind="stable")[:, :k]), cls.empty(len(rows), k)
        hits.rows[:, : rows.shape[1]], hits.scores[:, : rows.shape[1]] = rows[best], scores[best]
        hits.counts[:] = np.minimum(rows.shape[1] - again.sum(axis=1), k)
        return hits

    def found(self) -> Array:
        """Which places hold a hit."""
        return np.arange(self.rows.shape[1]) < self.counts[:, None]

    def within(self, radius: float | None) -> "Hits":
        if radius is None:
            return self
        return Hits(self.rows, self.scores, ((self.scores <= radius) & self.found()).sum(axis=1))


Find = Callable[[Array], Hits]  # a search that lacks only its queries


def merge(counts: Sequence[Array], scores: Sequence[Array], k: int) -> tuple[Array, Array]:
    """The best `k` of each query over shards that each give counts and flat scores, best first.

    Returns the merged counts and the winners' places among all the scores laid end to end.
    Ties keep the order of the shards, then the order within a shard.
    """
    sizes, flat = np.stack(counts), np.concatenate([*scores, [np.nan]])  # NaN pads, and sorts last
    starts, ranks = np.cumsum(sizes).reshape(sizes.shape) - sizes, np.arange(sizes.max(initial=0))
    places = np.where(ranks < sizes.T[:, :, None], starts.T[:, :, None] + ranks, -1)
    places = places.reshape(sizes.shape[1], len(sizes) * len(ranks))
    best = np.take_along_axis(places, flat[places].argsort(axis=1, kind="stable")[:, :k], axis=1)
    return np.minimum(sizes.sum(axis=0), k), best[best >= 0]
