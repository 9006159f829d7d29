"""A shard at one moment, in memory. Readers hold a view and take no lock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from hashmesh_core.arrays import Array, Arrays, spans
from hashmesh_core.engine import Encoded, Engine
from hashmesh_core.feedback import Feedback
from hashmesh_core.hits import Hits, SearchOptions
from hashmesh_core.labels import LabelColumn, Labels
from hashmesh_core.rowset import RowSet
from hashmesh_core.vectors import Schema
from hashmesh_store.archive import model_from_bytes
from hashmesh_store.attributes import Attributes
from hashmesh_store.database import Database, State
from hashmesh_store.derived import MappedWorkspace
from hashmesh_store.files import damaged
from hashmesh_store.ids import Ids, distinct
from hashmesh_store.pages import Page, labels_from
from hashmesh_store.segment import Segment
from hashmesh_store.sequences import Sequences
from hashmesh_store.texts import joined, pieces

_ROWS_AT_ONCE = 1 << 16


class Table:
    """What is kept of each row of one segment. Rows never change: an update is a new row."""

    def __init__(self, schema: Schema) -> None:
        self.sequences = Sequences()
        self.ids = Ids()
        self.labels = LabelColumn()
        self.engine = Engine(schema)
        self.attributes = Attributes()

    def append(self, sequences: Array, ids: bytes, labels: Labels) -> None:
        """`ids` are packed."""
        self.sequences.append(sequences)
        self.ids.append(ids)
        self.labels.append(labels)


@dataclass(frozen=True)
class View:
    state: State
    segment: Segment
    vectors: Array
    alive: RowSet
    table: Table
    models: dict[str, Encoded]

    @property
    def schema(self) -> Schema:
        return self.state.vectors

    @property
    def labels(self) -> Labels:
        labels = self.table.labels.labels
        return Labels(labels.sets, labels.index[: len(self.vectors)])

    def alive_after(self, removed: Array, n_added: int) -> RowSet:
        n_rows = len(self.vectors) + n_added
        if not len(removed) and self.alive.mask is None:
            return RowSet(n_rows)
        mask = np.ones(n_rows, bool)
        if self.alive.mask is not None:
            mask[: len(self.vectors)] = self.alive.mask
        mask[removed] = False
        return RowSet(n_rows, mask)

    def search(
        self,
        allowed: RowSet,
        queries: Array,
        options: SearchOptions,
        model: str,
        probes: Arrays | None = None,
        feedback: Sequence[Feedback] = (),
    ) -> Hits:
        return self.table.engine.search(
            self.vectors, allowed, self.models.get(model), queries, options, probes, feedback
        )

    def renumbered(self, rows: Array) -> Table:
        table = Table(self.schema)
        for span in spans(len(rows), _ROWS_AT_ONCE):
            some = rows[span]
            table.append(self.table.sequences.take(some), self.table.ids.packed(some), self.labels.take(some))
        table.ids.catch_up()
        return table


def load_view(database: Database) -> View:
    """Read a shard back, and check all of it."""
    state = database.state
    segment = Segment(database.path.parent / state.segment, state.dtype, state.vectors.dimension)
    extents = database.extents()
    segment.verify(extents)
    sequences = np.concatenate([np.empty(0, np.int64), *(extent.sequence for extent in extents)])

    table, alive = _load_table(state.vectors, sequences, database.pages())
    if alive.sum() != state.n_items:
        raise damaged(database.path, f"it holds {alive.sum():,} items, not {state.n_items:,}")

    models = {}
    for model_id in state.models:
        encoded = models[model_id] = Encoded(
            model_from_bytes(database.model(model_id), database.path), MappedWorkspace(segment, model_id)
        )
        encoded.codes.reserve(len(sequences))
        for codes in database.codes(model_id):
            encoded.codes.append(np.frombuffer(codes, np.uint8).reshape(-1, encoded.codes.values.shape[1]))
        if len(encoded.codes.values) != len(sequences):
            raise damaged(database.path, f"model {model_id} lacks codes")
    return View(state, segment, segment.mapped(len(sequences)), RowSet(len(sequences), alive), table, models)


def _load_table(schema: Schema, sequences: Array, pages: Iterator[Page]) -> tuple[Table, Array]:
    """The table, and which of its rows are alive. A dead row has neither id nor labels."""
    table, alive, done = Table(schema), np.zeros(len(sequences), bool), 0

    def fill(end: int, rows: Array, ids: bytes, labels: bytes) -> None:
        if len(rows) < end - done:
            texts = np.full((2, end - done), [[b""], [b"[]"]], object)
            texts[0, rows - done], texts[1, rows - done] = pieces(ids), pieces(labels)
            ids, labels = map(joined, texts.tolist())
        sets, index = distinct(labels)
        table.append(sequences[done:end], ids, Labels(labels_from(sets).sets, index))

    while batch := [page[1:4] for page in islice(pages, 512)]:
        numbers, ids, labels = map(b"".join, zip(*batch, strict=True))
        wanted = np.frombuffer(numbers, "<i8")
        rows = np.arange(done, done + len(wanted))
        if not np.array_equal(sequences[done : done + len(wanted)], wanted):  # some rows are dead
            rows = np.searchsorted(sequences, wanted)
        alive[rows] = True
        fill(rows[-1] + 1, rows, ids, labels)
        done = rows[-1] + 1
    fill(len(sequences), np.empty(0, np.int64), b"", b"")
    table.ids.catch_up()
    return table, alive
