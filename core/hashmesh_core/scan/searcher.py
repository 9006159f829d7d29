"""Search through binary codes. `nearest` needs none of them, and goes through the shard's cells."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hashmesh_core import cells
from hashmesh_core.arrays import Array, Arrays
from hashmesh_core.hits import Find, Hits
from hashmesh_core.partitions import Workspace
from hashmesh_core.scan import scoring
from hashmesh_core.scan.exact import NO_WEIGHTS, Rows
from hashmesh_core.scan.planes import PlaneTable

_SHORTLIST, _SHORTLIST_A_HIT = 200, 4
_UNSURE = 0.5  # of a query's weights: what a row of another class pays, on average


@dataclass(frozen=True)
class Layout:
    """The bytes of a code that each mode scans, and the column weights of `semantic` distances."""

    hamming: range
    semantic: range = range(0)  # supervised bytes, then the geometric ones
    column_weights: Array | None = None
    geometric: range = range(0)


class CodeSearcher:
    """One shard's searcher for one model. Its tables are built on first use and follow the codes."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._tables = {
            part: PlaneTable(len(part)) for part in (layout.hamming, layout.semantic, layout.geometric)
        }
        self._cells = cells.partitions()
        weights = NO_WEIGHTS if layout.column_weights is None else layout.column_weights
        self._weights = weights[:1] if (weights == weights[:1]).all() else weights

    def _table(self, part: range, codes: Array) -> PlaneTable:
        return self._tables[part].follow(codes[:, part.start : part.stop])

    def prepare(self, rows: Rows, codes: Array, mode: str, workspace: Workspace) -> None:
        if mode == "nearest":
            self._cells.prepare(rows, workspace)
        else:
            for part in (
                [self._layout.hamming]
                if mode == "hamming"
                else [self._layout.semantic, self._layout.geometric]
            ):
                self._table(part, codes)

    def nearest(self, rows: Rows, k: int) -> Find:
        return self._cells.prepared(rows, k, lambda part, own: part.prepared(own, k))

    def search(self, rows: Rows, codes: Array, queries: Array, probes: Arrays, mode: str, k: int) -> Hits:
        if mode == "nearest":
            return self.nearest(rows, k)(queries)
        if mode == "hamming":
            part = self._layout.hamming
            return self._table(part, codes).nearest(
                probes["codes"][:, part.start : part.stop], k, rows.allowed
            )

        size = max(_SHORTLIST, _SHORTLIST_A_HIT * k)
        hits = self._semantic(self._layout.semantic, size, rows, codes, queries, probes, k)
        # Where a row of another class could still be a hit, the class must not have chosen the shortlist.
        unsure = (_UNSURE * probes["weights"].sum(axis=1) < hits.scores[:, -1]).nonzero()[0]
        if len(unsure) and rows.allowed.count > size:
            own = {name: part[unsure] for name, part in probes.items()}
            more = self._semantic(self._layout.geometric, size // 2, rows, codes, queries[unsure], own, k)
            both = np.hstack([hits.rows[unsure], more.rows]), np.hstack([hits.scores[unsure], more.scores])
            best = Hits.best_of(*both, more.rows.shape[1])
            hits.rows[unsure], hits.scores[unsure] = best.rows, best.scores
        return hits

    def _semantic(
        self, part: range, size: int, rows: Rows, codes: Array, queries: Array, probes: Arrays, k: int
    ) -> Hits:
        """The best of a shortlist by the Hamming distance of `part` of the codes."""
        own, weights = probes["codes"], probes["weights"]

        def shortlists() -> Iterator[tuple[slice, Hits, Array]]:
            table = self._table(part, codes)
            for span, found in table.shortlists(own[:, part.start : part.stop], size, rows.allowed):
                yield (
                    span,
                    found,
                    scoring.weighted_hamming(codes, own[span], weights[span], found.rows, found.counts),
                )

        return rows.rescored(queries, k, shortlists(), self._weights)
