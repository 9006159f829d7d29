"""A mesh's certificate authority. Its folder holds its key, and a folder for each party."""

import datetime
import ipaddress
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hashmesh_core.errors import ConflictError, InvalidInputError, NotFoundError, shown
from hashmesh_services.tls import AUTHORITY, CERTIFICATE, KEY, ROLES, vertex_host
from hashmesh_store.files import replacing
from hashmesh_topology.addresses import check_name

AUTHORITY_KEY = "ca.key"
_AUTHORITY_DAYS = 3650
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PEM = serialization.Encoding.PEM


def create_authority(folder: Path) -> None:
    if (folder / AUTHORITY_KEY).exists() or (folder / AUTHORITY).exists():
        raise ConflictError(
            f"{folder} has an authority already; use `hashmesh certs add` for another certificate"
        )
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "hashmesh authority")])
    unused = (
        "digital_signature",
        "content_commitment",
        "key_encipherment",
        "data_encipherment",
        "key_agreement",
    )
    usage = dict.fromkeys((*unused, "encipher_only", "decipher_only"), False)
    certificate = (
        _builder(name, name, key, _AUTHORITY_DAYS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(key_cert_sign=True, crl_sign=True, **usage), critical=True)
        .sign(key, hashes.SHA256())
    )
    _write(folder, {AUTHORITY_KEY: _key_bytes(key), AUTHORITY: certificate.public_bytes(_PEM)})


def issue(folder: Path, name: str, role: str, days: int, site: str = "", hosts: Sequence[str] = ()) -> Path:
    """Write `folder/name`. A vertex's site is its name unless given. Clients call a server by `hosts`."""
    target = folder / check_name(name, "a certificate's name")
    if role not in ROLES:
        raise InvalidInputError(f"unknown role {shown(role)}; choose from {', '.join(ROLES)}")
    if target.exists():
        raise ConflictError(f"{target} exists; to renew that certificate, move the folder away first")
    try:
        authority_bytes = (folder / AUTHORITY).read_bytes()
        signer = serialization.load_pem_private_key((folder / AUTHORITY_KEY).read_bytes(), None)
    except FileNotFoundError as error:
        raise NotFoundError(
            f"{error.filename} is missing; `hashmesh certs init` makes an authority"
        ) from error
    assert isinstance(signer, ec.EllipticCurvePrivateKey)

    site = site or (name if role == "vertex" else "")
    oids, purposes = x509.NameOID, x509.oid.ExtendedKeyUsageOID
    parts = [(oids.ORGANIZATION_NAME, check_name(site, "a site's name"))] if site else []
    parts += [(oids.ORGANIZATIONAL_UNIT_NAME, role), (oids.COMMON_NAME, name)]
    subject = x509.Name([x509.NameAttribute(oid, value) for oid, value in parts])
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _builder(subject, x509.load_pem_x509_certificate(authority_bytes).subject, key, days)
    uses = [purposes.CLIENT_AUTH]
    if role in ("vertex", "coordinator"):
        uses.append(purposes.SERVER_AUTH)
        names = dict.fromkeys([*hosts, *_LOOPBACK, *([vertex_host(name)] if role == "vertex" else [])])
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_host_name, names)), critical=False)
    certificate = (
        builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .sign(signer, hashes.SHA256())
    )
    _write(
        target,
        {KEY: _key_bytes(key), CERTIFICATE: certificate.public_bytes(_PEM), AUTHORITY: authority_bytes},
    )
    return target


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not host.isascii() or ":" in host:
            raise InvalidInputError(
                f"a host is an ASCII name or an IP address, without a port, not {shown(host)}"
            ) from None
        return x509.DNSName(host)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    start, end = now - datetime.timedelta(days=1), now + datetime.timedelta(days=days)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), start, end
    )
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _key_bytes(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _write(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, data in files.items():
        with replacing(folder / name) as file:
            file.write(data)
