"""VertexService: what a coordinator asks of a vertex. Here a private vertex holds back."""

import time
from collections.abc import Iterator

import numpy as np

from hashmesh_core.errors import ConflictError, DeniedError, InvalidInputError, UnavailableError
from hashmesh_core.hits import Hits
from hashmesh_core.rowset import RowSet
from hashmesh_proto.v1 import data_pb2, training_pb2, types_pb2, vertex_pb2
from hashmesh_services import observe
from hashmesh_services.handlers import Call
from hashmesh_services.wire import search as wire
from hashmesh_services.wire.arrays import array_to_proto, arrays_from_proto
from hashmesh_services.wire.items import collection_from_proto, items_from_proto, items_to_proto
from hashmesh_services.wire.models import model_to_pieces
from hashmesh_services.wire.queries import checked_queries
from hashmesh_services.wire.state import schema_digest, schema_from_proto, serving_from_proto
from hashmesh_store import models
from hashmesh_store.archive import model_from_bytes
from hashmesh_store.view import View
from hashmesh_vertex import evaluation, reading
from hashmesh_vertex.leases import Leases
from hashmesh_vertex.vertex import Vertex


class _DisagreesError(Exception):
    """The coordinator has another idea of the collection than this vertex."""


class MeshService:
    def __init__(self, vertex: Vertex, leases: Leases) -> None:
        self._vertex, self._leases = vertex, leases

    def describe(self, request: vertex_pb2.DescribeRequest, call: Call) -> vertex_pb2.Description:
        shard = self._vertex.folder.shards.get(request.collection)
        held = shard.find(request.ids[:])[1] if shard and request.ids else np.empty(0, np.int64)
        status = self._vertex.status(request.collection)
        return vertex_pb2.Description(status=status, held=array_to_proto(held), clock=time.time())

    def write(self, request: vertex_pb2.WriteRequest, call: Call) -> data_pb2.WriteResponse:
        """The coordinator has checked the ids, labels and metadata."""
        self._vertex.require_shared("change its rows")
        collection = collection_from_proto(request.collection)

        def still_wanted() -> None:
            call.still_wanted()
            if time.time() > request.expires:
                raise UnavailableError("the write arrived after its deadline, and was not applied")

        match request.WhichOneof("write"):
            case "upsert":
                items, schema = items_from_proto(request.upsert), schema_from_proto(request.schema)
                count = self._vertex.upsert(collection, schema, items, still_wanted)
            case "update":
                count = self._vertex.shard(collection).update(items_from_proto(request.update), still_wanted)
            case _:
                count = self._vertex.shard(collection).delete(list(request.delete.ids), still_wanted)
        return data_pb2.WriteResponse(count=count)

    def read(self, request: vertex_pb2.ReadRequest, call: Call) -> types_pb2.ItemColumns:
        releases = self._vertex.policy.releases
        if request.as_queries and not releases("queries"):
            raise DeniedError(
                "it is private, and a search by one of its ids would send that vector to every site;"
                " search by vector, call the vertex directly, or start it with --release queries"
            )
        vectors = request.as_queries or releases("vectors")
        metadata = not request.as_queries and releases("metadata")
        return items_to_proto(
            reading.read(self._vertex.shard(request.collection), request.ids, vectors, metadata)
        )

    def get_previews(self, request: data_pb2.IdsRequest, call: Call) -> data_pb2.PreviewsResponse:
        ids = request.ids if self._vertex.policy.releases("previews") else []
        return reading.previews(self._vertex.shard(request.collection), ids)

    def count(self, request: data_pb2.CountRequest, call: Call) -> vertex_pb2.ShardCount:
        shard = self._vertex.folder.shards.get(request.collection)
        return vertex_pb2.ShardCount(
            count=shard.select(wire.filter_from_proto(request))[1].count if shard else None
        )

    def search(self, request: vertex_pb2.ShardSearch, call: Call) -> vertex_pb2.ShardHits:
        plan = wire.plan_from_bytes(request.plan)
        shard, wanted = self._vertex.folder.shards.get(plan.collection), plan.serving
        if shard is None:
            void = wanted.lineage in self._vertex.folder.manifest.dropped.get(plan.collection, [])
            return vertex_pb2.ShardHits(disagrees=True) if void else vertex_pb2.ShardHits(absent=True)

        def find(view: View, allowed: RowSet) -> Hits:
            serving, schema = view.state.serving, view.schema
            if (
                schema_digest(schema) != plan.schema_digest
                or (serving.epoch > wanted.epoch and wanted.lineage in ("", serving.lineage))
                or wanted.model not in ("", serving.model)
            ):
                raise _DisagreesError
            queries, feedback = checked_queries(request, plan.options.k, schema)
            probes = arrays_from_proto(request.probes) if wanted.model and request.probes else {}
            if probes:
                view.models[serving.model].check_probes(probes, len(queries))
            return view.search(allowed, queries, plan.options, wanted.model, probes, feedback)

        reply, metadata = (
            vertex_pb2.ShardHits(),
            plan.include_metadata and self._vertex.policy.releases("metadata"),
        )
        try:
            reading.search(shard, plan.where, metadata, find, reply.hits)
        except _DisagreesError:
            return vertex_pb2.ShardHits(disagrees=True)
        reply.hits.vertices.append(self._vertex.name)
        return reply

    def drop(self, request: vertex_pb2.DropRequest, call: Call) -> data_pb2.Empty:
        folder = self._vertex.folder
        self._leases.end_any(request.collection)
        with folder.lock:
            shard = folder.shards.get(request.collection)
            with shard.lock if shard else folder.lock:
                if shard and shard.view.alive.count:
                    self._vertex.require_shared("drop its rows")
                call.still_wanted()
                self._vertex.drop(request.collection, request.void_lineages)
        return data_pb2.Empty()

    def fetch_model(self, request: vertex_pb2.ModelRequest, call: Call) -> Iterator[vertex_pb2.ModelPiece]:
        return model_to_pieces(
            models.model_file(self._vertex.shard(request.collection), request.model), request
        )

    def install_model(self, pieces: Iterator[vertex_pb2.ModelPiece], call: Call) -> data_pb2.Empty:
        header = next(pieces, None)
        if header is None or not header.of.model:
            raise InvalidInputError("the first piece must name the model")
        model = model_from_bytes(b"".join(piece.data for piece in pieces))
        collection, folder = collection_from_proto(header.of.collection), self._vertex.folder
        with folder.lock:
            if header.lineage in folder.manifest.dropped.get(collection, []):
                raise ConflictError("the model belongs to a collection that has been dropped")
            shard = folder.shard_for(collection, model.schema)
        job = self._vertex.jobs.get(collection)
        patience = call.deadline.remaining() if job and job.plan.model == header.of.model else 1
        # This goes on past the caller's deadline, or a large shard would never catch up.
        models.stage(shard, header.of.model, model, shard.view.state.changes, patience=patience)
        return data_pb2.Empty()

    def activate(self, request: vertex_pb2.ActivateRequest, call: Call) -> data_pb2.Empty:
        job = self._vertex.jobs.get(request.collection)
        keep = [job.plan.model] if job else []
        replaces = serving_from_proto(request.replaces) if request.HasField("replaces") else None
        models.activate(
            self._vertex.shard(request.collection), serving_from_proto(request.serving), keep, replaces
        )
        observe.log("serving", collection=request.collection, model=request.serving.model)
        return data_pb2.Empty()

    def join(self, request: vertex_pb2.JoinRequest, call: Call) -> vertex_pb2.Joined:
        job = self._leases.join(request.job, schema_from_proto(request.schema), call)
        return vertex_pb2.Joined(
            state=self._vertex.state_of(request.job.collection),
            shared=self._vertex.policy.shared,
            labelled=job.has_labels(),
            public_key=job.keys.public,
        )

    def begin(self, request: vertex_pb2.Plan, call: Call) -> data_pb2.Empty:
        self._leases.renewed(request.job).begin(request)
        return data_pb2.Empty()

    def advance(self, request: vertex_pb2.AdvanceRequest, call: Call) -> vertex_pb2.Advanced:
        return self._leases.renewed(request.job).advance(request.iteration, request.seen)

    def evaluate(self, request: vertex_pb2.Job, call: Call) -> vertex_pb2.Evaluation:
        return evaluation.evaluate(self._leases.renewed(request), self._vertex.policy.shared)

    def leave(self, request: vertex_pb2.Job, call: Call) -> data_pb2.Empty:
        self._leases.leave(request)
        return data_pb2.Empty()

    def get_progress(self, request: data_pb2.CollectionRequest, call: Call) -> training_pb2.ProgressResponse:
        return self._vertex.progress_of(request.collection)
