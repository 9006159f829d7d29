"""A checked mesh: named vertices, their addresses, and who is whose neighbour."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import networkx as nx

from hashmesh_core.errors import ConflictError, InvalidInputError, shown
from hashmesh_topology.addresses import check_name, split_address
from hashmesh_topology.place import Place
from hashmesh_topology.shapes import edges_of


class Topology:
    def __init__(
        self,
        addresses: Mapping[str, str],
        edges: str | Iterable[tuple[str, str]],
        seed: int = 0,
    ) -> None:
        """`edges` are pairs of names, or the name of a shape."""
        self.addresses = dict(addresses)
        self.revision, self.revision_stated = 0, False
        if not addresses:
            raise InvalidInputError("a topology needs at least one vertex")
        owners: dict[tuple[str, int], str] = {}
        for name, address in addresses.items():
            host, port = split_address(address, f"the address of vertex {check_name(name)}")
            owner = owners.setdefault(("127.0.0.1" if host == "localhost" else host, port), name)
            if owner != name:
                raise InvalidInputError(f"vertices {owner} and {name} have the same address, {address}")

        self.graph: nx.Graph[str] = nx.Graph()
        self.graph.add_nodes_from((name, {"address": address}) for name, address in addresses.items())
        for first, second in edges_of(edges, list(addresses), seed) if isinstance(edges, str) else edges:
            if unknown := [name for name in (first, second) if name not in addresses]:
                raise InvalidInputError(
                    f"the edge [{first}, {second}] names the unknown vertex {shown(unknown[0])}"
                )
            if first == second:
                raise InvalidInputError(f"vertex {first} has an edge to itself")
            self.graph.add_edge(first, second)
        largest = max(nx.connected_components(self.graph), key=len)
        if apart := sorted(set(addresses) - largest):
            raise InvalidInputError(
                f"the graph is disconnected: no path leads from {min(largest)} to {', '.join(apart)}"
            )

    @cached_property
    def names(self) -> list[str]:
        return sorted(self.addresses)

    @cached_property
    def members(self) -> str:
        """A digest of the names. Two coordinators that agree on it search the same vertices."""
        return hashlib.sha256(" ".join(self.names).encode()).hexdigest()[:16]

    @cached_property
    def directory(self) -> str:
        """A digest of the names with their addresses, to tell apart meshes that use the same names."""
        return hashlib.sha256(repr(sorted(self.addresses.items())).encode()).hexdigest()[:16]

    def majority_of(self, up: Collection[str]) -> "Topology":
        """The largest connected part of the vertices that are `up`, if it is more than half of all."""
        parts: list[set[str]] = list(nx.connected_components(self.graph.subgraph(up)))
        part = max(parts, key=len, default=set())
        if 2 * len(part) <= len(self.names):
            raise ConflictError(
                f"the vertices that are up are no connected majority: {len(part)} of {len(self.names)} are"
                f" connected, and {', '.join(sorted(set(self.names) - set(up)))} cannot be reached"
            )
        return Topology(
            {name: self.addresses[name] for name in sorted(part)}, self.graph.subgraph(part).edges
        )

    def places(self) -> dict[str, Place]:
        """The tree is as shallow as the graph allows."""
        root = min(nx.center(self.graph))
        tree = nx.bfs_tree(self.graph, root, sort_neighbors=sorted)
        return {
            name: Place(sorted(self.graph[name]), next(tree.predecessors(name), None), sorted(tree[name]))
            for name in self.names
        }
