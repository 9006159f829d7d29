"""A shard's SQLite file. Every row carries a checksum, because SQLite's pages have none."""

import os
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pydantic
from zlib_ng.zlib_ng import crc32

from hashmesh_core.arrays import Array, spans
from hashmesh_core.labels import Labels
from hashmesh_core.vectors import Schema
from hashmesh_store import format1
from hashmesh_store.files import damaged, private_opener
from hashmesh_store.pages import Page, label_texts, paged
from hashmesh_store.segment import Extent
from hashmesh_store.serving import Serving
from hashmesh_store.texts import joined, pieces

FILE = "items.sqlite"
_MARK = "commits"
_TABLES = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
CREATE TABLE state (body BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE extents (first_row INTEGER PRIMARY KEY, sequence BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE models (id TEXT PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE codes (model TEXT NOT NULL, first_row INTEGER NOT NULL, body BLOB NOT NULL,
                    checksum INTEGER NOT NULL, PRIMARY KEY (model, first_row));
"""
_SINCE_FORMAT_2 = (
    "CREATE TABLE pages (first INTEGER PRIMARY KEY, numbers BLOB NOT NULL, ids BLOB NOT NULL,"
    " labels BLOB NOT NULL, metadata BLOB NOT NULL, checksum INTEGER NOT NULL)",
    "CREATE TABLE IF NOT EXISTS previews"
    " (id TEXT PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL)",
)
_CODE_ROWS_A_BLOB = 1 << 16


class State(pydantic.BaseModel, frozen=True):
    """All of a shard that is not a row. Every transaction writes it."""

    vectors: Schema
    segment: str
    dtype: str
    n_items: int = 0
    next_sequence: int = 0
    changes: int = 0  # items ever written or deleted
    models: dict[str, int] = {}  # for each model held, `changes` when its training began
    serving: Serving = Serving()
    promised: int = 0  # the highest epoch that any model was staged for
    commits: int = 0

    def but(self, **changed: object) -> "State":
        return self.model_copy(update=changed)


def _creating(path: str, flags: int) -> int:
    return private_opener(path, flags | os.O_CREAT)


def _connect(path: Path, options: str = "mode=rw") -> sqlite3.Connection:
    """In exclusive mode SQLite needs no shared-memory file, so a shard opens on a full disk too."""
    uri = f"{path.absolute().as_uri()}?{options}"
    sql = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    sql.executescript(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; PRAGMA cache_size = -16384;"
        "PRAGMA journal_size_limit = 4194304; PRAGMA temp_store = MEMORY;"
    )
    return sql


class Database:
    """Read-only until `allow_writes`, so that a damaged file stays as it is. The shard's lock guards it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        if not self.path.exists() or not self.path.stat().st_size:
            raise damaged(self.path, "it is missing or empty")
        # A reader cannot take the exclusive lock, and needs none: the data folder has one owner.
        self._sql = _connect(self.path, "mode=ro&vfs=unix-none")
        self._mark = open(folder / _MARK, "r+b", buffering=0, opener=_creating)  # noqa: SIM115
        self._verify()

    @staticmethod
    def create(folder: Path, state: State) -> None:
        open(folder / FILE, "xb", opener=private_opener).close()
        body = state.model_dump_json().encode()
        with closing(_connect(folder / FILE)) as sql:
            sql.executescript(_TABLES + ";".join(_SINCE_FORMAT_2))
            sql.execute("INSERT INTO state VALUES (?, ?)", (body, crc32(body)))

    def allow_writes(self) -> None:
        self._sql.close()
        self._sql = _connect(self.path)

    def upgrade(self) -> None:
        """From format 1, in one transaction."""
        if format1.is_format_1(self._sql):
            with self.transaction(self.state):
                for statement in _SINCE_FORMAT_2:
                    self._sql.execute(statement)
                self._put_pages(format1.pages(self._sql, self.path))
                self._sql.execute("DROP TABLE items")
            self.shrink()

    def _verify(self) -> None:
        (verdict,) = self._sql.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise damaged(self.path, " ".join(verdict.split()))
        self.state = State.model_validate_json(self._blob("SELECT body, checksum FROM state"))
        # SQLite takes a damaged log for one that a crash cut short, and would drop its tail in silence.
        if int.from_bytes(self._mark.read(8)) > self.state.commits:
            raise damaged(f"{self.path}-wal", "it lacks changes that were acknowledged")
        if not format1.is_format_1(self._sql):
            for _ in self._blobs("SELECT body, checksum FROM previews"):
                pass

    def _blobs(self, query: str, *values: object) -> Iterator[bytes]:
        for body, checksum in self._sql.execute(query, values):
            if crc32(body) != checksum:
                raise damaged(self.path, "a checksum is wrong")
            yield body

    def _blob(self, query: str, *values: object) -> bytes:
        return b"".join(self._blobs(query, *values))

    @contextmanager
    def transaction(self, state: State) -> Iterator[None]:
        """Commit what the block writes together with `state`."""
        state = state.but(commits=self.state.commits + 1)
        body = state.model_dump_json().encode()
        self._sql.execute("BEGIN IMMEDIATE")
        with self._sql:
            yield
            self._sql.execute("UPDATE state SET body = ?, checksum = ?", (body, crc32(body)))
        self.state = state
        with suppress(OSError):  # the mark may lag, and the commit stands
            os.pwrite(self._mark.fileno(), state.commits.to_bytes(8), 0)

    def _pages(self, clause: str, *values: object) -> Iterator[Page]:
        for *parts, checksum in self._sql.execute(f"SELECT * FROM pages {clause}", values):
            if (page := Page(*parts)).checksum != checksum:
                raise damaged(self.path, "the checksum of an item is wrong")
            yield page

    def pages(self) -> Iterator[Page]:
        """All items, in order."""
        if format1.is_format_1(self._sql):
            return format1.pages(self._sql, self.path)
        return self._pages("ORDER BY first")

    def _holding(self, sequences: Iterable[int]) -> Iterator[tuple[Page, list[int]]]:
        """Each page in whose range some of `sequences` lie, with those."""
        wanted, done = sorted(set(sequences)), 0
        while done < len(wanted):
            end = done + 1
            for page in list(self._pages("WHERE first <= ? ORDER BY first DESC LIMIT 1", wanted[done])):
                end = bisect_right(wanted, int(page.sequences[-1]), end)
                yield page, wanted[done:end]
            done = end

    def metadata(self, sequences: Iterable[int]) -> dict[int, str]:
        """Of those items that exist."""
        found: dict[int, str] = {}
        for page, some in self._holding(sequences):
            texts = dict(zip(page.sequences.tolist(), pieces(page.metadata), strict=True))
            found.update((sequence, texts[sequence].decode()) for sequence in some if sequence in texts)
        return found

    def _put_pages(self, pages: Iterable[Page]) -> None:
        rows = ((*page, page.checksum) for page in pages)
        self._sql.executemany("INSERT OR REPLACE INTO pages VALUES (?, ?, ?, ?, ?, ?)", rows)

    def put_items(self, sequences: Array, ids: bytes, labels: Labels, metadata: bytes) -> None:
        """The texts are packed."""
        self._put_pages(paged(sequences, ids, joined(label_texts(labels.sets, labels.index)), metadata))

    def delete_items(self, sequences: Array) -> None:
        """All of them exist."""
        for page, some in self._holding(sequences.tolist()):
            if len(some) < len(page.sequences):
                self._put_pages([page.without(some)])
            else:
                self._sql.execute("DELETE FROM pages WHERE first = ?", (page.first,))

    def preview(self, item_id: str) -> bytes:
        return self._blob("SELECT body, checksum FROM previews WHERE id = ?", item_id)

    def put_previews(self, ids: Sequence[str], previews: Sequence[bytes]) -> None:
        rows = ((key, body, crc32(body)) for key, body in zip(ids, previews, strict=True) if body)
        self._sql.executemany("INSERT INTO previews VALUES (?, ?, ?)", rows)

    def delete_previews(self, ids: Iterable[str]) -> None:
        self._sql.executemany("DELETE FROM previews WHERE id = ?", ((item_id,) for item_id in ids))

    def extents(self) -> list[Extent]:
        rows = self._sql.execute("SELECT first_row, sequence, checksum FROM extents ORDER BY first_row")
        return [Extent(first, np.frombuffer(sequence, "<i8"), checksum) for first, sequence, checksum in rows]

    def put_extent(self, extent: Extent) -> None:
        values = (extent.first_row, extent.sequence.astype("<i8").tobytes(), extent.checksum)
        self._sql.execute("INSERT INTO extents VALUES (?, ?, ?)", values)

    def forget_rows(self) -> None:
        """Remove all that counts in row numbers, before compaction writes it anew."""
        self._sql.execute("DELETE FROM extents")
        self._sql.execute("DELETE FROM codes")

    def model(self, model_id: str) -> bytes:
        return self._blob("SELECT body, checksum FROM models WHERE id = ?", model_id)

    def put_model(self, model_id: str, body: bytes) -> None:
        self._sql.execute("INSERT INTO models VALUES (?, ?, ?)", (model_id, body, crc32(body)))

    def delete_model(self, model_id: str) -> None:
        self._sql.execute("DELETE FROM models WHERE id = ?", (model_id,))
        self._sql.execute("DELETE FROM codes WHERE model = ?", (model_id,))

    def codes(self, model_id: str) -> Iterator[bytes]:
        return self._blobs("SELECT body, checksum FROM codes WHERE model = ? ORDER BY first_row", model_id)

    def put_codes(self, model_id: str, first_row: int, codes: Array) -> None:
        for span in spans(len(codes), _CODE_ROWS_A_BLOB):
            body = codes[span].tobytes()
            values = (model_id, first_row + span.start, body, crc32(body))
            self._sql.execute("INSERT INTO codes VALUES (?, ?, ?, ?)", values)

    def shrink(self) -> None:
        self._sql.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def copy_to(self, path: Path) -> None:
        open(path, "xb", opener=private_opener).close()
        with closing(sqlite3.connect(path)) as copy:
            self._sql.backup(copy)

    def close(self) -> None:
        self._sql.close()
        self._mark.close()
