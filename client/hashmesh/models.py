"""Calls that make a model or move one."""

from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from hashmesh import replies, results
from hashmesh.connection import MOST_SECONDS, Connection
from hashmesh_core.errors import Error
from hashmesh_core.vectors import as_matrix
from hashmesh_proto.v1 import data_pb2, training_pb2
from hashmesh_services.wire.arrays import struct_to_proto
from hashmesh_store.items import as_name, as_scalar

_MODEL_SECONDS = 600.0


def _setting(name: str, value: Any) -> object:
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return as_matrix(value, f"the setting {name}").tolist()
    return as_scalar(value, f"the setting {name}")


def train(
    connection: Connection,
    collection: str,
    method: str | None,
    settings: Mapping[str, Any],
    allow_partial: bool,
    on_progress: Callable[[results.Progress], None] | None,
) -> results.Training:
    given = {name: _setting(name, value) for name, value in settings.items() if value is not None}
    request = training_pb2.TrainRequest(
        collection=collection,
        method=as_name(method, "a method") if method else "",
        settings=struct_to_proto(given),
        allow_partial=bool(allow_partial),
    )
    with closing(connection.stream("Train", request, MOST_SECONDS)) as events:
        for event in events:
            if event.HasField("result"):
                return replies.training(event.result)
            if on_progress:
                on_progress(replies.progress(event.progress))
    raise Error("the job ended without a result")


def export(connection: Connection, collection: str, path: str | Path) -> None:
    from hashmesh_store.archive import model_from_bytes, write_model

    request = data_pb2.CollectionRequest(collection=collection)
    with closing(connection.stream("ExportModel", request, _MODEL_SECONDS)) as pieces:
        write_model(path, model_from_bytes(b"".join(piece.data for piece in pieces)))


def adopt(connection: Connection, collection: str, path: str | Path) -> results.ModelInfo:
    from hashmesh_services.wire.models import file_to_pieces
    from hashmesh_store.archive import model_to_bytes, read_model

    data = model_to_bytes(read_model(path))
    return replies.model_info(
        connection.upload("ImportModel", lambda: file_to_pieces(data, collection), MOST_SECONDS)
    )


def roll_back(connection: Connection, collection: str) -> results.ModelInfo:
    request = data_pb2.CollectionRequest(collection=collection)
    return replies.model_info(connection.call("Rollback", request, _MODEL_SECONDS))
