"""A compose project on disk: what the file there says of its mesh, and the keys beside it."""

from collections.abc import Collection, Mapping
from pathlib import Path

import yaml

from hashmesh.deploy.certificates import COORDINATOR
from hashmesh.deploy.compose import HEADER, KEYS_FOLDER, RECORD, service_of
from hashmesh_core.errors import ConflictError
from hashmesh_services.tls import AUTHORITY, CERTIFICATE, KEY, Tls
from hashmesh_store.files import replacing


def next_revision(file: Path, vertices: Collection[str], wanted: int | None) -> int:
    """The revision of a file to take the place of `file`. Leaving a vertex out needs a higher one."""
    if not file.exists():
        return wanted or 0
    foreign = ConflictError(
        f"{file} was not written by this command; remove it first, or give another --output"
    )
    text = file.read_bytes()
    if not text.startswith(HEADER.encode()):
        raise foreign
    try:
        record = yaml.safe_load(text)[RECORD]
        revision, left_out = int(record["revision"]), sorted(set(record["vertices"]) - set(vertices))
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise foreign from error
    if wanted is not None and wanted < revision:
        raise ConflictError(f"{file} is at revision {revision}, and its vertices would refuse {wanted}")
    if left_out and wanted in (None, revision):
        raise ConflictError(
            f"{file} also has {', '.join(left_out)}, whose rows would no longer be searched;"
            f" if you mean that, give --revision {revision + 1}"
        )
    return revision if wanted is None else wanted


def write_keys(project: Path, servers: Mapping[str, Tls]) -> None:
    """A folder for each container to mount.

    The container's user is not the files' owner, so any user may read them. On the host, the folder
    above them keeps other users out.
    """
    keys = project / KEYS_FOLDER
    keys.mkdir(exist_ok=True)
    keys.chmod(0o700)
    (keys / ".gitignore").write_text("*\n")
    for name, tls in servers.items():
        folder = keys / (name if name == COORDINATOR else service_of(name))
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
        for file_name, data in ((AUTHORITY, tls.authority), (CERTIFICATE, tls.certificate), (KEY, tls.key)):
            with replacing(folder / file_name) as file:
                file.write(data)
            (folder / file_name).chmod(0o444)
