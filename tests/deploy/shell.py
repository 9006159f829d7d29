"""Running the commands that a user would type."""

import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
HASHMESH = (sys.executable, "-m", "hashmesh")


def attempt(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{done.args} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def refusal(*command, **options):
    """What a command that must fail says."""
    done = attempt(*command, **options)
    assert done.returncode != 0, f"{done.args} succeeded:\n{done.stdout}"
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def until(condition, what, seconds=240):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, f"waited in vain until {what}"
        time.sleep(0.3)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
