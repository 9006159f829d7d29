"""CoordinatorService: decode, call, encode."""

from collections.abc import Iterator

from hashmesh_coordinator import jobs, model_files, reading, training, writing
from hashmesh_coordinator.catalogue import Catalogue
from hashmesh_coordinator.mesh import Members
from hashmesh_coordinator.relays import Relays
from hashmesh_coordinator.searching import Search
from hashmesh_proto.v1 import data_pb2, training_pb2, types_pb2, vertex_pb2
from hashmesh_services.handlers import Call
from hashmesh_services.wire.hits import response_to_proto
from hashmesh_services.wire.items import (
    collection_from_proto,
    got_to_proto,
    update_from_proto,
)
from hashmesh_services.wire.models import file_to_pieces
from hashmesh_services.wire.search import filter_from_proto
from hashmesh_services.wire.state import status_to_proto
from hashmesh_store.items import Items, as_ids

_STATUS_SECONDS = 3


class CoordinatorService:
    def __init__(self, members: Members, relays: Relays, catalogue: Catalogue) -> None:
        self._members, self._relays, self._catalogue = members, relays, catalogue

    def upsert(self, request: data_pb2.UpsertRequest, call: Call) -> data_pb2.WriteResponse:
        return data_pb2.WriteResponse(count=writing.upsert(self._members.current(), request, call))

    def update(self, request: data_pb2.UpdateRequest, call: Call) -> data_pb2.WriteResponse:
        return self._change("update", update_from_proto(request), request, call)

    def delete(self, request: data_pb2.IdsRequest, call: Call) -> data_pb2.WriteResponse:
        return self._change("delete", Items(as_ids(request.ids)), request, call)

    def _change(
        self,
        kind: writing.Change,
        items: Items,
        request: data_pb2.UpdateRequest | data_pb2.IdsRequest,
        call: Call,
    ) -> data_pb2.WriteResponse:
        mesh, collection = self._members.current(), collection_from_proto(request.collection)
        count = writing.change(mesh, collection, kind, items, request.vertex, request.validate_only, call)
        return data_pb2.WriteResponse(count=count)

    def get(self, request: data_pb2.IdsRequest, call: Call) -> data_pb2.GetResponse:
        mesh, collection = self._members.current(), collection_from_proto(request.collection)
        return got_to_proto(
            request, reading.get(mesh, collection, as_ids(request.ids), request.vertex, call.deadline)
        )

    def get_previews(self, request: data_pb2.IdsRequest, call: Call) -> data_pb2.PreviewsResponse:
        mesh, collection = self._members.current(), collection_from_proto(request.collection)
        return reading.previews(mesh, collection, as_ids(request.ids), request.vertex, call.deadline)

    def count(self, request: data_pb2.CountRequest, call: Call) -> data_pb2.CountResponse:
        mesh, collection = self._members.current(), collection_from_proto(request.collection)
        count = reading.count(mesh, collection, filter_from_proto(request), request.vertex, call.deadline)
        return data_pb2.CountResponse(count=count)

    def search(self, request: data_pb2.SearchRequest, call: Call) -> data_pb2.SearchResponse:
        outcome = Search(self._members.current(), self._catalogue, request, call.deadline, self._relays).run()
        return response_to_proto(request, outcome.found, outcome.mode, outcome.model, outcome.missing)

    def train(self, request: training_pb2.TrainRequest, call: Call) -> Iterator[training_pb2.TrainEvent]:
        return training.train(self._members.current(), self._catalogue, request, call)

    def get_progress(self, request: data_pb2.CollectionRequest, call: Call) -> training_pb2.ProgressResponse:
        mesh, collection = self._members.current(), collection_from_proto(request.collection)
        return reading.progress(mesh, collection, call.deadline.at_most(_STATUS_SECONDS))

    def export_model(
        self, request: data_pb2.CollectionRequest, call: Call
    ) -> Iterator[training_pb2.ModelFile]:
        mesh, collection = self._members.current(), collection_from_proto(request.collection)
        return file_to_pieces(model_files.export(mesh, self._catalogue, collection, call))

    def import_model(self, pieces: Iterator[training_pb2.ModelFile], call: Call) -> types_pb2.ModelInfo:
        return model_files.adopt(self._members.current(), pieces, call)

    def rollback(self, request: data_pb2.CollectionRequest, call: Call) -> types_pb2.ModelInfo:
        return jobs.roll_back(self._members.current(), collection_from_proto(request.collection), call)

    def status(self, request: data_pb2.StatusRequest, call: Call) -> data_pb2.StatusResponse:
        mesh, deadline = self._members.current(), call.deadline.at_most(_STATUS_SECONDS)
        # Half a second of patience outlasts the pause before a channel reconnects to a vertex that is back.
        answers = mesh.each(
            lambda link: link.call(link.stub.Describe, vertex_pb2.DescribeRequest(), deadline, 0.5)
        )
        vertices = {name: reply.status for name, reply in answers.replies.items()}
        for name, error in answers.errors.items():
            vertices[name] = types_pb2.VertexStatus(name=name, healthy=False, problem=str(error))
        for name, link in mesh.links.items():
            vertices[name].address = link.address
        status = status_to_proto(vertices[name] for name in mesh.topology.addresses)
        status.edges.extend(data_pb2.Edge(first=a, second=b) for a, b in mesh.topology.graph.edges)
        status.problem = self._members.problem
        return status

    def list_collections(
        self, request: data_pb2.StatusRequest, call: Call
    ) -> data_pb2.ListCollectionsResponse:
        replies = self._members.current().describe("", call.deadline).checked()
        return data_pb2.ListCollectionsResponse(
            collections=status_to_proto(reply.status for reply in replies.values()).collections
        )

    def drop_collection(self, request: data_pb2.CollectionRequest, call: Call) -> data_pb2.Empty:
        writing.drop(self._members.current(), collection_from_proto(request.collection), call)
        return data_pb2.Empty()
