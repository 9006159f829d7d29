"""Turns a plain object into a gRPC service: decoding, access, errors and metrics, the same for every call.

The RPC `DropCollection` is answered by the method `drop_collection(request, call)`, and each request
of `SearchStream` by `search`.
"""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from hashmesh_core import limits
from hashmesh_core.errors import CancelledError, Error, ExhaustedError, InvalidInputError, UnavailableError
from hashmesh_services import observe
from hashmesh_services.access import authorise
from hashmesh_services.channels import Deadline
from hashmesh_services.status_codes import ANSWERED, code_of
from hashmesh_services.tls import identity_of

_DEFAULT_SECONDS = 30.0
_DEFAULT_STREAM_SECONDS = 24 * 3600.0
_IN_TURN_SECONDS = 10.0  # for each request of a search stream
_NO_DEADLINE = 1e9  # gRPC reports a missing deadline as a very distant one
_DETAILS_BYTES = 2000  # escaped, they must fit a header


class Call:
    """What a handler knows of the call that it answers."""

    def __init__(self, context: grpc.ServicerContext, default_seconds: float) -> None:
        self._context = context
        seconds = context.time_remaining()
        seconds = default_seconds if seconds is None or seconds > _NO_DEADLINE else seconds
        # A little early, so that an error that names the slow party arrives before the caller gives up.
        self.deadline = Deadline(seconds - min(0.5, seconds / 10))

    @cached_property
    def headers(self) -> dict[str, Any]:
        return {key: value for key, value in self._context.invocation_metadata()}  # noqa: C416

    def still_wanted(self) -> None:
        if not self._context.is_active():
            raise CancelledError("the caller went away")
        if not self.deadline.remaining():
            raise UnavailableError("the call ran past its deadline")


@dataclass(frozen=True)
class Service:
    descriptor: ServiceDescriptor
    handler: object
    precheck: Callable[[Call], None] = lambda call: None
    private_site: str | None = None


class SearchStreams:
    """Those that a server has open. Even an idle one counts as a call, and would hold up a drain."""

    def __init__(self, most: int) -> None:
        self._room = threading.Semaphore(most)
        self.idle: set[grpc.ServicerContext] = set()
        self.draining = False

    @contextmanager
    def opened(self, context: grpc.ServicerContext) -> Iterator[None]:
        if not self._room.acquire(blocking=False):
            raise ExhaustedError("too many search streams are open; call Search instead")
        self.idle.add(context)
        try:
            yield
        finally:
            self.idle.discard(context)
            self._room.release()

    def drain(self) -> None:
        """End the idle ones now, and the others after their reply."""
        self.draining = True
        for context in self.idle.copy():
            context.cancel()


def method_handlers(
    service: Service, secure: bool, streams: SearchStreams
) -> dict[str, "grpc.RpcMethodHandler[Any, Any]"]:
    return {method.name: _handler(service, method, secure, streams) for method in service.descriptor.methods}


def _handler(
    service: Service, method: MethodDescriptor, secure: bool, streams: SearchStreams
) -> "grpc.RpcMethodHandler[Any, Any]":
    plain = method.name.removesuffix("Stream")
    answer = getattr(service.handler, re.sub(r"(?<=.)([A-Z])", r"_\1", plain).lower())
    kind, name = GetMessageClass(method.input_type), f"{service.descriptor.name}/{plain}"
    default_seconds = _DEFAULT_STREAM_SECONDS if method.server_streaming else _DEFAULT_SECONDS

    def decode(data: bytes) -> Message:
        try:
            return kind.FromString(data)
        except DecodeError as error:
            raise InvalidInputError(f"the request is not a valid {method.input_type.name}") from error

    def admitted(request: object, context: grpc.ServicerContext) -> Call:
        if secure:
            (certificate,) = context.auth_context()["x509_pem_cert"]
            authorise(
                identity_of(certificate), service.descriptor.name, method.name, request, service.private_site
            )
        call = Call(context, default_seconds)
        service.precheck(call)
        return call

    def answered(data: Any, context: grpc.ServicerContext) -> Any:
        request = map(decode, data) if method.client_streaming else decode(data)
        return answer(request, admitted(request, context))

    def once(data: Any, context: grpc.ServicerContext) -> bytes:
        with _reported(name, context):
            return _encode(answered(data, context))

    def stream(data: Any, context: grpc.ServicerContext) -> Iterator[bytes]:
        with _reported(name, context):
            yield from map(_encode, answered(data, context))

    def in_turn(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        """A failure is neither logged nor counted, since the plain call that follows it will be."""
        try:
            call = admitted(None, context)
            with streams.opened(context):
                count, observe_seconds = (
                    observe.CALLS.labels(name, "OK").inc,
                    observe.CALL_SECONDS.labels(name).observe,
                )
                for data in requests:
                    started, call.deadline = time.perf_counter(), Deadline(_IN_TURN_SECONDS)
                    streams.idle.discard(context)
                    service.precheck(call)
                    yield _encode(answer(decode(data), call))
                    streams.idle.add(context)
                    count()
                    observe_seconds(time.perf_counter() - started)
                    if streams.draining:
                        return
        except Exception as caught:
            _abort(context, as_error(caught, method=name))

    if method.server_streaming and method.client_streaming:
        return grpc.stream_stream_rpc_method_handler(in_turn)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream)
    if method.client_streaming:
        return grpc.stream_unary_rpc_method_handler(once)
    return grpc.unary_unary_rpc_method_handler(once)


def _abort(context: grpc.ServicerContext, error: Error) -> None:
    context.set_trailing_metadata(ANSWERED)
    context.abort(
        code_of(error), str(error).encode(errors="replace")[:_DETAILS_BYTES].decode(errors="ignore")
    )


def _encode(reply: Message) -> bytes:
    data = reply.SerializeToString()
    limits.check_reply(len(data))
    return data


@contextmanager
def _reported(name: str, context: grpc.ServicerContext) -> Iterator[None]:
    started, code = time.perf_counter(), grpc.StatusCode.OK
    try:
        yield
    except Exception as caught:
        error = as_error(caught, method=name)
        code = code_of(error)
        observe.log("call failed", logging.WARNING, method=name, code=code.name, error=error)
        _abort(context, error)
    finally:
        observe.CALLS.labels(name, code.name).inc()
        observe.CALL_SECONDS.labels(name).observe(time.perf_counter() - started)


def as_error(caught: Exception, **where: object) -> Error:
    """What the caller is told, free of the frames that hold memory. A fault of ours is logged in full."""
    if isinstance(caught, Error):
        return type(caught)(str(caught))
    if isinstance(caught, MemoryError):
        return ExhaustedError("the server ran out of memory")
    if isinstance(caught, grpc.RpcError):
        return CancelledError("the caller went away")
    observe.log("internal error", logging.ERROR, True, **where)
    return Error(f"internal error, see the server's log: {type(caught).__name__}: {caught}")
