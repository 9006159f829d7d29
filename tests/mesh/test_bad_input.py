import grpc
import numpy as np
import pytest

import hashmesh
from hashmesh_proto.v1.coordinator_pb2_grpc import CoordinatorServiceStub
from hashmesh_proto.v1.site_pb2_grpc import SiteServiceStub
from tests.support.bad_calls import MISTAKES, memory_capped, past_limits, refusal


@pytest.mark.parametrize("server", ["coordinator", "vertex"])
def test_servers_refuse_by_name_under_a_memory_cap_and_store_nothing(client, mesh, server):
    client.upsert([[0, 0]], ids=["a"], vertex="v0")
    kind, address = (
        (SiteServiceStub, mesh.vertices["v0"])
        if server == "vertex"
        else (CoordinatorServiceStub, mesh.address)
    )
    with grpc.insecure_channel(address) as channel, memory_capped(mesh.pids.values()):
        for name, (call, code, message) in (MISTAKES | past_limits()).items():
            if hasattr(stub := kind(channel), call[0]):
                got, details = refusal(stub, call, client.collection)
                assert (got, message in details) == (code, True), (name, details)
        assert refusal(stub, MISTAKES["NaN"][0], "never")[0] == grpc.StatusCode.INVALID_ARGUMENT
    status = client.status().collections
    assert (status[client.collection].rows, status[client.collection].model, "never" in status) == (
        1,
        None,
        False,
    )


def test_too_many_labels_are_refused(client, mesh):
    client.upsert(np.ones((11_000, 1)), range(11_000), labels=range(11_000))
    with (
        memory_capped(mesh.pids.values()),
        pytest.raises(hashmesh.InvalidInputError, match="limit of 10,000"),
    ):
        client.train()


def test_bytes_that_are_no_request_are_refused(mesh):
    with grpc.insecure_channel(mesh.address) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary("/hashmesh.v1.CoordinatorService/Search")(b"\xff\xff")
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vectors": [[1, 2], [3]]}, "all of one length"),
        ({"vectors": [["1", "2"]]}, "real numbers"),
        ({"vectors": [[1e39]]}, r"1e\+39 at row 0"),
        ({"vectors": [[1], [2]], "ids": ["a"]}, "2 rows of vectors for 1 ids"),
        ({"vectors": [[1]], "ids": [1.5]}, "not 1.5"),
        ({"vectors": [[1]], "ids": ["\ud800"]}, "not valid Unicode"),
        ({"vectors": [[1]], "labels": [{"a": 1}]}, "a label must be"),
        ({"vectors": [[1]], "metadata": [{"label": 1}]}, "pass it as labels"),
        ({"vectors": [[0.5]], "metric": "hamming"}, "0.5 at row 0"),
        ({"vectors": np.ones((1, 129), np.uint8), "metric": "hamming"}, "1,032 is past the limit of 1,024"),
    ],
)
def test_the_client_raises_its_own_errors(client, arguments, message):
    with pytest.raises(hashmesh.InvalidInputError, match=message):
        client.upsert(**arguments)
