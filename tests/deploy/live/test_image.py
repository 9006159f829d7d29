import json
import platform
import statistics
import time

import numpy as np
import pytest

from tests.deploy.live.checks import IMAGE, figure, healthy_vertices, memory, process_status
from tests.deploy.shell import attempt, free_port, run, until

VERTEX = ("vertex", "--name=v0", "--data-dir=/data/vertex", "--listen=0.0.0.0:50051", "--insecure")


@pytest.fixture
def start():
    """Starts a vertex that can write only to its volume, and returns its container once it is healthy."""
    containers = []

    def start(*options):
        address = f"127.0.0.1:{free_port()}"
        confined = ("--read-only", "--cap-drop=ALL", "--volume=/data", f"--publish={address}:50051")
        containers.append(run("docker", "run", "--detach", *confined, *options, IMAGE, *VERTEX).strip())
        until(
            lambda: attempt("grpcurl", "-plaintext", address, "grpc.health.v1.Health/Check").stdout,
            "it serves",
        )
        assert healthy_vertices(address) == {"v0"}
        return containers[-1]

    yield start
    run("docker", "rm", "--force", "--volumes", *containers)


def test_a_vertex_is_not_root_and_stops_cleanly(start):
    seconds = []
    for _ in range(3):
        began = time.monotonic()
        container = start()
        seconds.append(time.monotonic() - began)
    figure(f"an empty vertex: {memory(container)}")
    assert process_status(container)["Uid"] == ["10001"] * 4
    run("docker", "stop", container)
    assert run("docker", "wait", container).strip() == "0"

    size = json.loads(run("docker", "image", "inspect", IMAGE))[0]["Size"]
    figure(f"image: {size / 1e6:.0f} MB; from `docker run` to healthy: {statistics.median(seconds):.1f} s")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other CPUs have one set of kernels")
@pytest.mark.parametrize("hidden", ["", "X86_V3"])
def test_the_kernels_for_the_cpu_are_loaded_and_none_is_compiled(start, hidden):
    avx2 = "X86_V3" in np.show_config(mode="dicts")["SIMD Extensions"].get("found", ()) and not hidden
    container = start(
        "--env=NUMBA_DEBUG_CACHE=1", "--env=PYTHONUNBUFFERED=1", f"--env=NPY_DISABLE_CPU_FEATURES={hidden}"
    )
    events = [line for line in run("docker", "logs", container).splitlines() if line.startswith("[cache]")]
    assert any("data loaded" in event for event in events)
    folder = f"/opt/hashmesh/kernels/x86-64-{'v3' if avx2 else 'v2'}/"
    assert [event for event in events if f"loaded from '{folder}" not in event] == []
