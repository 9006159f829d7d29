"""`LocalCluster`: a mesh of real processes on this machine."""

import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from hashmesh.threads import cpu_quota
from hashmesh_core import limits
from hashmesh_core.errors import ConflictError, Error, NotFoundError
from hashmesh_store.files import private_opener, replacing
from hashmesh_topology.files import format_topology
from hashmesh_topology.shapes import edges_of
from hashmesh_topology.topology import Topology

COORDINATOR = "coordinator"
_ANY_PORT = "127.0.0.1:0"
_MOST_VERTICES = 256
_START_SECONDS = 600  # the first start compiles the kernels, and a large shard is checked whole
_STOP_SECONDS = 15


class LocalCluster:
    """Starts vertices v0, v1, ... and a coordinator on free loopback ports, and waits until they serve.

    No process outlives the cluster or this program. Without `data_dir`, neither does the data.
    `tls` is a folder from `hashmesh certs` that has a certificate for each of the servers.
    `relays` more coordinators, relay0, relay1, ..., each search a share of the vertices for the first.
    """

    def __init__(
        self,
        vertices: int = 4,
        topology: str = "ring",
        data_dir: str | Path | None = None,
        *,
        shared: bool = True,
        listen: str = _ANY_PORT,
        tls: str | Path | None = None,
        relays: int = 0,
    ) -> None:
        names = [f"v{number}" for number in range(limits.count_up_to(vertices, _MOST_VERTICES, "vertices"))]
        edges = edges_of(topology, names)
        n_relays = limits.count_up_to(relays, len(names), "relays") if relays != 0 else 0
        self._vertices, self._relays = names, [f"relay{number}" for number in range(n_relays)]
        self.data_dir = Path(data_dir or tempfile.mkdtemp(prefix="hashmesh-")).absolute()
        self.topology_file = self.data_dir / "topology.yaml"
        self._shared, self._tls, self._threads = shared, tls, max(1, cpu_quota() // len(names))
        self._processes: dict[str, subprocess.Popen[str]] = {}
        self._addresses = {**dict.fromkeys(names + self._relays, _ANY_PORT), COORDINATOR: listen}
        self._finalizer = weakref.finalize(
            self, _stop_all, self._processes, None if data_dir else self.data_dir
        )
        try:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.data_dir / "logs").mkdir(mode=0o700, exist_ok=True)
            if left_out := sorted(
                {path.parent.name for path in self.data_dir.glob("v*/vertex.json")} - set(names)
            ):
                raise ConflictError(
                    f"{self.data_dir} also holds {', '.join(left_out)}, whose rows a cluster of {len(names)}"
                    " would leave out; start more vertices, or move those folders away"
                )
            self._start(names[:1])  # alone, so that only one process compiles the kernels
            self._start(names[1:])
            with replacing(self.topology_file) as file:
                file.write(format_topology(Topology(self.vertices, edges)).encode())
            self._start(self._relays)
            self._start([COORDINATOR])
        except BaseException:
            self.close()
            raise

    @property
    def address(self) -> str:
        """The coordinator's."""
        return self._addresses[COORDINATOR]

    @property
    def vertices(self) -> dict[str, str]:
        """Each vertex's address."""
        return {name: self._addresses[name] for name in self._vertices}

    @property
    def relays(self) -> dict[str, str]:
        """Each relay's address. It is a coordinator too, and calls every vertex for its own clients."""
        return {name: self._addresses[name] for name in self._relays}

    @property
    def pids(self) -> dict[str, int]:
        """Of each vertex and relay, and of "coordinator"."""
        return {name: process.pid for name, process in self._processes.items()}

    def exited(self) -> list[str]:
        return [name for name, process in self._processes.items() if process.poll() is not None]

    def log_file(self, name: str) -> Path:
        return self.data_dir / "logs" / f"{name}.log"

    def restart(self, name: str) -> None:
        """Kill a vertex, a relay or "coordinator" if it runs, and start it again at the same address."""
        if name not in self._processes:
            raise NotFoundError(f"the cluster has no process {name!r}")
        self._processes[name].kill()
        self._processes[name].communicate()
        self._start([name])

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, names: Sequence[str]) -> None:
        for name in names:
            self._processes[name] = self._spawn(name)
        for name in names:
            output = self._processes[name].stdout
            assert output is not None
            poller = select.poll()
            poller.register(output)
            line = output.readline() if poller.poll(1000 * _START_SECONDS) else ""
            if not line:
                reason = self.log_file(name).read_text().strip().rpartition("\n")[2].removeprefix("error: ")
                raise Error(f"{name} did not start: {reason}")
            self._addresses[name] = line.split()[-1]

    def _spawn(self, name: str) -> "subprocess.Popen[str]":
        party = name if name in self._vertices else COORDINATOR
        if party == COORDINATOR:
            arguments = [COORDINATOR, f"--topology={self.topology_file}", "--topology-is-current"]
            arguments += [f"--relay={address}" for address in self.relays.values() if name == COORDINATOR]
        else:
            arguments = [
                "vertex",
                f"--name={name}",
                f"--data-dir={self.data_dir / name}",
                f"--threads={self._threads}",
            ]
            arguments += ["--shared"] if self._shared else []
        arguments += [f"--listen={self._addresses[name]}", "--until-stdin-closes"]
        arguments += [f"--tls={Path(self._tls, party)}"] if self._tls else []
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HASHMESH_")}
        with open(self.log_file(name), "ab", opener=private_opener) as log:
            # The pipe closes however this process ends. A session of its own keeps Ctrl-C for us.
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "hashmesh", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={**environment, "OPENBLAS_NUM_THREADS": str(self._threads)},
                start_new_session=True,
            )


def _stop_all(processes: "dict[str, subprocess.Popen[str]]", temporary: Path | None) -> None:
    for process in processes.values():
        process.terminate()
        process.send_signal(signal.SIGCONT)
    for process in processes.values():
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
        process.communicate()
    if temporary:
        shutil.rmtree(temporary, ignore_errors=True)
