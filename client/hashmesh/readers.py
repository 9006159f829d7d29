"""Reads users' files of vectors."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.errors import InvalidInputError
from hashmesh_core.vectors import as_matrix


@dataclass(frozen=True)
class Table:
    vectors: Array
    ids: Array | None = None
    labels: Array | None = None
    ignored: tuple[str, ...] = ()


def read_table(path: Path) -> Table:
    """An .npy file of vectors, or an .npz file with `vectors` and perhaps `labels` and `ids`."""
    if path.suffix.lower() not in (".npy", ".npz"):
        raise InvalidInputError(f"cannot read {path}: only .npy and .npz files are supported")
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return Table(as_matrix(loaded))
        with loaded:
            return _from_archive(loaded)
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        unsafe = "it is no NumPy file, or holds Python objects; save numbers and text, as with .astype(str)"
        raise InvalidInputError(
            f"cannot read {path}: {unsafe if 'pickle' in str(error) else error}"
        ) from error


def _from_archive(archive: np.lib.npyio.NpzFile) -> Table:
    names = {name.lower(): name for name in archive.files}
    if len(names) < len(archive.files):
        raise InvalidInputError(f"the arrays {', '.join(archive.files)} differ only in letter case")
    if len(names) == 1:
        names = {"vectors": archive.files[0]}
    if "vectors" not in names:
        raise InvalidInputError(
            f"it has no array called vectors, only {', '.join(archive.files) or 'none at all'}"
        )
    vectors = archive[names.pop("vectors")]
    ids, labels = (archive[names.pop(key)] if key in names else None for key in ("ids", "labels"))
    if ids is not None and ids.shape[1:] == (1,):
        ids = ids[:, 0]
    return Table(as_matrix(vectors), ids, labels, tuple(names.values()))
