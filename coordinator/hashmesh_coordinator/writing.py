"""Writes: each is checked whole, then sent to the vertices that hold or are to hold its ids."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from hashmesh_coordinator.mesh import Link, Mesh, states_of
from hashmesh_coordinator.placement import Located, homes, locate
from hashmesh_core.arrays import Array
from hashmesh_core.errors import DeniedError, UnavailableError
from hashmesh_core.vectors import Schema
from hashmesh_proto.v1 import data_pb2, vertex_pb2
from hashmesh_services.handlers import Call
from hashmesh_services.wire.items import (
    collection_from_proto,
    items_to_proto,
    no_such_collection,
    no_such_item,
    schema_for_upsert,
    upsert_from_proto,
)
from hashmesh_services.wire.state import common_schema, schema_to_proto
from hashmesh_store.items import Items

Change = Literal["update", "delete"]
_BYSTANDER_SECONDS = 2


def _locate(mesh: Mesh, collection: str, ids: Sequence[str], vertex: str, call: Call) -> Located:
    try:
        return locate(mesh, collection, ids, vertex, call.deadline)
    except UnavailableError as error:
        raise UnavailableError(f"{error}. Nothing was applied; the call is safe to repeat") from error


def _schema(mesh: Mesh, collection: str, located: Located, call: Call) -> Schema | None:
    """A vertex that does not have the collection yet takes the schema of whichever others are up."""
    schema = common_schema(states_of(located.answers.replies))
    if schema is None and len(located.answers.replies) < len(mesh.links):
        others = mesh.describe(collection, call.deadline.at_most(_BYSTANDER_SECONDS), partial=True)
        schema = common_schema(states_of(others.replies))
    return schema


def upsert(mesh: Mesh, request: data_pb2.UpsertRequest, call: Call) -> int:
    collection, vertex = collection_from_proto(request.collection), request.vertex
    items = upsert_from_proto(request)
    if not len(items) or items.vectors is None:
        return 0
    items = items.last_of_each_id()
    # Where only one vertex can take the rows, it does not matter which of them it holds.
    several = len(mesh.only(vertex)) > 1
    located = _locate(mesh, collection, items.ids if several else [], vertex, call)
    unheld = located.unheld if several else np.arange(len(items))
    assert items.vectors is not None
    schema = schema_for_upsert(request, items.vectors, _schema(mesh, collection, located, call))
    items, targets = replace(items, vectors=schema.accept(items.vectors)), dict(located.held)
    shared = [
        name for name, reply in located.answers.replies.items() if reply.status.shared or name == vertex
    ]
    if len(unheld):
        if not shared:
            raise DeniedError("every vertex is private, so each site must write to its own vertex directly")
        chosen = homes([items.ids[at] for at in unheld.tolist()], shared) if shared[1:] else 0 * unheld
        for place in np.flatnonzero(np.bincount(chosen)):
            name, new = shared[place], unheld[chosen == place]
            targets[name] = np.union1d(targets[name], new) if name in targets else new
    return _apply(mesh, collection, "upsert", items, located, targets, call, schema=schema)


def change(
    mesh: Mesh, collection: str, kind: Change, items: Items, vertex: str, dry: bool, call: Call
) -> int:
    """Update or delete items. To delete one that does not exist is no error."""
    items = items.last_of_each_id()
    located = _locate(mesh, collection, items.ids, vertex, call)
    if _schema(mesh, collection, located, call) is None:
        raise no_such_collection(collection)
    if kind == "update" and len(located.unheld):
        raise no_such_item(items.ids[located.unheld[0]], collection)
    return _apply(mesh, collection, kind, items, located, located.held, call, dry)


def _apply(
    mesh: Mesh,
    collection: str,
    kind: str,
    items: Items,
    located: Located,
    targets: Mapping[str, Array],
    call: Call,
    dry: bool = False,
    schema: Schema | None = None,
) -> int:
    descriptions = located.answers.replies
    refuse_private({name: descriptions[name] for name in targets}, "change its rows")
    if dry:
        return sum(map(len, targets.values()))
    call.still_wanted()

    def write(link: Link) -> int:
        rows, expires = targets[link.name], descriptions[link.name].deadline
        request = vertex_pb2.WriteRequest(
            collection=collection, schema=schema_to_proto(schema) if schema else None, expires=expires
        )
        items_to_proto(items if len(rows) == len(items) else items.take(rows), getattr(request, kind))
        return link.call(link.stub.Write, request, call.deadline, 0).count

    answers = mesh.each(write, targets)
    if answers.errors:
        applied = (
            ", ".join(f"{count:,} item(s) at {name}" for name, count in answers.replies.items()) or "nothing"
        )
        unsure = [name for name, error in answers.errors.items() if isinstance(error, UnavailableError)]
        maybe = f", and perhaps the part for {', '.join(unsure)}" if unsure else ""
        raise answers.failure(f". Applied: {applied}{maybe}. The call is safe to repeat")
    return sum(answers.replies.values())


def refuse_private(descriptions: Mapping[str, vertex_pb2.Description], action: str) -> None:
    """The vertex would refuse too, but by then the others would have done their part."""
    for name, description in descriptions.items():
        if not description.status.shared:
            raise DeniedError(
                f"vertex {name} is private, so only its own site may {action}, by calling it directly"
            )


def drop(mesh: Mesh, collection: str, call: Call) -> None:
    answers = mesh.describe(collection, call.deadline)
    states = states_of(answers.checked())
    if not any(state.HasField("schema") for state in states.values()):
        raise no_such_collection(collection)
    refuse_private({name: answers.replies[name] for name in states if states[name].rows}, "drop its rows")
    # A job under way may be about to found a lineage.
    void = {lineage for state in states.values() for lineage in (state.serving.lineage, state.job) if lineage}
    request = vertex_pb2.DropRequest(collection=collection, void_lineages=sorted(void))
    dropped = mesh.each(lambda link: link.ask(link.stub.Drop, request, call.deadline))
    if dropped.errors:
        raise dropped.failure(
            f". Dropped at: {', '.join(dropped.replies) or 'none'}. The call is safe to repeat"
        )
