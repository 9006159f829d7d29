"""Search through binary codes: a Hamming scan for a shortlist, then exact scores for its rows."""

from dataclasses import dataclass, replace

import numpy as np

from hashmesh_core.arrays import Array, Arrays
from hashmesh_core.hits import Hits
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan import scoring
from hashmesh_core.scan.exact import MATRIX_PRODUCT_FROM, Rows
from hashmesh_core.scan.planes import PlaneTable

_SEMANTIC_SHORTLIST = 200
_SAMPLE_QUERIES = 100
_SAMPLE_RECALL = 0.97  # on the shard's own rows, to leave room for queries that differ from them
_BRUTE_FORCE_SHARE = 8  # a shortlist of more than an eighth of the rows saves nothing
_BATCH_BRUTE_FORCE_SHARE = 24  # and a batch's brute force is a matrix product


@dataclass(frozen=True)
class Layout:
    """The bytes of a code that each mode scans, and the column weights of `semantic` distances."""

    hamming: range
    nearest: range
    semantic: range = range(0)
    column_weights: Array | None = None


class CodeSearcher:
    """One shard's searcher for one model. Its tables are built on first use and follow the codes."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._tables = {
            part: PlaneTable(len(part)) for part in (layout.hamming, layout.nearest, layout.semantic)
        }
        self._shortlist_sizes: dict[tuple[int, int], int] = {}

    def search(self, rows: Rows, codes: Array, queries: Array, probes: Arrays, mode: str, k: int) -> Hits:
        part = getattr(self._layout, mode)
        scanned = slice(part.start, part.stop)
        table, query_codes = self._tables[part].follow(codes[:, scanned]), probes["codes"][:, scanned]
        if mode == "hamming":
            return table.nearest(query_codes, k, rows.allowed)
        if mode == "nearest":
            size = self._shortlist_size(rows, table, codes[:, scanned], k)
            share = _BRUTE_FORCE_SHARE if len(queries) < MATRIX_PRODUCT_FROM else _BATCH_BRUTE_FORCE_SHARE
            if size * share >= rows.allowed.count:
                return rows.exact(queries, k)
            return _nearest(rows, table, queries, query_codes, k, size)

        assert self._layout.column_weights is not None
        shortlists = (
            (
                span,
                found,
                scoring.weighted_hamming(
                    codes, probes["codes"][span], probes["weights"][span], found.rows, found.counts
                ),
            )
            for span, found in table.shortlists(query_codes, max(_SEMANTIC_SHORTLIST, 4 * k), rows.allowed)
        )
        return rows.rescored(queries, k, shortlists, self._layout.column_weights)

    def _shortlist_size(self, rows: Rows, table: PlaneTable, codes: Array, k: int) -> int:
        """How many rows `nearest` must rescore, measured on the shard anew whenever it has doubled."""
        k = next(bound for bound in (12, 32, 100, 1000, k) if bound >= k)
        key = (k, len(codes).bit_length())
        if key not in self._shortlist_sizes:
            self._shortlist_sizes[key] = _calibrate(
                replace(rows, allowed=RowSet(len(codes))), table, codes, k
            )
        return self._shortlist_sizes[key]


def _nearest(rows: Rows, table: PlaneTable, queries: Array, codes: Array, k: int, size: int) -> Hits:
    shortlists = ((span, found, None) for span, found in table.shortlists(codes, size, rows.allowed))
    return rows.in_metric(rows.rescored(queries, k, shortlists))


def _calibrate(rows: Rows, table: PlaneTable, codes: Array, k: int) -> int:
    size = 8 * k
    if size * _BRUTE_FORCE_SHARE >= len(codes):
        return size
    sample = np.random.default_rng(0).choice(len(codes), _SAMPLE_QUERIES, replace=False)
    queries = rows.vectors[sample]
    farthest = rows.exact(queries, k + 1).scores[:, -1:]  # each query's first hit is itself
    while size * _BRUTE_FORCE_SHARE < len(codes):
        scores = _nearest(rows, table, queries, codes[sample], k + 1, size).scores
        if np.mean(scores[:, 1:] <= farthest) >= _SAMPLE_RECALL:
            break
        size = size * 3 // 2
    return size
