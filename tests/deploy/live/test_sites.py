"""The steps of docs/sites.md, with a container in place of each host."""

import json
import os

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.deploy.live.checks import IMAGE, healthy_vertices, unique_name
from tests.deploy.shell import HASHMESH, attempt, free_port, refusal, run, until

SITES = {"north": [0, 1, 2], "south": [3, 4, 5], "west": [6, 7, 8, 9]}


@pytest.fixture
def host(tmp_path):
    """Starts a server with only its own folder, and returns its published address."""
    network, containers = unique_name(), []
    run("docker", "network", "create", network)

    def start(name, port, *arguments):
        address = f"127.0.0.1:{free_port()}"
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / "certs" / name).rename(tmp_path / name / "tls")
        options = (
            *("--detach", "--read-only", "--tmpfs=/tmp", f"--user={os.getuid()}:{os.getgid()}"),
            *(f"--network={network}", f"--network-alias={name}.example", f"--publish={address}:{port}"),
            f"--volume={tmp_path / name}:/data",
        )
        command = (*arguments, f"--listen=0.0.0.0:{port}", "--tls=tls")
        containers.append(run("docker", "run", *options, IMAGE, *command).strip())
        return address

    yield start
    attempt("docker", "rm", "--force", *containers)
    run("docker", "network", "rm", network)


def test_private_sites_load_their_own_files_and_are_searched_together(tmp_path, host):
    def hashmesh(address, holder, *arguments, runner=run):
        return runner(*HASHMESH, *arguments, "--address", address, "--tls", f"certs/{holder}", cwd=tmp_path)

    (tmp_path / "coordinator").mkdir()
    topology = {"vertices": {site: f"{site}.example:50051" for site in SITES}, "edges": "ring", "revision": 1}
    (tmp_path / "coordinator/topology.yaml").write_text(json.dumps(topology))
    run(*HASHMESH, "certs", "init", "--topology", "coordinator/topology.yaml", cwd=tmp_path)
    run(*HASHMESH, "certs", "add", "ada", "--role", "reader", cwd=tmp_path)
    mesh = host("coordinator", 50050, "coordinator", "--topology=topology.yaml")
    vertices = {
        site: host(site, 50051, "vertex", f"--name={site}", "--data-dir=vertex", "--threads=1")
        for site in SITES
    }
    until(lambda: healthy_vertices(mesh, tmp_path / "certs/admin") == set(SITES), "every site is up")

    vectors, digits = load_digits(return_X_y=True)
    for site, own in SITES.items():
        rows = np.flatnonzero(np.isin(digits, own))
        np.savez(tmp_path / f"{site}.npz", vectors=vectors[rows], labels=digits[rows], ids=rows)
        run(*HASHMESH, "certs", "add", f"{site}-admin", "--role", "admin", "--site", site, cwd=tmp_path)
        hashmesh(vertices[site], f"{site}-admin", "load", f"{site}.npz")
    hashmesh(mesh, "admin", "train")

    np.save(tmp_path / "queries.npy", vectors[[1, 4, 7]])
    found = json.loads(hashmesh(mesh, "ada", "search", "--file", "queries.npy", "-k", 1, "--json"))
    best = [(result["hits"][0]["vertex"], result["hits"][0]["labels"]) for result in found["results"]]
    assert (found["mode"], best) == ("semantic", [("north", ["1"]), ("south", ["4"]), ("west", ["7"])])

    for holder in ("south-admin", "admin"):
        assert "private to site north" in hashmesh(
            vertices["north"], holder, "backup", "copy", runner=refusal
        )
    assert "private" in hashmesh(mesh, "admin", "load", "south.npz", "--vertex", "north", runner=refusal)
    assert "private" in hashmesh(mesh, "ada", "search", "--id", 7, runner=refusal)
