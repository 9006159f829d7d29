import networkx as nx
import pytest

from hashmesh_core.errors import ConflictError, InvalidInputError
from hashmesh_topology.files import format_topology, read_topology
from hashmesh_topology.shapes import SHAPES
from tests.support.training import topology_of

THREE = 'vertices: {a: "h:1", b: "h:2", c: "h:3"}\n'


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_vertices", [1, 2, 3, 7, 10])
def test_every_shape_has_a_spanning_tree_along_its_edges(shape, n_vertices):
    places = topology_of(n_vertices, shape).places()
    tree = nx.Graph({name: place.children for name, place in places.items()})
    assert nx.is_tree(tree)
    assert len(tree) == n_vertices
    assert all(set(place.children) <= set(place.neighbours) for place in places.values())
    assert all(places[child].parent == name for name, place in places.items() for child in place.children)


@pytest.mark.parametrize(
    ("shape", "edges"), [("ring", 9), ("line", 8), ("star", 8), ("grid", 12), ("complete", 36)]
)
def test_shapes_have_their_edges(shape, edges):
    assert topology_of(9, shape).graph.number_of_edges() == edges


@pytest.mark.parametrize("suffix", [".yaml", ".graphml", ".GML", ".json"])
def test_files_round_trip(tmp_path, suffix):
    topology, path = topology_of(6, "random"), tmp_path / f"mesh{suffix}"
    path.write_text(format_topology(topology, suffix))
    assert nx.utils.graphs_equal(read_topology(path).graph, topology.graph)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_type_it(tmp_path, encoding):
    path = tmp_path / "mesh.yml"
    path.write_bytes(
        "Vertices:\r\n  007: 10.0.0.1:22\r\n\r\n  no: Host:5\r\nEDGES: Ring\r\n".encode(encoding)
    )
    assert read_topology(path).addresses == {"007": "10.0.0.1:22", "no": "Host:5"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (THREE + "edges: [[a, b]]", "disconnected: no path leads from a to c"),
        (THREE + "edges: [[a, b], [b, x]]", "unknown vertex 'x'"),
        (THREE + "edges: [[a, b], [b, c], [c, c]]", "vertex c has an edge to itself"),
        ('vertices: {a: "localhost:1", b: "127.0.0.1:1"}\nedges: line', "a and b have the same address"),
        ('vertices: {a: "h:1", a: "h:2"}', "'a' is given 2 times"),
        ("vertices: {a: h}", "address of vertex a must be host:port, not 'h'"),
        ('vertices: {"../a": "h:1"}', "not '../a'"),
        (THREE + "edges: circle", "unknown shape 'circle'"),
        (THREE + "egdes: ring", "unknown key 'egdes'"),
        (THREE + "edges: [[a, b, c]]", "pair of names"),
        (THREE + "edges: ring\nrevision: new", "whole number, not 'new'"),
        ("vertices: {a: [", "line 1"),
        ("", "expected a mapping"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "mesh.yaml").write_text(text)
    with pytest.raises(InvalidInputError, match=message):
        read_topology(tmp_path / "mesh.yaml")


def test_a_majority_must_be_connected():
    line = topology_of(5, "line")
    assert line.majority_of(["v0", "v1", "v2", "v4"]).names == ["v0", "v1", "v2"]
    with pytest.raises(ConflictError, match="v2 cannot be reached"):
        line.majority_of(["v0", "v1", "v3", "v4"])
