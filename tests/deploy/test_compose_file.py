import os
import shutil

import networkx as nx
import pytest
import yaml

from hashmesh import ConflictError, Error
from hashmesh_services.tls import Tls
from hashmesh_topology.files import read_topology
from tests.deploy.shell import ROOT


@pytest.fixture
def generate(deploy, tmp_path):
    def generate(*options):
        deploy("compose", *options)
        return yaml.safe_load((tmp_path / "compose.yaml").read_text())

    return generate


def topology_of(document, folder):
    (folder / "inside.yaml").write_text(document["services"]["coordinator"]["environment"]["TOPOLOGY"])
    return read_topology(folder / "inside.yaml")


def checkout(folder):
    (folder / "deploy").mkdir(parents=True)
    shutil.copy(ROOT / "deploy/Dockerfile", folder / "deploy")
    return folder


def test_the_committed_file_is_what_the_command_writes(deploy, tmp_path):
    deploy("compose", "--build", checkout(tmp_path), "-o", "deploy/compose.yaml")
    assert (tmp_path / "deploy/compose.yaml").read_text() == (ROOT / "deploy/compose.yaml").read_text()


def test_each_vertex_has_a_volume_and_only_the_coordinator_is_published(generate, tmp_path):
    document = generate("--vertices", 10, "--shape", "star", "--port", 6000)
    topology = topology_of(document, tmp_path)
    assert topology.graph.degree["v0"] == topology.graph.number_of_edges() == 9
    assert document["services"].pop("coordinator")["ports"] == ["127.0.0.1:${HASHMESH_PORT:-6000}:50050"]
    assert document["networks"]["mesh"] == {"internal": True}
    assert set(document["services"]) == set(document["volumes"]) == set(topology.names)
    for name, service in document["services"].items():
        assert (service["volumes"], service["networks"]) == ([f"{name}:/data"], ["mesh"])
        assert "ports" not in service


def test_any_vertex_name_gets_a_service_of_its_own(generate, tmp_path):
    names = ["0", "007", "no", "Lab", "lab", "a.b", "a_b", "coordinator", "localhost", "x" * 63]
    graph = nx.path_graph(names)
    nx.set_node_attributes(graph, {name: f"host:{port}" for port, name in enumerate(names, 1)}, "address")
    nx.write_graphml(graph, tmp_path / "mesh.graphml")
    document = generate("--topology", "mesh.graphml")
    topology = topology_of(document, tmp_path)
    assert nx.utils.edges_equal(topology.graph.edges, graph.edges)
    assert len(document["services"]) == len(names) + 1
    for name in names:
        host = topology.addresses[name].removesuffix(":50051")
        assert f"--name={name}" in document["services"][host]["command"]
        assert host == host.lower() != "localhost"
        assert host[0].isalpha()
        assert len(host) <= 63


def test_a_path_stays_text(generate, tmp_path):
    document = generate("--build", checkout(tmp_path / "$HOME: #x"))
    assert document["services"]["coordinator"]["build"]["context"] == "$$HOME: #x"


def test_a_mesh_grows_freely_and_shrinks_only_with_a_new_revision(generate, tmp_path):
    def revision(*options):
        return topology_of(generate(*options), tmp_path).revision

    small, large = revision("--vertices", 3), revision("--vertices", 5)
    with pytest.raises(ConflictError, match=r"also has v3, v4.*--revision 1"):
        generate("--vertices", 3)
    assert small < large < revision("--vertices", 3, "--revision", 1) < revision("--vertices", 4)
    with pytest.raises(ConflictError, match="is at revision 1"):
        generate("--revision", 0)


def test_with_certificates_each_container_mounts_only_its_own(generate, tmp_path):
    services = generate("--vertices", 2, "--certs", "certs")["services"]
    assert os.stat(tmp_path / "keys").st_mode & 0o777 == 0o700
    for name, service in services.items():
        assert "--insecure" not in service["command"]
        [folder] = [tmp_path / mount.split(":")[0] for mount in service["volumes"] if mount.startswith(".")]
        assert sorted(os.listdir(folder)) == ["ca.crt", "tls.crt", "tls.key"]
        assert Tls.read(folder).identity_as("vertex" if name != "coordinator" else name).name == name


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--vertices", 0], "at least 1"),
        (["--vertices", 1000], "limit of 999"),
        (["--shape", "blob"], "unknown shape 'blob'"),
        (["--topology", "none.yaml"], "cannot read the topology"),
        (["--topology", "none.yaml", "--vertices", 3], "either --topology"),
        (["--image", "a\nprivileged: true"], "--image takes a name"),
        (["--build", "."], "has no deploy/Dockerfile"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(generate, tmp_path, options, cause):
    with pytest.raises(Error, match=cause):
        generate("--certs", "certs", *options)
    assert not os.listdir(tmp_path)


def test_another_compose_file_is_left_alone(generate, tmp_path):
    (tmp_path / "compose.yaml").write_text("services: {}\n")
    with pytest.raises(ConflictError, match="was not written by this command"):
        generate()
    assert (tmp_path / "compose.yaml").read_text() == "services: {}\n"
