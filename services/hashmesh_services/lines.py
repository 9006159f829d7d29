"""A shortcut for searches of one query: streams that stay open while such searches keep coming.

A message on an open stream costs about half of a call. The shortcut has no errors of its own: whatever
goes wrong on a line, the caller asks again by a plain call, which has the deadline, the retries and the
verdict. gRPC has no deadline for one message of a stream, so a thread ends the lines that are overdue.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

import grpc

from hashmesh_services.channels import Deadline
from hashmesh_services.status_codes import was_answered

Reply = TypeVar("Reply")
_LAST_SECONDS = 1.0  # of a deadline, kept for the plain call that names what is wrong
_IDLE = 10.0  # seconds for the next search, since an open line takes one of the server's calls
_SHUNNED = 2.0  # seconds without new lines after one has failed
_QUICK = 0.25  # a slower search gains nothing
_WATCH_PAUSE = 0.25
SPARE_SECONDS = 4 * _LAST_SECONDS  # a caller with less would lose too much of its time


class Line:
    def __init__(self, owner: "Lines", rpc: Callable[..., Any], metadata: Any) -> None:
        outbox: SimpleQueue[object] = SimpleQueue()
        self.owner, self.send, self.due = owner, outbox.put, math.inf
        self.replies = rpc(iter(outbox.get, None), metadata=metadata)
        self.replies.add_done_callback(lambda _: outbox.put(None))  # or gRPC's thread would wait for ever
        _WATCH.add(self)


class _Watch:
    """Its thread runs only while the process has lines."""

    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._forget)  # a child has the lines, but not the thread

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._lines: list[Line] = []

    def expire(self, owner: "Lines") -> None:
        with self._lock:
            for line in self._lines:
                if line.owner is owner:
                    line.due = 0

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

    def send(self, rpc: Callable[..., Any], request: object, deadline: Deadline) -> Line | None:
        """None if a plain call is better now."""
        now = time.monotonic()
        line = self._take(now)
        if line is None and self._open_from < now < self._open_until:
            line = Line(self, rpc, self._metadata)
        if line:
            line.due = now + deadline.remaining() - _LAST_SECONDS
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
        except (grpc.RpcError, StopIteration) as error:
            self._open_from, self._open_until, line.due = time.monotonic() + _SHUNNED, 0.0, 0
            if not (isinstance(error, grpc.RpcError) and was_answered(error)):
                while idle := self._take(0):  # they would fail in the same way
                    idle.due = 0
            return None
        line.due = time.monotonic() + _IDLE
        self._idle.append(line)
        return reply

    def end(self) -> None:
        """Give up every line, those that wait for a reply too."""
        _WATCH.expire(self)

    def plainly(self, call: Callable[[], Reply]) -> Reply:
        """Make a search's plain call. If that is quick, the next search may open a line."""
        started = time.monotonic()
        reply = call()
        now = time.monotonic()
        self._open_until = now + _IDLE if now - started < _QUICK else 0.0
        return reply
