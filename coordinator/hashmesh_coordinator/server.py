"""Puts a coordinator together and serves it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from hashmesh_coordinator.catalogue import Catalogue
from hashmesh_coordinator.mesh import Members
from hashmesh_coordinator.relays import Relays, RelayService
from hashmesh_coordinator.service import CoordinatorService
from hashmesh_proto.v1 import coordinator_pb2, relay_pb2
from hashmesh_services import heap, observe, server
from hashmesh_services.handlers import Service


def serve(
    topology: Path,
    sure: bool,
    relay_addresses: Sequence[str],
    listening: server.Listening,
    on_ready: Callable[[str], None],
) -> None:
    if listening.tls:
        listening.tls.identity_as("coordinator")
    threadpool_limits(1)  # calls already run side by side
    heap.end_imports()
    heap.reuse_buffers()
    members, catalogue = Members(topology, sure, listening.tls, listening.max_calls), Catalogue()
    relays = Relays(relay_addresses, listening.tls, listening.max_calls)
    observe.gauge(
        "hashmesh_vertex_up",
        "Whether the vertex answered the last call.",
        "vertex",
        lambda: [(name, link.up) for name, link in members.current().links.items()],
    )
    observe.gauge(
        "hashmesh_relay_up",
        "Whether the relay gets a share of the searches.",
        "relay",
        lambda: [(relay.address, not relay.problem) for relay in relays.all],
    )
    services = [
        Service(
            coordinator_pb2.DESCRIPTOR.services_by_name["CoordinatorService"],
            CoordinatorService(members, relays, catalogue),
        ),
        Service(relay_pb2.DESCRIPTOR.services_by_name["RelayService"], RelayService(members)),
    ]
    chores = [lambda: catalogue.tend(members.current()), lambda: relays.tend(members.current())]
    server.serve(listening, services, chores, on_ready)
