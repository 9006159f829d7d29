"""Shards of format 1, which had a record for each item and no previews."""

import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hashmesh_store.files import damaged
from hashmesh_store.pages import Page, paged
from hashmesh_store.texts import pack


def is_format_1(sql: sqlite3.Connection) -> bool:
    return bool(sql.execute("SELECT 1 FROM sqlite_schema WHERE name = 'items'").fetchall())


def pages(sql: sqlite3.Connection, path: Path) -> Iterator[Page]:
    cursor = sql.execute("SELECT sequence, id, labels, metadata, checksum FROM items ORDER BY sequence")
    while batch := cursor.fetchmany(4096):
        if any(zlib.crc32(" ".join(map(str, row[:4])).encode()) != row[4] for row in batch):
            raise damaged(path, "the checksum of an item is wrong")
        sequences, ids, labels, metadata, _ = zip(*batch, strict=True)
        yield from paged(np.array(sequences), pack(ids), pack(labels), pack(metadata))
