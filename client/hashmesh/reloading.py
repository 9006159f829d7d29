"""Looks for an earlier load of a file without ids. Only ids are sent, never the file's rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hashmesh.client import Client
from hashmesh.loading import held
from hashmesh.readers import Columns, Reader, open_table
from hashmesh.readers.sheet import BOM, text_lines
from hashmesh.readers.survey import Survey, survey
from hashmesh.readers.table import listing, reading
from hashmesh.results import Item
from hashmesh_core.errors import ConflictError, InvalidInputError

_WAYS_OUT = "to load it anew, delete those items or use another collection"


@dataclass(frozen=True)
class EarlierLoads:
    client: Client
    holders: Sequence[str | None]  # the vertices to look at, or None for all

    def has(self, found: Survey) -> bool:
        return bool(found.digest and self._items(found.ids(range(1))))

    def check_nothing_is_dropped(self, reader: Reader, found: Survey) -> None:
        """Items may have been updated, and the digest of some `.npz` files leaves their labels out."""
        stop = 0
        for rows in reader.chunks():
            ids = found.ids(range(stop, stop := stop + len(rows.vectors)))
            places = {item_id: row for row, item_id in enumerate(ids)}
            for item in self._items(ids):
                row = places[item.id]
                labels = rows.labels.sets[rows.labels.index[row]] if rows.labels else ()
                keys = {key.casefold() for key in rows.metadata[row]} if rows.metadata else set()
                lost = [label for label in item.labels if label not in labels]
                lost += [key for key in item.metadata or () if key.casefold() not in keys]
                if lost:
                    raise ConflictError(
                        f"{_stored_as(reader.path, found)}, and loading it would drop labels or metadata,"
                        f" such as {listing(lost)} of {item.id}; {_WAYS_OUT}"
                    )

    def check_no_mark_was_stored(self, path: Path, columns: Columns, found: Survey) -> None:
        """Under `--encoding`, a byte-order mark once stayed in the first cell, and so in the digest."""
        if columns.encoding == Columns.encoding:
            return
        old = found
        with suppress(InvalidInputError), reading(path):
            if next(text_lines(path, columns.encoding, keep_bom=True), "").startswith(BOM):
                with open_table(path, replace(columns, keep_bom=True)) as reader:
                    old = survey(reader, None)
        if old.digest != found.digest and self.has(old):
            raise ConflictError(
                f"{_stored_as(path, old)}, with a byte-order mark in its first cell; {_WAYS_OUT}"
            )

    def _items(self, ids: list[str]) -> list[Item]:
        return [item for holder in self.holders for item in held(self.client, ids, holder)]


def _stored_as(path: Path, found: Survey) -> str:
    return f"the rows of {path} are stored already as {found.digest}-0 to {found.digest}-{found.n_rows - 1}"
