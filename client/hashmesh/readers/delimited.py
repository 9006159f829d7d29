"""CSV and its kin: finds the separator, the header and the first row of data."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise, starmap
from pathlib import Path
from typing import Any

import numpy as np

from hashmesh.readers import cells
from hashmesh.readers.commas import is_one_column
from hashmesh.readers.roles import KNOWN_NAMES, LABEL_NAMES
from hashmesh.readers.sheet import BATCH_CHARACTERS, BATCH_ROWS, LINE_CHARACTERS, Batch, Sheet, text_lines
from hashmesh.readers.table import Columns
from hashmesh_core.errors import InvalidInputError, shown

_SEPARATORS = (",", ";", "\t", "|", " ")
_FIRST_ROWS = 100
_JUDGED_COLUMNS = 64  # cells of a row that vote on the separator
_SODIUM = "Na"  # a name, unlike NA
_PREAMBLE = re.compile(r"sep=|#|.*: ")  # as wide as the header of a lone column
Row = list[str]


class Delimited(Sheet):
    typed = False

    def __init__(self, path: Path, columns: Columns) -> None:
        super().__init__()
        csv.field_size_limit(max(csv.field_size_limit(), LINE_CHARACTERS))
        self._path, self._encoding, given = path, columns.encoding, columns.header_row
        self._keep_bom = columns.keep_bom
        if given is not None and given < 0:
            raise InvalidInputError(f"--header-row takes a line from 1, or 0 for none, not {given}")
        lines = _block(rest := self._lines(given or 1), _FIRST_ROWS, least=8)
        if lines and lines[0].count("\0") > len(lines[0]) // 4:
            raise UnicodeError
        self._separator = max(_SEPARATORS, key=lambda separator: _numbers_found(lines, separator))
        if self._separator == "," and is_one_column(lines, columns):
            self._separator = ";"
        self.usual_mark = None if self._separator == ";" else "."
        first, _ = self._rows(chain(lines, rest), given or 1, len(lines))
        if not first:
            raise InvalidInputError("it has no rows")
        header_line = _find_header(first) if given is None else given and min(first)
        self._start = header_line + 1 if header_line or given == 0 else _first_data_line(first)
        body = [row for line, row in first.items() if line >= self._start]
        if not body:
            raise InvalidInputError("it has no rows below its header")
        self.has_header = bool(header_line)
        self._names = self._keys(self._header(first.get(header_line), body))
        if (top := header_line or self._start) > min(first):
            self.notes.append(f"skipped what stands above line {top}, from {shown(first[min(first)][0])} on")
        if not header_line:
            self.notes.append(f"no header: line {self._start} is the first row (see --header-row)")
        elif given is None and any(cells.kind(cell) == "number" for cell in first[header_line]):
            self.notes.append(f"took line {header_line} for the header; if it is a row, pass --header-row 0")

    def _header(self, header: Row | None, body: list[Row]) -> Row:
        length = _usual_length(body)
        width = max(len(_trimmed(row)) for row in body if len(row) == length)
        if header is None:
            return [""] * width
        if header[0].startswith("# ") or (header[0] == "#" and len(header) > length):  # from NumPy's savetxt
            header = header[1:] if header[0] == "#" else [header[0][2:], *header[1:]]
        row_names = len({row[0] for row in body}) == len(body)
        if self._separator == ",":  # or else a decimal comma has cut each row in one more place
            row_names &= all(row[0].isdecimal() for row in body) and "id" not in map(str.lower, header)
        if len(header) == width - 1 and row_names:  # R's write.table gives row names no header
            return ["", *header]
        if len(header) >= width:
            return header[: max(width, len(_trimmed(header)))]
        misfit = f"the header has {len(header)} name(s), but the rows have {width} cells"
        if len(header) == width - 1 and header[-1].strip().lower() in LABEL_NAMES and _all_whole(body):
            self.notes.append(f"{misfit}; used only its last name, for the last column")
            self.has_header = False
            return [""] * (width - 1) + header[-1:]
        raise InvalidInputError(
            f"{misfit}; text or a number with {shown(self._separator)} in it needs quotes"
        )

    def _lines(self, start: int) -> Iterator[str]:
        return islice(text_lines(self._path, self._encoding, self._keep_bom), start - 1, None)

    def _rows(self, lines: Iterable[str], start: int, least: int) -> tuple[dict[int, Row], int]:
        """The rows of `least` lines or a few more, by the line on which each starts; and the next line."""
        reader, rows, line = _split(lines, self._separator, strict=True), {}, start
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    rows[line] = row
                if (line := start + reader.line_num) >= start + least:
                    break
        except csv.Error as error:
            raise InvalidInputError(f"the quotes of the row on line {line} do not match: {error}") from None
        return rows, line

    def batches(self) -> Iterator[Batch]:
        lines, start = self._lines(self._start), self._start
        while block := _block(lines, BATCH_ROWS):
            if batch := self._plain_batch(block, start):
                start += len(block)
                yield batch
                continue
            rows, start = self._rows(chain(block, lines), start, len(block))
            if rows:
                columns = zip(*starmap(self._fitted, rows.items()), strict=True)
                yield Batch(dict(zip(self._names, columns, strict=True)), len(rows), list(rows))

    def _plain_batch(self, block: list[str], start: int) -> Batch | None:
        """NumPy parses numbers several times as fast, if each line is one row and no cell is unusual."""
        if not self.numeric or any(line.count('"') % 2 or ' "' in line or line.isspace() for line in block):
            return None
        fields = np.dtype([("", np.float32 if name in self.numeric else object) for name in self._names])
        try:
            with np.errstate(over="ignore"):
                rows = np.loadtxt(block, fields, None, self._separator, quotechar='"', ndmin=1)
        except ValueError:
            return None
        columns = {name: rows[field] for name, field in zip(self._names, fields.names or (), strict=True)}
        return Batch(columns, len(rows), range(start, start + len(rows))) if len(rows) == len(block) else None

    def _fitted(self, line: int, row: Row) -> Row:
        width = len(self._names)
        if not len(_trimmed(row)) <= width <= len(row):
            raise InvalidInputError(
                f"line {line} ({shown(row[0])}...) has {len(row)} cell(s) and not {width}"
            )
        return row[:width]


def _block(lines: Iterator[str], most: int, least: int = 1) -> list[str]:
    block, size = [], 0
    for line in islice(lines, most):
        block.append(line)
        size += len(line)
        if size > BATCH_CHARACTERS and len(block) >= least:
            break
    return block


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _trimmed(row: Row) -> Row:
    length = len(row)
    while length and not row[length - 1].strip():
        length -= 1
    return row[:length]


def _usual_length(rows: Sequence[Row]) -> int:
    """Of the later rows, since a title may have any."""
    return Counter(map(len, reversed(rows[len(rows) // 4 :]))).most_common(1)[0][0]


def _numbers_found(lines: list[str], separator: str) -> float:
    """The right separator leaves the most text in cells that are numbers or vectors."""
    rows = []
    with suppress(csv.Error):
        rows = [row for row in _split(lines, separator) if any(row)]
    found = 0.0
    length = _usual_length(rows) if rows else 0
    for row in rows:
        if len(row) == length:
            judged = row[:: 1 + length // _JUDGED_COLUMNS]
            for cell in judged:
                kind = cells.kind(cell)
                numeric = kind == "list" or (length > 1 and (kind == "number" or cells.is_bare_list(cell)))
                found += numeric * len(cell.strip()) * length / len(judged)
    return found


def _all_whole(rows: list[Row]) -> bool:
    return all(cell.strip().isdecimal() for row in rows for cell in row[:-1])


def _filled(row: Row) -> Row:
    return [cell for cell in row if cell.strip()]


def _first_data_line(rows: dict[int, Row]) -> int:
    """The first row with numbers where the later rows have them. Past the end if there is none."""
    length = _usual_length(list(rows.values()))
    later = [row for row in rows.values() if len(row) == length][-10:]
    later = later[len(later) // 2 :]

    def is_numeric(cell: str) -> bool:
        return cells.kind(cell) in ("number", "list") or cells.is_bare_list(cell)

    numeric = [at for at in range(length) if 2 * sum(is_numeric(row[at]) for row in later) >= len(later)]
    width = max(len(_filled(row)) for row in later)
    gap = 0  # the first line of the latest run of rows whose numbers are all missing
    for line, row in rows.items():
        votes = [is_numeric(row[at]) for at in numeric if at < len(row) and cells.kind(row[at]) != "missing"]
        is_title = 2 * len(_filled(row)) <= width and not all(map(is_numeric, _filled(row)))
        if any(votes) and 2 * sum(votes) >= len(votes) and not is_title:
            return gap or line
        marks = [row[at].strip() for at in numeric] if len(row) == length else []
        is_rule = {cell.strip() for cell in _filled(row)} == {"-"}
        is_gap = not votes and any(marks) and _SODIUM not in marks and not is_rule
        gap = (gap or line) if is_gap else 0
    return max(rows) + 1


def _find_header(rows: dict[int, Row]) -> int:
    """Its line, or 0."""
    start = _first_data_line(rows)

    def merit(line: int) -> tuple[bool, int, bool, bool]:
        names = {cell.strip().lower() for cell in rows[line]} - cells.MISSING
        names |= {_SODIUM}.intersection(rows[line])
        known = len(names) > 1 and bool(names & KNOWN_NAMES)
        return known, len(names), line + 1 in rows, not _PREAMBLE.match(rows[line][0])

    if above := [line for line in rows if line < start]:
        best = max(above, key=merit)
        if start not in rows or merit(best)[0] or 2 * merit(best)[1] > len(_filled(rows[start])):
            return best
    below = [row for line, row in rows.items() if line > start]
    return start if merit(start)[0] or (below and _numbers_are_names(start, rows[start], below)) else 0


def _numbers_are_names(line: int, row: Row, below: list[Row]) -> bool:
    """pandas numbers its columns from 0. Years and wavelengths also name columns, but may be data."""
    places = [at for at, cell in enumerate(row) if cell.strip().isdecimal() and len(cell) < 20]
    numbers = [int(row[at]) for at in places]
    if len(numbers) < 2 or not all(a < b for a, b in pairwise(numbers)):
        return False
    others = [[other[at].strip() for at in places] for other in below if len(other) > places[-1]]
    fractions = [
        any(not cell.lstrip("-").isdecimal() for cell in column) for column in zip(*others, strict=True)
    ]
    rising = any(all((len(a), a) < (len(b), b) for a, b in pairwise(other)) for other in others)
    unlike = all(fractions) or (not rising and len(numbers) >= 4)
    if numbers == list(range(len(numbers))):
        return unlike or not row[0].strip()
    all_whole = len(numbers) == sum(cells.kind(cell) == "number" for cell in row)
    if unlike and all_whole and numbers[0] >= 100 and len(others) >= 3:
        raise InvalidInputError(
            f"the rising numbers on line {line} may be names of columns or a row of data;"
            f" pass --header-row {line} for names, or --header-row 0"
        )
    return False
