"""JSON Lines: an object, or a bare vector, on each line."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hashmesh.readers import cells
from hashmesh.readers.roles import LABEL_NAMES
from hashmesh.readers.sheet import BATCH_CHARACTERS, BATCH_ROWS, Batch, Sheet, text_lines
from hashmesh.readers.table import Columns
from hashmesh_core.errors import InvalidInputError, shown

_BATCH_CELLS = 1 << 21  # records with keys of their own make a wide and empty batch
_OPENINGS = ("[", "[{", "{")


class Records(Sheet):
    def __init__(self, path: Path, columns: Columns) -> None:
        super().__init__()
        self._path, self._encoding = path, columns.encoding
        self._label_keys = self._find_keys([*columns.labels] or LABEL_NAMES)

    def _find_keys(self, names: Sequence[str]) -> dict[str, None]:
        """The first records may have no label. Searching the text is much quicker than parsing it."""
        pattern = re.compile(f'"({"|".join(map(re.escape, names))})"\\s*:', re.IGNORECASE)
        wanted = {name.casefold() for name in names}
        for number, line in enumerate(text_lines(self._path, self._encoding), 1):
            opens = line.strip() in _OPENINGS  # JSON of many lines, which is best explained here
            keys = _record(line, number) if opens or pattern.search(line) else {}
            if found := {key: None for key in keys if key.casefold() in wanted}:
                return found
        return {}

    def batches(self) -> Iterator[Batch]:
        records: dict[int, dict[str, Any]] = {}
        keys: dict[str, Any] = {}
        size = 0
        for number, line in enumerate(text_lines(self._path, self._encoding), 1):
            if line.isspace():
                continue
            records[number] = record = _record(line, number)
            keys |= record
            size += len(line)
            if size > BATCH_CHARACTERS or len(records) >= min(BATCH_ROWS, _BATCH_CELLS // (len(keys) + 1)):
                yield _batch(records, keys | self._label_keys)
                records, keys, size = {}, {}, 0
        if records:
            yield _batch(records, keys | self._label_keys)


def _batch(records: dict[int, dict[str, Any]], keys: dict[str, Any]) -> Batch:
    columns = {cells.clean(key): [record.get(key) for record in records.values()] for key in keys}
    return Batch(columns, len(records), list(records))


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except json.JSONDecodeError as error:
        if line.strip() not in _OPENINGS:
            raise InvalidInputError(
                f"line {number}, {shown(line.strip())}, is not JSON at character {error.pos + 1}: {error.msg}"
            ) from None
        value = None
    if isinstance(value, dict):
        return _flat(value) if dict in map(type, value.values()) else value
    if isinstance(value, list) and value and not isinstance(value[0], dict | list):
        return {"vector": value}
    raise InvalidInputError(
        f"line {number} is not one whole object, as JSON Lines has on each line;"
        " `jq -c '.[]'` converts a JSON array"
    )


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
