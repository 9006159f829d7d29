"""Carries a job's arrays between neighbours, in chunks."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from hashmesh_core.arrays import Arrays, spans
from hashmesh_core.errors import CancelledError, DeniedError, InvalidInputError, UnavailableError, shown
from hashmesh_proto.v1 import peer_pb2, peer_pb2_grpc
from hashmesh_services.channels import Deadline, open_channel, retrying
from hashmesh_services.jobs import PATIENCE_SECONDS
from hashmesh_services.tls import Tls, vertex_host
from hashmesh_services.wire.arrays import arrays_from_proto, arrays_to_proto

_CHUNK_BYTES = 1 << 20
_CHUNK_SECONDS = 60
_MOST_CHUNKS = 2048


class Mailbox:
    """Chunks by round and sender. One that is late or repeated changes nothing."""

    def __init__(self) -> None:
        self.senders: frozenset[str] = frozenset()
        self._chunks: dict[tuple[str, int], dict[int, peer_pb2.Chunk]] = {}
        self._taken: dict[str, int] = {}
        self._arrived = threading.Condition()
        self.closed = False

    def put(self, chunk: peer_pb2.Chunk) -> None:
        if chunk.sender not in self.senders:
            raise DeniedError(f"{shown(chunk.sender)} is not a neighbour of this vertex")
        if not chunk.index < chunk.count <= _MOST_CHUNKS:
            raise InvalidInputError(f"there is no chunk {chunk.index} of {chunk.count}")
        with self._arrived:
            if chunk.round > self._taken.get(chunk.sender, 0) and not self.closed:
                self._chunks.setdefault((chunk.sender, chunk.round), {}).setdefault(chunk.index, chunk)
                self._arrived.notify_all()

    def take(self, sender: str, step: str, round_number: int) -> bytes:
        """Waits for as long as the job lives: the coordinator ends it if a vertex fails."""
        with self._arrived:
            chunks = self._chunks.setdefault((sender, round_number), {})
            self._arrived.wait_for(lambda: self.closed or (0 in chunks and len(chunks) == chunks[0].count))
            if self.closed:
                raise CancelledError("the job was ended")
            self._taken[sender] = round_number
            del self._chunks[sender, round_number]
        if chunks[0].step != step:
            raise InvalidInputError(f"neighbour {sender} is at step {shown(chunks[0].step)}, not at {step!r}")
        return b"".join(chunks[index].data for index in range(len(chunks)))

    def close(self) -> None:
        with self._arrived:
            self.closed = True
            self._chunks.clear()
            self._arrived.notify_all()


class Neighbours:
    def __init__(
        self, name: str, job: str, addresses: Mapping[str, str], tls: Tls | None, mailbox: Mailbox
    ) -> None:
        self._name, self._job, self._addresses, self._mailbox = name, job, dict(addresses), mailbox
        self._channels = {
            other: open_channel(address, tls, vertex_host(other)) for other, address in addresses.items()
        }
        self._stubs = {
            other: peer_pb2_grpc.PeerServiceStub(channel) for other, channel in self._channels.items()
        }
        self._senders = ThreadPoolExecutor(16, "send")
        self.bytes_sent = 0

    def send(self, receivers: Sequence[str], step: str, round_number: int, arrays: Arrays) -> None:
        if not receivers:
            return
        data = peer_pb2.Bundle(arrays=arrays_to_proto(arrays)).SerializeToString()
        self.bytes_sent += len(data) * len(receivers)
        others = [
            self._senders.submit(self._send, other, step, round_number, data) for other in receivers[1:]
        ]
        self._send(receivers[0], step, round_number, data)
        for sending in others:
            sending.result()

    def _send(self, receiver: str, step: str, round_number: int, data: bytes) -> None:
        parts = list(spans(max(1, len(data)), _CHUNK_BYTES))
        chunk = peer_pb2.Chunk(
            job=self._job, sender=self._name, step=step, round=round_number, count=len(parts)
        )

        def attempt(timeout: float) -> None:
            if self._mailbox.closed:
                raise CancelledError("the job was ended")
            self._stubs[receiver].Deliver(chunk, timeout=timeout)

        for chunk.index, part in enumerate(parts):
            chunk.data = data[part]
            try:
                retrying(attempt, self._addresses[receiver], Deadline(_CHUNK_SECONDS), PATIENCE_SECONDS, True)
            except (UnavailableError, DeniedError) as error:
                raise type(error)(f"its neighbour {receiver} failed: {error}") from error

    def receive(self, sender: str, step: str, round_number: int) -> Arrays:
        return arrays_from_proto(
            peer_pb2.Bundle.FromString(self._mailbox.take(sender, step, round_number)).arrays
        )

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()
        self._senders.shutdown(wait=False)
