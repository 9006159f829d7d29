"""One shard's partitions of tables and sketches, and when a plain scan is the quicker way."""

from functools import partial

import numpy as np

from hashmesh_core.arrays import Array, Arrays, spans
from hashmesh_core.hits import Hits
from hashmesh_core.methods.e2lsh import counting
from hashmesh_core.methods.e2lsh.hasher import EuclideanHasher
from hashmesh_core.methods.e2lsh.query import Lookup
from hashmesh_core.methods.e2lsh.tables import KEY_BITS
from hashmesh_core.partitions import Partitions, Workspace
from hashmesh_core.scan.exact import MATRIX_PRODUCT_FROM, MATRIX_PRODUCT_GAIN, Rows

_FEWEST_ROWS = 1024
_PARTITION_BYTES = 64 << 20
_ROWS_AT_ONCE = 512
_SURE = 1 - 1e-9  # the chances are not calculated finely enough for a higher recall
_VALUES_A_LOOKUP = 400_000  # a scan of this many values takes as long as a query's fixed steps


class TableSearcher:
    def __init__(self, hasher: EuclideanHasher) -> None:
        self._hasher, self._signs = hasher, hasher.signs.searcher()
        row_bytes = 4 * hasher.tables.shape.tables + (counting.COARSE + counting.FINE) // 2
        most_rows = min(1 << KEY_BITS, _PARTITION_BYTES // row_bytes)
        self._partitions = Partitions("e2lsh1", partial(_build, hasher), dict, _FEWEST_ROWS, most_rows)

    def prepare(self, rows: Rows, codes: Array, mode: str, workspace: Workspace) -> None:
        if mode == "nearest":
            self._partitions.prepare(rows, workspace)

    def search(self, rows: Rows, codes: Array, queries: Array, probes: Arrays, mode: str, k: int) -> Hits:
        if mode == "hamming":
            return self._signs.search(rows, codes, queries, probes, mode, k)
        n_rows = len(rows.vectors)
        parts = [(span, part) for span, part in self._partitions.parts if span.stop <= n_rows]
        covered = parts[-1][0].stop if parts else 0
        built, rest = rows.within(range(covered)), rows.within(range(covered, n_rows))
        scan_cost = (
            built.allowed.count
            * rows.schema.dimension
            / (MATRIX_PRODUCT_GAIN if len(queries) >= MATRIX_PRODUCT_FROM else 1)
        )
        if scan_cost < _VALUES_A_LOOKUP or rows.recall > _SURE:
            return rows.exact(queries, k)
        # All partitions are searched as one, so that the hits do not depend on where they divide.
        lookup = Lookup(self._hasher, parts, built, min(k, built.allowed.count), scan_cost)
        hits = Hits.stacked([lookup.search(queries[span]) for span in spans(len(queries), _ROWS_AT_ONCE)])
        return rows.joined([(0, hits), (covered, rest.exact(queries, k))], k) if rest.allowed.count else hits


def _build(hasher: EuclideanHasher, rows: Rows, span: range) -> Arrays:
    n_rows = len(span)
    built: Arrays = {
        "keys": np.empty((hasher.tables.shape.tables, n_rows), np.uint16),
        "rows": np.empty((hasher.tables.shape.tables, n_rows), np.uint16),
        "coarse": np.empty((n_rows, counting.COARSE // 2), np.uint8),
        "fine": np.empty((n_rows, counting.FINE // 2), np.uint8),
    }
    for some in spans(n_rows, _ROWS_AT_ONCE):
        points = rows.schema.for_model(rows.vectors[some])
        built["keys"][:, some] = hasher.tables.keys(points).T
        for name, sketch in counting.sketches(hasher.counted, points).items():
            built[name][some] = sketch
    for keys, order in zip(built["keys"], built["rows"], strict=True):
        order[:] = np.argsort(keys, kind="stable")
        keys[:] = keys[order]
    return built
