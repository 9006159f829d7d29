import gc
import os
import secrets
import shutil
import sys

import hypothesis
import pytest

import hashmesh

hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=100, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without bytecode, each of the hundreds of processes that the tests start would compile the project.
for variable in ("HASHMESH_ADDRESS", "HASHMESH_TLS", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(variable, None)
sys.dont_write_bytecode = False
gc.set_threshold(50_000)  # or each large import searches all earlier ones for garbage

# Files go to the workers in this order, so that none of the long ones is left to run alone at the end.
_FIRST = ("spark/", "faults/", "client/test_documents", "evaluation/", "examples/", "web/", "mesh/", "store/")


def pytest_collection_modifyitems(items):
    def place(item):
        name = item.nodeid.removeprefix("tests/")
        return next((at for at, start in enumerate(_FIRST) if name.startswith(start)), len(_FIRST))

    items.sort(key=place)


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
