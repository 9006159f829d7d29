"""A relay is itself a coordinator without relays, so a search through it is the flat one to compare with."""

from concurrent.futures import ThreadPoolExecutor, wait

import grpc
import numpy as np
import pytest

import hashmesh
from hashmesh_proto.v1 import relay_pb2
from hashmesh_proto.v1.relay_pb2_grpc import RelayServiceStub
from hashmesh_topology.files import read_topology
from tests.support.processes import free_address, frozen, kill, server, wait_until
from tests.support.relay import Relay

GENERATOR = np.random.default_rng(0)
VECTORS, QUERIES = (GENERATOR.integers(0, 3, (n_rows, 4)) for n_rows in (250, 7))  # ties everywhere
SEARCHES = [
    {"queries": QUERIES[0]},
    {"queries": QUERIES, "k": 70, "mode": "exact"},
    {"queries": QUERIES, "k": 1000, "mode": "hamming", "radius": 4},
    {"queries": QUERIES[1], "where": {"row": {"gte": 140}}, "include_metadata": True},
    {"queries": QUERIES, "where": {"row": -1}},
    {"ids": [3], "relevant": [200], "irrelevant": QUERIES[:1]},
]


@pytest.fixture(scope="module")
def cluster():
    with hashmesh.LocalCluster(5, relays=2) as cluster, hashmesh.Client(cluster.address) as client:
        for name, rows in zip(cluster.vertices, np.split(np.arange(250), 5), strict=True):
            client.upsert(VECTORS[rows], rows, rows % 3, [{"row": row} for row in rows], vertex=name)
        client.train("lsh", bits=16)
        yield cluster


def results(address, collection="default", searches=SEARCHES, **options):
    with hashmesh.Client(address, collection) as client:
        return [client.search(**search, **options) for search in searches * 2]  # the second time on lines


@pytest.fixture(scope="module")
def flat(cluster):
    return results(cluster.relays["relay0"])


def logged(cluster, event):
    return cluster.log_file("coordinator").read_text().count(event)


def test_results_are_those_of_a_flat_search(cluster, flat):
    assert results(cluster.address) == flat
    assert len(set(flat[1].vertices[0])) == 5
    assert not logged(cluster, "relay set aside")


def test_a_collection_that_only_some_vertices_have_and_a_model_that_another_coordinator_trained(cluster):
    with hashmesh.Client(cluster.relays["relay1"], "some") as other:
        other.upsert(VECTORS, range(250), vertex="v4")
        assert results(cluster.address, "some", SEARCHES[:1])[0].mode == "exact"
        model = other.train("lsh").model.id
    found = results(cluster.address, "some", SEARCHES[:3])
    assert (found, found[0].model) == (results(other.address, "some", SEARCHES[:3]), model)


def test_queries_go_through_a_relay_that_may_be_the_coordinator_itself(cluster, flat):
    address = free_address()
    tap = Relay(address)
    options = ["--topology", cluster.topology_file, "--listen", address, "--relay", tap.address]
    with server("coordinator", *options):
        assert results(address) == flat
    tap.close()
    assert any(f'{{"row":{flat[3].ids[0][0]}}}'.encode() in record for record in tap.recorded)


def test_a_relay_with_another_topology_is_not_used(cluster, flat, mesh, monkeypatch):
    monkeypatch.setenv("HASHMESH_RELAYS", f"{mesh.address} {cluster.relays['relay1']}")
    with server("coordinator", "--topology", cluster.topology_file) as coordinator:
        assert results(coordinator.address) == flat
    with grpc.insecure_channel(mesh.address) as channel:
        for topology, reason in ((cluster, "other vertices or addresses"), (mesh, "no vertex 'v4'")):
            directory = read_topology(topology.topology_file).directory
            with pytest.raises(grpc.RpcError, match=reason):
                RelayServiceStub(channel).Search(
                    relay_pb2.RelayedSearch(directory=directory, vertices=["v4"])
                )


def test_a_slow_search_is_waited_for_and_costs_no_relay_its_place(cluster, flat):
    assert results(cluster.address) == flat
    before = logged(cluster, "relay set aside")
    with ThreadPoolExecutor() as pool, hashmesh.Client(cluster.address) as client:
        client.search(**SEARCHES[0])
        with frozen(cluster.pids["v1"]):
            found = [pool.submit(client.search, **search) for search in SEARCHES[:2]]
            assert not wait(found, 3).done
        assert [each.result() for each in found] == flat[:2]
    assert logged(cluster, "relay set aside") == before


def test_a_relay_that_is_frozen_or_dead_costs_no_rows_and_is_taken_back(cluster, flat):
    assert results(cluster.address) == flat
    with frozen(cluster.pids["relay1"]), hashmesh.Client(cluster.address, timeout=3.5) as client:
        assert client.search(**SEARCHES[0]) == flat[0]
        assert results(cluster.address) == flat
    wait_until(lambda: logged(cluster, "relay back") == logged(cluster, "relay set aside") > 0, "it is back")
    kill(cluster, "relay1")
    assert results(cluster.address) == flat


def test_a_frozen_vertex_is_missing_and_the_rest_of_its_share_is_not(cluster):
    with frozen(cluster.pids["v1"]), hashmesh.Client(cluster.address, timeout=3) as client:
        found = client.search(QUERIES[0], 250, allow_partial=True)
    assert (found.missing, len(found.ids[0])) == (["v1"], 200)


def test_a_dead_vertex_is_named_as_without_relays_and_searched_once_it_is_back(cluster, flat):
    kill(cluster, "v1")
    found = results(cluster.address, allow_partial=True, searches=SEARCHES[:5])
    assert found == results(cluster.relays["relay0"], allow_partial=True, searches=SEARCHES[:5])
    assert found[0].missing == ["v1"]
    with pytest.raises(hashmesh.UnavailableError, match=r"^vertex v1: "):
        hashmesh.Client(cluster.address, timeout=0.5).search(QUERIES)
    cluster.restart("v1")
    assert results(cluster.address) == flat
