"""`Client`: a mesh, or one of its vertices, from Python."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from hashmesh import batches, models, replies, results, searches, writes
from hashmesh.connection import MOST_SECONDS, Connection
from hashmesh.fields import Where, extractor_name, filter_json, vertex_name
from hashmesh.searches import ITEMS_A_REPLY
from hashmesh_core.arrays import spans
from hashmesh_core.errors import InvalidInputError, NotFoundError
from hashmesh_core.hits import SearchOptions
from hashmesh_core.vectors import as_matrix, check_metric, check_values
from hashmesh_proto.v1 import data_pb2
from hashmesh_services.tls import Tls
from hashmesh_store.items import Items, as_ids, as_name, as_previews, content_ids
from hashmesh_topology.addresses import COORDINATOR_ADDRESS


class Client:
    """Thread-safe. Every failure is a `hashmesh.Error`.

    `address` and `tls` (a certificate folder) default to HASHMESH_ADDRESS and HASHMESH_TLS. `timeout`
    is the seconds that each message may take; by default 10, and more for a large one.
    """

    def __init__(
        self,
        address: str | None = None,
        collection: str = "default",
        *,
        tls: str | Path | None = None,
        timeout: float | None = None,
    ) -> None:
        self.address = address or os.environ.get("HASHMESH_ADDRESS") or COORDINATOR_ADDRESS
        self.collection = as_name(collection, "a collection's name")
        tls = tls or os.environ.get("HASHMESH_TLS") or None
        self._connection = Connection(self.address, Tls.read(tls), timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def upsert(
        self,
        vectors: ArrayLike,
        ids: Any = None,
        labels: Any = None,
        metadata: Any = None,
        *,
        vertex: str | None = None,
        metric: str | None = None,
        extractor: str | None = None,
        scale: ArrayLike | None = None,
        columns: Iterable[str] | None = None,
        previews: Any = None,
        on_progress: Callable[[int], None] | None = None,
    ) -> list[str]:
        """Store (rows, dimensions) `vectors` in place of any items with the same ids, and return the ids.

        `labels` has a label or a list of labels a row, and `metadata` a flat dict a row. Without `ids`,
        a row's id is a digest of the call and its number. `on_progress` gets the rows of each message.
        `previews` has bytes or None a row. The write that creates the collection freezes `metric`,
        `extractor`, the names in `columns`, and `scale`, which is "standard" or a multiplier a column.
        """
        matrix = as_matrix(vectors)
        check_values(matrix, metric and check_metric(metric))
        labels, metadata = writes.described(labels, metadata)
        ids = content_ids(matrix, labels, metadata) if ids is None else as_ids(ids)
        items = Items(ids, matrix, labels, metadata, None if previews is None else as_previews(previews))
        schema = writes.schema_fields(matrix, metric, extractor, scale, columns)
        ranges = batches.cuts(items)
        if len(ranges) > 1:
            # What a server would refuse in a later message must be known before the first is stored.
            known = self.status().collections.get(self.collection)
            if known and not known.problem:
                check_values(matrix, known.metric)
                if vertex is None:
                    self.check_writable(items.ids)
        send = writes.upserting(self._connection, self.collection, vertex, schema)
        batches.send_all(items, ranges, send, on_progress)
        return items.ids

    def check_writable(self, ids: Any) -> None:
        """Raise what a write of `ids` would: that several vertices hold one, or a private vertex does."""
        with suppress(NotFoundError):
            writes.change(
                self._connection, self.collection, "Delete", Items(as_ids(ids)), None, only_check=True
            )

    def update(self, ids: Any, labels: Any = None, metadata: Any = None, *, vertex: str | None = None) -> int:
        """Replace the labels, the metadata or both of items that exist, and return how many."""
        return writes.change(
            self._connection,
            self.collection,
            "Update",
            Items(as_ids(ids), None, *writes.described(labels, metadata)),
            vertex,
        )

    def delete(self, ids: Any, *, vertex: str | None = None) -> int:
        """Delete items, and return how many of them existed."""
        return writes.change(self._connection, self.collection, "Delete", Items(as_ids(ids)), vertex)

    def get(self, ids: Any, *, vertex: str | None = None) -> list[results.Item]:
        """The items that exist, in the order of `ids`."""
        wanted, found = list(dict.fromkeys(as_ids(ids))), {}
        for span in spans(len(wanted), ITEMS_A_REPLY):
            request = data_pb2.IdsRequest(
                collection=self.collection, ids=wanted[span], vertex=vertex_name(vertex), columns=True
            )
            found.update({item.id: item for item in replies.items(self._connection.call("Get", request))})
        return [found[item_id] for item_id in wanted if item_id in found]

    def previews(self, ids: Any, vertex: str | None = None) -> dict[str, bytes]:
        """Of those items that exist and have one, and that a private vertex has released."""
        wanted, found = list(dict.fromkeys(as_ids(ids))), {}
        for span in spans(len(wanted), ITEMS_A_REPLY):
            request = data_pb2.IdsRequest(
                collection=self.collection, ids=wanted[span], vertex=vertex_name(vertex)
            )
            found.update(self._connection.call("GetPreviews", request).previews)
        return {item_id: found[item_id] for item_id in wanted if item_id in found}

    def count(self, where: Where = None, *, vertex: str | None = None) -> int:
        request = data_pb2.CountRequest(
            collection=self.collection, where_json=filter_json(where), vertex=vertex_name(vertex)
        )
        return int(self._connection.call("Count", request).count)

    def search(
        self,
        queries: ArrayLike | None = None,
        k: int = 10,
        mode: str | None = None,
        where: Where = None,
        *,
        ids: Any = None,
        vertex: str | None = None,
        radius: float | None = None,
        recall: float = SearchOptions.recall,
        relevant: Any = None,
        irrelevant: Any = None,
        extractor: str | None = None,
        allow_partial: bool = False,
        include_metadata: bool = False,
    ) -> results.SearchResult:
        """The best `k` items for each of (queries, dimensions) `queries`, or for each stored item in `ids`.

        `vertex` is the holder of `ids`. With `allow_partial`, a vertex that does not answer is listed
        in `missing` instead of failing the search. One query may have `relevant` and `irrelevant`
        examples, each an id, a `Stored` or a vector. `extractor`, if named, must be the collection's.
        """
        options = SearchOptions(k, mode, radius, recall)
        if (queries is None) == (ids is None) or (vertex is not None and ids is None):
            raise InvalidInputError(
                "search takes either queries, or ids with perhaps the vertex that holds them"
            )
        request = data_pb2.SearchRequest(
            collection=self.collection,
            k=options.k,
            mode=mode or "",
            radius=radius,
            recall=recall,
            extractor=extractor_name(extractor),
            where_json=filter_json(where),
            allow_partial=bool(allow_partial),
            include_metadata=bool(include_metadata),
            packed=True,
        )
        asked = as_ids(ids) if queries is None else as_matrix(queries, "queries")
        return searches.run(self._connection, request, asked, vertex, relevant, irrelevant)

    def train(
        self,
        /,
        method: str | None = None,
        *,
        allow_partial: bool = False,
        on_progress: Callable[[results.Progress], None] | None = None,
        **settings: Any,
    ) -> results.Training:
        """Train a model and serve it. `settings` are `bits`, `seed` and any other of the method's."""
        return models.train(self._connection, self.collection, method, settings, allow_partial, on_progress)

    def progress(self) -> list[results.Progress]:
        """The steps so far of the collection's running or last training job, whoever started it."""
        reply = self._connection.call("GetProgress", data_pb2.CollectionRequest(collection=self.collection))
        return [replies.progress(event) for event in reply.events]

    def export_model(self, path: str | Path) -> None:
        """Write the served model to a file, which takes the place of `path` only once it is whole."""
        models.export(self._connection, self.collection, path)

    def import_model(self, path: str | Path) -> results.ModelInfo:
        """Serve the model of a file at every vertex. The present one becomes the previous."""
        return models.adopt(self._connection, self.collection, path)

    def rollback(self) -> results.ModelInfo:
        """Serve the previous model again, and return it. The present one becomes the previous."""
        return models.roll_back(self._connection, self.collection)

    def status(self) -> results.Status:
        return replies.status(self._connection.call("Status", data_pb2.StatusRequest()))

    def collections(self) -> list[results.Collection]:
        return [
            replies.collection(info)
            for info in self._connection.call("ListCollections", data_pb2.StatusRequest()).collections
        ]

    def drop(self) -> None:
        """Delete the collection with its items and models."""
        self._connection.call("DropCollection", data_pb2.CollectionRequest(collection=self.collection))

    def backup(self, folder: str | Path) -> dict[str, int]:
        """Copy the vertex at this address to a new `folder`. Returns the items in each collection."""
        from hashmesh_store.backup import write_folder

        with closing(self._connection.stream("Backup", data_pb2.Empty(), MOST_SECONDS)) as pieces:
            return write_folder(((piece.path, piece.data) for piece in pieces), Path(folder))
