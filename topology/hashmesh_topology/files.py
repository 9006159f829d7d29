"""Topology files: YAML, and networkx's GraphML, GML and node-link JSON."""

import json
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import yaml

from hashmesh_core.errors import InvalidInputError, shown
from hashmesh_topology.topology import Topology

_KEYS = ("vertices", "edges", "seed", "revision")


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, so that a vertex may be called 007 or no, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        return _without_repeats(
            [(self.construct_object(key), self.construct_object(value)) for key, value in node.value]
        )


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    for key, count in Counter(str(key) for key, _ in pairs).items():
        if count > 1:
            raise InvalidInputError(f"{shown(key)} is given {count} times")
    return {str(key): value for key, value in pairs}


def read_topology(path: Path) -> Topology:
    """A file that states no revision has the time of its last change, in milliseconds."""
    try:
        changed = path.stat().st_ctime_ns // 1_000_000
        match path.suffix.lower():
            case ".graphml":
                return _from_graph(nx.read_graphml(path), changed)
            case ".gml":
                return _from_graph(nx.parse_gml(path.read_text("utf-8-sig")), changed)
            case ".json":
                document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
            case _:
                document = yaml.load(path.read_bytes(), _Loader)
        if isinstance(document, dict) and "nodes" in document:
            edges = "links" if "links" in document else "edges"
            return _from_graph(nx.node_link_graph(document, edges=edges), changed)
        return _from_document(document, changed)
    except OSError as error:
        raise InvalidInputError(f"cannot read the topology {path}: {error.strerror}") from error
    except KeyError as error:
        raise InvalidInputError(f"{path}: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, yaml.YAMLError, nx.NetworkXException, ParseError) as error:
        raise InvalidInputError(f"{path}: {' '.join(str(error).split())}") from error


def _from_graph(graph: Any, changed: int) -> Topology:
    for name, address in graph.nodes(data="address"):
        if address is None:
            raise InvalidInputError(f"vertex {name} has no address")
    addresses = _without_repeats(list(graph.nodes(data="address")))
    edges = [(str(first), str(second)) for first, second in graph.edges()]
    return _revised(Topology(addresses, edges), graph.graph, changed)


def _from_document(document: object, changed: int) -> Topology:
    if not isinstance(document, dict):
        raise InvalidInputError("expected a mapping with `vertices` and `edges`")
    document = _without_repeats([(key.lower(), value) for key, value in document.items()])
    if unknown := [key for key in document if key not in _KEYS]:
        raise InvalidInputError(f"unknown key {shown(unknown[0])}; a topology has {', '.join(_KEYS)}")
    vertices, edges = document.get("vertices"), document.get("edges") or []
    if not isinstance(vertices, dict):
        raise InvalidInputError("`vertices` must map each name to its host:port")
    if not isinstance(edges, str):
        for edge in edges:
            if not isinstance(edge, list) or len(edge) != 2:
                raise InvalidInputError(f"an edge is a pair of names such as [v0, v1], not {shown(edge)}")
        edges = [(str(first), str(second)) for first, second in edges]
    return _revised(Topology(vertices, edges, _number(document, "seed", 0)), document, changed)


def _revised(topology: Topology, document: dict[str, Any], changed: int) -> Topology:
    topology.revision, topology.revision_stated = (
        _number(document, "revision", changed),
        "revision" in document,
    )
    return topology


def _number(document: dict[str, Any], key: str, default: int) -> int:
    text = str(document.get(key, default))
    if not text.isdecimal() or int(text) >= 2**63:
        raise InvalidInputError(f"`{key}` must be a whole number, not {shown(text)}")
    return int(text)


def format_topology(topology: Topology, suffix: str = ".yaml") -> str:
    match suffix.lower():
        case ".graphml":
            return "\n".join(nx.generate_graphml(topology.graph)) + "\n"
        case ".gml":
            return "\n".join(nx.generate_gml(topology.graph)) + "\n"
        case ".json":
            return json.dumps(nx.node_link_data(topology.graph, edges="edges"), indent=1) + "\n"
    edges = {"edges": [list(edge) for edge in topology.graph.edges]}
    return yaml.safe_dump({"vertices": topology.addresses}, sort_keys=False) + yaml.safe_dump(
        edges, default_flow_style=None if edges["edges"] else False
    )
