"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Address = Annotated[
    str,
    Option(
        envvar="HASHMESH_ADDRESS", help="A coordinator, or a vertex for direct calls.", metavar="HOST:PORT"
    ),
]
Collection = Annotated[str, Option("--collection", "-c", help="The collection's name.")]
TlsFolder = Annotated[
    Path | None, Option("--tls", envvar="HASHMESH_TLS", help="A certificate folder from `hashmesh certs`.")
]
Timeout = Annotated[
    float | None, Option(help="Seconds that each call may take.", show_default="10, more if large")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Holder = Annotated[
    str | None, Option("--vertex", help="The vertex that holds the ids, where several use them.")
]
Shape = Annotated[str, Option(help="ring, star, line, grid, complete or random.")]
