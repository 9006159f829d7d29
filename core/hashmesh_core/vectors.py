"""A collection's schema, and the checks that vectors pass on their way in."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hashmesh_core import limits
from hashmesh_core.arrays import Array, spans
from hashmesh_core.errors import InvalidInputError, shown

METRICS = ("l2", "cosine", "hamming")
_CHECKED_AT_ONCE = 1 << 22


def check_metric(metric: str) -> str:
    if metric not in METRICS:
        raise InvalidInputError(f"unknown metric {shown(metric)}; choose from {', '.join(METRICS)}")
    return metric


def as_matrix(values: ArrayLike, what: str = "vectors") -> Array:
    """`values` as a numeric (rows, dimensions) array, without a copy. One vector is one row."""
    try:
        if hasattr(values, "filled") and np.ma.is_masked(values):  # or all would import `np.ma`
            values = np.ma.asarray(values, np.float64).filled(np.nan)
        matrix = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        if matrix.dtype == object:
            if hasattr(values, "isna"):  # pandas' NA is no number, but NaN gets its cell named
                matrix = np.where(values.isna(), np.nan, matrix)
            matrix = np.array(matrix.tolist(), np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidInputError(f"{what} must be rows of numbers, all of one length: {error}") from error
    if matrix.dtype.kind not in "biuf":
        raise InvalidInputError(f"{what} must be real numbers, not {matrix.dtype.name}")
    if matrix.ndim == 1:
        matrix = matrix.reshape(min(1, matrix.size), matrix.size)
    if matrix.ndim != 2 or (len(matrix) and not matrix.shape[1]):
        raise InvalidInputError(f"{what} must have the shape (rows, dimensions), not {matrix.shape}")
    limits.at_most(matrix.shape[1], limits.DIMENSIONS, f"dimensions of {what}")
    return matrix


def check_values(matrix: Array, metric: str | None, what: str = "vectors") -> None:
    """Refuse the first value that cannot be stored or compared under `metric`."""
    if _plainly_good(matrix, metric):
        return
    for span in spans(len(matrix), _CHECKED_AT_ONCE // max(1, matrix.shape[1])):
        rows = matrix[span]
        with np.errstate(over="ignore"):
            stored = narrowed(rows)
        if stored.dtype != np.uint8:
            _require(np.isfinite(stored), rows, span.start, what, "is not a finite 32-bit number")
            if metric == "hamming":
                whole = (rows >= 0) & (rows <= 255) & (stored == np.floor(stored))
                _require(whole, rows, span.start, what, "is not a byte of a packed code (0 to 255)")
        if metric == "cosine" and not (nonzero := stored.any(axis=1)).all():
            row = span.start + int(np.argmin(nonzero))
            raise InvalidInputError(f"{what}: row {row} is all zeros, so it has no cosine distance")


def _plainly_good(matrix: Array, metric: str | None) -> bool:
    """For one query, the full checks would take as long as the search."""
    if matrix.dtype.char == "B":
        return metric != "cosine"
    if len(matrix) != 1 or metric == "hamming" or matrix.dtype.char not in "fd":
        return False
    return 1e-70 < float(np.vdot(matrix, matrix)) < 1e76  # so it is finite, and not all zeros, as float32


def _require(good: Array, rows: Array, first_row: int, what: str, complaint: str) -> None:
    if not good.all():
        row, column = np.argwhere(~good)[0]
        raise InvalidInputError(
            f"{what}: {rows[row, column]} at row {first_row + row}, column {column} {complaint}"
        )


def narrowed(matrix: Array) -> Array:
    """The two types that are stored and sent: bytes stay bytes, and the rest is float32."""
    return np.ascontiguousarray(matrix, np.uint8 if matrix.dtype.char in "B?" else np.float32)


def fits_bytes(matrix: Array) -> bool:
    blocks = (matrix[span] for span in spans(len(matrix), 256))
    return matrix.dtype == np.uint8 or all((np.clip(np.floor(rows), 0, 255) == rows).all() for rows in blocks)


def as_scale(values: ArrayLike) -> tuple[float, ...]:
    scale = as_matrix(values, "a scale")
    if len(scale) > 1 or not ((scale >= 0) & (scale < 1e38)).all():
        raise InvalidInputError("a scale must be one finite number of at least 0 for each column")
    return tuple(scale.astype(np.float64).ravel().tolist())


@dataclass(frozen=True)
class Schema:
    """What every vector of a collection has in common. Frozen by the first write.

    `extractor` says what made the vectors from images. `scale` is empty, or has a multiplier for each
    column that every distance and every trainer applies; vectors are stored as they were written.
    `columns` is empty, which agrees with any, or has the name of each column.
    """

    dimension: int
    metric: str = "l2"
    extractor: str = ""
    scale: tuple[float, ...] = ()
    columns: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        check_metric(self.metric)
        limits.count_up_to(self.dimension, limits.DIMENSIONS, "dimensions")
        if self.metric == "hamming":
            limits.at_most(8 * self.dimension, limits.BITS, "bits of a packed code")
        limits.at_most(len(self.extractor), limits.NAME_BYTES, "characters of an extractor")
        object.__setattr__(self, "scale", as_scale(self.scale))
        if self.scale and self.metric != "l2":
            raise InvalidInputError(f"columns can be scaled under the metric l2 only, not {self.metric}")
        if len(self.scale) not in (0, self.dimension):
            raise InvalidInputError(f"the scale has {len(self.scale)} values for {self.dimension} dimensions")
        object.__setattr__(self, "columns", tuple(self.columns))
        if len(self.columns) not in (0, self.dimension):
            raise InvalidInputError(f"got {len(self.columns)} column names for {self.dimension} dimensions")
        limits.at_most(
            max(map(len, self.columns), default=0), limits.NAME_BYTES, "characters of a column's name"
        )

    def __str__(self) -> str:
        scale = self.scale and f"scale {zlib.crc32(self.multipliers.data):08x}"
        return ", ".join(
            filter(None, [f"{self.dimension} dimensions", self.metric, self.extractor, scale or ""])
        )

    @cached_property
    def _one_row(self) -> tuple[tuple[int, ...], ...]:
        return (1, self.dimension), (self.dimension,)

    @cached_property
    def multipliers(self) -> Array:
        return np.array(self.scale, np.float64)

    @cached_property
    def weights(self) -> Array:
        """Of each column in a squared distance; empty if all are 1."""
        return self.multipliers**2

    @classmethod
    def for_write(
        cls,
        existing: "Schema | None",
        dimension: int,
        metric: str | None,
        extractor: str = "",
        scale: Sequence[float] = (),
        columns: Sequence[str] = (),
    ) -> "Schema":
        """The schema that a write lands in. What the write does not name, it takes from the collection."""
        if existing is None:
            return cls(dimension, metric or "l2", extractor, as_scale(scale), tuple(columns))
        if metric and check_metric(metric) != existing.metric:
            raise InvalidInputError(
                f"the write has metric {metric}, but the collection has {existing.metric}"
            )
        existing.check_extractor(extractor)
        existing.check_columns(columns)
        if len(scale) and as_scale(scale) != existing.scale:
            raise InvalidInputError(
                "the write scales its columns, but the collection's first write fixed"
                f" {'another' if existing.scale else 'no'} scale"
            )
        return existing

    def check_extractor(self, extractor: str) -> None:
        if extractor and extractor != self.extractor:
            raise InvalidInputError(
                f"these vectors are from the extractor {extractor!r:.600}, but the collection's are from"
                f" {repr(self.extractor) if self.extractor else 'none'}"
            )

    def check_columns(self, columns: Sequence[str]) -> None:
        for place, (given, own) in enumerate(zip(columns, self.columns, strict=False)):
            if given != own:
                raise InvalidInputError(
                    f"column {place} is {shown(given)}, but the collection's is {shown(own)}"
                )

    def accept(self, values: ArrayLike, what: str = "vectors") -> Array:
        """`values`, checked against this schema, as contiguous uint8 or float32 rows."""
        if type(values) is np.ndarray and values.shape in self._one_row:
            row = values if values.ndim == 2 else values[None]
            if _plainly_good(row, self.metric):
                return narrowed(row)
        matrix = as_matrix(values, what)
        if not len(matrix):
            return np.empty((0, self.dimension), np.uint8)
        if matrix.shape[1] != self.dimension:
            raise InvalidInputError(
                f"{what} have {matrix.shape[1]} dimensions, but the collection has {self.dimension}"
            )
        check_values(matrix, self.metric, what)
        return np.ascontiguousarray(matrix, np.uint8) if self.metric == "hamming" else narrowed(matrix)

    def for_model(self, rows: Array) -> Array:
        """Rows as methods see them: float64, scaled, and of unit length under the cosine metric."""
        wide = rows.astype(np.float64)
        if self.metric == "cosine":
            wide /= np.linalg.norm(wide, axis=1, keepdims=True)
        elif self.scale:
            wide *= self.multipliers
        return wide
