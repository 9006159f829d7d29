"""`nearest` through cells: its parts against plain NumPy, and its recall on queries that it never saw."""

import gc
import weakref
from functools import partial

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hashmesh
from hashmesh_core.cells import products, selection, signs
from hashmesh_core.cells.index import Cells, build
from hashmesh_core.cells.locating import locate
from hashmesh_core.cells.records import Map, Places, Plan
from hashmesh_core.metrics import recall
from hashmesh_core.partitions import Partitions, Workspace
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan.exact import Rows
from hashmesh_core.vectors import Schema
from tests.support.data import distances


def clustered(n_rows, dimension=40, seed=0):
    generator = np.random.default_rng(seed)
    groups = generator.integers(0, 30, n_rows)
    spread = np.geomspace(1, 0.1, dimension)
    return (
        (generator.normal(size=(30, dimension))[groups] + generator.normal(size=(n_rows, dimension))) * spread
    ).astype(np.float32), groups


def indexed(rows, metric="l2", **more):
    index = hashmesh.Index(metric, threads=1)
    index.add(rows, **more)
    index.train("lsh", bits=8)
    return index


def share_found(index, queries, k=10, where=None, **options):
    """By score, so that a row tied with a true hit counts."""
    true, found = (
        index.search(queries, k, "exact", where),
        index.search(queries, k, "nearest", where, **options),
    )
    assert found.ids.shape == true.ids.shape
    assert all(len(set(line)) == len(line) for line in found.ids)
    return np.mean(found.scores <= true.scores[:, -1:])


@pytest.fixture(scope="module")
def large():
    rows, groups = clustered(20_500)
    metadata = [{"tenth": row % 10} for row in range(20_000)]
    return indexed(rows[500:], labels=groups[500:], metadata=metadata), rows[:500]


@given(st.integers(0, 99), st.integers(1, 70), st.integers(1, 70), st.integers(1, 20))
def test_locating_agrees_with_numpy(seed, dimension, n_cells, n_queries):
    generator = np.random.default_rng(seed)
    queries, mean = (
        generator.normal(size=(n_queries, dimension)).astype(np.float32),
        generator.normal(size=dimension),
    )
    axes, axis_steps = products.rounded(generator.normal(size=(64, dimension)), np.int8)
    centres = generator.normal(size=(n_cells, 64))
    lines, steps = products.rounded(centres, np.int16)
    means = generator.normal(size=(n_cells, dimension)).astype(np.float32)
    map_ = Map(
        *(np.array([mean, np.full(dimension, 2.0)]), products.packed(axes), axis_steps, means),
        *(
            centres.astype(np.float32),
            products.packed(lines),
            np.array([steps, (centres**2).sum(axis=1)], np.float32),
        ),
    )
    places = Places.of(map_, n_queries)
    locate(map_, np.zeros(n_cells, np.float32), False, queries, places)
    expected = 2 * (queries - mean) @ (axes * axis_steps[:, None]).T
    np.testing.assert_allclose(places.points, expected, atol=1e-3 * np.abs(expected).max())
    np.testing.assert_allclose(places.distances, distances(expected, centres, "l2") ** 2, rtol=2e-3)
    assert (places.distances[range(n_queries), places.nearest] == places.distances.min(axis=1)).all()


@numba.njit
def sums_of_signs(point, block):
    tables, firsts = np.empty(4 * len(point), np.uint8), np.empty(len(point) // 32, np.int64)
    sums = np.empty(64, np.uint16)
    gain, shift = signs.write_tables(point, np.empty(len(point), np.int8), tables, firsts)
    signs.sum_block(block, 0, 0, tables, firsts, sums, 0)
    return gain, shift, sums


@given(st.integers(0, 99), st.sampled_from([64, 96, 1024]), st.sampled_from([1, 5]))
def test_table_lookups_agree_with_numpy(seed, width, power):
    generator = np.random.default_rng(seed)
    point, positive = generator.normal(size=width) ** power, generator.random((64, width)) < 0.5
    positive[:2] = point > 0, point < 0  # the extremes must not wrap around
    block = signs.in_blocks(np.packbits(positive, axis=1, bitorder="little"), np.arange(64))
    gain, shift, sums = sums_of_signs(point.astype(np.float32), block)
    np.testing.assert_allclose(
        gain * sums + shift, (2 * positive - 1) @ point, atol=gain * width**0.5 * (1 + (power > 1) * 4)
    )


@given(st.lists(st.floats(0, 1e6, width=32), min_size=1, max_size=90), st.integers(1, 40))
def test_selection_agrees_with_sorting(values, k):
    values, best = np.array(values, np.float32), np.r_[-np.inf, np.full(k + 15, np.inf)].astype(np.float32)
    for value in values:
        selection.insert(best, k, value)
    assert best[1 : 1 + min(k, len(values))].tolist() == sorted(values)[:k]
    assert np.count_nonzero(values < selection.bound_for(values, k)) >= min(k, len(values))


@pytest.mark.parametrize("apart", [1, 100])
def test_wide_sieves_lose_nothing_and_the_default_ones_read_little(apart):
    vectors, groups = clustered(12_100)
    vectors += (apart - 1) * np.random.default_rng(1).normal(size=(30, 40)).astype(np.float32)[groups] / 2
    rows, queries = Rows(Schema(40), vectors[100:], RowSet(12_000)), vectors[:100]
    cells = Cells(build(rows))
    assert (cells.trial(rows, queries, 10, Plan(30, 6, 1.5), None)[0] == rows.exact(queries, 10).scores).all()
    assert cells.trial(rows, queries, 10, cells.plan(rows, 10)[0], None)[1] < 12_000 / 20


@pytest.mark.parametrize(("k", "wanted"), [(10, 0.8), (10, 0.95), (10, 0.99), (1, 0.9), (150, 0.95)])
def test_the_wanted_recall_holds_on_other_queries(large, k, wanted):
    found = share_found(*large, k, recall=wanted)
    assert wanted - 0.02 * (k == 1) <= found
    assert found < 1 - (1 - wanted) / 8 or k > 100, "so much would mean that the cells were not used"


def test_a_recall_of_one_is_exact(large):
    assert share_found(*large, recall=1) == 1
    with pytest.raises(hashmesh.InvalidInputError, match="recall must be"):
        large[0].search(large[1], recall=95)


@pytest.mark.parametrize(
    "where", [{"tenth": 3}, {"tenth": {"gte": 1}}, {"label": [1, 2, 3, 4, 5, 6]}, {"label": 7, "tenth": 1}]
)
def test_recall_holds_under_filters(large, where):
    assert share_found(*large, where=where) >= 0.95


def test_one_query_finds_what_a_batch_does(large):
    index, queries = large
    assert index.search(queries[:50]).ids.tolist() == [
        index.search(query).ids[0].tolist() for query in queries[:50]
    ]


@pytest.mark.parametrize(
    "kind", ["bytes", "cosine", "far", "huge", "tiny", "outliers", "copies", "islands", "spike", "wide"]
)
def test_recall_holds_on_awkward_rows(kind):
    rows, groups = clustered(4200, 1030 if kind == "wide" else 24)
    generator = np.random.default_rng(1)
    rows = {
        "bytes": lambda: (20 * rows + 128).clip(0, 255).astype(np.uint8),
        "far": lambda: rows + 1e5,
        "huge": lambda: rows * 1e30,
        "tiny": lambda: rows * 1e-30,
        "outliers": lambda: rows * np.where(generator.random((len(rows), 1)) < 0.005, 1e20, 1),
        "copies": lambda: rows[generator.integers(0, 8, len(rows))],
        "spike": lambda: rows * generator.random((len(rows), 1)) ** 20 + 50 * (groups[:, None] > 20),
        "islands": lambda: rows + 1e4 * generator.normal(size=(30, 24))[groups],
    }.get(kind, lambda: rows)()
    index = indexed(rows[200:], "cosine" if kind == "cosine" else "l2")
    assert share_found(index, rows[:200]) >= 0.94
    assert not index.search(rows[200:1200], 1).scores.any(), "a stored row finds itself"


@pytest.mark.parametrize("n_families", [60, 600])
def test_recall_holds_for_new_queries_among_near_copies(n_families):
    generator = np.random.default_rng(0)
    queries, families = np.split(generator.normal(size=(400 + n_families, 48)), [400])
    rows = np.repeat(families, 12_000 // n_families, axis=0) + 0.1 * generator.normal(size=(12_000, 48))
    assert share_found(indexed(rows), queries) >= 0.93


@pytest.mark.parametrize("where", [None, {"late": True}])
def test_a_crowd_of_equal_rows_gives_its_first_allowed_ones_and_leaves_the_cells_in_use(where):
    rows = clustered(9100)[0]
    rows[::3] *= 0
    index = indexed(rows[100:], metadata=[{"late": row >= 900} for row in range(9000)])
    for k in (10, 300):
        found, true = (index.search(rows[0], k, mode, where).ids.tolist() for mode in ("nearest", "exact"))
        assert found == true
    assert share_found(index, rows[:100], where=where) >= 0.95
    built = Rows(Schema(40), rows, RowSet(9100))
    assert Cells(build(built)).plan(built, 10)[1] < 9100 / 10


def test_recall_holds_when_every_row_has_many_copies():
    queries, rows = np.split(np.random.default_rng(0).normal(size=(2000, 16)), [500])
    assert share_found(indexed(np.repeat(rows, 17, axis=0)), queries) >= 0.94


def test_rows_in_a_clump_or_a_long_tail_find_themselves():
    generator = np.random.default_rng(3)
    rows = generator.lognormal(0, 2, (20_000, 3))
    rows[:900] = rows[0] + 1e-5 * generator.normal(size=(900, 3))
    assert not indexed(rows).search(rows, 1).scores.any()


def test_recall_holds_for_one_hit_under_a_filter_on_a_column():
    queries, rows = np.split(np.random.default_rng(0).poisson(0.4, (20_500, 12)), [500])
    index = indexed(rows, metadata=[{"first": value} for value in rows[:, 0].tolist()])
    found, true = (
        [index.search(one, 1, mode, {"first": 2}).scores for one in queries] for mode in ("nearest", "exact")
    )
    assert np.mean(np.equal(found, true)) >= 0.93


def test_a_dropped_index_is_freed_at_once():
    rows = clustered(3000)[0]
    index = indexed(rows)
    index.search(rows[0])
    vectors = weakref.ref(index._contents.vectors)
    gc.disable()
    try:
        del index
        assert vectors() is None
    finally:
        gc.enable()


def test_a_row_with_a_column_of_its_own_finds_itself():
    rows = np.pad(clustered(6000)[0], ((0, 0), (0, 260)))
    rows[range(260), range(40, 300)] = 3
    assert indexed(rows).search(rows[:260], 1).ids[:, 0].tolist() == list(range(260))


def test_a_query_far_from_all_rows_is_searched_exactly(large):
    index, queries = large
    queries = np.vstack([queries[:20], 1e6 * queries[:5], np.full((1, 40), 3e38)])
    assert (index.search(queries).scores[20:] == index.search(queries, mode="exact").scores[20:]).all()


def test_rows_added_later_are_found_and_saved(tmp_path):
    rows, other = clustered(7000)[0], clustered(3000, seed=5)[0]
    index = indexed(rows)
    for part in np.split(other[500:], [2400]):
        index.add(part)
        assert share_found(index, other[:500]) >= 0.94
    assert index.search(other[-1], 1).ids[0, 0] == len(index) - 1
    index.save(tmp_path / "index")
    assert recall(index.search(other).ids, hashmesh.Index.load(tmp_path / "index").search(other).ids) == 1


@given(st.lists(st.integers(1, 150), max_size=12))
def test_partitions_cover_the_rows_once_and_resume(batches):
    def partitions():
        return Partitions(
            "test", lambda rows, span: built.append(span) or {"rows": rows.vectors}, dict, 10, 100
        )

    vectors, workspace, built = np.arange(sum(batches), dtype=np.float32)[:, None], Workspace(), []
    first, n_rows = partitions(), 0
    for size in batches:
        n_rows += size
        rows = Rows(Schema(1), vectors[:n_rows], RowSet(n_rows, np.arange(n_rows) % 3 != 1))
        first.prepare(rows, workspace)
        covered = [value for _, part in first.parts for value in part["rows"].ravel()]
        assert covered == list(range(len(covered)))
        assert n_rows - len(covered) < 10
        assert len(workspace.names()) == len(first.parts)
        found = first.prepared(rows, 25, lambda part, own: partial(own.exact, k=25))(vectors[:1] + 40)
        assert found.rows.tolist() == rows.exact(vectors[:1] + 40, 25).rows.tolist()
    assert all(len(span) <= 100 for span in built)
    built.clear()
    second = partitions()
    second.prepare(Rows(Schema(1), vectors, RowSet(n_rows)), workspace)
    assert ([span for span, _ in second.parts], built) == ([span for span, _ in first.parts], [])
