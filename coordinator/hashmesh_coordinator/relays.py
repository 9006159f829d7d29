"""A second level for searches: other coordinators each call a share of the vertices, and merge their hits.

A relay is only a shortcut. Each vertex that it brings no answer from is called directly, so errors,
retries and missing vertices are those of a search without relays.
"""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from hashmesh_coordinator.mesh import PARTIAL_SHARE, Answers, Link, Members, Mesh, may_take_lines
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

_RELAYED_SHARE = 0.9  # of the time left. The rest is for calling directly, which names what is wrong
_SUSPECT_SECONDS = 0.5  # once a search takes longer, the relays must show that they are alive
_LOOK_SECONDS = 0.1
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
        replies = mesh.fan_out(search, once, up, call.deadline).replies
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
            self.lines.end()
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
        self._running: dict[Deadline, float] = {}  # when each search began

    def tend(self, mesh: Mesh) -> None:
        """Take back the relays that can serve again, and tell a frozen relay from a slow search."""
        slow = time.monotonic() - min(self._running.copy().values(), default=math.inf) > _SUSPECT_SECONDS
        probe, deadline = relay_pb2.RelayedSearch(directory=mesh.topology.directory), Deadline(_PROBE_SECONDS)
        doubted = [relay for relay in self.all if relay.problem or slow]
        asked = {relay: relay.pool.submit(relay.ask, probe, deadline) for relay in doubted}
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
        relayed = Deadline((PARTIAL_SHARE if partial else _RELAYED_SHARE) * deadline.remaining())
        self._running[relayed] = time.monotonic()
        try:
            replies = _replies(requests, relayed, not partial and may_take_lines(request, relayed))
        finally:
            del self._running[relayed]
        found, covered = {}, set[str]()
        for relay, reply in replies.items():
            if answered := set(shares[relay]).difference(reply.left_out):
                found[min(answered)] = reply.merged
                covered |= answered
        direct = mesh.search(request, deadline, partial, [name for name in names if name not in covered])
        return Answers(dict(sorted((found | direct.replies).items())), direct.errors)


def _replies(
    requests: dict[Relay, relay_pb2.RelayedSearch], deadline: Deadline, by_lines: bool
) -> dict[Relay, relay_pb2.RelayedHits]:
    """Of the relays that answer before they are set aside."""
    sent = {
        relay: by_lines and relay.lines.send(relay.stub.SearchStream, request, deadline)
        for relay, request in requests.items()
    }
    replies = {relay: reply for relay, line in sent.items() if line and (reply := relay.lines.receive(line))}
    left = [relay for relay in requests if relay not in replies and not relay.problem]
    for relay, call in [(relay, relay.pool.submit(relay.ask, requests[relay], deadline)) for relay in left]:
        while not (done := wait([call], _LOOK_SECONDS).done) and not relay.problem and deadline.remaining():
            pass
        if done and (reply := call.result()):
            replies[relay] = reply
    return replies


def _shares(relays: Sequence[Relay], names: list[str]) -> dict[Relay, list[str]]:
    """Runs of names, which merge faster than names that interleave."""
    runs = spans(len(names), math.ceil(len(names) / len(relays)))
    return {relay: names[run] for relay, run in zip(relays, runs, strict=False)}
