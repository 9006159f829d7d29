import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hashmesh_proto.v1 import data_pb2
from hashmesh_services.wire.hits import Found, merged
from hashmesh_store.texts import pack


def hits_of(vertex, scores):
    """`scores` has a list a query. The vertex "a" is private, and tells no metadata."""
    ids = [f"{vertex}{rank}" for some in scores for rank in range(len(some))]
    return data_pb2.PackedHits(
        counts=np.array([len(some) for some in scores], "<i8").tobytes(),
        scores=np.array([score for some in scores for score in sorted(some)], "<f8").tobytes(),
        ids=pack(ids),
        labels=pack([f'["{one}"]' for one in ids]),
        metadata=b"" if vertex == "a" else pack([f'{{"id": "{one}"}}' for one in ids]),
        vertices=[vertex],
    )


@given(st.data(), st.integers(1, 3), st.integers(1, 6))
def test_merging_in_two_levels_ranks_by_score_then_vertex_however_they_are_grouped(data, n_queries, k):
    a_vertex = st.lists(st.lists(st.integers(0, 2), max_size=k), min_size=n_queries, max_size=n_queries)
    scores, groups = {vertex: data.draw(a_vertex) for vertex in "abcde"}, {}
    for vertex, own in scores.items():
        groups.setdefault(data.draw(st.integers(0, 4)), []).append(hits_of(vertex, own))
    found = Found(merged([merged(parts, k) for parts in groups.values()], k))
    for query, got in enumerate(
        found.by_query(list(zip(found.scores, found.vertices, found.ids, strict=True)))
    ):
        every = [
            (score, vertex, f"{vertex}{rank}")
            for vertex, own in scores.items()
            for rank, score in enumerate(sorted(own[query]))
        ]
        assert got == sorted(every)[:k]
    assert found.labels == [(one,) for one in found.ids]
    assert (found.metadata or [{}] * len(found.ids)) == [
        {} if "a" in one else {"id": one} for one in found.ids
    ]
