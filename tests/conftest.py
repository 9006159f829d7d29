import os
import secrets
import shutil

import hypothesis
import pytest

import hashmesh

hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=100, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
for variable in ("HASHMESH_ADDRESS", "HASHMESH_TLS"):
    os.environ.pop(variable, None)


@pytest.fixture(scope="session")
def mesh():
    """Three shared vertices for tests that break nothing. Each test has a collection of its own."""
    with hashmesh.LocalCluster(3, "line") as cluster:
        yield cluster


@pytest.fixture
def client(mesh):
    with hashmesh.Client(mesh.address, secrets.token_hex(4)) as client:
        yield client


@pytest.fixture
def grpcurl():
    if not shutil.which("grpcurl"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("grpcurl is not on PATH; run `make grpcurl`")
