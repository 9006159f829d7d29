"""Finds the items that a file without ids became when it was loaded before, under whatever options.

Their ids are a digest of the rows as they were read then, which other options change. So they are found by
their vectors, and belong to this file if its cells hold all the labels and metadata that they have.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from hashmesh.client import Client
from hashmesh.loading import held
from hashmesh.readers import Columns, Reader, cells, open_table
from hashmesh.results import Item
from hashmesh_core.arrays import Array
from hashmesh_core.errors import ConflictError, DeniedError, InvalidInputError
from hashmesh_store.items import as_label_set

_EQUAL_ROWS = 1000  # a row with more copies than this may not lead to its file
_NUMBERED = re.compile(r"([0-9a-f]{16})-(\d+)")
_UNNAMED = re.compile(r"(column \d+)?")
_METADATA_WAYS = ((False, None), (True, "."), (True, ","))  # as text, or as a number under either mark


@dataclass(frozen=True)
class EarlierLoads:
    client: Client
    holders: Sequence[str | None]  # the vertices to look at, or None for all
    n_rows: int

    def digest_of(self, reader: Reader, columns: Columns, digest: str | None) -> str | None:
        """What the file's ids start with in the collection, if it is there. `digest` is that of today."""
        if digest is None:
            if columns.encoding != Columns.encoding:
                self._check_that_no_mark_hid_the_ids(reader)
            return None
        if self._items(digest, range(1)):
            return digest
        if found := self._stored_as(reader):
            return found
        # Without a header, the column that now holds labels may have been a feature, and the reverse.
        for position in ("first", "last") if columns.labels and not reader.names else ():
            with (
                suppress(InvalidInputError),
                open_table(reader.path, replace(columns, labels=[position])) as other,
            ):
                if other.dimension == reader.dimension and (found := self._stored_as(other)):
                    return found
        return None

    def _check_that_no_mark_hid_the_ids(self, reader: Reader) -> None:
        digest = self._stored_as(reader)
        if digest and any(
            key != cells.name_of(key) for key in self._items(digest, range(1))[0].metadata or ()
        ):
            raise ConflictError(
                f"{reader.path} is stored already as {digest}-0 to {digest}-{self.n_rows - 1}, because a"
                " byte-order mark hid its ids; delete those items or drop the collection to load it anew"
            )

    def _stored_as(self, reader: Reader) -> str | None:
        with suppress(ConflictError, DeniedError):  # other sites' items, which no load replaces
            return next((one for one in self._candidates(reader) if self._is_from(reader, one)), None)
        return None

    def _candidates(self, reader: Reader) -> Iterator[str]:
        """The loads of as many rows that have one of a few of this file's in its place."""
        vectors = next(reader.chunks()).vectors
        rows = sorted({0, len(vectors) // 2, len(vectors) - 1})
        found = self.client.search(vectors[rows], _EQUAL_ROWS, "exact", allow_partial=True)
        digests = {
            match[1]
            for row, ids, scores in zip(rows, found.ids, found.scores, strict=True)
            for item_id, score in zip(ids, scores, strict=True)
            if score == scores[0] and (match := _NUMBERED.fullmatch(item_id)) and match[2] == str(row)
        }
        for digest in sorted(digests):
            ends = self._items(digest, range(self.n_rows - 1, self.n_rows + 1))
            if [item.id for item in ends] == [f"{digest}-{self.n_rows - 1}"]:
                yield digest

    def _is_from(self, reader: Reader, digest: str) -> bool:
        start = 0
        for rows in reader.chunks():
            items = self._items(digest, range(start, start := start + len(rows.vectors)))
            if len(items) < len(rows.vectors) or not _have_vectors(items, rows.vectors):
                return False
            others = {key.casefold(): (key, values) for key, values in reader.other_cells().items()}
            if not all(_is_in_row(item, others, row) for row, item in enumerate(items)):
                return False
        return True

    def _items(self, digest: str, rows: range) -> list[Item]:
        ids = [f"{digest}-{row}" for row in rows]
        found = {item.id: item for holder in self.holders for item in held(self.client, ids, holder)}
        return [found[one] for one in ids if one in found]


def _have_vectors(items: list[Item], vectors: Array) -> bool:
    stored = [item.vector for item in items if item.vector is not None]
    return np.array_equal(stored, vectors.astype(np.float32))


def _is_in_row(item: Item, columns: dict[str, tuple[str, list[Any]]], row: int) -> bool:
    for key, value in (item.metadata or {}).items():
        name = cells.metadata_key(cells.name_of(key)).casefold()
        places = [name] if name in columns else columns if _UNNAMED.fullmatch(name) else []
        found = (cells.metadata_value(columns[one][1][row], *way) for one in places for way in _METADATA_WAYS)
        if value not in found:
            return False
    labels = set(item.labels)
    unexplained = set(labels)
    for name, values in columns.values():
        if not unexplained:
            break
        cell = values[row]
        with suppress(InvalidInputError, TypeError):  # no option makes labels of such a cell
            for reading in _as_labels(name, tuple(cell) if isinstance(cell, list | np.ndarray) else cell):
                unexplained -= reading if reading <= labels else set()
    return not unexplained


@lru_cache(4096, typed=True)
def _as_labels(name: str, cell: Any) -> list[set[str]]:
    """What each choice of options makes of a cell: itself, its parts, or the columns that it ticks."""
    runs = re.findall(r"[\W_]+", cell) if isinstance(cell, str) else []
    separators = {None, *runs, *"".join(runs)}
    readings = [{*as_label_set(cells.labels(cell, one))} for one in separators]
    readings += [reading.difference(cells.NO_LABEL) for reading in readings]
    if any(" ".join(reading).lower() in cells.YES for reading in readings):
        readings.append({name})
    if isinstance(cell, tuple) and set(cell) <= {-1, 0, 1}:
        readings.append({str(at) for at, tick in enumerate(cell) if tick > 0})
    return readings
