from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hashmesh
from tests.support.data import blobs, distances, precision

VECTORS, CLASSES = blobs()


@pytest.fixture
def index():
    index = hashmesh.Index(threads=2)
    index.add(VECTORS, labels=CLASSES, metadata=[{"row": row} for row in range(len(VECTORS))])
    return index


def test_the_package_exports_what_it_lists():
    assert all(getattr(hashmesh, name).__name__ == name for name in hashmesh.__all__)


def test_search_is_exact_until_training_and_semantic_after(index):
    queries, classes = blobs(50, seed=1)
    np.testing.assert_array_equal(
        index.search(queries, 5).ids, np.argsort(distances(queries, VECTORS))[:, :5]
    )
    (quality,) = index.train(anchors=100).quality
    assert quality.value > quality.exact
    assert precision(index.search(queries).ids, CLASSES, classes) > 0.95
    added = index.add(queries)
    assert index.search(queries, 1).ids[:, 0].tolist() == list(added)


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_a_saved_index_gives_the_same_hits(tmp_path, metric):
    index = hashmesh.Index(metric)
    index.add(VECTORS, CLASSES, [{"row": row} for row in range(len(VECTORS))])
    index.train(anchors=50, bits=24)
    index.save(tmp_path / "index")
    loaded = hashmesh.Index.load(tmp_path / "index")
    for mode in ("semantic", "nearest", "hamming", "exact"):
        before, after = (
            each.search(VECTORS[:20], 7, mode, {"row": {"lt": 300}, "label": 1}) for each in (index, loaded)
        )
        np.testing.assert_equal(vars(after), vars(before))
        assert ((after.ids < 300) & (CLASSES[after.ids] == 1)).all()


def test_a_damaged_or_foreign_file_is_named(index, tmp_path):
    index.save(path := tmp_path / "index")
    path.write_bytes(path.read_bytes().replace(VECTORS[9].tobytes(), VECTORS[8].tobytes()))
    with pytest.raises(hashmesh.DamagedError, match="index is damaged"):
        hashmesh.Index.load(path)
    np.savez(tmp_path / "other.npz", vectors=VECTORS)
    with pytest.raises(hashmesh.InvalidInputError, match="not a hashmesh index"):
        hashmesh.Index.load(tmp_path / "other.npz")


def test_without_labels_the_method_is_itq_and_training_says_so():
    index = hashmesh.Index()
    index.add(VECTORS.tolist())
    result = index.train()
    assert (result.model.method, result.quality[0].metric) == ("itq", "recall@10")
    assert "no labels" in result.notes[0]
    with pytest.raises(hashmesh.ConflictError, match="learned from labels, not itq"):
        index.search(VECTORS[:1], mode="semantic")


def test_short_results_have_no_filler():
    index = hashmesh.Index()
    assert index.search([[1, 2]]).ids.shape == (1, 0)
    index.add(np.array([[0, 0], [3, 4]], np.uint8))
    index.add([[0.5, 0]])
    assert index.search([0, 0], 10).scores.tolist() == [[0, 0.5, 5]]
    assert [ids.tolist() for ids in index.search([[0, 0], [99, 99]], radius=0.5).ids] == [[0, 2], []]


def test_a_refused_add_stores_nothing(index):
    for arguments, message in [(([[1, 2]],), "2 dimensions"), ((VECTORS[:2], [1]), "1 rows of labels for 2")]:
        with pytest.raises(hashmesh.InvalidInputError, match=message):
            index.add(*arguments)
    assert index.add(VECTORS[:1]) == range(600, 601)


def test_searches_run_beside_adds(index):
    index.train(anchors=50)

    def add_and_find(seed):
        vectors = blobs(40, seed=seed)[0]
        ids = index.add(vectors, metadata=[{"seed": seed}] * 40)
        return all(
            index.search(vectors, 1, None, where).ids[:, 0].tolist() == list(ids)
            for where in (None, {"seed": seed})
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(add_and_find, range(1, 40)))


def test_binary_index():
    codes = np.random.default_rng(0).integers(0, 256, (3000, 5), np.uint8)
    index = hashmesh.BinaryIndex(40, threads=2)
    index.add(codes[:1000])
    index.add(codes[1000:].tolist())
    true = distances(codes[:50], codes, "hamming")
    np.testing.assert_array_equal(index.search(codes[:50], 9).ids, np.argsort(true, kind="stable")[:, :9])
    with pytest.raises(hashmesh.InvalidInputError, match="40 bytes a row, but 40 packed bits are 5"):
        index.add(np.unpackbits(codes, axis=1))
    with pytest.raises(hashmesh.InvalidInputError, match="256 at row 0, column 4"):
        index.add([[0, 0, 0, 0, 256]])
