"""Puts a vertex together and serves it."""

import logging
import resource
import time
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from hashmesh_core.errors import DamagedError, ExhaustedError
from hashmesh_core.model import find_method
from hashmesh_proto.v1 import peer_pb2, site_pb2, vertex_pb2
from hashmesh_services import heap, observe, server
from hashmesh_services.handlers import Service
from hashmesh_services.wire.state import ROUTE_HEADER
from hashmesh_store import compaction, models
from hashmesh_store.folder import DataFolder
from hashmesh_topology.addresses import check_name
from hashmesh_vertex.leases import Leases
from hashmesh_vertex.mesh_service import MeshService
from hashmesh_vertex.site_service import SiteService
from hashmesh_vertex.vertex import Policy, Vertex

_PAUSE_AFTER_FAILURE = 30


def serve(
    name: str,
    data_dir: Path,
    policy: Policy,
    threads: int,
    listening: server.Listening,
    on_ready: Callable[[str], None],
) -> None:
    check_name(name)
    site = listening.tls.identity_as("vertex", name).site if listening.tls else ""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # each collection keeps a few files open, and the usual soft limit is 1,024
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    import_module("scipy.linalg")  # it brings a BLAS of its own, which the limit must see
    import_module("hashmesh_core.cells.kernels")  # compiled now, and not by every vertex in its first job
    import_module("hashmesh_core.methods.supdish.kernels")
    import_module("scipy.sparse")
    find_method("supdish")
    threadpool_limits(threads)
    heap.end_imports()
    heap.reuse_buffers()
    with closing(DataFolder(data_dir, name)) as folder:
        for shard in folder.shards.values():
            with suppress(ExhaustedError):
                models.discard_staged(shard)
        vertex = Vertex(name, folder, policy, listening.tls)
        leases = Leases(vertex)
        services = [
            Service(
                site_pb2.DESCRIPTOR.services_by_name["SiteService"],
                SiteService(vertex, leases),
                private_site=None if policy.shared else site,
            ),
            Service(
                vertex_pb2.DESCRIPTOR.services_by_name["VertexService"],
                MeshService(vertex, leases),
                lambda call: vertex.check_route(call.headers.get(ROUTE_HEADER, "")),
            ),
            Service(peer_pb2.DESCRIPTOR.services_by_name["PeerService"], leases),
        ]
        observe.gauge(
            "hashmesh_rows",
            "Items that this vertex holds.",
            "collection",
            lambda: [(collection, shard.view.alive.count) for collection, shard in folder.shards.items()],
        )

        def ready(address: str) -> None:
            vertex.address = address
            on_ready(address)

        server.serve(listening, services, [leases.expire, lambda: _tend(folder), heap.give_back], ready)
        for collection in list(vertex.jobs):
            leases.end_any(collection)


def _tend(folder: DataFolder) -> None:
    for collection, shard in folder.shards.items():
        try:
            if compaction.compact_if_due(shard):
                observe.log("compacted", collection=collection, rows=shard.view.alive.count)
            models.prepare_served(shard)
        except (ExhaustedError, DamagedError) as error:
            observe.log("upkeep put off", logging.WARNING, collection=collection, error=error)
            time.sleep(_PAUSE_AFTER_FAILURE)
