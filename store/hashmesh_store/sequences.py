"""The sequence number of each row. They rise, mostly by one, so only the jumps are kept."""

import numpy as np

from hashmesh_core.arrays import Array, Growing


class Sequences:
    """Append-only. Readers take no lock."""

    def __init__(self) -> None:
        self._first_rows = Growing(np.int64)  # of each run
        self._shifts = Growing(np.int64)  # from a row of that run to its number
        self._n_rows = 0

    def append(self, numbers: Array) -> None:
        shifts = numbers - np.arange(self._n_rows, self._n_rows + len(numbers))
        jumps = np.flatnonzero(np.diff(shifts, prepend=self._shifts.values[-1] if self._n_rows else -1))
        self._shifts.append(shifts[jumps])
        self._first_rows.append(self._n_rows + jumps)
        self._n_rows += len(numbers)

    def take(self, rows: Array) -> Array:
        runs = np.searchsorted(self._first_rows.values, rows, "right") - 1
        numbers: Array = rows + self._shifts.values[runs]
        return numbers
