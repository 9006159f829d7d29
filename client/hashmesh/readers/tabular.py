"""Turns a table's cells into rows, and names the first cell that is bad."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hashmesh.readers import cells, roles
from hashmesh.readers.sheet import Cells, Sheet
from hashmesh.readers.table import Columns, Reader, Rows, listing
from hashmesh_core import limits
from hashmesh_core.arrays import Array
from hashmesh_core.errors import InvalidInputError, shown
from hashmesh_core.labels import Labels, LabelSet
from hashmesh_store.items import LABEL_KEYS, Scalar, as_label_set

T = TypeVar("T")
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 100_000
_NO_LABEL = ("NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null")
_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt")
_YES, _NO = ("1", "true", "yes"), ("0", "-1", "false", "no", "")


class TabularReader(Reader):
    def __init__(self, path: Path, sheet: Sheet, columns: Columns) -> None:
        super().__init__(path)
        if columns.transpose:
            raise InvalidInputError("--transpose is for arrays, not for tables")
        self._sheet, self._separator, self._start = sheet, columns.label_separator, 0
        first = next(sheet.batches(), None)
        if first is None or not first.columns:
            raise InvalidInputError("it has no rows")
        self._batch = first
        size = max(10, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(first.columns)))
        sample = {name: values[:size] for name, values in first.columns.items()}
        self._roles = found = roles.choose(sample, sheet, columns)
        self._lengths = {
            name: roles.list_length(sample[name])[0] for name in found.vector if found.kinds[name] == "list"
        }
        self.dimension = sum(self._lengths.get(name, 1) for name in found.vector)
        limits.at_most(self.dimension, limits.DIMENSIONS, "dimensions of vectors")
        if not self._lengths and not sheet.unnamed.intersection(found.vector):
            self.names = tuple(found.vector)
        top = [] if sheet.typed else [sample[name][0] for name in found.vector]
        self._units = len(top) > 1 and "number" not in map(cells.kind, top) and top[0] not in _NO_LABEL
        self._taken = {found.id, *found.labels, *found.vector, *found.ignored}
        rest = [name for name in sample if name not in self._taken]
        self._mark = self._decimal_mark(sample, rest, columns.decimal)
        if self._mark != ",":
            sheet.numeric = set(found.vector) - set(self._lengths)
        self._text = {name for name in rest if found.kinds[name] == "text" and not _is_boolean(sample[name])}
        self._float_ids = found.id is not None and all(str(cell).endswith(".0") for cell in sample[found.id])
        # Beside other codes of two capitals, NA is Namibia or North America.
        seen = {str(cell).strip() for name in found.labels for cell in sample[name]} - {"", "NA"}
        codes = seen and all(len(label) == 2 and label.isupper() for label in seen)
        self._no_label = () if codes or sheet.typed else _NO_LABEL
        shown_rest = [name for name in rest if name not in sheet.unnamed or found.kinds[name] != "missing"]
        self.notes += [*sheet.notes, *self._description(shown_rest), *found.notes]

    def _description(self, metadata: list[str]) -> Iterator[str]:
        found = self._roles
        yield f"vector: {self.dimension} values from {listing(found.vector)}"
        yield f"ids: {listing([found.id])}" if found.id else "ids: none"
        yield f"labels: {listing(found.labels) or 'none'}"
        if metadata:
            yield f"metadata: {listing([_metadata_key(name) for name in metadata])}"
        if self._mark == ",":
            yield "numbers have decimal commas"

    def _decimal_mark(self, sample: roles.Sample, rest: list[str], given: str | None) -> str | None:
        if given not in (None, ".", ","):
            raise InvalidInputError(f"--decimal takes . or , and not {shown(given)}")
        if given or self._sheet.typed:
            return given
        numeric = [name for name in (*self._roles.vector, *rest) if self._roles.kinds[name] == "number"]
        # With semicolons, rows of whole numbers leave the mark to the first rows that have one.
        batches = () if self._sheet.usual_mark or not numeric else self._sheet.batches()
        later = ((batch, batch.columns) for batch in batches)
        for batch, part in chain([(self._batch, sample)], later):
            marks = cells.decimal_marks(chain.from_iterable(part[name] for name in numeric))
            if marks["."] or marks[","]:
                return "," if len(marks[","]) > len(marks["."]) else "."
            for cell in marks[""]:
                if "," in cell or not self._sheet.usual_mark:
                    name, self._batch = next(name for name in numeric if cell in part[name]), batch
                    raise InvalidInputError(
                        f"{self.row_name(part[name].index(cell))}, {_column(name)}: {shown(cell)} may have a"
                        " decimal mark or a thousands mark; pass --decimal . or --decimal ,"
                    )
            self._start += 0 if part is sample else batch.n_rows
        return None

    def identity(self) -> tuple[object, bool]:
        return ("table", self.dimension), True

    def row_name(self, row: int) -> str:
        line = f" (line {self._batch.lines[row]})" if self._batch.lines else ""
        return f"row {self._start + row + 1}{line}"

    def column_name(self, column: int) -> str:
        for name in self._roles.vector:
            if column < self._lengths.get(name, 1):
                break
            column -= self._lengths.get(name, 1)
        return _column(name) + (f", value {column + 1}" if name in self._lengths else "")

    def _chunks(self) -> Iterator[Rows]:
        self._start, n_rows, sums = 0, 0, np.zeros(self.dimension)
        for batch in self._sheet.batches():
            self._batch, self._start, n_rows = batch, n_rows, n_rows + batch.n_rows
            rows = Rows(self._vectors(), self._ids(), self._labels(), self._metadata())
            yield rows
            if not self._sheet.typed:
                sums += rows.vectors.sum(axis=0, dtype=np.float64)
        if self._sheet.typed or n_rows < 2:
            return
        # Some cells of such a row may be means.
        if np.isclose(sums, 2.0 * rows.vectors[-1], rtol=1e-3).mean() >= 0.5:
            last = [str(values[-1]).strip(" :").lower() for values in self._batch.columns.values()]
            if set(last).intersection(_TOTALS):
                raise InvalidInputError(f"{self.row_name(self._batch.n_rows - 1)} holds totals; delete it")

    def _cells(self, name: str) -> Cells:
        return self._batch.columns.get(name, [None] * self._batch.n_rows)

    def _each(self, name: str, convert: Callable[[Any], T], advice: str = "") -> list[T]:
        values, results = self._cells(name), []
        try:
            for cell in values.tolist() if isinstance(values, np.ndarray) else values:
                results.append(convert(cell))
        except InvalidInputError as error:
            raise InvalidInputError(
                f"{self.row_name(len(results))}, {_column(name)}: {error}{advice}"
            ) from None
        return results

    def _vectors(self) -> Array:
        """Always float32, so that a table has one digest whatever its format."""
        with np.errstate(over="ignore"):
            parts = [
                self._lists(name, self._lengths[name]).T
                if name in self._lengths
                else self._numbers(name)[None]
                for name in self._roles.vector
            ]
        return np.ascontiguousarray((parts[0] if len(parts) == 1 else np.concatenate(parts)).T)

    def _numbers(self, name: str) -> Array:
        values = self._cells(name)
        if isinstance(values, np.ndarray) and values.ndim == 1:
            return values.astype(np.float32)
        if self._mark != ",":
            with suppress(TypeError, ValueError, OverflowError):
                return np.fromiter(map(float, values), np.float32, len(values))
        advice = "; mend it, or keep the column out of the vector with --metadata-columns"
        if self._units:
            advice = "; if this row holds units, delete it"
        return np.array(self._each(name, lambda cell: cells.number(cell, self._mark), advice), np.float32)

    def _lists(self, name: str, length: int) -> Array:
        values = self._cells(name)
        if isinstance(values, np.ndarray) and values.shape[1:] == (length,):
            return np.asarray(values, np.float32)

        def vector(cell: Any) -> Array:
            listed = cells.listed(cell)
            try:
                row = np.fromiter(map(float, listed), np.float32, len(listed))
            except (TypeError, ValueError, OverflowError):
                row = np.array(
                    [cells.number("null" if one is None else one, None) for one in listed], np.float32
                )
            if len(row) != length:
                raise InvalidInputError(f"the vector has {len(row)} values, and not {length} like the others")
            return row

        return np.array(self._each(name, vector))

    def _ids(self) -> list[str] | None:
        if self._roles.id is None:
            return None
        values = self._cells(self._roles.id)
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iu":
            return list(map(str, values.tolist()))
        ids = self._each(self._roles.id, cells.item_id)
        return list(map(cells.without_zero_fraction, ids)) if self._float_ids else ids

    def _labels(self) -> Labels | None:
        names = self._roles.labels
        columns = [self._label_sets(name, ticks=len(names) > 1) for name in names]
        if len(columns) < 2:
            return Labels.of(columns[0]) if columns else None
        return Labels.of(tuple(sorted(set(chain(*sets)))) for sets in zip(*columns, strict=True))

    def _label_sets(self, name: str, ticks: bool) -> list[LabelSet]:
        """With `ticks`, a 1 stands for the column's name."""
        known: dict[str, LabelSet] = {}

        def label_set(cell: Any) -> LabelSet:
            if (key := repr(cell)) not in known:
                found = as_label_set(
                    [one for one in cells.labels(cell, self._separator) if one not in self._no_label]
                )
                word = " ".join(found).lower()
                known[key] = found if not ticks else (name,) if word in _YES else () if word in _NO else found
            return known[key]

        return self._each(name, label_set)

    def _metadata(self) -> list[dict[str, Scalar]] | None:
        rows: list[dict[str, Scalar]] = [{} for _ in range(self._batch.n_rows)]
        for name in self._batch.columns:
            if name not in self._taken:
                key, numeric = _metadata_key(name), not self._sheet.typed and name not in self._text
                values = self._each(name, lambda cell: cells.metadata_value(cell, numeric, self._mark))  # noqa: B023
                for row, value in zip(rows, values, strict=True):
                    if value is not None:
                        row[key] = value
        return rows if any(rows) else None


def _is_boolean(values: Cells) -> bool:
    return all(str(cell).strip().lower() in ("true", "false", *cells.MISSING) for cell in values)


def _column(name: str) -> str:
    return name if name.removeprefix("column ").isdecimal() and " " in name else f"column {shown(name)}"


def _metadata_key(name: str) -> str:
    """Filters keep `label` for the labels."""
    return f"{name}_column" if name in LABEL_KEYS else name
