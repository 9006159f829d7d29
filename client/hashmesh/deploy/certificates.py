"""The certificates of a mesh that has one owner."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cryptography import x509

from hashmesh_core.errors import ConflictError
from hashmesh_services import authority
from hashmesh_services.tls import AUTHORITY, Tls

COORDINATOR, ADMIN = "coordinator", "admin"


def for_servers(
    folder: Path, vertices: Iterable[str], days: int, hosts: Sequence[str] = ()
) -> dict[str, Tls]:
    """Of the coordinator and each vertex. What `folder` lacks is made, an admin's certificate too."""
    if not (folder / AUTHORITY).exists():
        authority.create_authority(folder)

    def of(name: str, role: str, hosts: Sequence[str] = ()) -> Tls:
        if not (folder / name).exists():
            authority.issue(folder, name, role, days, hosts=hosts)
        tls = Tls.read(folder / name)
        assert tls is not None
        tls.identity_as(role, name)
        return tls

    of(ADMIN, "admin")
    coordinator = of(COORDINATOR, "coordinator", hosts)
    if lacking := [host for host in hosts if host not in _hosts_of(coordinator)]:
        raise ConflictError(
            f"the certificate in {folder / COORDINATOR} is not for {', '.join(lacking)};"
            " move that folder away to have a new one made"
        )
    return {COORDINATOR: coordinator, **{name: of(name, "vertex") for name in vertices}}


def _hosts_of(tls: Tls) -> set[str]:
    extensions = x509.load_pem_x509_certificate(tls.certificate).extensions
    return {str(name.value) for name in extensions.get_extension_for_class(x509.SubjectAlternativeName).value}
