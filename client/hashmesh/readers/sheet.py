"""A table before its columns have roles: what CSV, JSON Lines and Parquet have in common."""

import gzip
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hashmesh.readers import cells
from hashmesh_core import limits
from hashmesh_core.errors import InvalidInputError, shown

LINE_CHARACTERS = 16 << 20
BATCH_CHARACTERS = 1 << 20
BOM = "\ufeff"  # the byte-order mark, which most codecs leave in
BATCH_ROWS = 16_384
Cells = Any  # a sequence of Python values, or an array with a row for each


@dataclass(frozen=True)
class Batch:
    columns: dict[str, Cells]
    n_rows: int
    lines: Sequence[int] = ()


class Sheet(ABC):
    typed = True  # the format tells a number from text
    usual_mark: str | None = "."  # the decimal mark where the cells leave it open
    has_header = True

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.unnamed: set[str] = set()
        self.numeric: set[str] = set()  # columns that may come as float32 from now on

    @abstractmethod
    def batches(self) -> Iterator[Batch]: ...

    def _keys(self, header: Sequence[str]) -> list[str]:
        """A distinct name for each column."""
        keys: dict[str, None] = {}
        for position, name in enumerate(map(cells.clean, header), 1):
            key = name if name and name not in keys else f"{name} column {position}".strip()
            if key != name:
                self.unnamed.add(key)
            keys[key + "'" * (key in keys)] = None
        return list(keys)


def text_lines(path: Path, encoding: str, keep_bom: bool = False) -> Iterator[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        file = opener(path, "rt", encoding=encoding)
    except LookupError:
        raise InvalidInputError(f"there is no encoding {shown(encoding)}") from None
    with file:
        line = file.readline(LINE_CHARACTERS + 1).removeprefix("" if keep_bom else BOM)
        while line:
            if len(line) > LINE_CHARACTERS:
                limits.at_most(len(line), LINE_CHARACTERS, "characters of a line")
            yield line
            line = file.readline(LINE_CHARACTERS + 1)
