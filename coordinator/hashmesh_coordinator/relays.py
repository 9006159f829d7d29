"""A second level for searches: other coordinators each call a share of the vertices, and merge their hits.

A relay is only a shortcut. Each vertex that it brings no answer from is called directly, so errors,
retries and missing vertices are those of a search without relays.
"""

import logging
import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from hashmesh_coordinator.mesh import Answers, Link, Members, Mesh, may_take_lines
from hashmesh_core.arrays import spans
from hashmesh_core.errors import ConflictError, Error, InvalidInputError
from hashmesh_proto.v1 import relay_pb2, relay_pb2_grpc, vertex_pb2
from hashmesh_services import observe
from hashmesh_services.channels import Deadline, open_channel, retrying
from hashmesh_services.handlers import Call
from hashmesh_services.lines import Lines
from hashmesh_services.tls import Tls
from hashmesh_services.wire.hits import merged
from hashmesh_services.wire.search import plan_from_bytes

_PATIENCE_SHARE = 0.2  # of the time left. After that, a relay's vertices are called directly as well
_FAIR_SECONDS = 0.5  # a relay that had less is not blamed, or one hasty client would set all aside
_PROBE_SECONDS = 1


class RelayService:
    """What this coordinator does for another."""

    def __init__(self, members: Members) -> None:
        self._members = members

    def search(self, request: relay_pb2.RelayedSearch, call: Call) -> relay_pb2.RelayedHits:
        mesh, names, search = self._members.current(), sorted(set(request.vertices)), request.search
        if request.directory != mesh.topology.directory:
            raise ConflictError("its topology has other vertices or addresses")
        if unknown := [name for name in names if name not in mesh.links]:
            raise InvalidInputError(f"the topology has no vertex {unknown[0][:64]!r}")
        k = plan_from_bytes(search.plan).options.k

        def once(link: Link) -> vertex_pb2.ShardHits:
            return link.call(link.stub.Search, search, call.deadline, 0)

        up = [name for name in names if mesh.links[name].up]
        replies = mesh.fan_out(search, once, up, may_take_lines(search, call.deadline)).replies
        parts = [reply.hits for reply in replies.values() if reply.HasField("hits")]
        return relay_pb2.RelayedHits(
            merged=vertex_pb2.ShardHits(hits=merged(parts, k))
            if parts
            else vertex_pb2.ShardHits(absent=True),
            left_out=[name for name in names if name not in replies or replies[name].disagrees],
        )


class Relay:
    def __init__(self, address: str, tls: Tls | None, max_calls: int) -> None:
        self.address = address
        self.stub = relay_pb2_grpc.RelayServiceStub(open_channel(address, tls))
        self.pool, self.lines = ThreadPoolExecutor(max_calls, "relay"), Lines()
        self.problem = ""  # while it has one, it gets no share

    def note(self, problem: str) -> None:
        if problem and not self.problem:
            observe.log("relay set aside", logging.WARNING, relay=self.address, error=problem)
        elif self.problem and not problem:
            observe.log("relay back", relay=self.address)
        self.problem = problem

    def ask(self, request: relay_pb2.RelayedSearch, deadline: Deadline) -> relay_pb2.RelayedHits | None:
        def attempt(timeout: float) -> relay_pb2.RelayedHits:
            return self.stub.Search(request, timeout=timeout)

        fair = deadline.remaining() > _FAIR_SECONDS
        try:
            return self.lines.plainly(lambda: retrying(attempt, self.address, deadline, 0))
        except Error as error:
            if fair or deadline.remaining():
                self.note(str(error))
            return None


class Relays:
    """The coordinators that this one shares its searches among."""

    def __init__(self, addresses: Iterable[str], tls: Tls | None, max_calls: int) -> None:
        self.all = [Relay(address, tls, max_calls) for address in dict.fromkeys(addresses)]

    def tend(self, mesh: Mesh) -> None:
        """Take back the relays that can serve again."""
        probe, deadline = relay_pb2.RelayedSearch(directory=mesh.topology.directory), Deadline(_PROBE_SECONDS)
        asked = {relay: relay.pool.submit(relay.ask, probe, deadline) for relay in self.all if relay.problem}
        for relay, call in asked.items():
            if call.result():
                relay.note("")

    def search(
        self, mesh: Mesh, request: vertex_pb2.ShardSearch, deadline: Deadline, partial: bool, names: list[str]
    ) -> Answers[vertex_pb2.ShardHits]:
        """As `Mesh.search`, but what a relay has merged stands under the name of its first vertex alone."""
        relays = [relay for relay in self.all if not relay.problem]
        if not relays:
            return mesh.search(request, deadline, partial, names)
        shares = _shares(relays, [name for name in names if mesh.links[name].up])
        requests = {
            relay: relay_pb2.RelayedSearch(directory=mesh.topology.directory, vertices=share, search=request)
            for relay, share in shares.items()
        }
        found: dict[str, vertex_pb2.ShardHits] = {}
        covered: set[str] = set()

        def take(relay: Relay, reply: relay_pb2.RelayedHits | None) -> None:
            if reply and (answered := set(shares[relay]).difference(reply.left_out)):
                found[min(answered)] = reply.merged
                covered.update(answered)

        if not partial and may_take_lines(request, deadline):
            sent = [(relay, relay.lines.send(relay.stub.SearchStream, requests[relay])) for relay in shares]
            for relay, line in sent:
                if line and (reply := relay.lines.receive(line)):
                    take(relay, reply)
                    del requests[relay]
        calls = {relay.pool.submit(relay.ask, asked, deadline): relay for relay, asked in requests.items()}
        late: set[Future[relay_pb2.RelayedHits | None]] = set()
        if calls:
            done, late = wait(calls, patience := _PATIENCE_SHARE * deadline.remaining())
            for call in done:
                take(calls[call], call.result())
            for call in late if patience > _FAIR_SECONDS else ():
                calls[call].note("it is slow")
        direct = mesh.search(request, deadline, partial, [name for name in names if name not in covered])
        for call in late:  # a search that is slow in itself may have had time only at the first try
            if call.done():
                take(calls[call], call.result())
        found |= {name: reply for name, reply in direct.replies.items() if name not in covered}
        errors = {name: error for name, error in direct.errors.items() if name not in covered}
        return Answers(dict(sorted(found.items())), errors)


def _shares(relays: Sequence[Relay], names: list[str]) -> dict[Relay, list[str]]:
    """Runs of names, which merge faster than names that interleave."""
    runs = spans(len(names), math.ceil(len(names) / len(relays)))
    return {relay: names[run] for relay, run in zip(relays, runs, strict=False)}
