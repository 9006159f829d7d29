"""One party's certificate folder, and who a certificate says its holder is."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from hashmesh_core.errors import InvalidInputError

AUTHORITY, CERTIFICATE, KEY = "ca.crt", "tls.crt", "tls.key"  # the names in a Kubernetes TLS Secret
ROLES = ("reader", "writer", "admin", "coordinator", "vertex")


def vertex_host(name: str) -> str:
    """The name by which the mesh checks a vertex's certificate, whatever its address is today.

    In hex, because host names ignore letter case and vertex names do not.
    """
    digits = name.encode().hex()
    return ".".join(
        [*(digits[at : at + 62] for at in range(0, len(digits), 62)), "vertex", "hashmesh", "invalid"]
    )


@dataclass(frozen=True)
class Identity:
    """The subject's common name, organisational unit and organisation."""

    name: str
    role: str
    site: str


@lru_cache(1024)
def identity_of(certificate: bytes) -> Identity:
    from cryptography import x509

    subject, oids = x509.load_pem_x509_certificate(certificate).subject, x509.NameOID
    parts = map(
        subject.get_attributes_for_oid,
        (oids.COMMON_NAME, oids.ORGANIZATIONAL_UNIT_NAME, oids.ORGANIZATION_NAME),
    )
    return Identity(*(str(part[0].value) if len(part) == 1 else "" for part in parts))


@dataclass(frozen=True)
class Tls:
    authority: bytes
    certificate: bytes
    key: bytes = field(repr=False)

    @classmethod
    def read(cls, folder: str | Path | None) -> "Tls | None":
        if folder is None:
            return None
        try:
            return cls(*((Path(folder) / name).read_bytes() for name in (AUTHORITY, CERTIFICATE, KEY)))
        except OSError as error:
            raise InvalidInputError(
                f"cannot read {error.filename} ({error.strerror}); a certificate folder holds"
                f" {AUTHORITY}, {CERTIFICATE} and {KEY}, as `hashmesh certs` writes them"
            ) from error

    def identity_as(self, role: str, name: str | None = None) -> Identity:
        """A server's own identity, so that a wrong certificate stops it at the start."""
        try:
            identity = identity_of(self.certificate)
        except ValueError as error:
            raise InvalidInputError(f"{CERTIFICATE} is not a PEM certificate") from error
        if identity.role != role or name not in (None, identity.name):
            raise InvalidInputError(
                f"the certificate is for {identity.role} {identity.name}, not {role} {name or ''}".strip()
            )
        return identity
