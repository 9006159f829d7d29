"""Search over one shard's rows in any mode. A vertex and `Index` both end up here."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from hashmesh_core.arrays import Array, Arrays, Growing
from hashmesh_core.errors import InvalidInputError
from hashmesh_core.feedback import Feedback, refined
from hashmesh_core.hits import Find, Hits, SearchOptions
from hashmesh_core.model import Model, resolve_mode
from hashmesh_core.partitions import Workspace
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan.exact import Rows
from hashmesh_core.scan.planes import PlaneTable
from hashmesh_core.vectors import Schema


class Encoded:
    """A model, with a shard's codes under it and the searcher over them."""

    def __init__(self, model: Model, workspace: Workspace | None = None) -> None:
        self.model = model
        self.workspace = workspace or Workspace()
        no_rows = np.empty((0, model.schema.dimension), np.float32)
        self.codes = Growing(np.uint8, model.encode(no_rows).shape[1])
        self.searcher = model.hasher.searcher()
        self.modes = {resolve_mode(None, model.schema, model)}  # the default, and all that were asked for
        self._no_probes = model.probe(no_rows)

    def check_probes(self, probes: Arrays, n_queries: int) -> None:
        """Kernels check no bounds, so probes made elsewhere must have just the form of this model's."""
        wanted = {name: (part.dtype, (n_queries, *part.shape[1:])) for name, part in self._no_probes.items()}
        if {name: (part.dtype, part.shape) for name, part in probes.items()} != wanted:
            raise InvalidInputError("the queries' codes do not fit the model")

    def prepare(self, vectors: Array) -> None:
        """Let the searcher build what makes the modes in use fast. Searches are right without it."""
        if prepare := getattr(self.searcher, "prepare", None):
            rows = Rows(self.model.schema, vectors, RowSet(len(vectors)))
            for mode in list(self.modes):
                prepare(rows, self.codes.values[: len(vectors)], mode, self.workspace)


class Engine:
    """Serves one sequence of rows that only grows; a shard that renumbers its rows takes a new one."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._packed = PlaneTable(schema.dimension) if schema.metric == "hamming" else None

    def search(
        self,
        vectors: Array,
        allowed: RowSet,
        encoded: Encoded | None,
        queries: Array,
        options: SearchOptions,
        probes: Arrays | None = None,
        feedback: Sequence[Feedback] = (),
    ) -> Hits:
        """`feedback` is empty, or has an entry for each query."""
        mode = self.mode(options, encoded)
        if not allowed.count or not len(queries):
            return Hits.empty(len(queries), 0)
        if not any(feedback):
            return self.prepared(vectors, allowed, encoded, options, probes)(queries)

        def plain(rows: Rows, queries: Array, k: int) -> Hits:
            return self._plain(rows, encoded, mode, k)(queries)

        rows = Rows(self._schema, vectors, allowed, options.recall)
        each = [
            refined(rows, plain, mode, *asked, options.k) for asked in zip(queries, feedback, strict=True)
        ]
        return Hits.stacked(each).within(options.radius)

    def mode(self, options: SearchOptions, encoded: Encoded | None) -> str:
        """The mode that a search runs in. From now on, `encoded.prepare` builds for it."""
        mode = resolve_mode(options.mode, self._schema, encoded.model if encoded else None)
        if encoded and mode != "exact":
            encoded.modes.add(mode)
        return mode

    def prepared(
        self,
        vectors: Array,
        allowed: RowSet,
        encoded: Encoded | None,
        options: SearchOptions,
        probes: Arrays | None = None,
    ) -> Find:
        """`search` for one or more queries without feedback, with what does not depend on them done."""
        mode = self.mode(options, encoded)
        if not allowed.count:
            return lambda queries: Hits.empty(len(queries), 0)
        rows = Rows(self._schema, vectors, allowed, options.recall, options.radius)
        find = self._plain(rows, encoded, mode, options.k, probes)
        return find if options.radius is None else lambda queries: find(queries).within(options.radius)

    def _plain(
        self, rows: Rows, encoded: Encoded | None, mode: str, k: int, probes: Arrays | None = None
    ) -> Find:
        if self._packed:
            return partial(self._packed.follow(rows.vectors).nearest, k=k, allowed=rows.allowed)
        if encoded is None or mode == "exact":
            return partial(rows.exact, k=k)
        model, searcher = encoded.model, encoded.searcher
        if mode == "nearest" and (nearest := getattr(searcher, "nearest", None)):
            return cast(Find, nearest(rows, k))
        codes, probing = encoded.codes.values[: len(rows.vectors)], model.hasher.probes_in(mode)
        return lambda queries: searcher.search(
            rows, codes, queries, probes or (model.probe(queries) if probing else {}), mode, k
        )
