"""One collection's rows at one vertex: writes that survive a crash, and reads that never see half of one.

A write appends its vectors to the segment and syncs it, commits the items and their codes to SQLite,
and only then shows in a new view.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from hashmesh_core.arrays import Array, spans
from hashmesh_core.errors import UnavailableError
from hashmesh_core.labels import Labels
from hashmesh_core.rowset import RowSet
from hashmesh_core.vectors import Schema, fits_bytes
from hashmesh_store import compaction, database
from hashmesh_store.database import Database, State
from hashmesh_store.files import damaged, refused_when_full, sync_folder
from hashmesh_store.filters import Filter
from hashmesh_store.items import Items
from hashmesh_store.segment import SUFFIX, Segment
from hashmesh_store.texts import pack
from hashmesh_store.view import View, load_view

StillWanted = Callable[[], None]  # raises if the caller has given up; asked at the last moment


class Shard:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.RLock()  # guards the database, and the step from one view to the next
        self.upkeep = threading.Lock()  # one compaction or one new model at a time; taken before `lock`
        self._closed = False
        try:
            self._database = Database(folder)
            self.view = load_view(self._database)
        except (sqlite3.DatabaseError, ValueError, TypeError, IndexError) as error:
            raise damaged(folder / database.FILE, error) from error
        self._database.allow_writes()
        for leftover in set(folder.glob(f"*{SUFFIX}")) - {self.view.segment.path}:
            leftover.unlink()

    @classmethod
    def create(cls, folder: Path, schema: Schema) -> "Shard":
        folder.mkdir(mode=0o700)
        segment = Segment.create(folder, np.uint8, schema.dimension)
        Database.create(folder, State(vectors=schema, segment=segment.path.name, dtype=segment.dtype.str))
        sync_folder(folder)
        sync_folder(folder.parent)
        return cls(folder)

    @contextmanager
    def opened(self) -> Iterator[Database]:
        """The database, with the lock held."""
        with self.lock, refused_when_full(self.folder):
            if self._closed:
                raise UnavailableError("the collection was closed or dropped during the call")
            yield self._database

    def close(self) -> None:
        with self.opened() as opened:
            self._closed = True
            opened.close()

    def upsert(self, items: Items, still_wanted: StillWanted = lambda: None) -> int:
        vectors = self.view.schema.accept(items.vectors if items.vectors is not None else [])
        items = replace(items, vectors=vectors).last_of_each_id()
        if not len(items):
            return 0
        assert items.vectors is not None
        if self.view.segment.dtype == np.uint8 and vectors.dtype != np.uint8:  # noqa: SIM102
            if not len(self.view.vectors) or not fits_bytes(vectors):
                self._widen(vectors.dtype)
        codes = {name: encoded.model.encode(items.vectors) for name, encoded in self.view.models.items()}
        with self.opened() as opened:
            still_wanted()
            self._append(opened, items, self.find(items.ids)[2], codes)
        return len(items)

    def _widen(self, dtype: DTypeLike) -> None:
        with self.upkeep:
            if self.view.segment.dtype != dtype:
                compaction.rewrite(self, dtype)

    def update(self, changes: Items, still_wanted: StillWanted = lambda: None) -> int:
        """Replace the labels or the metadata of those items that exist."""
        changes = changes.last_of_each_id()
        with self.opened() as opened:
            still_wanted()
            view, places, rows = self.find(changes.ids)
            changes = changes.take(places)
            if len(rows):
                labels = changes.labels or view.labels.take(rows)
                metadata = changes.metadata or self.metadata(view, rows)
                codes = {name: encoded.codes.values[rows] for name, encoded in view.models.items()}
                self._append(
                    opened,
                    Items(changes.ids, view.vectors[rows], labels, metadata),
                    rows,
                    codes,
                    keep_previews=True,
                )
        return len(rows)

    def _append(
        self,
        opened: Database,
        items: Items,
        replaced: Array,
        codes: dict[str, Array],
        keep_previews: bool = False,
    ) -> None:
        view, state, vectors = self.view, opened.state, items.vectors
        assert vectors is not None
        ids, labels = pack(items.ids), items.labels or Labels.none(len(items))
        codes = {
            name: codes[name] if name in codes else encoded.model.encode(vectors)
            for name, encoded in view.models.items()
        }
        first_row, sequences = len(view.vectors), state.next_sequence + np.arange(len(items))
        extent = view.segment.append(first_row, sequences, vectors)
        mapped = view.segment.mapped(first_row + len(items))
        state = state.but(
            n_items=state.n_items + len(items) - len(replaced),
            next_sequence=state.next_sequence + len(items),
            changes=state.changes + len(items),
        )
        with opened.transaction(state):
            opened.delete_items(view.table.sequences.take(replaced))
            opened.put_items(sequences, ids, labels, pack(items.metadata or [""] * len(items)))
            opened.put_extent(extent)
            if not keep_previews:
                opened.delete_previews(view.table.ids.take(replaced))
            if items.previews:
                opened.put_previews(items.ids, items.previews)
            for name, new_codes in codes.items():
                opened.put_codes(name, first_row, new_codes)
        view.table.append(sequences, ids, labels)
        for name, new_codes in codes.items():
            view.models[name].codes.append(new_codes)
        self.view = replace(view, state=state, vectors=mapped, alive=view.alive_after(replaced, len(items)))

    def delete(self, ids: Sequence[str], still_wanted: StillWanted = lambda: None) -> int:
        with self.opened() as opened:
            still_wanted()
            state, removed = opened.state, np.unique(self.find(ids)[2])
            if len(removed):
                state = state.but(n_items=state.n_items - len(removed), changes=state.changes + len(removed))
                with opened.transaction(state):
                    opened.delete_items(self.view.table.sequences.take(removed))
                    opened.delete_previews(ids)
                self.view = replace(self.view, state=state, alive=self.view.alive_after(removed, 0))
        return len(removed)

    def find(self, ids: Sequence[str]) -> tuple[View, Array, Array]:
        """The view, the places in `ids` of those that exist, and their rows."""
        with self.opened():
            return self.view, *self.view.table.ids.find(ids, self.view.alive)

    def metadata(self, view: View, rows: Array) -> list[str]:
        """JSON of each row. Hold `lock` from taking the view on, or a row replaced since has none."""
        sequences = view.table.sequences.take(rows).tolist()
        with self.opened() as opened:
            known = opened.metadata(sequences)
        return [known.get(sequence, "") for sequence in sequences]

    def select(self, where: Filter | None) -> tuple[View, RowSet]:
        """The present view, and its rows that pass the filter."""
        view = self.view
        if where is None:
            return view, view.alive
        if known := view.table.attributes.known(where, view.alive):
            return view, known

        def metadata_from(first_row: int) -> Iterator[str]:
            rows = np.arange(first_row, len(view.vectors))
            for span in spans(len(rows), 1000):
                yield from self.metadata(view, rows[span])

        with self.lock:
            view = self.view
            pick = view.table.attributes.prepare(where, view.alive, view.labels, metadata_from)
        return view, pick()
