"""Commands that write and check topology files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hashmesh.cli import output
from hashmesh.cli.options import AsJson, Shape
from hashmesh_core.errors import ConflictError

app = typer.Typer(help="Generate or check a topology file.", no_args_is_help=True)


@app.command()
def generate(
    vertices: Annotated[int, Option(min=1, max=1000, help="How many.")] = 4,
    shape: Shape = "ring",
    host: Annotated[
        str, Option(help="With {name} in it, each vertex has its own host and the same port.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="The first vertex's.")] = 50051,
    seed: Annotated[int, Option(help="For the shape random.")] = 0,
    file: Annotated[Path | None, Option("--output", "-o", help=".yaml, .graphml, .gml or .json.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a topology of vertices v0, v1, ... to stdout or to a new file."""
    from hashmesh_topology.files import format_topology
    from hashmesh_topology.topology import Topology

    addresses = {
        f"v{number}": f"{host.replace('{name}', f'v{number}')}:{port + number * ('{name}' not in host)}"
        for number in range(vertices)
    }
    topology = Topology(addresses, shape, seed=seed)
    if file is None:
        print(format_topology(topology, ".json" if as_json else ".yaml"), end="")
    elif file.exists():
        raise ConflictError(f"{file} exists; remove it first")
    else:
        file.write_text(format_topology(topology, file.suffix))
        check(file, as_json)


@app.command()
def check(
    file: Annotated[Path, Argument(help="YAML, GraphML, GML or node-link JSON.")], as_json: AsJson = False
) -> None:
    """Check a topology file, and show each vertex's neighbours."""
    from hashmesh_topology.files import read_topology

    topology = read_topology(file)
    neighbours = {name: sorted(topology.graph[name]) for name in topology.addresses}
    rows = [[name, address, " ".join(neighbours[name])] for name, address in topology.addresses.items()]
    output.report(
        as_json,
        {"vertices": topology.addresses, "neighbours": neighbours},
        *output.table(["vertex", "address", "neighbours"], rows),
        f"{len(rows)} vertices and {topology.graph.number_of_edges()} edges, all connected",
    )
