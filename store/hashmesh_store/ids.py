"""Texts that can be looked up, such as a shard's ids, at 14 to 17 bytes a row besides the text."""

from collections.abc import Sequence

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.rowset import RowSet
from hashmesh_core.text_slots import ONLY_LOOK, probe
from hashmesh_store.texts import Texts, bounds, pack

# Each process has its own, so nobody can pick ids that collide.
_SECRET = np.random.default_rng().integers(0, 2**64, 2, np.uint64) | np.uint64(1)
_EMPTIEST, _FULLEST = 0.5, 0.75  # rows a slot


class Ids(Texts):
    """Calls other than those that only read texts must not overlap."""

    def __init__(self) -> None:
        super().__init__()
        self._slots = np.zeros(1, np.uint32)
        self._n_entered = 0

    def catch_up(self) -> None:
        """Enter the rows that have been appended, which the next look-up would otherwise do."""
        data, starts = self._bytes.values, self._starts.values
        if (n_rows := len(starts) - 1) > _FULLEST * len(self._slots):
            self._slots, self._n_entered = np.zeros(int(n_rows / _EMPTIEST), np.uint32), 0
        first = self._n_entered
        probe(self._slots, _SECRET, data, starts, data, starts[first:], first, np.empty(0, np.int64))
        self._n_entered = n_rows

    def last_rows(self, packed: bytes) -> Array:
        """For each of the texts, the last row that has it, or -1."""
        self.catch_up()
        held, starts = (self._bytes.values, self._starts.values), bounds(packed)
        rows = np.empty(len(starts) - 1, np.int64)
        probe(self._slots, _SECRET, *held, np.frombuffer(packed, np.uint8), starts, ONLY_LOOK, rows)
        return rows

    def find(self, ids: Sequence[str], alive: RowSet) -> tuple[Array, Array]:
        """The places in `ids` of those that a live row has, in order, and those rows."""
        rows = self.last_rows(pack(ids))  # a write ends the life of every earlier row of its ids
        places = np.flatnonzero(rows >= 0)
        if alive.mask is not None:
            places = places[alive.mask[rows[places]]]
        return places, rows[places]


def distinct(packed: bytes) -> tuple[bytes, Array]:
    """Each of the texts once, and the place of every text among those."""
    texts = Ids()
    texts.append(packed)
    last = texts.last_rows(packed)
    kept = last == np.arange(len(last))
    return texts.packed(np.flatnonzero(kept)), (np.cumsum(kept) - 1)[last]
