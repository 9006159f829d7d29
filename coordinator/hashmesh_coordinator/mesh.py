"""The vertices of the topology file, and calls to many of them at once."""

import logging
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from hashmesh_core.errors import Error, InvalidInputError, NotFoundError, UnavailableError, shown
from hashmesh_proto.v1 import vertex_pb2, vertex_pb2_grpc
from hashmesh_services import observe
from hashmesh_services.channels import Deadline, open_channel, retrying
from hashmesh_services.lines import SPARE_SECONDS, Lines
from hashmesh_services.tls import Tls, vertex_host
from hashmesh_services.wire.state import ROUTE_HEADER, States
from hashmesh_topology.files import read_topology
from hashmesh_topology.topology import Topology

Reply = TypeVar("Reply")
_SUSPECT_SECONDS = 0.5
PARTIAL_SHARE = 0.6  # of the time left, so that one frozen vertex leaves time to go on without it


class Link:
    def __init__(self, name: str, topology: Topology, sure: bool, tls: Tls | None, max_calls: int) -> None:
        self.name, self.address = name, topology.addresses[name]
        self.stub = vertex_pb2_grpc.VertexServiceStub(open_channel(self.address, tls, vertex_host(name)))
        # Threads of its own, so that a frozen vertex holds up no call to another.
        self.pool = ThreadPoolExecutor(max_calls, name)
        self.up = True  # as far as the last call showed
        self._route = ((ROUTE_HEADER, f"{name} {topology.revision} {topology.members} {sure:d}"),)
        self.lines = Lines(self._route)

    def call(
        self,
        method: Callable[..., Reply],
        request: Any,
        deadline: Deadline,
        patience: float,
        when_busy: bool = False,
    ) -> Reply:
        def attempt(timeout: float) -> Reply:
            return method(request, timeout=timeout, metadata=self._route)

        try:
            reply = retrying(attempt, self.address, deadline, patience, when_busy)
        except UnavailableError:
            self.up = False
            raise
        self.up = True
        return reply

    def ask(
        self, method: Callable[..., Reply], request: Any, deadline: Deadline, partial: bool = False
    ) -> Reply:
        """A call that is retried until the deadline, unless the caller can do without this vertex."""
        if not partial:
            return self.call(method, request, deadline, math.inf)
        seconds = PARTIAL_SHARE * deadline.remaining()
        return self.call(method, request, Deadline(seconds if self.up else min(seconds, _SUSPECT_SECONDS)), 0)


@dataclass(frozen=True)
class Answers(Generic[Reply]):
    """What each vertex said, in name order."""

    replies: dict[str, Reply]
    errors: dict[str, Error]

    def failure(self, suffix: str = "") -> Error:
        """One error that names every vertex that failed."""
        names = defaultdict(list)
        for name, error in self.errors.items():
            names[str(error)].append(name)
        text = "; ".join(
            f"{'vertex' if len(some) == 1 else 'vertices'} {', '.join(some)}: {reason}"
            for reason, some in names.items()
        )
        kinds = [type(error) for error in self.errors.values()]
        return next((kind for kind in kinds if kind is not UnavailableError), UnavailableError)(text + suffix)

    def checked(self, partial: bool = False) -> dict[str, Reply]:
        """The replies. With `partial`, vertices that cannot be reached are left out, unless all are."""
        tolerated = partial and self.replies
        if any(not (tolerated and isinstance(error, UnavailableError)) for error in self.errors.values()):
            raise self.failure()
        return self.replies


class Mesh:
    """One revision of the topology. `sure` says that its file is more than an old copy with a new date."""

    def __init__(self, topology: Topology, sure: bool, tls: Tls | None, max_calls: int) -> None:
        self.topology = topology
        self.searched = False  # since the upkeep last looked
        self.links = {
            name: Link(name, topology, sure or topology.revision_stated, tls, max_calls)
            for name in topology.names
        }

    def only(self, vertex: str) -> list[str]:
        """The vertex that a call names, or all if it names none."""
        if vertex and vertex not in self.links:
            raise NotFoundError(f"there is no vertex {shown(vertex)}; the mesh has {', '.join(self.links)}")
        return [vertex] if vertex else self.topology.names

    def each(self, ask: Callable[[Link], Reply], names: Iterable[str] | None = None) -> Answers[Reply]:
        links = [self.links[name] for name in (self.links if names is None else sorted(names))]
        waits: list[Callable[[], Reply]] = [link.pool.submit(ask, link).result for link in links[1:]]
        answers: Answers[Reply] = Answers({}, {})
        for link, wait in zip(links, [lambda: ask(links[0]), *waits], strict=False):
            try:
                answers.replies[link.name] = wait()
            except Error as error:
                answers.errors[link.name] = type(error)(
                    str(error)
                )  # without the frames that hold the request
        return answers

    def search(
        self, request: vertex_pb2.ShardSearch, deadline: Deadline, partial: bool, names: Sequence[str]
    ) -> Answers[vertex_pb2.ShardHits]:
        def ask(link: Link) -> vertex_pb2.ShardHits:
            return link.ask(link.stub.Search, request, deadline, partial)

        return self.fan_out(request, ask, names, None if partial else deadline)

    def fan_out(
        self,
        request: vertex_pb2.ShardSearch,
        plain: Callable[[Link], vertex_pb2.ShardHits],
        names: Sequence[str],
        deadline: Deadline | None,
    ) -> Answers[vertex_pb2.ShardHits]:
        """By the open lines if they get a `deadline`, and by `plain` calls to the vertices that are left."""
        self.searched = True
        if not (deadline and may_take_lines(request, deadline)):
            return self.each(plain, names)
        links = [self.links[name] for name in names]
        sent = [
            (link, link.up and link.lines.send(link.stub.SearchStream, request, deadline)) for link in links
        ]
        quick = {link.name: reply for link, line in sent if line and (reply := link.lines.receive(line))}
        if len(quick) == len(names):
            return Answers(quick, {})
        rest = self.each(lambda link: link.lines.plainly(lambda: plain(link)), set(names) - quick.keys())
        return Answers(dict(sorted((quick | rest.replies).items())), rest.errors)

    def describe(
        self,
        collection: str,
        deadline: Deadline,
        ids: Sequence[str] = (),
        names: Iterable[str] | None = None,
        partial: bool = False,
    ) -> Answers[vertex_pb2.Description]:
        request = vertex_pb2.DescribeRequest(collection=collection, ids=ids)

        def ask(link: Link) -> vertex_pb2.Description:
            reply: vertex_pb2.Description = link.ask(link.stub.Describe, request, deadline, partial)
            reply.deadline = reply.clock + deadline.remaining()
            return reply

        return self.each(ask, names)


def may_take_lines(request: vertex_pb2.ShardSearch, deadline: Deadline) -> bool:
    return request.queries.shape[:1] == [1] and deadline.remaining() > SPARE_SECONDS


def states_of(descriptions: dict[str, vertex_pb2.Description]) -> States:
    return {name: description.status.shards[0] for name, description in descriptions.items()}


class Members:
    """Follows the topology file: a call uses the file as it is when the call starts."""

    def __init__(self, path: Path, sure: bool, tls: Tls | None, max_calls: int) -> None:
        self._path, self._tls, self._max_calls = path, tls, max_calls
        self._lock = threading.Lock()
        self._stamp = self._read_stamp()
        self._mesh = Mesh(read_topology(path), sure, tls, max_calls)
        self.problem = ""

    def _read_stamp(self) -> tuple[int, ...]:
        try:
            stat = self._path.stat()
        except OSError:
            return ()
        return stat.st_ctime_ns, stat.st_size, stat.st_ino

    def current(self) -> Mesh:
        with self._lock:
            if (stamp := self._read_stamp()) != self._stamp:
                self._stamp = stamp
                try:
                    topology = read_topology(self._path)
                    edited = topology.members != self._mesh.topology.members
                    self._mesh, self.problem = Mesh(topology, edited, self._tls, self._max_calls), ""
                    observe.log("topology loaded", vertices=self._mesh.topology.names)
                except InvalidInputError as error:
                    self.problem = f"the last good topology is still in use: {error}"
                    observe.log("topology refused", logging.ERROR, error=error)
            return self._mesh
