"""Many short texts as one run of bytes, so that they cost no work or object each."""

from collections.abc import Sequence

import numpy as np

from hashmesh_core.arrays import Array, Growing

END = b"\xff"  # follows each text. No UTF-8 holds this byte
_END_DECODED = END.decode(errors="surrogateescape")
_SPLIT_BYTES = 8192
_GATHERED_FROM = 100  # rows; fewer are sliced one by one


def pack(texts: Sequence[str]) -> bytes:
    whole = "\0".join([*texts, ""]).encode()
    if whole.count(0) == len(texts):  # no text has a NUL of its own
        return whole.replace(b"\0", END)
    return END.join([*map(str.encode, texts), b""])


def unpack(packed: bytes) -> list[str]:
    return packed.decode(errors="surrogateescape").split(_END_DECODED)[:-1]


def pieces(packed: bytes) -> list[bytes]:
    return packed.split(END)[:-1]


def joined(texts: Sequence[bytes]) -> bytes:
    return END.join([*texts, b""])


def bounds(packed: bytes) -> Array:
    """Where each text starts, and where the last ends."""
    return np.concatenate([[0], 1 + np.flatnonzero(np.frombuffer(packed, np.uint8) == END[0])])


def ranges(starts: Array, lengths: Array) -> Array:
    """All places from each start on, laid end to end."""
    shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    places: Array = shifts + np.arange(len(shifts))
    return places


class Texts:
    """Append-only. Readers take no lock."""

    def __init__(self) -> None:
        self._bytes = Growing(np.uint8)
        self._starts = Growing(np.int64)
        self._starts.append(np.zeros(1))

    def append(self, packed: bytes) -> None:
        used = len(self._bytes.values)
        self._bytes.append(np.frombuffer(packed, np.uint8))
        self._starts.append(used + bounds(packed)[1:])

    def packed(self, rows: Array) -> bytes:
        starts, data = self._starts.values, self._bytes.values
        if len(rows) < _GATHERED_FROM:
            places, memory = starts.data, data.data
            return b"".join([memory[places[row] : places[row + 1]] for row in rows.tolist()])
        gathered: bytes = data[ranges(starts[rows], starts[rows + 1] - starts[rows])].tobytes()
        return gathered

    def take(self, rows: Array) -> list[str]:
        return unpack(self.packed(rows))


def picked(packed: bytes, rows: Array) -> bytes:
    """Some of the texts, packed. Where there are many, the others never become objects."""
    if len(packed) < _SPLIT_BYTES:
        each = packed.split(END)
        return joined([each[row] for row in rows.tolist()])
    texts = Texts()
    texts.append(packed)
    return texts.packed(rows)
