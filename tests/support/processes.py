import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil

import hashmesh

HASHMESH = [sys.executable, "-m", "hashmesh"]


def wait_until(condition, what, seconds=60):
    """Poll until `condition` gives something true. A hashmesh error counts as not yet."""
    end, last = time.monotonic() + seconds, None
    while time.monotonic() < end:
        try:
            if last := condition():
                return last
        except hashmesh.Error as error:
            last = error
        time.sleep(0.05)
    raise AssertionError(f"gave up waiting until {what}; last: {last!r}")


def run(*arguments, **options):
    return subprocess.run(
        [*HASHMESH, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )


@contextmanager
def server(*arguments):
    """A vertex or coordinator on a free port. Yields the process, with its `address`."""
    command = [*HASHMESH, *map(str, arguments), "--until-stdin-closes"]
    command += [] if "--listen" in arguments else ["--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.address = process.stdout.readline().split()[-1]
            yield process
        finally:
            process.kill()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(cluster, name):
    os.kill(cluster.pids[name], signal.SIGKILL)
    wait_until(lambda: name in cluster.exited(), f"{name} is dead")


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED, "it has stopped")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def heal(cluster):
    for name in cluster.exited():
        cluster.restart(name)
    with hashmesh.Client(cluster.address) as client:
        wait_until(
            lambda: all(vertex.healthy for vertex in client.status().vertices.values()), "all are healthy"
        )


def models_of(client):
    """The model that each vertex serves of the client's collection."""
    shards = {
        name: vertex.collections.get(client.collection) for name, vertex in client.status().vertices.items()
    }
    return {name: shard and shard.model for name, shard in shards.items()}
