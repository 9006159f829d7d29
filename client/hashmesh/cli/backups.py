"""The backup and restore commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hashmesh
from hashmesh.cli import output
from hashmesh.cli.options import AsJson, TlsFolder


def backup(
    folder: Annotated[Path, Argument(help="A new folder for the copy.")],
    address: Annotated[str, Option(envvar="HASHMESH_ADDRESS", help="The vertex.", metavar="HOST:PORT")],
    tls: TlsFolder = None,
    as_json: AsJson = False,
) -> None:
    """Copy one vertex while it serves, and check the copy."""
    with hashmesh.Client(address, tls=tls) as client, output.progress_bar() as bar:
        bar.add_task("copying", total=None)
        counts = client.backup(folder)
    _report(counts, folder, as_json)


def restore(
    folder: Annotated[Path, Argument(help="A backup.")],
    data_dir: Annotated[Path, Option(help="A new or empty folder, to start the vertex on.")],
    as_json: AsJson = False,
) -> None:
    """Make a vertex's data folder from a backup, and check it."""
    from hashmesh_store import backup

    _report(backup.restore(folder, data_dir), data_dir, as_json)


def _report(counts: dict[str, int], folder: Path, as_json: bool) -> None:
    line = f"{folder} holds {sum(counts.values()):,} item(s) in {len(counts)} collection(s), all checked"
    output.report(as_json, {"folder": str(folder), "collections": counts}, line)
