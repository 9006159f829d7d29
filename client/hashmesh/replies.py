"""From the servers' messages to `results`."""

from collections.abc import Iterator, Sequence

from hashmesh import results
from hashmesh_core.labels import Labels
from hashmesh_proto.v1 import data_pb2, training_pb2, types_pb2
from hashmesh_services.wire.arrays import struct_from_proto
from hashmesh_services.wire.hits import Found
from hashmesh_services.wire.items import items_from_proto
from hashmesh_services.wire.state import quality_from_proto
from hashmesh_store.items import metadata_from_json


def search_result(
    replies: Sequence[data_pb2.SearchResponse], request: data_pb2.SearchRequest
) -> results.SearchResult:
    missing = sorted({name for reply in replies for name in reply.missing[:]})
    mode, model = (replies[0].mode, replies[0].model) if replies else (request.mode, "")
    result = results.SearchResult(
        [], [], [], [], [] if request.include_metadata else None, missing, mode, model or None
    )
    for reply in replies:
        found = Found(reply.packed)
        result.ids.extend(found.by_query(found.ids))
        result.scores.extend(found.by_query(found.scores))
        result.vertices.extend(found.by_query(found.vertices))
        result.labels.extend(found.by_query(found.labels))
        if result.metadata is not None:
            result.metadata.extend(found.by_query(found.metadata or [{} for _ in found.ids]))
    return result


def items(reply: data_pb2.GetResponse) -> Iterator[results.Item]:
    for group in reply.groups:
        got = items_from_proto(group.items)
        labels = (got.labels or Labels.none(len(got))).tolist()
        for row, item_id in enumerate(got.ids):
            vector = None if got.vectors is None else got.vectors[row].copy()
            metadata = None if got.metadata is None else metadata_from_json(got.metadata[row])
            yield results.Item(item_id, group.vertex, vector, list(labels[row]), metadata)


def model_info(message: types_pb2.ModelInfo) -> results.ModelInfo:
    return results.ModelInfo(
        message.id, message.method, dict(sorted(struct_from_proto(message.settings).items()))
    )


def progress(message: training_pb2.Progress) -> results.Progress:
    return results.Progress(
        *(message.vertex, message.iteration, message.step),
        message.objective if message.HasField("objective") else None,
        message.residual if message.HasField("residual") else None,
        *(message.rounds, message.bytes_sent, message.note),
    )


def training(message: training_pb2.TrainResult) -> results.Training:
    return results.Training(
        model=model_info(message.model),
        rows=message.rows,
        seconds=message.seconds,
        quality=[quality_from_proto(quality) for quality in message.quality],
        notes=list(message.notes),
        iterations=message.iterations,
        bytes_sent=message.bytes_sent,
        missing=list(message.missing),
    )


def collection(message: data_pb2.CollectionInfo) -> results.Collection:
    return results.Collection(
        *(message.name, message.schema.dimension, message.schema.metric),
        *(message.rows, message.changes_since_training),
        model_info(message.model) if message.HasField("model") else None,
        model_info(message.previous_model) if message.HasField("previous_model") else None,
        message.problem,
        message.schema.extractor,
        tuple(message.schema.scale),
        tuple(message.schema.columns),
    )


def status(message: data_pb2.StatusResponse) -> results.Status:
    vertices = {
        vertex.name: results.VertexStatus(
            *(
                vertex.name,
                vertex.address,
                vertex.healthy,
                vertex.problem,
                vertex.shared,
                vertex.topology_revision,
            ),
            {
                state.collection: results.ShardStatus(
                    state.rows, state.changes_since_training, state.serving.model or None, state.job or None
                )
                for state in vertex.shards
            },
        )
        for vertex in message.vertices
    }
    collections = {info.name: collection(info) for info in message.collections}
    edges = [(edge.first, edge.second) for edge in message.edges]
    return results.Status(vertices, collections, message.problem, edges)
