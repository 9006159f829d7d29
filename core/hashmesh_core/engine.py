"""Search over one shard's rows in any mode. A vertex and `Index` both end up here."""

import numpy as np

from hashmesh_core.arrays import Array, Arrays, Growing
from hashmesh_core.errors import InvalidInputError
from hashmesh_core.hits import Hits, SearchOptions
from hashmesh_core.model import Model, resolve_mode
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan.exact import Rows
from hashmesh_core.scan.planes import PlaneTable
from hashmesh_core.vectors import Schema


class Encoded:
    """A model, with a shard's codes under it and the searcher over them."""

    def __init__(self, model: Model) -> None:
        self.model = model
        no_rows = np.empty((0, model.schema.dimension), np.float32)
        self.codes = Growing(np.uint8, model.encode(no_rows).shape[1])
        self.searcher = model.hasher.searcher()
        self._no_probes = model.probe(no_rows)

    def check_probes(self, probes: Arrays, n_queries: int) -> None:
        """Kernels check no bounds, so probes made elsewhere must have just the form of this model's."""
        wanted = {name: (part.dtype, (n_queries, *part.shape[1:])) for name, part in self._no_probes.items()}
        if {name: (part.dtype, part.shape) for name, part in probes.items()} != wanted:
            raise InvalidInputError("the queries' codes do not fit the model")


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
    ) -> Hits:
        mode = resolve_mode(options.mode, self._schema, encoded.model if encoded else None)
        rows = Rows(self._schema, vectors, allowed)
        if not allowed.count or not len(queries):
            return Hits.empty(len(queries), 0)
        if self._packed:
            hits = self._packed.follow(vectors).nearest(queries, options.k, allowed)
        elif encoded is None or mode == "exact":
            hits = rows.exact(queries, options.k)
        else:
            probes = probes or encoded.model.probe(queries)
            codes = encoded.codes.values[: len(vectors)]
            hits = encoded.searcher.search(rows, codes, queries, probes, mode, options.k)
        return hits.within(options.radius)
