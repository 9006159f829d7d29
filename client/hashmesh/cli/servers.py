"""Commands that run servers: up, vertex and coordinator."""

import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import hashmesh
from hashmesh.cli import output
from hashmesh.cli.options import AsJson, Shape, TlsFolder
from hashmesh_core.errors import NotFoundError
from hashmesh_topology.addresses import COORDINATOR_ADDRESS

if TYPE_CHECKING:
    from hashmesh_services.server import Listening

_VERTEX_ADDRESS = "127.0.0.1:50051"
_MAX_CALLS = 128
Listen = Annotated[str, Option(help="Where the coordinator listens.", metavar="HOST:PORT")]
Insecure = Annotated[bool, Option("--insecure", help="Allow listening beyond loopback without TLS.")]
HealthListen = Annotated[
    str | None, Option(help="Also serve gRPC health here, without TLS.", metavar="HOST:PORT")
]
MetricsListen = Annotated[str | None, Option(help="Serve Prometheus metrics here.", metavar="HOST:PORT")]
MaxCalls = Annotated[int, Option(min=4, help="Calls at a time; more get RESOURCE_EXHAUSTED.")]
UntilStdinCloses = Annotated[bool, Option("--until-stdin-closes", hidden=True)]


def up(
    vertices: Annotated[int, Option(help="How many.")] = 4,
    topology: Shape = "ring",
    data_dir: Annotated[Path, Option(help="Keeps the rows, models and logs.")] = Path("data"),
    listen: Listen = COORDINATOR_ADDRESS,
    relays: Annotated[int, Option(help="More coordinators, which share the vertices of a search.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Run a mesh of shared vertices on this machine, until Ctrl-C."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    output.remark("starting the servers; the first time after an install, this also compiles the kernels")
    with hashmesh.LocalCluster(vertices, topology, data_dir, listen=listen, relays=relays) as cluster:
        output.report(
            as_json,
            {"address": cluster.address, "vertices": cluster.vertices, "pids": cluster.pids},
            *(f"vertex {name} on {address}" for name, address in cluster.vertices.items()),
            f"coordinator on {cluster.address}; Ctrl-C stops the mesh, and the data stays in {data_dir}",
        )
        told: set[str] = set()
        while True:
            time.sleep(0.5)
            for name in set(cluster.exited()) - told:
                output.remark(f"{name} has stopped; see {cluster.log_file(name)}")
                told.add(name)


def vertex(
    name: Annotated[str, Option(help="This vertex's name in the topology.")],
    data_dir: Annotated[Path, Option(help="Its folder, which is made if need be.")],
    listen: Annotated[
        str | None, Option(help="Where to listen.", metavar="HOST:PORT", show_default=_VERTEX_ADDRESS)
    ] = None,
    topology: Annotated[
        Path | None, Option(help="Listen on this vertex's address in this file instead.")
    ] = None,
    shared: Annotated[bool, Option("--shared", help="Let the mesh write and read its rows.")] = False,
    release: Annotated[
        list[str] | None, Option(help="vectors, metadata, previews or queries; may be repeated.")
    ] = None,
    threads: Annotated[
        int | None, Option(min=1, help="For matrix products.", show_default="the CPU quota")
    ] = None,
    tls: TlsFolder = None,
    insecure: Insecure = False,
    health_listen: HealthListen = None,
    metrics_listen: MetricsListen = None,
    max_calls: MaxCalls = _MAX_CALLS,
    until_stdin_closes: UntilStdinCloses = False,
) -> None:
    """Run one vertex. It is private unless --shared: its rows belong to its site."""
    from hashmesh_services import heap

    heap.share_between_threads()
    heap.begin_imports()
    if topology and not listen:
        from hashmesh_topology.files import read_topology

        listen = read_topology(topology).addresses.get(name)
        if listen is None:
            raise NotFoundError(f"{topology} has no vertex {name}")
    listening = _prepare(
        listen or _VERTEX_ADDRESS, tls, insecure, health_listen, metrics_listen, max_calls, until_stdin_closes
    )
    from hashmesh.threads import cpu_quota
    from hashmesh_vertex.server import serve
    from hashmesh_vertex.vertex import Policy

    serve(
        name, data_dir, Policy(shared, frozenset(release or ())), threads or cpu_quota(), listening, _announce
    )
    _exit_now()


def coordinator(
    topology: Annotated[Path, Option(help="The topology file. Changes to it take effect at once.")],
    listen: Listen = COORDINATOR_ADDRESS,
    relay: Annotated[
        list[str] | None,
        Option(
            help="Another coordinator, to search a share of the vertices; may be repeated.",
            metavar="HOST:PORT",
            envvar="HASHMESH_RELAYS",
        ),
    ] = None,
    tls: TlsFolder = None,
    insecure: Insecure = False,
    health_listen: HealthListen = None,
    metrics_listen: MetricsListen = None,
    max_calls: MaxCalls = _MAX_CALLS,
    until_stdin_closes: UntilStdinCloses = False,
    topology_is_current: Annotated[bool, Option("--topology-is-current", hidden=True)] = False,
) -> None:
    """Run a coordinator. It stores nothing, so any number may run."""
    from hashmesh_services import heap

    heap.begin_imports()
    listening = _prepare(listen, tls, insecure, health_listen, metrics_listen, max_calls, until_stdin_closes)
    from hashmesh_coordinator.server import serve

    serve(topology, topology_is_current, relay or (), listening, _announce)
    _exit_now()


def _prepare(
    listen: str,
    tls: Path | None,
    insecure: bool,
    health: str | None,
    metrics: str | None,
    max_calls: int,
    tied: bool,
) -> "Listening":
    from hashmesh_services import observe
    from hashmesh_services.server import Listening
    from hashmesh_services.tls import Tls

    if tied:
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    observe.log_to_stderr()
    return Listening(listen, Tls.read(tls), insecure, health, metrics, max_calls)


def _announce(address: str) -> None:
    print(f"listening on {address}", flush=True)


def _exit_with_parent() -> None:
    while os.read(0, 4096):
        pass
    _exit_now()


def _exit_now() -> None:
    """Python would wait for threads that still work for callers who are gone. All that counts is on disk."""
    os._exit(0)
