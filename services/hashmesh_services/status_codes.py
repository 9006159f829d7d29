"""The one place where errors become gRPC status codes, and back."""

import re

import grpc

from hashmesh_core import errors

_CODES: dict[type[errors.Error], grpc.StatusCode] = {
    errors.InvalidInputError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.ConflictError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.BusyError: grpc.StatusCode.ABORTED,
    errors.DeniedError: grpc.StatusCode.PERMISSION_DENIED,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
    errors.ExhaustedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.DamagedError: grpc.StatusCode.DATA_LOSS,
    errors.CancelledError: grpc.StatusCode.CANCELLED,
}
_KINDS = {code: kind for kind, code in _CODES.items()}
_LOST = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
_LAST_ERROR = re.compile(r".*last error: [A-Z_]+: (ipv[46]:\S+ )?")  # gRPC's preamble to the reason

# A trailer that tells a server's own verdict from a failure on the way to it.
ANSWERED = (("hashmesh-answered", "1"),)


def code_of(error: errors.Error) -> grpc.StatusCode:
    return _CODES.get(type(error), grpc.StatusCode.INTERNAL)


def was_answered(error: grpc.RpcError) -> bool:
    return any(trailer.key == ANSWERED[0][0] for trailer in error.trailing_metadata() or ())


def error_from(error: grpc.RpcError, party: str) -> errors.Error:
    """`party` is who was called, such as "vertex v3 at 10.0.0.3:50051"."""
    code, details = error.code(), error.details() or ""
    if was_answered(error):
        return _KINDS.get(code, errors.Error)(details)
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return errors.UnavailableError(f"{party} did not answer in time")
    if code in _LOST:
        reason = _LAST_ERROR.sub("", details)
        return errors.UnavailableError(f"{party} cannot be reached ({reason})")
    return _KINDS.get(code, errors.Error)(f"{party} refused the call: {details or code.name}")
