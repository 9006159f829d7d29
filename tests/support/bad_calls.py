"""Raw requests that must be refused, so that it is the servers' own checks that are tested."""

import json
import resource
from contextlib import contextmanager

import grpc
import numpy as np
import psutil

from hashmesh_proto.v1 import data_pb2, training_pb2, types_pb2
from hashmesh_services.wire.arrays import array_to_proto, struct_to_proto

Code = grpc.StatusCode


def upsert(vector=(1, 2), item_id="bad", metric="", **fields):
    good = types_pb2.Item(id="good", vector=np.ones(len(vector)))
    return "Upsert", data_pb2.UpsertRequest(
        items=[good, types_pb2.Item(id=item_id, vector=vector, **fields)], metric=metric
    )


def search(vector=(1, 2), **fields):
    return "Search", data_pb2.SearchRequest(**{"queries": [data_pb2.Query(vector=vector)], **fields})


def train(method="supdish", **settings):
    return "Train", training_pb2.TrainRequest(method=method, settings=struct_to_proto(settings))


# Against a collection of 2 dimensions without labels. Each: the call, the status, and part of the message.
MISTAKES = {
    "NaN": (upsert([1, np.nan]), Code.INVALID_ARGUMENT, "nan at row 1, column 1"),
    "infinity": (search([-np.inf, 1]), Code.INVALID_ARGUMENT, "-inf at row 0, column 0"),
    "a vector's dimension": (
        upsert([1, 2, 3]),
        Code.INVALID_ARGUMENT,
        "3 dimensions, but the collection has 2",
    ),
    "a query's dimension": (search([1]), Code.INVALID_ARGUMENT, "1 dimensions, but the collection has 2"),
    "another metric": (
        upsert(metric="cosine"),
        Code.INVALID_ARGUMENT,
        "metric cosine, but the collection has l2",
    ),
    "an unknown metric": (upsert(metric="dot"), Code.INVALID_ARGUMENT, "'dot'"),
    "no id": (upsert(item_id=""), Code.INVALID_ARGUMENT, "not ''"),
    "nested metadata": (upsert(metadata=struct_to_proto({"a": [1]})), Code.INVALID_ARGUMENT, "not [1]"),
    "an unknown collection": (search(collection="nowhere"), Code.NOT_FOUND, "'nowhere'"),
    "an unknown mode": (search(mode="fuzzy"), Code.INVALID_ARGUMENT, "'fuzzy'"),
    "a mode without a model": (search(mode="hamming"), Code.FAILED_PRECONDITION, "train first"),
    "an unknown id": (search(queries=[data_pb2.Query(id="ghost")]), Code.NOT_FOUND, "'ghost'"),
    "an unknown vertex": (search(queries=[data_pb2.Query(id="a", vertex="v9")]), Code.NOT_FOUND, "'v9'"),
    "no query": (search(queries=[]), Code.INVALID_ARGUMENT, "either queries or a matrix"),
    "k of 0": (search(k=0), Code.INVALID_ARGUMENT, "not 0"),
    "a negative radius": (search(radius=-1), Code.INVALID_ARGUMENT, "not -1.0"),
    "a deep filter": (search(where_json="[" * 100_000), Code.INVALID_ARGUMENT, "is not JSON"),
    "an unknown method": (train("magic"), Code.INVALID_ARGUMENT, "'magic'"),
    "an unknown setting": (train(ankers=5), Code.INVALID_ARGUMENT, "'ankers'"),
    "supdish without labels": (train(), Code.FAILED_PRECONDITION, "no row has one"),
}


def past_limits():
    many = array_to_proto(np.ones((200_000, 2), np.uint8))
    huge = types_pb2.ItemColumns(vectors=array_to_proto(np.zeros((65, 1 << 20), np.uint8)))
    cases = {
        "dimensions": (upsert(np.ones(8193)), "8,193 is past the limit of 8,192"),
        "bits": (train(bits=1025), "bits=1025: Input should be less than or equal to 1024"),
        "anchors": (train(anchors=8193), "anchors=8193: Input should be less than or equal to 8192"),
        "k": (search(k=10_001), "10,001 is past the limit of 10,000"),
        "an id": (upsert(item_id="é" * 257), "514 is past the limit of 512"),
        "metadata": (upsert(metadata=struct_to_proto({"a": "x" * 65_536})), "past the limit of 65,536"),
        "hits": (search(queries=[], matrix=many, k=10_000), "past the limit of 100,000"),
        "a filter": (search(where_json=json.dumps({"a": [1] * 100_001})), "past the limit of 100,000"),
    }
    return {
        **{name: (call, Code.INVALID_ARGUMENT, message) for name, (call, message) in cases.items()},
        "a message": (("Upsert", data_pb2.UpsertRequest(columns=huge)), Code.RESOURCE_EXHAUSTED, "67108864"),
    }


def refusal(stub, call, collection):
    """The status and the message with which `call` fails."""
    method, template = call
    request = type(template)(collection=collection)
    request.MergeFrom(template)
    try:
        reply = getattr(stub, method)(request, timeout=60)
        if method == "Train":
            list(reply)
    except grpc.RpcError as error:
        return error.code(), error.details()
    return Code.OK, ""


@contextmanager
def memory_capped(pids):
    """Each process may take 512 MiB more than it has."""
    processes = list(map(psutil.Process, pids))
    before = [process.rlimit(resource.RLIMIT_DATA) for process in processes]
    for process, (_, hard) in zip(processes, before, strict=True):
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + (512 << 20), hard))
    try:
        yield
    finally:
        for process, limits in zip(processes, before, strict=True):
            process.rlimit(resource.RLIMIT_DATA, limits)
