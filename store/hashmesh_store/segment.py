"""A file of vectors that is only ever appended to, and is read by memory map."""

import mmap
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike
from zlib_ng.zlib_ng import crc32

from hashmesh_core.arrays import Array
from hashmesh_store.files import damaged, private_opener, sync_folder

SUFFIX = ".vectors"


@dataclass(frozen=True)
class Extent:
    """Rows appended together: their sequence numbers, and a checksum of those and of the vectors."""

    first_row: int
    sequence: Array
    checksum: int

    @classmethod
    def of(cls, first_row: int, sequence: Array, vectors: Array) -> "Extent":
        return cls(first_row, sequence, crc32(vectors.data, crc32(sequence.data)))


class Segment:
    """Bytes past the committed rows are left from a write that never finished, and get overwritten."""

    def __init__(self, path: Path, dtype: DTypeLike, dimension: int) -> None:
        self.path, self.dtype, self._dimension = path, np.dtype(dtype), dimension
        self.row_bytes = dimension * self.dtype.itemsize

    @classmethod
    def create(cls, folder: Path, dtype: DTypeLike, dimension: int) -> "Segment":
        path = folder / (secrets.token_hex(8) + SUFFIX)
        open(path, "xb", opener=private_opener).close()
        sync_folder(folder)
        return cls(path, dtype, dimension)

    def append(self, first_row: int, sequence: Array, vectors: Array) -> Extent:
        """Returns once the rows are on the disk."""
        vectors = np.ascontiguousarray(vectors, self.dtype)
        try:
            with open(self.path, "r+b") as file:
                file.seek(first_row * self.row_bytes)
                file.write(vectors.data)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(self.path, first_row * self.row_bytes)
            raise
        return Extent.of(first_row, sequence, vectors)

    def mapped(self, n_rows: int) -> Array:
        """The first `n_rows`. The array stays readable after the file is deleted, which pins it."""
        if not n_rows:
            return np.empty((0, self._dimension), self.dtype)
        with open(self.path, "rb") as file:
            memory = mmap.mmap(file.fileno(), n_rows * self.row_bytes, access=mmap.ACCESS_READ)
        return np.frombuffer(memory, self.dtype).reshape(n_rows, self._dimension)

    def verify(self, extents: list[Extent]) -> None:
        n_rows = sum(len(extent.sequence) for extent in extents)
        if not self.path.exists() or self.path.stat().st_size < n_rows * self.row_bytes:
            raise damaged(self.path, f"it is missing, or too short for its {n_rows:,} rows")
        vectors, row = self.mapped(n_rows), 0
        for extent in extents:
            rows = vectors[row : row + len(extent.sequence)]
            if Extent.of(row, extent.sequence, rows).checksum != extent.checksum:
                raise damaged(self.path, f"the checksum of rows {row} to {row + len(rows) - 1} is wrong")
            row += len(rows)
