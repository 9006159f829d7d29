"""A shortcut for searches of one query: streams that stay open while such searches keep coming.

A message on an open stream costs about half of a call. The shortcut has no errors of its own: whatever
goes wrong on a line, the caller asks again by a plain call, which has the deadline, the retries and the
verdict. gRPC has no deadline for one message of a stream, so a thread ends the lines that are overdue.
"""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

import grpc

Reply = TypeVar("Reply")
_PATIENCE = 2.0  # seconds for a reply
_IDLE = 10.0  # seconds for the next search, since an open line takes one of the server's calls
_QUICK = 0.25  # a slower search gains nothing, and might be given up and made twice
_WATCH_PAUSE = 0.25
SPARE_SECONDS = 2 * _PATIENCE  # a caller with less could be left too little for the plain call


class Line:
    def __init__(self, rpc: Callable[..., Any], metadata: Any) -> None:
        outbox: SimpleQueue[object] = SimpleQueue()
        self.send, self.due = outbox.put, time.monotonic() + _PATIENCE
        self.replies = rpc(iter(outbox.get, None), metadata=metadata)
        self.replies.add_done_callback(lambda _: outbox.put(None))  # or gRPC's thread would wait for ever
        _WATCH.add(self)


class _Watch:
    """Its thread runs only while the process has lines."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines: list[Line] = []

    def add(self, line: Line) -> None:
        with self._lock:
            if not self._lines:
                threading.Thread(target=self._run, name="lines", daemon=True).start()
            self._lines.append(line)

    def _run(self) -> None:
        while True:
            time.sleep(_WATCH_PAUSE)
            with self._lock:
                now = time.monotonic()
                for line in [line for line in self._lines if line.due < now]:
                    line.replies.cancel()
                    self._lines.remove(line)
                if not self._lines:
                    return


_WATCH = _Watch()


class Lines:
    """The idle lines to one server. Thread-safe: a line has one user at a time."""

    def __init__(self, metadata: Any = None) -> None:
        self._metadata = metadata
        self._idle: list[Line] = []
        self._open_from = self._open_until = 0.0

    def send(self, rpc: Callable[..., Any], request: object) -> Line | None:
        """None if a plain call is better now."""
        now = time.monotonic()
        line = self._take(now)
        if line is None and self._open_from < now < self._open_until:
            line = Line(rpc, self._metadata)
        if line:
            line.due = now + _PATIENCE
            line.send(request)
        return line

    def _take(self, now: float) -> Line | None:
        while True:
            try:
                line = self._idle.pop()
            except IndexError:
                return None
            if now < line.due:
                return line

    def receive(self, line: Line) -> Any:
        """The reply, or None after any failure."""
        try:
            reply = next(line.replies)
        except (grpc.RpcError, StopIteration):
            self._open_from, self._open_until = time.monotonic() + _PATIENCE, 0.0
            self._idle.clear()  # they would fail in the same way
            return None
        line.due = time.monotonic() + _IDLE
        self._idle.append(line)
        return reply

    def plainly(self, call: Callable[[], Reply]) -> Reply:
        """Make a search's plain call. If that is quick, the next search may open a line."""
        started = time.monotonic()
        reply = call()
        now = time.monotonic()
        self._open_until = now + _IDLE if now - started < _QUICK else 0.0
        return reply
