import numpy as np
import pytest

import hashmesh
from tests.support.data import blobs


def test_an_item_comes_back_as_it_went_in(client):
    metadata = {"big": 2**53 + 1, "text": "é'\"\n", "flag": True, "none": None, "half": 0.5}
    assert client.upsert([[1.5, 2]], ids=[7], labels=[["b", 3]], metadata=[metadata], vertex="v1") == ["7"]
    (item,) = client.get(["007", "7"])
    assert (item.id, item.vertex, item.vector.tolist()) == ("7", "v1", [1.5, 2])
    assert (item.labels, item.metadata) == (["3", "b"], metadata)


def test_an_upsert_replaces_an_id_wherever_it_is_and_the_last_wins(client):
    client.upsert(np.zeros((30, 2)), ids=range(30), labels=["old"] * 30, vertex="v2")
    client.upsert(np.arange(120).reshape(60, 2), ids=[*range(30), *range(30)])
    items = client.get(range(30))
    assert client.count() == 30
    assert [(item.vertex, item.vector[0], item.labels) for item in items] == [
        ("v2", 60 + 2 * n, []) for n in range(30)
    ]


def test_new_ids_spread_over_the_vertices_and_rows_without_ids_load_once(client):
    vectors = blobs(900)[0]
    assert client.upsert(vectors) == client.upsert(vectors)
    assert all(240 < client.count(vertex=name) < 360 for name in ("v0", "v1", "v2"))
    client.upsert(vectors[:5] + 1)
    assert client.count() == 905


def test_an_id_at_two_sites_needs_its_vertex(client):
    for number, name in enumerate(("v0", "v2")):
        client.upsert([[number]], ids=["twin"], vertex=name)
    for call in (
        client.get,
        client.delete,
        lambda ids: client.upsert([[5]], ids),
        lambda ids: client.search(ids=ids),
    ):
        with pytest.raises(hashmesh.ConflictError, match=r"'twin' is used at several vertices \(v0, v2\)"):
            call(["twin"])
    assert client.search(ids="twin", vertex="v2").vertices == [["v2", "v0"]]
    assert client.delete("twin", vertex="v0") == 1
    assert client.get("twin")[0].vertex == "v2"


def test_update_changes_labels_or_metadata_alone(client):
    client.upsert([[1], [2]], ids=["a", "b"], labels=["x", "y"], metadata=[{"n": 1}, {"n": 2}])
    assert client.update(["a"], labels=["z"]) == client.update(["b"], metadata=[{}]) == 1
    with pytest.raises(hashmesh.NotFoundError, match="'nobody'"):
        client.update(["a", "nobody"], labels=["lost", "lost"])
    found = [(item.vector.tolist(), item.labels, item.metadata) for item in client.get(["a", "b"])]
    assert found == [([1], ["z"], {"n": 1}), ([2], ["y"], {})]
    assert (client.count({"label": "z"}), client.count({"label": "x"}), client.count({"n": 2})) == (1, 0, 0)
    assert (client.delete(["a", "a", "nobody"]), client.count()) == (1, 1)


def test_a_call_larger_than_a_message_is_split_and_checked_whole(client):
    vectors = np.ones((2100, 8192), np.float32)
    client.upsert(vectors[:1], ids=["first"], metric="cosine")
    vectors[-1] = 0
    with pytest.raises(hashmesh.InvalidInputError, match="row 2099 is all zeros"):
        client.upsert(vectors)
    assert client.count() == 1
    ids = client.upsert(vectors[:-1])
    assert len(client.get(ids)) == 2099
    client.drop()


def test_a_dropped_collection_takes_its_model_with_it(client, mesh):
    client.upsert(blobs()[0])
    client.train("lsh")
    assert client.search(np.zeros(12)).mode == "nearest"
    assert client.collection in [collection.name for collection in client.collections()]
    client.drop()
    assert client.collection not in [collection.name for collection in client.collections()]
    for call in (client.count, client.drop, lambda: client.search(np.zeros(12)), lambda: client.get("a")):
        with pytest.raises(hashmesh.NotFoundError, match=client.collection):
            call()
    client.upsert([[1, 2]], ids=["a"], metric="cosine")
    found = client.search([1, 2])
    assert (found.ids, found.mode, found.model) == ([["a"]], "exact", None)


def test_sites_whose_schemas_conflict_are_named(client, mesh):
    for name, vector in (("v0", [1, 2]), ("v1", [1, 2, 3])):
        hashmesh.Client(mesh.vertices[name], client.collection).upsert([vector])
    for call in (client.train, lambda: client.search([1, 2]), lambda: client.upsert([[1, 2]])):
        with pytest.raises(hashmesh.ConflictError, match="v0: 2 dimensions, l2; v1: 3 dimensions, l2"):
            call()
    assert "disagree" in client.status().collections[client.collection].problem
    client.drop()
