"""Items as SQLite holds them: about a hundred to a record, so that writing and checking cost little each."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from hashmesh_core.arrays import Array
from hashmesh_core.labels import Labels, LabelSet
from hashmesh_store.texts import bounds, joined, pieces

_PAGE_BYTES = 8192  # reading or deleting one item costs its whole page
_ITEM_BYTES = 48  # stands for the work that an item costs beyond its texts


class Page(NamedTuple):
    """The live items whose sequence numbers lie from `first` up to the next page's."""

    first: int
    numbers: bytes  # the sequence numbers
    ids: bytes  # this and the rest are packed texts
    labels: bytes  # a JSON list each
    metadata: bytes

    @property
    def sequences(self) -> Array:
        return np.frombuffer(self.numbers, "<i8")

    @property
    def checksum(self) -> int:
        return crc32(b"|".join([b"%d" % self.first, *self[1:]]))

    def without(self, sequences: Sequence[int]) -> "Page":
        kept = np.ones(len(self.sequences), bool)
        kept[np.searchsorted(self.sequences, sequences)] = False
        marks = kept.tolist()
        texts = (joined(list(compress(pieces(packed), marks))) for packed in self[2:])
        return Page(self.first, self.sequences[kept].tobytes(), *texts)


@lru_cache(4096)
def _label_text(label_set: LabelSet) -> bytes:
    return json.dumps(label_set).encode()


def label_texts(sets: Sequence[LabelSet], index: Array) -> list[bytes]:
    if len(sets) < len(index):
        return list(map(list(map(_label_text, sets)).__getitem__, index.tolist()))
    return list(map(_label_text, map(sets.__getitem__, index.tolist())))


def labels_from(packed: bytes) -> Labels:
    texts = pieces(packed)
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    sets = list(map(tuple, json.loads(b"[%b]" % b",".join(numbers))))
    return Labels(sets, np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts)))


def paged(sequences: Array, *columns: bytes) -> Iterator[Page]:
    """The `columns` are packed: ids, labels and metadata."""
    numbers, starts = sequences.astype("<i8").tobytes(), np.array([bounds(column) for column in columns])
    filled = starts.sum(axis=0)[1:] + _ITEM_BYTES * np.arange(1, len(sequences) + 1)
    cuts = [0, *(np.flatnonzero(np.diff(filled // _PAGE_BYTES)) + 1).tolist(), len(sequences)]
    parts = [
        [packed[start:end] for start, end in pairwise(places)]
        for packed, places in zip(
            (numbers, *columns), ([8 * cut for cut in cuts], *starts[:, cuts].tolist()), strict=True
        )
    ]
    return map(Page, sequences[cuts[:-1]].tolist(), *parts)
