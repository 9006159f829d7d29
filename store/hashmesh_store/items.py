"""Items as they are written, and the checks on their ids, labels and metadata."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from hashmesh_core import limits
from hashmesh_core.arrays import Array, spans
from hashmesh_core.errors import InvalidInputError, shown
from hashmesh_core.labels import Labels, LabelSet

Scalar = str | int | float | bool | None
Value = TypeVar("Value")
LABEL_KEYS = ("label", "labels")  # in a filter these mean the item's labels
_LARGEST_INTEGER = 2**64


@dataclass(frozen=True)
class Items:
    """A batch of items. A part that is None is left as it is by an update, and empty in an upsert."""

    ids: list[str]
    vectors: Array | None = None
    labels: Labels | None = None
    metadata: list[str] | None = None  # a JSON object each, or "" for none
    previews: list[bytes] | None = None  # empty where an item has none

    def __post_init__(self) -> None:
        for name in ("vectors", "labels", "metadata", "previews"):
            part = getattr(self, name)
            if part is not None:
                check_length(part, len(self.ids), name, "ids")

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: "Sequence[int] | Array | slice") -> "Items":
        index = rows if isinstance(rows, slice) else np.asarray(rows, np.int64)
        places = [] if isinstance(index, slice) else index.tolist()

        def of(column: list[Value]) -> list[Value]:
            return column[index] if isinstance(index, slice) else [column[row] for row in places]

        return Items(
            of(self.ids),
            None if self.vectors is None else self.vectors[index],
            None if self.labels is None else self.labels.take(index),
            None if self.metadata is None else of(self.metadata),
            None if self.previews is None else of(self.previews),
        )

    def last_of_each_id(self) -> "Items":
        if len(set(self.ids)) == len(self):
            return self
        return self.take(sorted({item_id: row for row, item_id in enumerate(self.ids)}.values()))


def check_length(part: Any, expected: int, what: str, of: str = "rows") -> None:
    if len(part) != expected:
        raise InvalidInputError(f"got {len(part):,} rows of {what} for {expected:,} {of}")


def as_name(value: object, what: str) -> str:
    """An id, a label or a collection's name. An integer means its decimal text."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        value = str(value)
    try:
        text = value.decode() if isinstance(value, bytes) else value
        if not isinstance(text, str) or not text:
            raise InvalidInputError(
                f"{what} must be an integer or text that is not empty, not {shown(value)}"
            )
        size = len(text.encode())
    except UnicodeError:
        raise InvalidInputError(f"{what} {shown(value)} is not valid Unicode") from None
    if size > limits.NAME_BYTES:
        limits.at_most(size, limits.NAME_BYTES, f"bytes of {what} {shown(text)}")
    return str(text)


def _cells(values: Any) -> Any:
    """A pandas column or frame as an array, with None for what is missing. One column is no frame."""
    if not hasattr(values, "isna"):
        return values
    cells = np.where(values.isna(), np.array(None), values.astype(object))
    return cells[:, 0] if cells.shape[1:] == (1,) else cells


def _listed(values: Any) -> list[Any]:
    values = _cells(values)
    if hasattr(values, "tolist"):
        values = values.tolist()
    single = isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable)
    return [values] if single else list(values)


def _most_bytes(texts: list[str]) -> int:
    """Of the longest in UTF-8."""
    if "".join(texts).isascii():
        return max(set(map(len, texts)), default=0)
    return max(map(len, map(str.encode, texts)))


def as_ids(values: object) -> list[str]:
    """One id or several."""
    listed = _listed(values)
    kinds = set(map(type, listed))
    if kinds <= {int, str}:  # the usual ids are checked all at once
        texts = listed if kinds == {str} else [f"{value}" for value in listed]
        with suppress(UnicodeError):
            if all(texts) and _most_bytes(texts) <= limits.NAME_BYTES:
                return texts
    return [as_name(value, "an id") for value in listed]


def content_ids(
    vectors: Array, labels: Labels | None = None, metadata: Sequence[str] | None = None
) -> list[str]:
    """Ids for rows that came without: the same rows get the same ids, and other rows never do."""
    digest = hashlib.sha256(repr((vectors.shape, vectors.dtype.str)).encode())
    for span in spans(len(vectors), 4096):
        digest.update(np.ascontiguousarray(vectors[span]).data)
    digest.update(json.dumps([None if labels is None else labels.tolist(), metadata]).encode())
    prefix = digest.hexdigest()[:16]
    return [f"{prefix}-{row}" for row in range(len(vectors))]


def as_label_set(value: object) -> LabelSet:
    """The labels of one row. None, NaN and "" are no label, and 3.0 is the label 3."""
    names = set()
    for label in _listed(value):
        if isinstance(label, np.generic):
            label = label.item()
        if isinstance(label, float):
            label = "" if math.isnan(label) else int(label) if label.is_integer() else str(label)
        if label is not None and label not in ("", b""):
            names.add(as_name(str(label) if isinstance(label, bool) else label, "a label"))
    return tuple(sorted(names))


def as_labels(values: Any) -> Labels:
    """A label or a list of labels a row; or an array of 0 and 1 with a column for each label."""
    if isinstance(values, Labels):
        return values
    if hasattr(values, "isna"):
        values = _cells(values)
        if values.ndim == 2 and all(cell in (0, 1) for cell in values.flat):
            values = values.astype(bool)
    if getattr(values, "ndim", 0) == 2:
        values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
        if values.shape[1] > 1 and values.dtype.kind in "biuf" and np.isin(values, (0, 1)).all():
            values = [np.flatnonzero(row) for row in values]
    elif isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype != object:
        distinct, index = np.unique(values, return_inverse=True)
        return Labels([as_label_set(value) for value in distinct], index.astype(np.int32))
    listed = _listed(values)
    if set(map(type, listed)) <= {int, str}:  # each distinct one is checked once
        known = {value: as_label_set(value) for value in set(listed)}
        return Labels.of(map(known.__getitem__, listed))
    return Labels.of(map(as_label_set, listed))


def as_scalar(value: object, what: str) -> Scalar:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, date) and value == value:  # pandas' NaT is a date too
        return value.isoformat()
    if isinstance(value, int):
        if abs(value) > _LARGEST_INTEGER:
            raise InvalidInputError(f"{what} is an integer of more than 64 bits; give it as text")
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    raise InvalidInputError(f"{what} must be text, a finite number, true, false or null, not {shown(value)}")


# No JSON string holds a raw line break, so this one marks every comma that is no part of a string.
_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",\n", ":")).encode


def _flat(metadata: object) -> dict[str, Scalar]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise InvalidInputError(f"metadata must be one mapping a row, not {shown(metadata)}")
    for key in metadata:
        if not isinstance(key, str):
            raise InvalidInputError(f"a metadata key must be text, not {shown(key)}")
        if key in LABEL_KEYS:
            raise InvalidInputError(
                f"the metadata key {key!r} is kept for filters on labels; pass it as labels"
            )
    return {key: as_scalar(value, f"metadata {key[:80]!r}") for key, value in metadata.items()}


def _all_flat(rows: list[Any]) -> bool:
    """Whether `_flat` would change nothing, found without a step of Python for each row."""
    if set(map(type, rows)) != {dict}:
        return False
    keys, values = set(chain.from_iterable(rows)), list(chain.from_iterable(map(dict.values, rows)))
    if not set(map(type, values)) <= {str, int, float, bool, type(None)}:
        return False
    numbers = [value for value in set(values) if isinstance(value, int | float)]
    return (
        set(map(type, keys)) <= {str}
        and keys.isdisjoint(LABEL_KEYS)
        and all(abs(number) <= _LARGEST_INTEGER for number in numbers)
    )


def as_metadata(values: Any) -> list[str]:
    """JSON of a flat mapping or None a row, or of a pandas frame, whose missing cells are left out."""
    if hasattr(values, "isna") and values.ndim == 2:
        values = [
            {key: cell for key, cell in zip(values.columns, row, strict=True) if cell is not None}
            for row in _cells(values).reshape(values.shape)
        ]
    listed, texts = _listed(values), []
    for span in spans(len(listed), 1024):
        rows = listed[span] if _all_flat(listed[span]) else list(map(_flat, listed[span]))
        lines = _to_json(rows)[1:-1].replace("},\n{", "}\0{").replace(",\n", ",").split("\0")
        try:
            size = _most_bytes(lines)
        except UnicodeEncodeError as error:
            raise InvalidInputError(f"metadata {shown(error.object)} is not valid Unicode") from None
        limits.at_most(size, limits.METADATA_BYTES, "bytes of one item's metadata")
        texts += lines if all(rows) else ["" if line == "{}" else line for line in lines]
    return texts


def metadata_from_json(text: str) -> dict[str, Scalar]:
    return json.loads(text) if text else {}


def metadata_from_texts(texts: Iterable[str]) -> list[dict[str, Scalar]]:
    """Of texts that have been checked, in one call of the parser."""
    rows: list[dict[str, Scalar]] = json.loads(f"[{','.join([text or '{}' for text in texts])}]")
    return rows


def as_previews(values: object) -> list[bytes]:
    """Bytes or None a row."""
    previews = []
    for value in _listed(values):
        if not isinstance(value, bytes | bytearray | memoryview | None):
            raise InvalidInputError(f"a preview must be bytes or None, not {shown(value)}")
        previews.append(bytes(value or b""))
        limits.at_most(len(previews[-1]), limits.PREVIEW_BYTES, "bytes of one item's preview")
    return previews


def parse_json(text: str, what: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{what} {shown(text)} is not JSON: {error}") from None
