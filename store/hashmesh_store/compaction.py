"""Rewrites a shard's segment without its dead rows, while searches and writes go on."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from hashmesh_core.arrays import Array, spans
from hashmesh_core.engine import Encoded
from hashmesh_core.errors import ExhaustedError
from hashmesh_core.rowset import RowSet
from hashmesh_store.derived import MappedWorkspace, discard_others
from hashmesh_store.files import refused_when_full
from hashmesh_store.segment import Extent, Segment
from hashmesh_store.view import View

if TYPE_CHECKING:
    from hashmesh_store.shard import Shard

_DEAD_SHARE = 0.25  # so each row written is copied at most three more times
_COPIED_BYTES = 1 << 24


def compact_if_due(shard: Shard) -> bool:
    view = shard.view
    if len(view.vectors) - view.alive.count <= _DEAD_SHARE * len(view.vectors):
        return False
    with shard.upkeep:
        rewrite(shard, shard.view.segment.dtype)
    return True


def rewrite(shard: Shard, dtype: DTypeLike) -> None:
    """Copy the live rows to a new segment, and switch in one transaction. Hold `shard.upkeep`."""
    with shard.opened() as database:
        before, recorded = shard.view, database.extents()
    before.segment.verify(recorded)  # or damaged rows would get sound checksums
    with refused_when_full(shard.folder):
        segment = Segment.create(shard.folder, dtype, before.schema.dimension)
        try:
            extents = _copy(before, before.alive.rows, segment, 0)
            _switch(shard, before, segment, extents)
        finally:
            (before.segment if shard.view.segment is segment else segment).path.unlink(missing_ok=True)
            discard_others(shard.view.segment, shard.view.models)
    with shard.opened() as database:
        database.shrink()


def _copy(view: View, rows: Array, segment: Segment, first_row: int) -> list[Extent]:
    sequences = view.table.sequences.take(rows)
    return [
        segment.append(first_row + span.start, sequences[span], view.vectors[rows[span]])
        for span in spans(len(rows), _COPIED_BYTES // segment.row_bytes)
    ]


def _switch(shard: Shard, before: View, segment: Segment, extents: list[Extent]) -> None:
    table, models = before.renumbered(kept := before.alive.rows), {}
    for name, old in before.models.items():
        encoded = models[name] = Encoded(old.model, MappedWorkspace(segment, name))
        encoded.codes.append(old.codes.values[kept])
        encoded.modes |= old.modes
        if name == before.state.serving.model and segment.dtype == before.segment.dtype:  # or a write waits
            with suppress(ExhaustedError):  # the switch frees room
                encoded.prepare(segment.mapped(before.alive.count))
    with shard.opened() as database:
        view = shard.view
        newer = np.arange(len(before.vectors), len(view.vectors))
        extents = extents + _copy(view, newer, segment, before.alive.count)
        table.append(view.table.sequences.take(newer), view.table.ids.packed(newer), view.labels.take(newer))
        rows = np.concatenate([kept, newer])
        models = {name: models[name] for name in view.models}  # none can have been added since
        for name, encoded in models.items():
            encoded.codes.append(view.models[name].codes.values[newer])
        alive = RowSet(len(rows), None if view.alive.mask is None else view.alive.mask[rows])
        state = database.state.but(segment=segment.path.name, dtype=segment.dtype.str)
        after = View(state, segment, segment.mapped(len(rows)), alive, table, models)
        with database.transaction(state):
            database.forget_rows()
            for extent in extents:
                database.put_extent(extent)
            for name, encoded in models.items():
                database.put_codes(name, 0, encoded.codes.values)
        shard.view = after
