"""The certificates of a mesh that has one owner."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cryptography import x509

from hashmesh_core.errors import ConflictError
from hashmesh_services import authority
from hashmesh_services.tls import AUTHORITY, Tls

COORDINATOR, ADMIN = "coordinator", "admin"


def parties(vertices: Iterable[str]) -> dict[str, str]:
    """The role of each that needs a certificate."""
    roles = dict.fromkeys(vertices, "vertex")
    if taken := roles.keys() & {COORDINATOR, ADMIN, AUTHORITY, authority.AUTHORITY_KEY}:
        raise ConflictError(f"a vertex called {min(taken)} would share its folder with another certificate")
    return {COORDINATOR: "coordinator", ADMIN: "admin", **roles}


def for_servers(
    folder: Path, vertices: Iterable[str], days: int, hosts: Sequence[str] = ()
) -> dict[str, Tls]:
    """Of the coordinator and each vertex. What `folder` lacks is made, an admin's certificate too."""
    roles = parties(vertices)
    if not (folder / AUTHORITY).exists():
        authority.create_authority(folder)

    def of(name: str, role: str) -> Tls:
        if not (folder / name).exists():
            authority.issue(folder, name, role, days, hosts=hosts if name == COORDINATOR else ())
        tls = Tls.read(folder / name)
        assert tls is not None
        tls.identity_as(role, name)
        return tls

    servers = {name: of(name, role) for name, role in roles.items()}
    del servers[ADMIN]
    if lacking := [host for host in hosts if host not in _hosts_of(servers[COORDINATOR])]:
        raise ConflictError(
            f"the certificate in {folder / COORDINATOR} is not for {', '.join(lacking)};"
            " move that folder away to have a new one made"
        )
    return servers


def _hosts_of(tls: Tls) -> set[str]:
    extensions = x509.load_pem_x509_certificate(tls.certificate).extensions
    return {str(name.value) for name in extensions.get_extension_for_class(x509.SubjectAlternativeName).value}
