import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEFAULT_ADDRESS = "127.0.0.1:50050"


def blocks(document, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / document).read_text(), re.DOTALL | re.MULTILINE)


def shell_blocks(document):
    return blocks(document, "sh")


def run_shell(script, folder, address):
    """Runs a document's commands as they stand, but against `address`, and returns what they print."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script.replace(DEFAULT_ADDRESS, address)],
        cwd=folder,
        env={**os.environ, "PATH": path, "HASHMESH_ADDRESS": address},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
