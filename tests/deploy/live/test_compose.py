import json
import os
import time

import pytest

from tests.deploy.live import checks
from tests.deploy.live.checks import IMAGE, contents, figure, grpcurl, healthy_vertices, names, seed
from tests.deploy.shell import HASHMESH, ROOT, attempt, free_port, refusal, run, until

COMMITTED = ROOT / "deploy"


class Project:
    """Under a name and port of its own, so that it touches no mesh of the user's."""

    def __init__(self, folder):
        port = free_port()
        self.folder, self.address = folder, f"127.0.0.1:{port}"
        self._environment = os.environ | {
            "COMPOSE_PROJECT_NAME": checks.unique_name(),
            "HASHMESH_PORT": str(port),
        }

    def generate(self, *options):
        run(*HASHMESH, "deploy", "compose", "--image", IMAGE, *options, cwd=self.folder)

    def __call__(self, *arguments, runner=run):
        return runner("docker", "compose", *arguments, cwd=self.folder, env=self._environment)

    def up(self, *options):
        began = time.monotonic()
        self("up", "--detach", "--wait", "--wait-timeout=300", "--remove-orphans", *options)
        return time.monotonic() - began

    def remove(self):
        self("down", "--remove-orphans")
        # By label, since the file may no longer list them all.
        label = f"label=com.docker.compose.project={self._environment['COMPOSE_PROJECT_NAME']}"
        if volumes := run("docker", "volume", "ls", "--quiet", "--filter", label).split():
            run("docker", "volume", "rm", *volumes)

    def memory(self):
        return checks.memory(self("ps", "--quiet", "v0").strip())

    def inspect(self, *services):
        return json.loads(run("docker", "inspect", *self("ps", "--all", "--quiet", *services).split()))


@pytest.fixture
def compose(tmp_path, request):
    project, failures = Project(tmp_path), request.session.testsfailed
    yield project
    if request.session.testsfailed > failures:
        print(project("logs", "--tail=30", runner=attempt).stdout)
    project.remove()


@pytest.mark.parametrize("vertices", [4, 10])
def test_a_mesh_answers_names_a_dead_vertex_and_keeps_its_data(compose, vertices):
    if vertices == 4:
        compose.folder = COMMITTED
        compose("build")
    else:
        compose.generate("--vertices", vertices)
    figure(f"compose, {vertices} vertices: up and healthy in {compose.up():.0f} s")
    seed(compose.address)
    before = contents(compose.address)
    assert {vertex for vertex, *_ in before["items"].values()} == names(vertices)
    figure(f"a vertex after training: {compose.memory()}")
    published = [
        (container["Config"]["Labels"]["com.docker.compose.service"], binding["HostIp"])
        for container in compose.inspect()
        for bindings in container["NetworkSettings"]["Ports"].values()
        for binding in bindings or []
    ]
    assert published == [("coordinator", "127.0.0.1")]

    compose("kill", "v1")
    assert "vertex v1" in refusal(*grpcurl(compose.address, "-plaintext", "-max-time=3"))
    assert healthy_vertices(compose.address) == names(vertices) - {"v1"}
    compose.up()
    assert contents(compose.address) == before

    compose("down")
    compose.up()
    assert contents(compose.address) == before
    figure(f"a vertex after a restart and some searches: {compose.memory()}")


def test_a_mesh_grows_and_an_older_smaller_file_hides_no_rows(compose):
    compose.generate("--vertices", 2)
    smaller = (compose.folder / "compose.yaml").read_text()
    compose.up()
    seed(compose.address)
    before = contents(compose.address)

    compose.generate("--vertices", 3)
    compose.up()
    assert healthy_vertices(compose.address) == names(3)
    assert contents(compose.address) == before

    (compose.folder / "compose.yaml").write_text(smaller)
    compose.up()
    assert "is stale" in refusal(*grpcurl(compose.address, "-plaintext"))
    compose.generate("--vertices", 2, "--revision", 1)
    compose.up()
    assert contents(compose.address) == before


def test_a_mesh_from_a_topology_file_with_tls_restarts_a_vertex_that_ends(compose):
    (compose.folder / "mesh.yaml").write_text(
        "vertices: {lab: 'a:1', '7': 'b:1', St.Mary: 'c:1'}\nedges: line"
    )
    compose.generate("--topology", "mesh.yaml", "--certs", "certs")
    compose.up()
    admin = compose.folder / "certs/admin"
    seed(compose.address, admin)
    before = contents(compose.address, admin)
    assert {vertex for vertex, *_ in before["items"].values()} == {"lab", "7", "St.Mary"}
    assert "Failed to dial" in refusal(*grpcurl(compose.address, "-plaintext", "-connect-timeout=2"))

    compose("exec", "lab", "sh", "-c", "kill 1", runner=attempt)  # from inside, or Docker takes it as meant
    until(lambda: compose.inspect("lab")[0]["RestartCount"], "Docker restarts the vertex")
    until(lambda: len(healthy_vertices(compose.address, admin)) == 3, "the vertex is back")
    assert contents(compose.address, admin) == before
