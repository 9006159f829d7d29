"""The web command."""

import socket
from typing import Annotated

from typer import Option

import hashmesh
from hashmesh import extras
from hashmesh.cli import output
from hashmesh.cli.options import Address, AsJson, Collection, Timeout, TlsFolder
from hashmesh_core.errors import BusyError, InvalidInputError
from hashmesh_topology.addresses import COORDINATOR_ADDRESS, is_loopback, split_address


def web(
    listen: Annotated[str, Option(help="Where to serve the page.", metavar="HOST:PORT")] = "127.0.0.1:8050",
    insecure: Annotated[
        bool, Option("--insecure", help="Allow listening beyond loopback, over plain HTTP.")
    ] = False,
    address: Address = COORDINATOR_ADDRESS,
    collection: Collection = "default",
    tls: TlsFolder = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Serve a page to search by example, refine with feedback, and watch the mesh and its training."""
    host, port = split_address(listen)
    if not is_loopback(host) and not insecure:
        raise InvalidInputError(
            f"{listen} is beyond loopback, and the page is plain HTTP: use an SSH tunnel,"
            " or --insecure on a network that you trust"
        )
    extras.require("web")
    import secrets

    import uvicorn

    from hashmesh.web.app import create_app

    def connect(name: str) -> "hashmesh.Client":
        return hashmesh.Client(address, name, tls=tls, timeout=timeout)

    with connect(collection) as client:
        client.status()  # a wrong address is told here, and not in the browser
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise BusyError(
            f"cannot listen on {listen} ({error.strerror}); choose another with --listen"
        ) from error
    # The page lends its certificate, or its place inside a network, to whoever can reach it.
    key = secrets.token_urlsafe(16) if tls or not is_loopback(host) else None
    url = f"http://{listen.rpartition(':')[0]}:{listener.getsockname()[1]}/" + f"?key={key}" * bool(key)
    config = uvicorn.Config(create_app(connect, collection, key), log_level="warning", ws="none")
    output.report(as_json, {"url": url}, f"open {url}")
    uvicorn.Server(config).run([listener])
