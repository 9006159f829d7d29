"""A search: its queries and examples as messages, all answered under one model."""

from collections.abc import Iterable
from copy import copy
from numbers import Integral
from typing import Any, cast

from hashmesh import replies
from hashmesh.connection import Connection
from hashmesh.fields import vertex_name
from hashmesh.results import SearchResult, Stored
from hashmesh_core import limits
from hashmesh_core.arrays import Array, spans
from hashmesh_core.errors import InvalidInputError, UnavailableError, shown
from hashmesh_core.vectors import as_matrix, check_values, narrowed
from hashmesh_proto.v1 import data_pb2
from hashmesh_services.wire.arrays import array_to_proto
from hashmesh_store.items import as_name

ITEMS_A_REPLY = 512  # with the largest vectors and metadata, these still fit a message
_QUERIES_A_CALL = 512
_SECONDS_A_QUERY = 0.05


def run(
    connection: Connection,
    request: data_pb2.SearchRequest,
    asked: list[str] | Array,
    vertex: str | None,
    relevant: Any,
    irrelevant: Any,
) -> SearchResult:
    """`request` has all but the ids or vectors that are `asked`, and the examples."""
    messages = _messages(request, asked, vertex, relevant, irrelevant)
    if len(asked) == 1 and not request.allow_partial:
        return replies.search_result([connection.search_once(messages[0])], request)
    seconds = _SECONDS_A_QUERY * len(asked) / max(1, len(messages))
    for _ in range(3):  # a new model may be switched in between two messages
        answered = [connection.call("Search", message, seconds) for message in messages]
        if len({reply.model for reply in answered}) <= 1:
            return replies.search_result(answered, request)
    raise UnavailableError("the model kept changing during the search")


def _messages(
    request: data_pb2.SearchRequest,
    asked: list[str] | Array,
    vertex: str | None,
    relevant: Any,
    irrelevant: Any,
) -> list[data_pb2.SearchRequest]:
    """Cut so that each reply fits a message."""
    examples: dict[str, Any] = {"relevant": _examples(relevant), "irrelevant": _examples(irrelevant)}
    refined = any(examples.values())
    if refined and len(asked) != 1:
        raise InvalidInputError(f"examples refine one query, and the search has {len(asked):,}")
    if not isinstance(asked, list):
        check_values(asked, None, "queries")

    def filled(message: data_pb2.SearchRequest, part: list[str] | Array) -> data_pb2.SearchRequest:
        if isinstance(part, list):
            message.queries.extend(
                data_pb2.Query(id=one, vertex=vertex_name(vertex), **examples) for one in part
            )
        elif refined:
            message.queries.add(vector=part[0].tolist(), **examples)
        else:
            array_to_proto(narrowed(part), message.matrix)
        return message

    if len(asked) == 1:
        return [filled(request, asked)]
    hits = ITEMS_A_REPLY if request.include_metadata else limits.HITS_A_MESSAGE
    size = min(_QUERIES_A_CALL, hits // request.k)
    return [filled(copy(request), asked[span]) for span in spans(len(asked), size)]


def _examples(examples: Any) -> list[data_pb2.Example]:
    """Each is an id, a `Stored` or a vector."""
    if examples is None:
        return []
    if getattr(examples, "ndim", 0) == 2:
        examples = as_matrix(examples, "examples")
    single = isinstance(examples, str | bytes) or not isinstance(examples, Iterable)
    return [_example(one) for one in ([examples] if single else examples)]


def _example(one: Any) -> data_pb2.Example:
    if isinstance(one, str | bytes | Integral):
        return data_pb2.Example(id=as_name(one, "an id"))
    if isinstance(one, Stored):
        return data_pb2.Example(id=as_name(one.id, "an id"), vertex=vertex_name(one.vertex))
    if not isinstance(one, Iterable) or len(vector := as_matrix(cast(Any, one), "examples")) != 1:
        raise InvalidInputError(
            f"examples are a list of ids, Stored items or vectors, and {shown(one)} is none of them"
        )
    check_values(vector, None, "examples")
    return data_pb2.Example(vector=vector[0].tolist())
