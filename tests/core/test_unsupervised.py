import numpy as np
import pytest

from hashmesh_core import metrics
from hashmesh_core.labels import Labels
from hashmesh_core.training.in_process import run_together
from hashmesh_core.training.moments import find_centre, find_spaces
from hashmesh_core.training.site import Site
from hashmesh_core.vectors import Schema
from tests.support.data import distances
from tests.support.training import search, train


def low_rank(n_rows, dimension, seed=0):
    generator = np.random.default_rng(seed)
    signal = generator.normal(size=(n_rows, 8)) * np.arange(8, 0, -1) @ generator.normal(size=(8, dimension))
    return (signal + 0.3 * generator.normal(size=signal.shape)).astype(np.float32)


@pytest.mark.parametrize("method", ["itq", "lsh"])
@pytest.mark.parametrize("bits", [12, 100])
def test_the_model_does_not_depend_on_how_rows_are_split(method, bits):
    vectors, rows = low_rank(500, 20), np.arange(500)
    alone, split = (
        train(vectors, [None] * 500, parts, method=method, bits=bits)[-1]
        for parts in ([rows], [rows[:7], [], rows[7:]])
    )
    np.testing.assert_array_equal(alone.encode(vectors), split.encode(vectors))
    assert alone.encode(vectors).shape == (500, -(-bits // 8))


def test_itq_lowers_its_loss_at_every_iteration():
    reports = []
    train(low_rank(500, 20), [None] * 500, [np.arange(500)], method="itq", bits=8, reports=reports)
    losses = [report.objective for report in reports if report.step == "rotation"]
    assert (np.diff(losses) <= 1e-6).all()
    assert losses[-1] < 0.95 * losses[0]


@pytest.mark.parametrize("method", ["itq", "lsh"])
def test_nearest_finds_the_true_neighbours_of_unseen_queries(method):
    queries, vectors = np.split(low_rank(20_100, 32), [100])
    (model,) = train(vectors, [None] * len(vectors), [np.arange(len(vectors))], method=method)
    hits, true = search(model, vectors, queries), distances(queries, vectors)
    assert 0.93 < metrics.recall(np.argsort(true)[:, :10], hits.rows) < 1  # below 1: it did use the codes
    np.testing.assert_allclose(hits.scores, np.take_along_axis(true, hits.rows, axis=1))


@pytest.mark.parametrize("dimension", [30, 1600])
def test_components_match_numpy_far_from_the_origin(dimension):
    vectors = low_rank(300, dimension) + np.float32(1e5)

    def steps(rows):
        site = Site(Schema(dimension), vectors, rows, Labels.none(len(rows)))
        return (yield from find_spaces(site, (yield from find_centre(site)), ("raw",), 5, 0))["raw"]

    space, _ = run_together([steps(np.arange(100)), steps(np.arange(100, 300))])
    _, singular, axes = np.linalg.svd(vectors - vectors.mean(axis=0, dtype=float), full_matrices=False)
    np.testing.assert_allclose(space.variances, singular[:5] ** 2 / 300, rtol=1e-6)
    np.testing.assert_allclose(np.abs(axes[:5] @ space.components), np.eye(5), atol=1e-5)


def test_metrics_on_cases_worked_by_hand():
    hits = [[["a"], ["b"], ["c", "a"]], [["a"]]]
    assert metrics.mean_average_precision([["a"], ["z"]], hits) == pytest.approx((1 + 2 / 3) / 2 / 2)
    assert metrics.recall([[1, 2], [3, 4]], [[2, 9], [4, 3]]) == 0.75
