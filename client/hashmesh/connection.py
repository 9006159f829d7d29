"""A channel to a coordinator, or to one vertex, and calls that raise hashmesh's own errors."""

from collections.abc import Callable, Generator, Iterator
from typing import Any

import grpc

from hashmesh_core.errors import ConflictError, Error, InvalidInputError, UnavailableError, shown
from hashmesh_proto.v1 import coordinator_pb2_grpc, site_pb2_grpc
from hashmesh_services.channels import Deadline, open_channel, retrying
from hashmesh_services.lines import SPARE_SECONDS, Lines
from hashmesh_services.status_codes import was_answered
from hashmesh_services.tls import Tls

MOST_SECONDS = 24 * 3600.0
_SECONDS = 10.0
_PATIENCE_SECONDS = 2  # outlasts a coordinator's restart, yet a wrong address is told soon
_ONLY_ONCE = ("Rollback", "ImportModel")  # a second would change which model is the previous one


class Connection:
    """Starts by taking the server for a coordinator. A vertex says that it has no such service."""

    def __init__(self, address: str, tls: Tls | None, timeout: float | None) -> None:
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout <= MOST_SECONDS):
            raise InvalidInputError(
                f"timeout must be seconds, above 0 and at most a day, not {shown(timeout)}"
            )
        self._timeout = timeout
        self._address, self._secure = address, tls is not None
        self._channel = open_channel(address, tls)
        self._coordinator = coordinator_pb2_grpc.CoordinatorServiceStub(self._channel)
        self._site = site_pb2_grpc.SiteServiceStub(self._channel)
        self._stub: Any = self._coordinator
        self._lines = Lines()
        self._closed = False

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def call(self, method: str, request: object, more_seconds: float = 0) -> Any:
        """`more_seconds` are allowed beyond the default timeout, but not beyond the user's."""
        return self._unary(method, request, self._timeout or _SECONDS + more_seconds)

    def search_once(self, request: object) -> Any:
        """A search of one query that every vertex must answer."""
        seconds = self._timeout or _SECONDS
        deadline = Deadline(seconds)
        if seconds > SPARE_SECONDS and not self._closed:
            line = self._lines.send(self._stub.SearchStream, request, deadline)
            if line and (reply := self._lines.receive(line)):
                return reply
        return self._lines.plainly(lambda: self._unary("Search", request, deadline.remaining()))

    def _unary(self, method: str, request: object, seconds: float) -> Any:
        return self._retrying(method, seconds, lambda rpc, timeout: rpc(request, timeout=timeout))

    def upload(self, method: str, pieces: Callable[[], Iterator[object]], seconds: float) -> Any:
        return self._retrying(method, seconds, lambda rpc, timeout: rpc(pieces(), timeout=timeout))

    def stream(self, method: str, request: object, seconds: float) -> Generator[Any, None, None]:
        """Closing the iterator, as Ctrl-C does, cancels the call."""
        calls = []

        def start(rpc: Any, timeout: float) -> Any:
            calls.append(rpc(request, timeout=timeout))
            return next(calls[-1], None)

        try:
            reply = self._retrying(method, seconds, start)
            while reply is not None:
                yield reply
                reply = retrying(lambda _: next(calls[-1], None), self._address, Deadline(0), 0)
        finally:
            for call in calls:
                call.cancel()

    def _retrying(self, method: str, seconds: float, use: Any) -> Any:
        if self._closed:
            raise ConflictError("the client is closed")

        def attempt(timeout: float) -> Any:
            stubs = (
                (self._site, self._coordinator)
                if self._stub is self._site
                else (self._coordinator, self._site)
            )
            for stub in (stub for stub in stubs if hasattr(stub, method)):
                try:
                    reply = use(getattr(stub, method), timeout)
                except grpc.RpcError as error:
                    if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                        raise
                else:
                    self._stub = stub
                    return reply
            wanted = "a coordinator" if hasattr(self._coordinator, method) else "a vertex"
            raise ConflictError(f"{method} is a call to {wanted}, and {self._address} is not one")

        try:
            return retrying(
                attempt, self._address, Deadline(seconds), _PATIENCE_SECONDS * (method not in _ONLY_ONCE)
            )
        except UnavailableError as error:
            raise self._with_hint(error) from error.__cause__

    def _with_hint(self, error: Error) -> Error:
        cause = error.__cause__
        if (
            not isinstance(cause, grpc.RpcError)
            or was_answered(cause)
            or cause.code() != grpc.StatusCode.UNAVAILABLE
        ):
            return error
        if "Connection refused" in str(error):
            return UnavailableError(f"nothing listens at {self._address}; `hashmesh up` starts a local mesh")
        hint = (
            "the certificate may be from another authority"
            if self._secure
            else "it may need a certificate (tls)"
        )
        return UnavailableError(f"{error}; if it is running, {hint}")
