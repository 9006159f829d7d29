"""Calling out: channels, deadlines and retries."""

import time
from collections.abc import Callable
from typing import TypeVar

import grpc

from hashmesh_core import limits
from hashmesh_services.status_codes import error_from, was_answered
from hashmesh_services.tls import Tls
from hashmesh_topology.addresses import is_loopback, split_address

Reply = TypeVar("Reply")
Options = list[tuple[str, int | str]]

# The pings find a frozen or vanished party in the middle of a long call.
COMMON_OPTIONS: Options = [
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]
# gRPC's own waits grow to minutes. A party that returns, perhaps at a new address, is used at once.
_CHANNEL_OPTIONS: Options = [
    *COMMON_OPTIONS,
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 300),
    ("grpc.min_reconnect_backoff_ms", 4000),  # in truth the time allowed for connecting
    ("grpc.dns_min_time_between_resolutions_ms", 500),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.use_local_subchannel_pool", 1),
]
_RETRY_PAUSE = 0.05
_RETRIED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def at_most(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self.remaining()))


def open_channel(address: str, tls: Tls | None, host: str | None = None) -> grpc.Channel:
    """`host` is the name that the server's certificate must bear, if not the address's own."""
    options = list(_CHANNEL_OPTIONS)
    if is_loopback(split_address(address)[0]):
        options.append(("grpc.enable_http_proxy", 0))
    if tls is None:
        return grpc.insecure_channel(f"dns:///{address}", options)
    if host:
        options.append(("grpc.ssl_target_name_override", host))
    credentials = grpc.ssl_channel_credentials(tls.authority, tls.key, tls.certificate)
    return grpc.secure_channel(f"dns:///{address}", credentials, options)


def retrying(
    attempt: Callable[[float], Reply],
    party: str,
    deadline: Deadline,
    patience: float,
    when_busy: bool = False,
) -> Reply:
    """Call `attempt(timeout)`, and again for up to `patience` seconds while `party` cannot be reached."""
    giving_up = None
    while True:
        try:
            return attempt(deadline.remaining())
        except grpc.RpcError as error:
            giving_up = giving_up or deadline.at_most(patience)
            lost = error.code() in _RETRIED and not was_answered(error)
            busy = (
                when_busy and error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and not was_answered(error)
            )
            if not (lost or busy) or giving_up.remaining() < 2 * _RETRY_PAUSE:
                raise error_from(error, party) from error
        time.sleep(_RETRY_PAUSE)
