"""What calls return."""

from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.errors import Error
from hashmesh_core.hits import Hits
from hashmesh_core.labels import LabelSet
from hashmesh_core.quality import Quality
from hashmesh_store.items import Scalar

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class SearchResult:
    """A mesh's hits. Each list is indexed [query][rank], best first, and lower scores are better."""

    ids: list[list[str]]
    scores: list[list[float]]
    vertices: list[list[str]]
    labels: list[list[LabelSet]]
    metadata: list[list[dict[str, Scalar]]] | None  # only with `include_metadata`
    missing: list[str]
    mode: str
    model: str | None

    def to_frame(self) -> "pandas.DataFrame":
        """One row a hit: query, rank, id, score, vertex, labels and, if asked for, metadata."""
        columns = {"id": self.ids, "score": self.scores, "vertex": self.vertices, "labels": self.labels}
        return _frame(columns if self.metadata is None else columns | {"metadata": self.metadata})


@dataclass(frozen=True)
class Stored:
    """A stored item as an example in a search. `vertex` is needed only where several use the id."""

    id: str | int
    vertex: str | None = None


def _frame(columns: dict[str, Any]) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError as error:
        raise Error("to_frame needs pandas: pip install pandas") from error
    counts = np.array([len(hits) for hits in columns["id"]], np.int64)
    query = np.repeat(np.arange(len(counts)), counts)
    rank = np.arange(len(query)) - (np.cumsum(counts) - counts)[query]
    flat = {name: list(chain.from_iterable(lines)) for name, lines in columns.items()}
    return pandas.DataFrame({"query": query, "rank": rank, **flat})


@dataclass  # a frozen one takes twice as long to make
class Neighbours:
    """An index's hits as (queries, hits) arrays, best first. With a radius, a list of one array a query."""

    ids: Any
    scores: Any

    @classmethod
    def of(cls, hits: Hits, radius: float | None) -> "Neighbours":
        if radius is None:
            return cls(hits.rows, hits.scores)
        lines = list(zip(hits.rows, hits.scores, hits.counts, strict=True))
        return cls([rows[:count] for rows, _, count in lines], [scores[:count] for _, scores, count in lines])

    def to_frame(self) -> "pandas.DataFrame":
        """One row a hit: query, rank, id and score."""
        return _frame({"id": self.ids, "score": self.scores})


@dataclass(frozen=True)
class Item:
    """`vector` and `metadata` are None where a private vertex has not released them."""

    id: str
    vertex: str
    vector: Array | None
    labels: list[str]
    metadata: dict[str, Scalar] | None


@dataclass(frozen=True)
class ModelInfo:
    id: str
    method: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """One vertex has finished one step of training."""

    vertex: str
    iteration: int
    step: str
    objective: float | None
    residual: float | None
    rounds: int
    bytes_sent: int
    note: str


@dataclass(frozen=True)
class Training:
    model: ModelInfo
    rows: int
    seconds: float
    quality: list[Quality]
    notes: list[str]
    iterations: int
    bytes_sent: int = 0
    missing: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Collection:
    name: str
    dimension: int
    metric: str
    rows: int
    changes_since_training: int
    model: ModelInfo | None
    previous_model: ModelInfo | None
    problem: str
    extractor: str = ""
    scale: tuple[float, ...] = ()
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class ShardStatus:
    rows: int
    changes_since_training: int
    model: str | None
    job: str | None


@dataclass(frozen=True)
class VertexStatus:
    name: str
    address: str
    healthy: bool
    problem: str
    shared: bool
    topology_revision: int
    collections: dict[str, ShardStatus]


@dataclass(frozen=True)
class Status:
    vertices: dict[str, VertexStatus]
    collections: dict[str, Collection]
    problem: str
    edges: list[tuple[str, str]] = field(default_factory=list)
