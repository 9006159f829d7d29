from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import grpc
import numpy as np
import pytest

import hashmesh
from hashmesh_proto.v1 import data_pb2
from hashmesh_proto.v1.site_pb2_grpc import SiteServiceStub
from hashmesh_services import lines
from hashmesh_services.channels import Deadline
from tests.support.processes import frozen, server, wait_until


def query(value):
    return data_pb2.SearchRequest(queries=[data_pb2.Query(vector=[value])], k=1)


def test_threads_that_share_lines_get_their_own_replies_and_errors(client, monkeypatch):
    monkeypatch.setattr(lines, "_QUICK", 60)
    client.upsert(np.arange(200)[:, None], range(200))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda row: int(client.search([row], 1).ids[0][0]), range(200))) == [*range(200)]
    with pytest.raises(hashmesh.InvalidInputError, match="2 dimensions"):
        client.search([1, 2])
    client.delete(7)
    assert client.search([6.9], 1).ids == [["6"]]


def test_streams_answer_in_turn_and_leave_room_for_calls(tmp_path):
    with (
        server("vertex", "--name", "v0", "--data-dir", tmp_path, "--max-calls", 4) as vertex,
        grpc.insecure_channel(vertex.address) as channel,
        hashmesh.Client(vertex.address) as client,
    ):
        client.upsert([[1], [2]], ["a", "b"])
        stub, outbox = SiteServiceStub(channel), SimpleQueue()
        replies = stub.SearchStream(iter(outbox.get, None))
        for value, nearest in ((1, "a"), (2, "b")):
            outbox.put(query(value))
            assert next(replies).results[0].hits[0].id == nearest
        with pytest.raises(grpc.RpcError, match="too many search streams"):
            next(stub.SearchStream(iter([query(1)])))
        assert {client.search([2], 1).ids[0][0] for _ in range(20)} == {"b"}
        outbox.put(None)
        assert list(replies) == []


def test_a_line_ends_when_it_is_idle_or_its_reply_is_overdue_and_when_its_server_drains(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(lines, "_QUICK", 60)
    with (
        server("vertex", "--name", "v0", "--data-dir", tmp_path) as vertex,
        grpc.insecure_channel(vertex.address) as channel,
        hashmesh.Client(vertex.address) as client,
    ):
        client.upsert([[1]])
        stub = SiteServiceStub(channel)

        def answered():
            own = lines.Lines()
            assert own.send(stub.SearchStream, query(1), Deadline(60)) is None
            own.plainly(lambda: stub.Search(query(1)))
            line = own.send(stub.SearchStream, query(1), Deadline(60))
            assert own.receive(line).results
            return own, line

        (own, line), other = answered(), answered()
        with frozen(vertex.pid):
            assert own.send(stub.SearchStream, query(1), Deadline(1.1)) is line
            assert own.receive(line) is None
            own, line = other
            assert own.send(stub.SearchStream, query(1), Deadline(600)) is line
            own.end()
            assert own.receive(line) is None
        monkeypatch.setattr(lines, "_IDLE", 0.1)
        wait_until(answered()[1].replies.cancelled, "the idle line has ended")
        monkeypatch.setattr(lines, "_IDLE", 60)
        answered()
        vertex.terminate()
        assert vertex.wait(9) == 0  # before the drain's limit
