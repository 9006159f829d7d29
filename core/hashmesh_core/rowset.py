"""The rows that a search may return."""

from functools import cached_property

import numpy as np

from hashmesh_core.arrays import Array

_LANE_ROWS = 512
_KEPT_ROWS = 1 << 18  # more take eight bytes each, and far longer to score than to list again


class RowSet:
    """Some of the first `n_rows` rows of a shard: those marked in `mask`, or all."""

    def __init__(self, n_rows: int, mask: Array | None = None) -> None:
        self.n_rows = n_rows
        self.count = n_rows if mask is None else int(np.count_nonzero(mask))
        self.mask = None if self.count == n_rows else mask
        self._parts: dict[range, RowSet] = {}
        self._rows: Array | None = None

    @property
    def rows(self) -> Array:
        if self._rows is not None:
            return self._rows
        rows = np.arange(self.n_rows) if self.mask is None else np.flatnonzero(self.mask)
        if self.count <= _KEPT_ROWS:
            self._rows = rows
        return rows

    @cached_property
    def words(self) -> Array:
        """A bit a row for the Hamming scan, or nothing when every row is in."""
        if self.mask is None:
            return np.empty(0, np.int64)
        padded = np.pad(self.mask, (0, -self.n_rows % _LANE_ROWS))
        return np.packbits(padded, bitorder="little").view(np.int64)

    def within(self, span: range) -> "RowSet":
        """The same rows, numbered from the start of `span`."""
        if span not in self._parts:
            mask = None if self.mask is None else self.mask[span.start : span.stop]
            self._parts[span] = RowSet(len(span), mask)
        return self._parts[span]

    def narrowed(self, mask: Array) -> "RowSet":
        return RowSet(self.n_rows, mask if self.mask is None else mask & self.mask)
