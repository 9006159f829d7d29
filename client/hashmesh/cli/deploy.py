"""Commands that prepare a mesh of containers."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hashmesh.cli import output
from hashmesh.cli.certs import DAYS, Days, Folder, Hosts
from hashmesh.cli.options import AsJson
from hashmesh_core import limits
from hashmesh_core.errors import InvalidInputError, NotFoundError, shown

app = typer.Typer(help="Prepare a mesh for Docker Compose or Kubernetes.", no_args_is_help=True)
_IMAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*")


@app.command()
def compose(
    vertices: Annotated[int | None, Option(help="How many.", show_default="4")] = None,
    shape: Annotated[str | None, Option(help="As for `topology generate`.", show_default="ring")] = None,
    topology: Annotated[Path | None, Option(help="Take the names and edges from this file instead.")] = None,
    file: Annotated[Path, Option("--output", "-o", help="The file to write.")] = Path("compose.yaml"),
    image: Annotated[str, Option(help="The image of every container.")] = "localhost/hashmesh:dev",
    build: Annotated[Path | None, Option(help="Build the image, if missing, from this checkout.")] = None,
    port: Annotated[int, Option(min=1, max=65535, help="The coordinator's, on 127.0.0.1.")] = 50050,
    threads: Annotated[int, Option(min=1, help="Of each vertex, for matrix products.")] = 1,
    certs: Annotated[
        Path | None, Option(help="Use mutual TLS, with this authority's folder; what it lacks is made.")
    ] = None,
    revision: Annotated[
        int | None, Option(min=0, max=10**9, help="Raise it to take vertices out.", show_default="as before")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a compose file for shared vertices and a coordinator."""
    from hashmesh.deploy import certificates, project
    from hashmesh.deploy.compose import MOST_VERTICES, Settings, address_of, format_compose
    from hashmesh_topology.files import read_topology
    from hashmesh_topology.topology import Topology

    if topology is None:
        names = _numbered(4 if vertices is None else vertices)
        mesh = Topology({name: address_of(name) for name in names}, "ring" if shape is None else shape)
    elif vertices is None and shape is None:
        mesh = read_topology(topology)
        limits.count_up_to(len(mesh.names), MOST_VERTICES, "vertices")
    else:
        raise InvalidInputError("give either --topology, or --vertices and --shape")
    if not _IMAGE.fullmatch(image):
        raise InvalidInputError(f"--image takes a name such as team/hashmesh:1.0, not {shown(image)}")
    if build and not (build / "deploy" / "Dockerfile").is_file():
        raise NotFoundError(f"{build} is not a checkout of hashmesh: it has no deploy/Dockerfile")
    source = os.path.relpath(build.resolve(), file.parent.resolve()) if build else None
    revision = project.next_revision(file, mesh.names, revision)
    text = format_compose(mesh, Settings(image, source, port, threads, certs is not None, revision))

    file.parent.mkdir(parents=True, exist_ok=True)
    if certs:
        project.write_keys(file.parent, certificates.for_servers(certs, mesh.names, DAYS))
        output.remark(f"clients need --tls {certs / certificates.ADMIN}")
    file.write_text(text)
    output.report(
        as_json,
        {"file": str(file), "vertices": mesh.names, "address": f"127.0.0.1:{port}"},
        f"wrote {file}, with {len(mesh.names)} vertices and a coordinator on 127.0.0.1:{port}",
    )


@app.command()
def secret(
    vertices: Annotated[int, Option(help="At least as many as the chart's value.")] = 3,
    release: Annotated[str, Option(help="The Helm release's name.")] = "hashmesh",
    namespace: Annotated[str, Option(help="The release's namespace.")] = "default",
    cluster_domain: Annotated[str, Option(help="As the chart's clusterDomain.")] = "cluster.local",
    hosts: Hosts = None,
    folder: Folder = Path("certs"),
    days: Days = DAYS,
) -> None:
    """Print the Helm chart's Secret, for `kubectl apply`. Certificates that --dir lacks are made."""
    from hashmesh.deploy import certificates
    from hashmesh.deploy.secret import manifest, service_hosts

    called = [*service_hosts(release, namespace, cluster_domain), *(hosts or [])]
    print(manifest(release, namespace, certificates.for_servers(folder, _numbered(vertices), days, called)))
    output.remark(f"clients need --tls {folder / certificates.ADMIN}; the authority's key stays in {folder}")


def _numbered(count: int) -> list[str]:
    from hashmesh.deploy.compose import MOST_VERTICES

    return [f"v{number}" for number in range(limits.count_up_to(count, MOST_VERTICES, "vertices"))]
