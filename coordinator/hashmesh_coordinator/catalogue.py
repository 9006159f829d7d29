"""What the coordinator believes of each collection, and bringing every vertex to the latest model.

The vertices hold the truth. A belief is only a cache, which a vertex that disagrees makes void.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from hashmesh_coordinator.mesh import Answers, Link, Mesh, states_of
from hashmesh_core.errors import ConflictError, Error, NotFoundError, UnavailableError
from hashmesh_core.model import Model
from hashmesh_core.vectors import Schema
from hashmesh_proto.v1 import types_pb2, vertex_pb2
from hashmesh_services import observe
from hashmesh_services.channels import Deadline
from hashmesh_services.wire.items import no_such_collection
from hashmesh_services.wire.models import model_to_pieces
from hashmesh_services.wire.state import (
    States,
    common_schema,
    latest_serving,
    serving_from_proto,
    serving_to_proto,
    states_by_collection,
)
from hashmesh_store.archive import model_from_bytes
from hashmesh_store.serving import Serving

_PROBE_SECONDS = 5
_CATCH_UP_SECONDS = 60
_PAUSE_A_VERTEX = 0.1  # seconds between two rounds of probes, so that they take under 1% of a core
_BUSY_PAUSE = 5  # a round delays the searches that it meets, and those find a vertex that is behind too


@dataclass(frozen=True)
class Belief:
    schema: Schema
    serving: Serving
    model: Model | None


def existing_schema(collection: str, answers: Answers[vertex_pb2.Description]) -> Schema:
    schema = common_schema(states_of(answers.replies))
    if schema is None:
        raise answers.failure() if answers.errors else no_such_collection(collection)
    return schema


def _holds(states: States, name: str, model_id: str) -> bool:
    return any(info.id == model_id for info in states[name].models)


def fetch_model(mesh: Mesh, collection: str, model_id: str, states: States, deadline: Deadline) -> bytes:
    request, errors = vertex_pb2.ModelRequest(collection=collection, model=model_id), []
    for link in (mesh.links[name] for name in states if _holds(states, name, model_id)):

        def fetch(*args: Any, link: Link = link, **options: Any) -> bytes:
            return b"".join(piece.data for piece in link.stub.FetchModel(*args, **options))

        try:
            return link.ask(fetch, request, deadline, partial=True)
        except (UnavailableError, NotFoundError) as error:
            errors.append(f"vertex {link.name}: {error}")
    raise UnavailableError(f"no vertex that is up holds model {model_id}; {'; '.join(errors)}".rstrip("; "))


def install(
    mesh: Mesh, collection: str, serving: Serving, states: States, deadline: Deadline, file: bytes = b""
) -> Callable[[Link], None]:
    """A call that stages the model of `serving` at a vertex that lacks it, from `file` or from a holder."""
    fetched = cache(lambda: file or fetch_model(mesh, collection, serving.model, states, deadline))
    of = vertex_pb2.ModelRequest(collection=collection, model=serving.model)

    def at(link: Link) -> None:
        def send(data: bytes, **options: Any) -> None:
            link.stub.InstallModel(model_to_pieces(data, of, serving.lineage), **options)

        if serving.model and not _holds(states, link.name, serving.model):
            link.call(send, fetched(), deadline, 0)

    return at


def catch_up(mesh: Mesh, collection: str, states: States, deadline: Deadline) -> Answers[None]:
    """Roll every vertex in `states` forward that is behind, or has a model of another lineage."""
    serving = latest_serving(states)
    own = {name: serving_from_proto(state.serving) for name, state in states.items()}
    staged = install(mesh, collection, serving, states, deadline)

    def roll(link: Link) -> None:
        staged(link)
        request = vertex_pb2.ActivateRequest(
            collection=collection,
            serving=serving_to_proto(serving),
            replaces=states[link.name].serving if own[link.name].lineage != serving.lineage else None,
        )
        link.call(link.stub.Activate, request, deadline, 0)

    return mesh.each(roll, [name for name in states if own[name] != serving])


class Catalogue:
    def __init__(self) -> None:
        self.beliefs: dict[str, Belief] = {}
        self._tended: tuple[Mesh, float] | None = None

    def refresh(
        self, mesh: Mesh, collection: str, states: States, schema: Schema, deadline: Deadline
    ) -> Belief:
        serving, known = latest_serving(states), self.beliefs.get(collection)
        model = known.model if known and known.serving.model == serving.model else None
        if serving.model and model is None:
            model = model_from_bytes(fetch_model(mesh, collection, serving.model, states, deadline))
        belief = self.beliefs[collection] = Belief(schema, serving, model)
        return belief

    def _round_is_due(self, mesh: Mesh) -> bool:
        busy, mesh.searched = mesh.searched and all(link.up for link in mesh.links.values()), False
        if self._tended is None or self._tended[0] is not mesh:
            return True
        return time.monotonic() - self._tended[1] > max(_PAUSE_A_VERTEX * len(mesh.links), _BUSY_PAUSE * busy)

    def tend(self, mesh: Mesh) -> None:
        """Probe every vertex, and give the model to those that are new or were away."""
        if not self._round_is_due(mesh):
            return
        self._tended = mesh, time.monotonic()
        request, deadline = vertex_pb2.DescribeRequest(), Deadline(_PROBE_SECONDS)
        answers = mesh.each(lambda link: link.call(link.stub.Describe, request, deadline, 0).status)
        collections = states_by_collection(answers.replies.values())
        for name, belief in list(self.beliefs.items()):
            if not answers.errors and (
                name not in collections or latest_serving(collections[name]) != belief.serving
            ):
                self.beliefs.pop(name, None)
        for name, states in collections.items():
            everyone = {vertex: states.get(vertex, types_pb2.ShardState()) for vertex in answers.replies}
            try:
                common_schema(states)
            except ConflictError:  # searches and the status name it
                self.beliefs.pop(name, None)
            else:
                failed: dict[str, Error] = catch_up(mesh, name, everyone, Deadline(_CATCH_UP_SECONDS)).errors
                for vertex, error in failed.items():
                    observe.log(
                        "catching up failed", logging.WARNING, vertex=vertex, collection=name, error=error
                    )
