"""The Kubernetes Secret of the Helm chart. Each pod mounts only its own two keys of it, and the authority."""

import base64
import json
import re
from collections.abc import Mapping

from hashmesh.deploy.certificates import COORDINATOR
from hashmesh_core.errors import InvalidInputError, shown
from hashmesh_services.tls import AUTHORITY, Tls

_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


def service_hosts(release: str, namespace: str, domain: str) -> list[str]:
    """The names of the chart's Service, from near and far."""
    for what, labels in (("release", [release]), ("namespace", [namespace]), ("domain", domain.split("."))):
        if not all(map(_LABEL.fullmatch, labels)):
            raise InvalidInputError(
                f"a {what} is made of lower-case letters, digits and '-', not {shown('.'.join(labels))}"
            )
    parts = [release, namespace, "svc", domain]
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def manifest(release: str, namespace: str, servers: Mapping[str, Tls]) -> str:
    files = {AUTHORITY: servers[COORDINATOR].authority}
    for name, tls in servers.items():
        files |= {f"{name}.crt": tls.certificate, f"{name}.key": tls.key}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"{release}-tls", "namespace": namespace},
        "data": {name: base64.b64encode(data).decode() for name, data in files.items()},
    }
    return json.dumps(secret, indent=1)
