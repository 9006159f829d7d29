"""What every format's reader takes and gives."""

import csv
import tokenize
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.errors import InvalidInputError, shown
from hashmesh_core.labels import Labels
from hashmesh_core.vectors import METRICS, check_metric, check_values
from hashmesh_store.items import Scalar


@dataclass(frozen=True)
class Columns:
    """What the user says about a file. A column is a name, a position from 1, `last` or a range `a:b`.

    `order` has the feature columns of the data that this file must match; they are then found by name.
    `dimension` is that of the same data, and settles what the file leaves open.
    """

    id: str | None = None
    labels: Sequence[str] = ()
    vector: Sequence[str] = ()
    metadata: Sequence[str] = ()
    ignore: Sequence[str] = ()
    label_separator: str | None = None
    header_row: int | None = None  # 0 for none
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    transpose: bool = False
    order: Sequence[str] = ()
    dimension: int | None = None
    keep_bom: bool = False  # only to find the ids of rows that were stored with a byte-order mark


@dataclass(frozen=True)
class Rows:
    vectors: Array
    ids: list[str] | None = None
    labels: Labels | None = None
    metadata: list[dict[str, Scalar]] | None = None


@dataclass(frozen=True)
class Table(Rows):
    """A whole file. The further fields are those of `Reader`."""

    notes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    metric: str | None = None
    has_queries: bool = False


class Reader(ABC):
    """An open file, which can be gone through any number of times."""

    dimension: int
    names: tuple[str, ...] = ()  # of the vector's columns, where each has one
    metric: str | None = None  # as the file names it
    has_queries = False  # a test part beside the rows to store

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []  # what was taken for what
        self._version = self._stamp()

    @abstractmethod
    def _chunks(self) -> Iterator[Rows]: ...

    @abstractmethod
    def row_name(self, row: int) -> str:
        """A row of the latest chunk, as the user would look for it."""

    @abstractmethod
    def column_name(self, column: int) -> str:
        """A place in the vector, likewise."""

    @abstractmethod
    def identity(self) -> tuple[object, bool]:
        """What the digest of a file without ids starts with, and whether labels are part of it."""

    def chunks(self, metric: str | None = None) -> Iterator[Rows]:
        """Rows that can be stored under `metric`."""
        with reading(self.path):
            if self._stamp() != self._version:
                raise InvalidInputError("it changed while it was being read")
            for rows in self._chunks():
                try:
                    check_values(rows.vectors, metric)
                except InvalidInputError:
                    raise InvalidInputError(self._first_bad_value(rows.vectors, metric)) from None
                yield rows

    def whole(self) -> Table:
        parts = list(self.chunks())
        first = parts[0]
        return Table(
            np.concatenate([part.vectors for part in parts]),
            first.ids and list(chain.from_iterable(part.ids or () for part in parts)),
            first.labels and Labels.joined([part.labels for part in parts if part.labels]),
            [row for part in parts for row in part.metadata or [{}] * len(part.vectors)]
            if any(part.metadata for part in parts)
            else None,
            *(tuple(self.notes), self.names, self.metric, self.has_queries),
        )

    def metric_for(self, given: str | None) -> str | None:
        if not given and self.metric not in (None, *METRICS):
            raise InvalidInputError(
                f"{self.path} is meant for the distance {shown(self.metric)};"
                f" choose one of {', '.join(METRICS)} with --metric"
            )
        return check_metric(given) if given else self.metric

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _first_bad_value(self, vectors: Array, metric: str | None) -> str:
        with np.errstate(over="ignore"):
            stored = vectors.astype(np.float32)
        bad, complaint = ~np.isfinite(stored), "a finite 32-bit number"
        if not bad.any() and metric == "hamming":
            bad, complaint = np.clip(np.floor(stored), 0, 255) != vectors, "a byte of a packed code"
        if not bad.any():
            row = int(np.argmin(stored.any(axis=1)))
            return f"{self.row_name(row)} is all zeros, so it has no cosine distance"
        row, column = divmod(int(np.argmax(bad)), bad.shape[1])
        return f"{self.row_name(row)}, {self.column_name(column)}: {vectors[row, column]} is not {complaint}"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns each library's complaint about a file into an error that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise InvalidInputError(
            f"cannot read {path}: it is not {getattr(error, 'encoding', 'such')} text; save it as UTF-8, or"
            " name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from error
    except (
        *(OSError, ValueError, EOFError, RuntimeError, KeyError, OverflowError),
        *(csv.Error, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
    ) as error:
        raise InvalidInputError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from error


def listing(names: Sequence[str]) -> str:
    quoted = [shown(name) for name in names]
    return ", ".join(quoted if len(quoted) <= 8 else [*quoted[:3], "...", *quoted[-2:]])
