"""Commands that make an authority and its certificates."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hashmesh.cli import output
from hashmesh.cli.options import AsJson
from hashmesh_topology.addresses import split_address

app = typer.Typer(help="Make certificates for mutual TLS.", no_args_is_help=True)
Folder = Annotated[Path, Option("--dir", help="The authority's folder.")]
Hosts = Annotated[
    list[str] | None, Option("--host", help="A name or IP address that clients call; may be repeated.")
]
Days = Annotated[int, Option(min=1, max=3650, help="How long it is valid.")]
DAYS = 825


@app.command()
def init(
    topology: Annotated[
        Path | None, Option(help="Also make a certificate for each vertex in this file.")
    ] = None,
    hosts: Hosts = None,
    folder: Folder = Path("certs"),
    days: Days = DAYS,
    as_json: AsJson = False,
) -> None:
    """Make an authority, and certificates for a coordinator (at any --host) and an admin."""
    from hashmesh.deploy.certificates import COORDINATOR, parties
    from hashmesh_services import authority
    from hashmesh_topology.files import read_topology

    addresses = read_topology(topology).addresses if topology else {}
    roles, called = parties(addresses), {name: [split_address(at)[0]] for name, at in addresses.items()}
    called[COORDINATOR] = hosts or []
    authority.create_authority(folder)
    made = [
        authority.issue(folder, name, role, days, hosts=called.get(name, ())) for name, role in roles.items()
    ]
    _report(made, as_json)
    output.remark(
        f"give each party only its own folder, and keep {folder / authority.AUTHORITY_KEY} to yourself"
    )


@app.command()
def add(
    name: Annotated[str, Argument(help="Its holder. For a vertex, the name in the topology.")],
    role: Annotated[str, Option(help="reader, writer, admin, coordinator or vertex.")],
    site: Annotated[
        str, Option(help="The site that it belongs to.", show_default="a vertex's own name")
    ] = "",
    hosts: Hosts = None,
    folder: Folder = Path("certs"),
    days: Days = DAYS,
    as_json: AsJson = False,
) -> None:
    """Make one more certificate."""
    from hashmesh_services import authority

    _report([authority.issue(folder, name, role, days, site, hosts or [])], as_json)


def _report(made: list[Path], as_json: bool) -> None:
    output.report(as_json, {path.name: str(path) for path in made}, *(f"wrote {path}" for path in made))
