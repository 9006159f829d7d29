"""Hits. They travel and merge as `PackedHits`, so that only the winners are ever decoded."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.hits import merge
from hashmesh_core.labels import LabelSet
from hashmesh_proto.v1 import data_pb2
from hashmesh_services.wire.arrays import array_to_proto, struct_to_proto
from hashmesh_services.wire.items import items_to_proto
from hashmesh_store.items import Items, metadata_from_texts
from hashmesh_store.pages import labels_from
from hashmesh_store.texts import END, picked, pieces, ranges, unpack

Value = TypeVar("Value")


def merged(parts: Sequence[data_pb2.PackedHits], k: int) -> data_pb2.PackedHits:
    """The best hits of several parts, each a vertex's or merged itself. Ties go by the vertices' names."""
    if len(parts) == 1:
        return parts[0]
    scores, holders = np.frombuffer(b"".join([part.scores for part in parts]), "<f8"), _holders(parts)
    vertices = sorted(names := [name for part in parts for name in part.vertices[:]])
    if names != vertices:
        holders = np.argsort(sorted(range(len(names)), key=names.__getitem__))[holders]
        counts, winners = _interleaved(parts, scores, holders, k)
    elif len(parts[0].counts) == 8:  # one query
        winners = scores.argsort(kind="stable")[:k]
        counts = len(winners).to_bytes(8, "little")
    else:
        totals, winners = merge([np.frombuffer(part.counts, "<i8") for part in parts], [scores], k)
        counts = totals.tobytes()

    def of_winners(packed: list[bytes]) -> bytes:
        return picked(b"".join(packed), winners)

    # A private vertex sends no metadata.
    told = any(part.metadata for part in parts)
    return data_pb2.PackedHits(
        counts=counts,
        scores=scores[winners].tobytes(),
        ids=of_winners([part.ids for part in parts]),
        labels=of_winners([part.labels for part in parts]),
        metadata=of_winners([part.metadata or END * (len(part.scores) // 8) for part in parts])
        if told
        else b"",
        vertices=vertices,
        vertex_index=holders[winners].tobytes(),
    )


def _holders(parts: Sequence[data_pb2.PackedHits]) -> Array:
    """Each hit's vertex, as a place among the parts' vertices laid end to end."""
    runs, first = [], 0
    for part in parts:
        if own := part.vertex_index:
            runs.append((np.frombuffer(own, "<i8") + first).tobytes())
        else:
            runs.append(first.to_bytes(8, "little") * (len(part.scores) // 8))
        first += len(part.vertices)
    return np.frombuffer(b"".join(runs), "<i8")


def _interleaved(
    parts: Sequence[data_pb2.PackedHits], scores: Array, holders: Array, k: int
) -> tuple[bytes, Array]:
    """The counts and the winners, where the order of the parts is not that of their vertices."""
    sizes = np.stack([np.frombuffer(part.counts, "<i8") for part in parts])
    queries = np.tile(np.arange(sizes.shape[1]), len(parts)).repeat(sizes.ravel())
    totals = sizes.sum(axis=0)
    counts = np.minimum(totals, k)
    return counts.tobytes(), np.lexsort((holders, scores, queries))[ranges(totals.cumsum() - totals, counts)]


@lru_cache(4096)
def _label_set(text: bytes) -> LabelSet:
    return tuple(json.loads(text))


class Found:
    """Decoded hits. Each list has one value a hit."""

    def __init__(self, hits: data_pb2.PackedHits) -> None:
        self.ids = unpack(hits.ids)
        self.scores = list(memoryview(hits.scores).cast("d"))
        self.labels = list(map(_label_set, pieces(hits.labels)))
        self.metadata = metadata_from_texts(unpack(metadata)) if (metadata := hits.metadata) else []
        names, places = hits.vertices[:], memoryview(hits.vertex_index).cast("q")
        self.vertices = [names[place] for place in places] if places else names * len(self.ids)
        self._bounds = list(pairwise(accumulate(memoryview(hits.counts).cast("q"), initial=0)))

    def by_query(self, values: list[Value]) -> list[list[Value]]:
        return [values[start:end] for start, end in self._bounds]


def response_to_proto(
    request: data_pb2.SearchRequest,
    hits: data_pb2.PackedHits,
    mode: str,
    model: str,
    missing: Sequence[str] = (),
) -> data_pb2.SearchResponse:
    """In the form that the request asks for."""
    if request.packed:
        return data_pb2.SearchResponse(packed=hits, mode=mode, model=model, missing=missing)
    if request.columns:
        return data_pb2.SearchResponse(columns=_columns(hits), mode=mode, model=model, missing=missing)
    found = Found(hits)
    metadata = [struct_to_proto(flat) if flat else None for flat in found.metadata] or [None] * len(found.ids)
    each = [
        data_pb2.Hit(id=item_id, vertex=vertex, score=score, labels=labels, metadata=struct)
        for item_id, vertex, score, labels, struct in zip(
            found.ids, found.vertices, found.scores, found.labels, metadata, strict=True
        )
    ]
    results = [data_pb2.Result(hits=some) for some in found.by_query(each)]
    return data_pb2.SearchResponse(results=results, mode=mode, model=model, missing=missing)


def _columns(hits: data_pb2.PackedHits) -> data_pb2.HitColumns:
    items = Items(unpack(hits.ids), None, labels_from(hits.labels), unpack(hits.metadata) or None)
    holders = np.frombuffer(hits.vertex_index or bytes(8 * len(items)), "<i8")
    return data_pb2.HitColumns(
        counts=array_to_proto(np.frombuffer(hits.counts, "<i8")),
        scores=array_to_proto(np.frombuffer(hits.scores, "<f8")),
        items=items_to_proto(items),
        vertices=hits.vertices,
        vertex_index=array_to_proto(holders.astype(np.int32)),
    )
