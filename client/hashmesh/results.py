"""What calls return."""

from dataclasses import dataclass, field
from typing import Any

from hashmesh_core.arrays import Array
from hashmesh_core.hits import Hits
from hashmesh_core.labels import LabelSet
from hashmesh_core.quality import Quality
from hashmesh_store.items import Scalar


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


@dataclass(frozen=True)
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
