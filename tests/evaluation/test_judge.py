import numpy as np
import pytest

import hashmesh
from hashmesh.evaluation import sweep
from hashmesh.evaluation.bench import SAMPLE, Bench, rewire
from hashmesh.evaluation.holdout import Queries, hold_out
from hashmesh.evaluation.judge import Judge
from hashmesh.evaluation.variants import Variant
from hashmesh_store.archive import read_model
from hashmesh_store.items import as_labels
from tests.support.data import blobs, distances


def test_exact_search_on_a_line_worked_by_hand(client):
    client.upsert([[0], [1], [2], [3], [4]], labels=["a", "b", None, "a", "b"])
    queries = Queries(np.array([[-1], [5], [2]]), [("a",), ("a",), ()])
    exact = Judge(client, queries, 4).exact
    # Without the unlabelled row and query, the hits are a b a and b a b.
    assert (exact.map, exact.precision) == pytest.approx((((1 + 2 / 3) / 2 + 1 / 2) / 2, (2 / 3 + 1 / 3) / 2))
    assert (exact.recall, exact.ndcg) == pytest.approx((1, 1))


@pytest.mark.parametrize("labelled", [True, False])
def test_figures_by_radius_agree_with_numpy(mesh, tmp_path, labelled):
    vectors, classes = blobs(200)
    data = hold_out(vectors, as_labels(classes) if labelled else None, 20)
    with Bench.loaded(mesh, data) as bench:
        bench.train(Variant.parse("lsh"), 12, 0)
        bench.client.export_model(tmp_path / "model")
        judge = Judge(bench.client, data.queries, 10)
        within_2, (precision, recall) = judge.precision_within_2(), judge.by_radius(SAMPLE)

    model, queries, stored = read_model(tmp_path / "model"), data.queries.vectors, vectors[data.stored]
    apart = distances(model.encode(queries), model.encode(stored), "hamming")
    if labelled:
        relevant = np.array(data.queries.labels, int) == classes[data.stored]
    else:
        relevant = distances(queries, stored).argsort(axis=1).argsort(axis=1) < 10
    found = apart <= np.arange(apart.max() + 1)[:, None, None]
    right = (found & relevant).sum(axis=2)
    assert precision == pytest.approx((right / np.maximum(found.sum(axis=2), 1)).mean(axis=1))
    assert recall == pytest.approx((right / relevant.sum(axis=1)).mean(axis=1))
    assert 0 < within_2 == pytest.approx(precision[2])


def test_training_sees_neither_queries_nor_unseen_classes_and_search_sees_the_classes(mesh):
    vectors, classes = blobs(200)
    data = hold_out(vectors, as_labels(classes), unseen=["3"])
    with Bench.loaded(mesh, data, "by-label") as bench:
        counts = []
        train = bench.client.train
        bench.client.train = lambda *a, **k: counts.append(bench.client.count({"label": 3})) or train(*a, **k)
        for _ in range(2):
            bench.train(Variant.parse("lsh"), 8, 0)
        assert (counts, bench.client.count({"label": 3}), bench.client.count()) == ([0, 0], 40, 190)
        assert min(scores[0] for scores in bench.client.search(data.queries.vectors, 1).scores) > 0


def test_a_bench_of_private_vertices_leaves_nothing_behind():
    with hashmesh.LocalCluster(1, shared=False) as cluster, hashmesh.Client(cluster.address) as client:
        with Bench.loaded(cluster, hold_out(blobs(200)[0], None, 20)) as bench:
            assert bench.client.count() == 180
        assert [vertex.collections for vertex in client.status().vertices.values()] == [{}]


def test_a_cluster_is_rewired_as_it_runs(mesh, client):
    edges = []
    for shape in ("complete", "line"):
        rewire(mesh, shape)
        edges.append(len(client.status().edges))
    assert edges == [3, 2]


def test_a_running_collection_is_scored_and_left_as_it_was(client):
    vectors, classes = blobs(200)
    client.upsert(vectors[:150], labels=classes[:150])
    client.train(bits=16, anchors=50)
    before = client.status().collections[client.collection]
    findings = sweep.score_running(client, Queries.of(vectors[147:], as_labels(classes[147:])))
    exact, semantic, hamming = (row.score for row in findings.rows)
    assert (semantic.mode, semantic.map > exact.map, hamming.recall_by_radius[-1]) == ("semantic", True, 1)
    assert findings.notes[0].startswith("3 of the queries are stored")
    assert client.status().collections[client.collection] == before
