"""Labels of many rows, held as one small number a row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hashmesh_core.arrays import Array, Growing

LabelSet = tuple[str, ...]


@dataclass(frozen=True)
class Labels:
    """Row `i` has the labels `sets[index[i]]`."""

    sets: Sequence[LabelSet]
    index: Array

    @classmethod
    def of(cls, rows: Iterable[LabelSet]) -> "Labels":
        numbers: dict[LabelSet, int] = {}
        index = np.fromiter((numbers.setdefault(row, len(numbers)) for row in rows), np.int32)
        return cls(list(numbers), index)

    @classmethod
    def none(cls, n_rows: int) -> "Labels":
        return cls([()], np.zeros(n_rows, np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        column = LabelColumn()
        for part in parts:
            column.append(part)
        return column.labels

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Array | slice) -> "Labels":
        """The labels of `rows`, with no trace of the sets that only other rows have."""
        used = np.unique(own := self.index[rows])
        index = used.searchsorted(own)  # `return_inverse` needs several times the memory
        return Labels([self.sets[number] for number in used.tolist()], index.astype(np.int32))

    def tolist(self) -> list[LabelSet]:
        return [self.sets[number] for number in self.index.tolist()]

    def labelled(self) -> Array:
        """Which rows have a label."""
        result: Array = np.array([bool(labels) for labels in self.sets], bool)[self.index]
        return result


class LabelColumn:
    """Append-only labels. Earlier values of `labels` stay valid."""

    def __init__(self) -> None:
        self._sets: list[LabelSet] = []
        self._numbers: dict[LabelSet, int] = {}
        self._index = Growing(np.int32)

    @property
    def labels(self) -> Labels:
        return Labels(self._sets, self._index.values)

    def append(self, labels: Labels) -> None:
        for label_set in labels.sets:
            if label_set not in self._numbers:
                self._numbers[label_set] = len(self._sets)
                self._sets.append(label_set)
        renumbered = np.array([self._numbers[label_set] for label_set in labels.sets], np.int32)
        self._index.append(renumbered[labels.index])
