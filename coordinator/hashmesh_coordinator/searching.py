"""One search: encode the queries once, ask every vertex under one model, and merge."""

import time
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from hashmesh_coordinator import reading
from hashmesh_coordinator.catalogue import Belief, Catalogue, catch_up, existing_schema
from hashmesh_coordinator.mesh import Answers, Mesh, states_of
from hashmesh_coordinator.relays import Relays
from hashmesh_core import limits
from hashmesh_core.arrays import Array
from hashmesh_core.errors import ConflictError, Error, InvalidInputError, UnavailableError
from hashmesh_core.hits import SearchOptions
from hashmesh_core.model import Model, resolve_mode
from hashmesh_proto.v1 import data_pb2, vertex_pb2
from hashmesh_services.channels import Deadline
from hashmesh_services.wire import search as wire
from hashmesh_services.wire.arrays import array_to_proto
from hashmesh_services.wire.hits import merged
from hashmesh_services.wire.items import collection_from_proto
from hashmesh_services.wire.queries import Queries, StoredId, queries_from_proto, queries_to_proto
from hashmesh_services.wire.state import schema_digest
from hashmesh_store.serving import Serving

_PAUSE = 0.05
_NO_RELAYS = Relays((), None, 0)
_PROBE_BYTES_A_QUERY = 8 * limits.BITS + 512


class Outcome(NamedTuple):
    found: data_pb2.PackedHits
    mode: str
    model: str
    missing: list[str]


class Search:
    def __init__(
        self,
        mesh: Mesh,
        catalogue: Catalogue,
        request: data_pb2.SearchRequest,
        deadline: Deadline,
        relays: Relays = _NO_RELAYS,
    ) -> None:
        self._mesh, self._relays, self._catalogue = mesh, relays, catalogue
        self._request, self._deadline = request, deadline
        self._collection, self._partial = collection_from_proto(request.collection), request.allow_partial
        self._options, self._where = wire.options_from_proto(request), wire.filter_from_proto(request)
        self._missing: dict[str, Error] = {}
        self._lagging: dict[str, Error] = {}

    def run(self) -> Outcome:
        if belief := self._catalogue.beliefs.get(self._collection):
            try:
                if outcome := self._attempt(belief):
                    return outcome
            except (InvalidInputError, ConflictError):
                pass  # the belief may be what is wrong; if not, the same error comes again below
        while not (outcome := self._attempt(self._reconciled())):
            if self._deadline.remaining() < 4 * _PAUSE:
                raise UnavailableError(f"no common model in time; {Answers({}, self._lagging).failure()}")
            time.sleep(_PAUSE)
        return outcome

    def _asked(self) -> list[str]:
        return [name for name in self._mesh.links if name not in self._missing]

    def _reconciled(self) -> Belief:
        """Learn the truth from the vertices, and roll those that are behind forward."""
        mesh, collection, deadline = self._mesh, self._collection, self._deadline
        answers = mesh.describe(collection, deadline, names=self._asked(), partial=self._partial)
        states = states_of(answers.checked(self._partial))
        self._missing |= answers.errors
        schema = existing_schema(collection, Answers(answers.replies, self._missing))
        belief = self._catalogue.refresh(mesh, collection, states, schema, deadline)
        if self._options.mode != "exact" or not belief.model:
            holders = {
                name: state
                for name, state in states.items()
                if state.HasField("schema") or state.void_lineages
            }
            allowed = Deadline(deadline.remaining() / 2) if self._partial else deadline
            self._lagging = catch_up(mesh, collection, holders, allowed).errors
        return belief

    def _look_up(self, stored: list[StoredId]) -> list[Array]:
        return reading.stored_vectors(self._mesh, self._collection, stored, self._deadline, self._partial)

    def _attempt(self, belief: Belief) -> Outcome | None:
        """None if the belief proves wrong."""
        mode = resolve_mode(self._options.mode, belief.schema, belief.model)
        options, serving = _in_mode(self._options, belief.serving, mode)
        plan = wire.Plan(
            *(self._collection, options, self._where, self._request.include_metadata),
            *(schema_digest(belief.schema), serving),
        )
        queries = queries_from_proto(self._request, options.k, belief.schema, self._look_up)
        request = vertex_pb2.ShardSearch(plan=wire.plan_to_bytes(plan))
        queries_to_proto(queries, request)
        if belief.model and _worth_probing(belief.model, mode, queries):
            for name, probe in belief.model.probe(queries.vectors).items():
                array_to_proto(probe, request.probes[name])
        answers = self._relays.search(self._mesh, request, self._deadline, self._partial, self._asked())
        replies = answers.checked(self._partial)
        self._missing |= answers.errors
        disagreeing = {name for name, reply in replies.items() if reply.disagrees}
        if self._partial and disagreeing <= self._lagging.keys() and len(disagreeing) < len(replies):
            self._missing |= {name: self._lagging[name] for name in disagreeing}
        elif disagreeing:
            self._lagging = {
                name: self._lagging.get(name, UnavailableError("it is behind")) for name in disagreeing
            }
            return None
        parts = [reply.hits for reply in replies.values() if reply.HasField("hits")]
        return (
            Outcome(merged(parts, options.k), mode, serving.model, sorted(self._missing)) if parts else None
        )


@lru_cache(256)
def _in_mode(options: SearchOptions, serving: Serving, mode: str) -> tuple[SearchOptions, Serving]:
    return replace(options, mode=mode), replace(serving, model="") if mode == "exact" else serving


def _worth_probing(model: Model, mode: str, queries: Queries) -> bool:
    """Whether to encode the queries here, once. If not, each vertex that needs their codes does."""
    if mode == "exact" or queries.feedback or not (model.hasher.uniform and model.hasher.probes_in(mode)):
        return False
    return queries.vectors.nbytes + len(queries.vectors) * _PROBE_BYTES_A_QUERY < limits.MESSAGE_BYTES // 2
