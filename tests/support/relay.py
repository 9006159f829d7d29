import socket
import threading
from contextlib import suppress

from hashmesh_topology.addresses import split_address


class Relay:
    """A TCP relay to `target` on loopback that records what passes, and can be cut."""

    def __init__(self, target):
        self._target, self._listener = split_address(target), socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.passing, self.refused = True, 0
        self.recorded, self._sockets = [], []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if not self.passing:
                    self.refused += 1
                    near.close()
                    continue
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self.recorded.append(record := bytearray())
                    threading.Thread(target=self._pump, args=(source, sink, record), daemon=True).start()

    @staticmethod
    def _pump(source, sink, record):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                record += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        self.passing = False
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        for each in (self._listener, *self._sockets):
            each.close()
