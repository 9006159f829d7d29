from dataclasses import astuple
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashmesh_core.hits import Hits, merge
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan import scoring
from hashmesh_core.scan.exact import Rows
from hashmesh_core.scan.planes import PlaneTable
from hashmesh_core.vectors import Schema
from tests.support.data import distances

seeds = st.integers(0, 2**32 - 1)


@st.composite
def scans(draw):
    generator = np.random.default_rng(draw(seeds))
    n_bytes, n_rows = draw(st.sampled_from([1, 2, 3, 8, 9, 32, 128])), draw(st.integers(1, 1600))
    ones = generator.choice([0, 0.02, 0.5, 0.98, 1], (n_rows + 5, 1))
    codes = np.packbits(generator.random((n_rows + 5, 8 * n_bytes)) < ones, axis=1)
    mask = generator.random(n_rows) < draw(st.sampled_from([0.01, 0.5, 1]))
    table = PlaneTable(n_bytes)
    for part in np.split(codes[:n_rows], np.sort(generator.integers(0, n_rows, 3))):
        table.append(part)
    table.append(codes[n_rows:])  # rows past the row set must not show
    true = np.where(mask, distances(codes[n_rows:], codes[:n_rows], "hamming"), np.inf)
    repeats = draw(st.sampled_from([1, 2]))  # few queries and many take different paths
    return table, np.tile(codes[n_rows:], (repeats, 1)), RowSet(n_rows, mask), np.tile(true, (repeats, 1))


@given(scans(), st.integers(1, 300))
def test_hamming_scan_agrees_with_unpacked_bits(scan, k):
    table, queries, allowed, true = scan
    hits = table.nearest(queries, k, allowed)
    expected = np.argsort(true, axis=1, kind="stable")[:, : min(k, allowed.count)]
    np.testing.assert_array_equal(hits.rows, expected)
    np.testing.assert_array_equal(hits.scores, np.take_along_axis(true, expected, axis=1))


@given(scans(), st.integers(1, 60))
def test_a_shortlist_keeps_every_row_tied_with_the_last(scan, size):
    table, queries, allowed, true = scan
    found = {}
    for span, hits in table.shortlists(queries, size, allowed):
        for query, rows, count in zip(range(span.start, span.stop), hits.rows, hits.counts, strict=True):
            found[query] = sorted(rows[:count])
    for query, line in enumerate(true):
        last = np.sort(line)[min(size, len(line)) - 1]
        assert found[query] == np.flatnonzero((line <= last) & np.isfinite(line)).tolist()


@pytest.mark.parametrize("run", [1000, 20_000, 140_000])
@pytest.mark.parametrize("n_queries", [1, 3])
def test_a_few_queries_over_several_tiles_with_gaps(run, n_queries):
    codes = np.random.default_rng(0).integers(0, 256, (200_000, 8), np.uint8)
    table, mask = PlaneTable(8), np.arange(len(codes)) // run % 3 > 0
    table.append(codes)
    true = np.where(mask, distances(codes[:n_queries], codes, "hamming"), np.inf)
    hits = table.nearest(codes[:n_queries], 500, RowSet(len(codes), mask))
    np.testing.assert_array_equal(hits.rows, np.argsort(true, kind="stable")[:, :500])


def test_a_shortlist_survives_more_ties_than_its_buffer():
    table = PlaneTable(8)
    table.append(np.zeros((20_000, 8), np.uint8))
    *_, (span, hits) = table.shortlists(np.ones((1, 8), np.uint8), 10, RowSet(20_000))
    assert (span, hits.counts.tolist()) == (slice(0, 1), [20_000])


@given(
    seeds,
    st.sampled_from(["l2", "cosine"]),
    st.sampled_from([(0, 1), (1e5, 1), (0, 1e-25), (0, 1e30), "bytes"]),
    st.sampled_from([1, 3, 12]),
    st.integers(1, 40),
)
def test_exact_search_agrees_with_numpy_at_any_scale(seed, metric, kind, n_queries, k):
    generator = np.random.default_rng(seed)
    shape = (generator.integers(13, 2500), generator.choice([2, 7, 16, 19, 70, 300]))
    if kind == "bytes":
        data = generator.integers(1, 5, shape, np.uint8)
    else:
        data = (kind[0] + kind[1] * generator.normal(size=shape)).astype(np.float32)
    mask = generator.random(len(data)) < 0.7
    queries = data[:n_queries] + np.float32(0.25) if kind == "bytes" and seed % 2 else data[:n_queries]
    hits = Rows(Schema(shape[1], metric), data, RowSet(len(data), mask)).exact(queries, k)
    true = np.where(mask, distances(queries, data, metric), np.inf)
    close = {"rtol": 1e-9, "atol": 1e-14 if metric == "cosine" else 0}
    np.testing.assert_allclose(hits.scores, np.sort(true)[:, : min(k, mask.sum())], **close)
    np.testing.assert_allclose(np.take_along_axis(true, hits.rows, axis=1), hits.scores, **close)


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_equal_rows_score_zero_and_come_in_stored_order(metric):
    data = np.tile(np.random.default_rng(0).normal(size=(10, 33)).astype(np.float32), (5, 1))
    hits = Rows(Schema(33, metric), data, RowSet(50)).exact(data[:10], 3)
    np.testing.assert_array_equal(hits.rows, np.arange(30).reshape(3, 10).T)
    assert not hits.scores.any()


def test_weighted_hamming_agrees_with_numpy():
    generator = np.random.default_rng(0)
    bits, weights = generator.random((40, 13)) < 0.5, generator.random((3, 13))
    codes = np.hstack([np.packbits(bits, axis=1), generator.integers(0, 256, (40, 2), np.uint8)])
    rows = generator.integers(0, 40, (3, 7))
    sums = scoring.weighted_hamming(codes, codes[:3], weights, rows, np.full(3, 7))
    np.testing.assert_allclose(sums, ((bits[rows] != bits[:3, None]) * weights[:, None]).sum(axis=2))


@given(seeds, st.integers(1, 30))
def test_joining_ranges_gives_the_hits_of_the_whole(seed, k):
    generator = np.random.default_rng(seed)
    data, cuts = generator.integers(0, 3, (40, 2), np.uint8), np.sort(generator.integers(0, 40, 3))
    rows = Rows(Schema(2), data, RowSet(40, generator.random(40) < 0.7))
    parts = [(a, rows.within(range(a, b)).exact(data[:3], k)) for a, b in pairwise([0, *cuts, 40])]
    np.testing.assert_equal(astuple(rows.joined(parts, k)), astuple(rows.exact(data[:3], k)))


@given(seeds, st.integers(0, 12), st.integers(1, 8))
def test_the_best_of_a_line_has_each_row_once_with_its_best_score(seed, width, k):
    rows, scores = np.random.default_rng(seed).integers(0, 6, (2, 3, width))
    hits = Hits.best_of(rows, scores.astype(float), k)
    for at, count in enumerate(hits.counts):
        best = sorted((scores[at][rows[at] == row].min(), row) for row in set(rows[at]))[:k]
        assert list(zip(hits.scores[at, :count], hits.rows[at, :count], strict=True)) == best


def test_merging_breaks_ties_by_shard_then_by_place():
    counts, winners = merge(
        [np.array([2, 0]), np.array([2, 1])], [np.array([1.0, 2]), np.array([0.5, 1, 9])], 3
    )
    assert (counts.tolist(), winners.tolist()) == ([3, 1], [2, 0, 3, 4])
