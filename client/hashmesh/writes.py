"""Upserts, updates and deletes, as messages."""

from collections.abc import Callable, Iterable
from typing import Any

from hashmesh import batches
from hashmesh.connection import Connection
from hashmesh.fields import extractor_name, vertex_name
from hashmesh_core.arrays import Array
from hashmesh_core.errors import InvalidInputError, shown
from hashmesh_core.vectors import as_scale
from hashmesh_proto.v1 import data_pb2
from hashmesh_services.wire.items import items_to_proto, standard_scale
from hashmesh_store.items import Items, as_labels, as_metadata, as_name

_SECONDS_A_ROW = 0.002


def described(labels: Any, metadata: Any) -> tuple[Any, Any]:
    return None if labels is None else as_labels(labels), None if metadata is None else as_metadata(metadata)


def schema_fields(
    matrix: Array, metric: str | None, extractor: str | None, scale: Any, columns: Iterable[str] | None
) -> dict[str, Any]:
    """What each message of an upsert says of the schema."""
    fields: dict[str, Any] = {
        "metric": metric or "",
        "extractor": extractor_name(extractor),
        "column_names": [] if columns is None else [as_name(name, "a column") for name in columns],
    }
    if isinstance(scale, str):
        if scale != "standard":
            raise InvalidInputError(f"scale is 'standard' or one number a column, not {shown(scale)}")
        return fields | {"standardise": True, "scale": standard_scale(matrix) if len(matrix) else ()}
    return fields if scale is None else fields | {"scale": as_scale(scale)}


def upserting(
    connection: Connection, collection: str, vertex: str | None, schema: dict[str, Any]
) -> Callable[[Items], int]:
    """A call that sends one message of an upsert."""

    def send(part: Items) -> int:
        request = data_pb2.UpsertRequest(collection=collection, vertex=vertex_name(vertex), **schema)
        items_to_proto(part, request.columns)
        return int(connection.call("Upsert", request, _SECONDS_A_ROW * len(part)).count)

    return send


def change(
    connection: Connection,
    collection: str,
    method: str,
    items: Items,
    vertex: str | None,
    only_check: bool = False,
) -> int:
    """`method` is "Update" or "Delete". Of several messages, all are checked before any is applied."""

    def send(part: Items, dry: bool) -> int:
        common: dict[str, Any] = {
            "collection": collection,
            "vertex": vertex_name(vertex),
            "validate_only": dry,
        }
        if method == "Delete":
            request: object = data_pb2.IdsRequest(ids=part.ids, **common)
        else:
            request = data_pb2.UpdateRequest(columns=items_to_proto(part), **common)
        return int(connection.call(method, request, _SECONDS_A_ROW * len(part)).count)

    ranges = batches.cuts(items := items.last_of_each_id())
    if only_check or len(ranges) > 1:
        for part in batches.parts(items, ranges):
            send(part, True)
    return 0 if only_check else batches.send_all(items, ranges, lambda part: send(part, False))
