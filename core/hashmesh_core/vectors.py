"""A collection's schema, and the checks that vectors pass on their way in."""

from dataclasses import dataclass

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
        matrix = np.asarray(values)
        if matrix.dtype == object:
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


def _require(good: Array, rows: Array, first_row: int, what: str, complaint: str) -> None:
    if not good.all():
        row, column = np.argwhere(~good)[0]
        raise InvalidInputError(
            f"{what}: {rows[row, column]} at row {first_row + row}, column {column} {complaint}"
        )


def narrowed(matrix: Array) -> Array:
    """The two types that are stored and sent: bytes stay bytes, and the rest is float32."""
    return np.ascontiguousarray(matrix, np.uint8 if matrix.dtype in (np.uint8, np.bool_) else np.float32)


def fits_bytes(matrix: Array) -> bool:
    return matrix.dtype == np.uint8 or bool((np.clip(np.floor(matrix), 0, 255) == matrix).all())


@dataclass(frozen=True)
class Schema:
    """What every vector of a collection has in common. Frozen by the first write."""

    dimension: int
    metric: str = "l2"

    def __post_init__(self) -> None:
        check_metric(self.metric)
        limits.count_up_to(self.dimension, limits.DIMENSIONS, "dimensions")
        if self.metric == "hamming":
            limits.at_most(8 * self.dimension, limits.BITS, "bits of a packed code")

    def __str__(self) -> str:
        return f"{self.dimension} dimensions, {self.metric}"

    @classmethod
    def for_write(cls, existing: "Schema | None", dimension: int, metric: str | None) -> "Schema":
        """The schema that a write lands in. A write that names no metric takes the collection's."""
        if existing is None:
            return cls(dimension, metric or "l2")
        if metric and check_metric(metric) != existing.metric:
            raise InvalidInputError(
                f"the write has metric {metric}, but the collection has {existing.metric}"
            )
        return existing

    def accept(self, values: ArrayLike, what: str = "vectors") -> Array:
        """`values`, checked against this schema, as contiguous uint8 or float32 rows."""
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
        """Rows as methods see them: float64, and of unit length under the cosine metric."""
        wide = rows.astype(np.float64)
        if self.metric == "cosine":
            wide /= np.linalg.norm(wide, axis=1, keepdims=True)
        return wide
