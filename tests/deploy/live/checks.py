"""What the tests of every kind of deployment ask of a mesh."""

import json
import os
import secrets

import hashmesh
from tests.deploy.shell import HASHMESH, run

IMAGE = os.environ.get("IMAGE") or "localhost/hashmesh:dev"
DEMO_ROWS = 1797
_QUERY = json.dumps({"queries": [{"id": "7"}], "k": 5})


def unique_name():
    return f"hashmesh-test-{secrets.token_hex(4)}"


def figure(text):
    print(f"{text} (load average {os.getloadavg()[0]:.1f})")


def process_status(container):
    lines = run("docker", "exec", container, "cat", "/proc/1/status").splitlines()
    return {name: values.split() for name, _, values in (line.partition(":") for line in lines)}


def memory(container):
    status = process_status(container)
    own, mapped = (int(status[name][0]) * 1024 / 1e6 for name in ("RssAnon", "RssFile"))
    return f"{own:.0f} MB of its own and {mapped:.0f} MB of mapped files"


def grpcurl(address, *options):
    return ("grpcurl", *options, "-d", _QUERY, address, "hashmesh.v1.CoordinatorService/Search")


def certificate(folder):
    return ("-cacert", folder / "ca.crt", "-cert", folder / "tls.crt", "-key", folder / "tls.key")


def seed(address, tls=None):
    run(*HASHMESH, "demo", "--address", address, *(["--tls", tls] if tls else []))


def contents(address, tls=None):
    """Every item, the model and grpcurl's answer, of a seeded mesh."""
    hits = json.loads(run(*grpcurl(address, *(certificate(tls) if tls else ["-plaintext"]))))["results"][0][
        "hits"
    ]
    assert hits[0]["id"] == "7"
    assert [hit["labels"] for hit in hits] == [["7"]] * 5
    with hashmesh.Client(address, tls=tls, timeout=60) as client:
        items = {
            item.id: (item.vertex, item.vector.tobytes(), item.labels)
            for item in client.get(range(DEMO_ROWS))
        }
        assert len(items) == DEMO_ROWS
        return {"items": items, "model": client.collections()[0].model.id, "hits": hits}


def healthy_vertices(address, tls=None):
    try:
        with hashmesh.Client(address, tls=tls) as client:
            return {name for name, vertex in client.status().vertices.items() if vertex.healthy}
    except hashmesh.UnavailableError:
        return set()


def names(count):
    return {f"v{number}" for number in range(count)}
