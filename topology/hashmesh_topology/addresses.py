"""Names of vertices, and host:port addresses."""

import ipaddress
import re

from hashmesh_core.errors import InvalidInputError, shown

COORDINATOR_ADDRESS = "127.0.0.1:50050"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[A-Za-z0-9_.-]+)):(?P<port>[0-9]{1,5})")


def check_name(name: object, what: str = "a vertex's name") -> str:
    """Such names go into certificates, headers and file names."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidInputError(f"{what} is up to 63 letters, digits, '.', '_' and '-', not {shown(name)}")
    return name


def split_address(address: object, what: str = "an address") -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if not match or int(match["port"]) > 65535:
        raise InvalidInputError(f"{what} must be host:port, not {shown(address)}")
    return (match["ipv6"] or match["host"]).lower(), int(match["port"])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
