"""Runs a gRPC server with health, reflection and metrics, until SIGTERM drains it."""

import logging
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from hashmesh_core.errors import BusyError, InvalidInputError
from hashmesh_services import observe
from hashmesh_services.channels import COMMON_OPTIONS
from hashmesh_services.handlers import SearchStreams, Service, as_error, method_handlers
from hashmesh_services.tls import Tls
from hashmesh_topology.addresses import is_loopback, split_address

_DRAIN_SECONDS = 10
_OPTIONS = [
    *COMMON_OPTIONS,
    ("grpc.so_reuseport", 0),  # or a busy port would be shared in silence
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.http2.max_ping_strikes", 0),
]


@dataclass(frozen=True)
class Listening:
    address: str
    tls: Tls | None
    insecure: bool
    health_address: str | None  # plaintext, for probes that cannot speak TLS
    metrics_address: str | None
    max_calls: int

    def __post_init__(self) -> None:
        for address in filter(None, (self.address, self.health_address, self.metrics_address)):
            if not is_loopback(split_address(address)[0]) and not (self.tls or self.insecure):
                raise InvalidInputError(
                    f"{address} is beyond loopback, where anyone could connect: give --tls FOLDER"
                    " (see `hashmesh certs`), or --insecure on a network that you trust"
                )


def serve(
    listening: Listening,
    services: Sequence[Service],
    chores: Sequence[Callable[[], None]],
    on_ready: Callable[[str], None],
) -> None:
    """Blocks until the server has drained. Each of the `chores` runs about once a second."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    server = grpc.server(
        ThreadPoolExecutor(listening.max_calls, "call"),
        options=_OPTIONS,
        maximum_concurrent_rpcs=listening.max_calls,
    )
    checker = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    streams = SearchStreams(listening.max_calls // 4)
    for service in services:
        name = service.descriptor.full_name
        handlers = method_handlers(service, listening.tls is not None, streams)
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
        checker.set(name, health_pb2.HealthCheckResponse.SERVING)
    names = [service.descriptor.full_name for service in services]
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    address, servers = _bind(server, listening.address, listening.tls), [server]
    if listening.health_address:
        servers.append(
            grpc.server(ThreadPoolExecutor(2, "health"), options=_OPTIONS, maximum_concurrent_rpcs=16)
        )
        health_pb2_grpc.add_HealthServicer_to_server(checker, servers[-1])
        _bind(servers[-1], listening.health_address, None)
    if listening.metrics_address:
        host, port = split_address(listening.metrics_address)
        try:
            prometheus_client.start_http_server(port, host)
        except OSError as error:
            raise BusyError(
                f"cannot serve metrics on {listening.metrics_address}: {error.strerror}"
            ) from error

    for each in servers:
        each.start()
    observe.log("listening", address=address, tls=listening.tls is not None)
    on_ready(address)
    for chore in chores:
        threading.Thread(target=_repeat, args=(chore, stopping), daemon=True).start()
    while not stopping.wait(0.2):  # a signal that lands on another thread does not end a wait
        pass
    observe.log("draining")
    checker.enter_graceful_shutdown()
    for each in servers:
        stopped = each.stop(_DRAIN_SECONDS)
        while not stopped.wait(0.1):
            streams.drain()
    observe.log("stopped")


def _bind(server: grpc.Server, address: str, tls: Tls | None) -> str:
    try:
        if tls is None:
            port = server.add_insecure_port(address)
        else:
            credentials = grpc.ssl_server_credentials([(tls.key, tls.certificate)], tls.authority, True)
            port = server.add_secure_port(address, credentials)
    except RuntimeError as error:
        causes = "the port is taken, or the host is not this machine" + (
            ", or the key is wrong" if tls else ""
        )
        raise BusyError(f"cannot listen on {address}: {causes}") from error
    return f"{address.rpartition(':')[0]}:{port}"


def _repeat(chore: Callable[[], None], stopping: threading.Event) -> None:
    while not stopping.wait(1):
        try:
            chore()
        except Exception as caught:
            observe.log("upkeep failed", logging.WARNING, error=as_error(caught))
