"""Cuts a large write into messages."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from hashmesh_core.errors import Error
from hashmesh_core.vectors import narrowed
from hashmesh_services import heap
from hashmesh_store.items import Items

_MESSAGE_BYTES = 8 << 20
_ROW_OVERHEAD = 512  # stands for the work that a row costs beyond its bytes


def cuts(items: Items) -> list[range]:
    sizes = np.fromiter(map(len, items.ids), np.int64, len(items)) + _ROW_OVERHEAD
    if items.vectors is not None:
        sizes += narrowed(items.vectors[:1]).nbytes
    for column in (items.metadata, items.previews):
        if column:
            sizes += np.fromiter(map(len, column), np.int64, len(items))
    if items.labels:
        sizes += np.array([sum(len(label) + 2 for label in labels) for labels in items.labels.sets])[
            items.labels.index
        ]
    starts = [0, *(np.flatnonzero(np.diff(np.cumsum(sizes) // _MESSAGE_BYTES)) + 1).tolist()]
    return list(map(range, starts, [*starts[1:], len(items)]))


def parts(items: Items, ranges: list[range]) -> Iterator[Items]:
    for rows in ranges:
        part = items.take(slice(rows.start, rows.stop))
        yield part if part.vectors is None else replace(part, vectors=narrowed(part.vectors))


def send_all(
    items: Items,
    ranges: list[range],
    send: Callable[[Items], int],
    on_sent: Callable[[int], None] | None = None,
) -> int:
    total = 0
    if len(ranges) > 1:
        heap.reuse_buffers()
    for rows, part in zip(ranges, parts(items, ranges), strict=True):
        try:
            total += send(part)
        except Error as error:
            if not rows.start:
                raise
            raise type(error)(
                f"{error} (before this, {rows.start:,} of {len(items):,} rows were applied)"
            ) from error
        if on_sent:
            on_sent(len(rows))
    return total
