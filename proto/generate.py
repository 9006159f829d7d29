"""Writes the stubs of the .proto files beside them, or with --check fails if they are out of date."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent


def main() -> None:
    sources = sorted(str(path.relative_to(ROOT)) for path in ROOT.rglob("*.proto"))
    services = [source for source in sources if "\nservice " in (ROOT / source).read_text()]
    plugins = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as out:
        for paths, options in (
            (sources, [f"--python_out={out}", f"--mypy_out=quiet:{out}"]),
            (services, [f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet:{out}"]),
        ):
            command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", *options, *paths]
            subprocess.run(command, cwd=ROOT, env=plugins, check=True)
        fresh = {ROOT / path.relative_to(out): path.read_bytes() for path in Path(out).rglob("*_pb2*")}
    committed = {
        path: path.read_bytes() for suffix in ("py", "pyi") for path in ROOT.rglob(f"*_pb2*.{suffix}")
    }
    stale = sorted(path for path in fresh.keys() | committed.keys() if fresh.get(path) != committed.get(path))
    if stale and "--check" in sys.argv:
        sys.exit(f"out of date, run `make stubs`: {', '.join(path.name for path in stale)}")
    for path in stale:
        if path in fresh:
            path.write_bytes(fresh[path])
        else:
            path.unlink()


if __name__ == "__main__":
    main()
