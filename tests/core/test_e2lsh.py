import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hashmesh
from hashmesh_core.engine import Encoded, Engine
from hashmesh_core.hits import SearchOptions
from hashmesh_core.methods.e2lsh import counting, kernels, searcher
from hashmesh_core.methods.e2lsh.hasher import EuclideanHasher
from hashmesh_core.methods.e2lsh.projections import Projections
from hashmesh_core.methods.e2lsh.tables import Shape, Tables, reach
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan.exact import Rows
from tests.support import training
from tests.support.documents import blocks

N_ROWS = 6000


def clusters(n_rows, dimension=48, seed=0):
    """Groups of many sizes and spreads, so that neighbours lie at many distances."""
    generator = np.random.default_rng(0)
    centres = generator.normal(size=(150, 6)) @ generator.normal(size=(6, dimension))
    spreads, generator = np.geomspace(0.02, 1, 150)[:, None], np.random.default_rng(seed)
    groups = generator.integers(150, size=n_rows)
    return (centres[groups] + spreads[groups] * generator.normal(size=(n_rows, dimension))).astype(np.float32)


VECTORS, QUERIES = clusters(N_ROWS), clusters(60, seed=1)


@pytest.fixture(autouse=True)
def small_shards_use_the_tables(monkeypatch):
    monkeypatch.setattr(searcher, "_VALUES_A_LOOKUP", 1)
    monkeypatch.setattr(searcher, "MATRIX_PRODUCT_GAIN", 1)


@pytest.fixture
def scored(monkeypatch):
    """The number of rows in each exact comparison with a query."""
    counts, exact, rescored = [], Rows.exact, Rows.rescored

    def count_exact(rows, queries, k):
        counts.append(len(queries) * rows.allowed.count)
        return exact(rows, queries, k)

    def count_rescored(rows, queries, k, shortlists):
        counts.extend(int(found.counts.sum()) for _, found, _ in shortlists)
        return rescored(rows, queries, k, shortlists)

    monkeypatch.setattr(Rows, "exact", count_exact)
    monkeypatch.setattr(Rows, "rescored", count_rescored)
    return counts


def indexed(vectors=VECTORS, metric="l2", scale=None, **settings):
    index = hashmesh.Index(metric, threads=1, scale=scale)
    index.add(vectors, metadata=[{"row": row} for row in range(len(vectors))])
    index.train("e2lsh", **settings)
    return index


@pytest.fixture(scope="module")
def index():
    return indexed()


def share_found(index, queries, k, **options):
    true, found = (index.search(queries, k, mode, **options) for mode in ("exact", "nearest"))
    assert sum(map(len, true.ids)) >= len(queries)
    if "radius" not in options:
        assert found.ids.shape == true.ids.shape
    for ids, scores in zip(found.ids, found.scores, strict=True):
        assert len(set(ids)) == len(ids)
        assert (np.diff(scores) >= 0).all()
    return np.concatenate([np.isin(*both) for both in zip(true.ids, found.ids, strict=True)]).mean()


def pairs_apart(distance, n_pairs, generator):
    rows, steps = generator.normal(size=(2, n_pairs, 1000))
    return rows, rows + distance * steps / np.linalg.norm(steps, axis=1, keepdims=True)


def plain_gaps(sketches, places):
    halves = np.stack([sketches & 0xF0, sketches << 4], axis=-2)
    return np.minimum(np.abs((halves - places).view(np.int8).astype(int)).sum(axis=-2), 255).sum(axis=-1)


@pytest.mark.parametrize("shape", [Shape(1, 2), Shape(8, 6), Shape(45, 12), Shape(550, 34)])
def test_tables_miss_as_often_as_calculated(shape):
    generator = np.random.default_rng(0)
    tables = Tables.drawn(1000, shape, 3.0, generator)
    rows, others = pairs_apart(tables.reach(0.3), 2000, generator)
    same = tables.keys(rows) == tables.keys(others)
    assert same.shape[1] == shape.tables
    assert same.any(axis=1).mean() == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("distance", [0.05, 0.4, 2, 5])
def test_gaps_pass_their_limit_as_often_as_calculated(distance):
    generator = np.random.default_rng(0)
    projections = Projections.drawn(1000, counting.COARSE + counting.FINE, 3.0, generator)
    rows, queries = pairs_apart(3 * distance, 2000, generator)
    both = zip(
        counting.sketches(projections, rows).values(), counting.places(projections, queries), strict=True
    )
    for sketches, places in both:
        limit = counting.largest_gap(2 * sketches.shape[1], distance, 0.2)
        assert 0.1 < np.mean(plain_gaps(sketches, places) > limit) < 0.23


def test_a_limit_grows_with_the_distance_and_the_recall():
    limits = [
        [counting.largest_gap(64, far, miss) for far in np.geomspace(1e-3, 50, 60)] for miss in (0.4, 1e-9)
    ]
    assert (np.diff(limits, axis=0) >= 0).all()
    assert (np.diff(limits, axis=1) >= 0).all()
    assert reach(Shape(10, 8), 0.4) > reach(Shape(10, 8), 1e-9) > 0


@given(st.integers(1, 70), st.integers(0, 99))
def test_kernels_agree_with_numpy(n_rows, seed):
    generator = np.random.default_rng(seed)
    sketches, places = np.split(generator.integers(0, 256, (n_rows + 2, 128), np.uint8), [n_rows])
    mask, gaps = generator.random(n_rows) < 0.7, np.empty(n_rows, np.uint16)
    kernels.coarse_gaps(sketches[:, :32].copy(), places[:, :32].copy(), mask, gaps)
    expected = plain_gaps(sketches[:, :32], places[:, :32])
    np.testing.assert_array_equal(gaps, np.where(mask, expected, kernels.LEFT_OUT))

    fine = np.empty(mask.sum(), np.int32)
    kernels.fine_gaps(sketches, places, np.flatnonzero(mask) + 1000, 1000, fine)
    np.testing.assert_array_equal(fine, plain_gaps(sketches[mask], places))

    keys, wanted = generator.integers(1, 40, (3, n_rows), np.uint16), generator.integers(0, 42, 3, np.uint16)
    expected, marks = 60 + np.flatnonzero((keys == wanted[:, None]).any(axis=0)), np.zeros(3, np.int64)
    kernels.mark_colliding(np.sort(keys), np.argsort(keys).astype(np.uint16), wanted, 60, marks)
    np.testing.assert_array_equal(kernels.marked_rows(marks), expected)

    gaps = generator.integers(0, 1 << 16, 64 * len(marks), np.uint16)
    kernels.mark_within(gaps, gaps[n_rows], marks)
    np.testing.assert_array_equal(kernels.marked_rows(marks), np.flatnonzero(gaps <= gaps[n_rows]))


@pytest.mark.parametrize("recall", [0.5, 0.95, 0.999, 1])
@pytest.mark.parametrize("radius", [0.5, 4, 15, 1e6])
def test_any_radius_keeps_the_promise(index, radius, recall):
    assert share_found(index, QUERIES, 3000, radius=radius, recall=recall) >= recall


def test_a_lower_recall_scores_fewer_rows(index, scored):
    work = []
    for recall in (0.5, 0.95, 0.9999):
        assert share_found(index, QUERIES, 60, recall=recall) >= recall
        scored.clear()
        index.search(QUERIES, 60, recall=recall)
        work.append(sum(scored) / len(QUERIES))
    assert work[0] < work[1] < work[2] < N_ROWS / 8


@pytest.mark.parametrize("settings", [{}, {"tables": 550, "hashes": 34}])
def test_tables_alone_answer_the_radius_they_were_built_for(settings, monkeypatch):
    index = indexed(radius=4, recall=0.9, **settings)
    monkeypatch.delattr(kernels, "coarse_gaps")
    assert share_found(index, QUERIES, 1000, radius=4, recall=0.9) >= 0.9


@pytest.mark.parametrize("n_allowed", [0, 1, 7, 300, 2500, N_ROWS - 1])
@pytest.mark.parametrize("k", [1, 20, 4000])
def test_a_filter_leaves_all_the_hits_it_can(index, n_allowed, k):
    where = {"row": {"gte": N_ROWS - n_allowed}}
    found = index.search(QUERIES[:20], k, where=where).ids
    assert found.shape == (20, min(k, n_allowed))
    if n_allowed:
        assert found.min() >= N_ROWS - n_allowed
        assert share_found(index, QUERIES[:20], k, where=where) >= 0.95


FORMS = {
    "far from the origin": lambda rows: rows + 1e4,
    "tiny": lambda rows: rows * 1e-20,
    "huge": lambda rows: rows * 1e20,
    "bytes": lambda rows: np.clip(rows * 12 + 128, 0, 255).astype(np.uint8),
    "an outlier": lambda rows: np.vstack([rows[1:], rows[:1] * 1e30]),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_widths_follow_the_data(form, scored):
    index = indexed(form(VECTORS[:3000]))
    assert share_found(index, form(QUERIES), 10) >= 0.95
    scored.clear()
    assert not index.search(form(VECTORS[:3000])[-50:], 10).scores[:, 0].any()
    assert sum(scored) / 50 < 400


@pytest.mark.parametrize(
    "options", [{"metric": "cosine"}, {"scale": np.geomspace(1e-3, 10, 48)}], ids=["cosine", "scaled"]
)
def test_a_radius_is_in_the_metric_of_the_collection(options):
    index = indexed(VECTORS[:3000], **options)
    for radius in np.quantile(index.search(QUERIES, 10, "exact").scores, [0.2, 0.9]):
        assert share_found(index, QUERIES, 1000, radius=radius) >= 0.95


@pytest.mark.parametrize("dimension", [1, 2, 5, 9, 16])
def test_few_dimensions_keep_the_promise(dimension):
    vectors, queries = np.split(np.random.default_rng(0).random((2100, dimension)), [2000])
    assert share_found(indexed(vectors), queries, 5) >= 0.95


@pytest.mark.parametrize("n_rows", [1, 2, 1500])
def test_equal_rows_come_in_order(n_rows):
    found = indexed(np.ones((n_rows, 20))).search([[1] * 20, [9] * 20], 3)
    assert found.ids.tolist() == [[0, 1, 2][:n_rows]] * 2


def test_rows_added_after_training_are_found():
    index = indexed(VECTORS[:2000])
    for end in (2010, 3500, 3600):
        added = index.add(VECTORS[len(index) : end])
        assert index.search(VECTORS[added][-10:], 1).ids.ravel().tolist() == list(added[-10:])
        assert share_found(index, QUERIES, 10) >= 0.95


def test_hits_do_not_depend_on_the_partitions(monkeypatch):
    (model,) = training.train(VECTORS, [None] * N_ROWS, [range(N_ROWS)], method="e2lsh")
    found = []
    for most_bytes in (1 << 26, 1 << 17):
        monkeypatch.setattr(searcher, "_PARTITION_BYTES", most_bytes)
        encoded = Encoded(model)
        encoded.codes.append(model.encode(VECTORS))
        encoded.prepare(VECTORS)
        options = SearchOptions(100, recall=0.1)
        hits = Engine(model.schema).search(VECTORS, RowSet(N_ROWS), encoded, QUERIES, options)
        found.append((len(encoded.workspace.names()), hits.rows))
    assert found[0][0] == 1 < found[1][0]
    np.testing.assert_array_equal(found[0][1], found[1][1])
    assert (found[0][1] != training.search(model, VECTORS, QUERIES, 100, "exact").rows).any()


def test_sites_agree_on_a_model_even_if_some_have_no_pairs():
    parts = [[], [0], range(1, 3000), range(3000, N_ROWS)]
    first, *others = training.train(VECTORS, [None] * N_ROWS, parts, method="e2lsh")
    for other in others:
        np.testing.assert_equal(other.hasher.arrays(), first.hasher.arrays())


def test_hamming_mode_is_that_of_lsh(index):
    plain = hashmesh.Index()
    plain.add(VECTORS)
    plain.train("lsh")
    np.testing.assert_array_equal(*(one.search(QUERIES, 5, "hamming").ids for one in (index, plain)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"hashes": 7}, "multiple of 2"),
        ({"radius": 0}, "radius=0"),
        ({"tables": 2000, "hashes": 64}, "bytes of the model"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(hashmesh.InvalidInputError, match=cause):
        indexed(np.eye(3, 8192), **settings)


def test_a_model_whose_parts_do_not_fit_is_refused():
    (model,) = training.train(VECTORS[:50], [None] * 50, [range(50)], method="e2lsh")
    arrays = model.hasher.arrays()
    np.testing.assert_equal(EuclideanHasher.load(arrays).arrays(), arrays)
    for name in (name for name in arrays if not name.startswith("signs")):
        with pytest.raises((ValueError, TypeError)):
            EuclideanHasher.load(arrays | {name: arrays[name][:1] if arrays[name].ndim else -arrays[name]})


def test_the_manual_runs():
    exec(*blocks("docs/e2lsh.md", "python"), names := {})
    assert (names["near"].ids[0].tolist(), names["best"].ids[0, 0]) == ([0], 0)
