"""The text of a compose file: a container and a volume for each vertex, and a coordinator."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

import yaml

from hashmesh.deploy.certificates import COORDINATOR
from hashmesh_topology.files import format_topology
from hashmesh_topology.topology import Topology

HEADER = "# Written by `hashmesh deploy compose`. Keep changes of your own in compose.override.yaml.\n"
RECORD = "x-hashmesh"
KEYS_FOLDER = "keys"
MOST_VERTICES = 999
_COORDINATOR_PORT, _VERTEX_PORT, _HEALTH = 50050, 50051, "127.0.0.1:8081"
_HOST_NAME = re.compile(r"[a-z]([a-z0-9-]*[a-z0-9])?")


@dataclass(frozen=True)
class Settings:
    image: str
    source: str | None  # a checkout to build the image from, relative to the compose file
    port: int
    threads: int
    tls: bool
    revision: int


def service_of(vertex: str) -> str:
    """The vertex's name, unless that would not do as its host name."""
    if _HOST_NAME.fullmatch(vertex) and vertex not in (COORDINATOR, "localhost"):
        return vertex
    readable = re.sub("[^a-z0-9]", "-", vertex.lower())[:40]
    return f"vertex-{readable}-{hashlib.sha256(vertex.encode()).hexdigest()[:8]}"


def address_of(vertex: str) -> str:
    return f"{service_of(vertex)}:{_VERTEX_PORT}"


def format_compose(topology: Topology, settings: Settings) -> str:
    """Only the names and edges of `topology` count, since each vertex gets a container's address."""
    shared = _common(settings)
    services = {COORDINATOR: _Merged(shared, _coordinator(topology, settings))}
    services |= {service_of(name): _Merged(shared, _vertex(name, settings)) for name in topology.addresses}
    document = {
        "name": "hashmesh",
        RECORD: {"vertices": list(topology.addresses), "revision": settings.revision},
        "x-server": shared,
        "services": services,
        # Docker publishes no port of a container that is only on an internal network.
        "networks": {"mesh": {"internal": True}, "outside": {}},
        "volumes": {service_of(name): {} for name in topology.addresses},
    }
    return HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)


def _common(settings: Settings) -> dict[str, Any]:
    local = settings.source is not None or settings.image.startswith("localhost/")
    return {
        "image": _literal(settings.image),
        "pull_policy": "never" if local else "missing",
        "restart": "unless-stopped",
        "stop_grace_period": "15s",  # a server drains for up to 10
        "read_only": True,
        "tmpfs": ["/tmp"],
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        "healthcheck": {
            "test": ["CMD", "hashmesh-healthy", _HEALTH],
            "interval": "5s",
            "timeout": "10s",
            "start_period": "10m",  # a large shard is checked whole
        },
    }


def _server(service: str, port: int, command: list[str], volumes: list[str], tls: bool) -> dict[str, Any]:
    listening = [
        f"--listen=0.0.0.0:{port}",
        f"--health-listen={_HEALTH}",
        "--tls=/tls" if tls else "--insecure",
    ]
    volumes = [*volumes, f"./{KEYS_FOLDER}/{service}:/tls:ro"] if tls else volumes
    return {"command": command + listening} | ({"volumes": volumes} if volumes else {})


def _vertex(name: str, settings: Settings) -> dict[str, Any]:
    command = [
        "vertex",
        f"--name={name}",
        "--data-dir=/data/vertex",
        "--shared",
        f"--threads={settings.threads}",
    ]
    service = service_of(name)
    return _server(service, _VERTEX_PORT, command, [f"{service}:/data"], settings.tls) | {
        "networks": ["mesh"]
    }


def _coordinator(topology: Topology, settings: Settings) -> dict[str, Any]:
    inside = Topology({name: address_of(name) for name in topology.addresses}, topology.graph.edges)
    # Vertices refuse a lower revision, so a mesh may grow freely, but an older, smaller file hides no rows.
    revision = settings.revision * (MOST_VERTICES + 1) + len(inside.names)
    command = [COORDINATOR, "--topology=/tmp/topology.yaml"]
    service = {
        # Unlike a mounted file, this needs no file permissions, and `up` sees when it has changed.
        "environment": {"TOPOLOGY": f"{format_topology(inside)}revision: {revision}\n"},
        "entrypoint": ["sh", "-c", 'printenv TOPOLOGY >/tmp/topology.yaml && exec hashmesh "$$@"', "sh"],
        **_server(COORDINATOR, _COORDINATOR_PORT, command, [], settings.tls),
        "networks": ["mesh", "outside"],
        "ports": [f"127.0.0.1:${{HASHMESH_PORT:-{settings.port}}}:{_COORDINATOR_PORT}"],
    }
    if settings.source is not None:
        context = _literal(settings.source)
        service["build"] = {"context": context, "dockerfile": "deploy/Dockerfile", "args": ["BASE_IMAGE"]}
    return service


def _literal(text: str) -> str:
    """Compose would put an environment variable in place of $NAME."""
    return text.replace("$", "$$")


@dataclass(frozen=True)
class _Merged:
    """Written as `<<: *shared`, then its own keys."""

    shared: dict[str, Any]
    own: dict[str, Any]


class _Dumper(yaml.SafeDumper):
    ANCHOR_TEMPLATE = "server%d"

    def merged(self, service: _Merged) -> yaml.Node:
        node = self.represent_mapping("tag:yaml.org,2002:map", service.own, flow_style=False)
        node.value.insert(
            0, (yaml.ScalarNode("tag:yaml.org,2002:merge", "<<"), self.represent_data(service.shared))
        )
        return node

    def text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(_Merged, _Dumper.merged)
_Dumper.add_representer(str, _Dumper.text)
