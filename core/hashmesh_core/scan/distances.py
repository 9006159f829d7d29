"""The exact squared distance between a stored row and a query, as parts of kernels.

Distances come from differences in float64: |a|² + |b|² - 2ab loses close neighbours far from the origin.
"""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.scan import numbers
from hashmesh_core.scan.floats import load_floats, minus, sum_floats, times_plus
from hashmesh_core.scan.jit import estimating, inlined, kernel, reads, summing
from hashmesh_core.scan.lanes import Lanes, splat

STORED = (reads("uint8", 2), reads("float32", 2))


@summing
def _squared_length(row: Array) -> float:
    total = 0.0
    for column in range(len(row)):
        total += np.float64(row[column]) ** 2
    return total


@inlined
def stretch_of(row: Array, cosine: bool) -> float:
    return 1 / np.sqrt(_squared_length(row)) if cosine else 1.0


@inlined
def widen(query: Array, cosine: bool, wide: Array) -> None:
    """A query by the arithmetic that rows get, so that a stored row scores exactly 0 against itself."""
    stretch = stretch_of(query, cosine)
    for column in range(len(query)):
        wide[column] = np.float64(query[column]) * stretch


@kernel((reads("float32", 2), numba.boolean))
def widened(queries: Array, cosine: bool) -> Array:
    wide = np.empty(queries.shape, np.float64)
    for query in range(len(queries)):
        widen(queries[query], cosine, wide[query])
    return wide


@inlined
def as_bytes(vectors: Array, cosine: bool, weights: Array, query: Array, room: Array) -> int:
    """Put the query in `room` as bytes, if integers give its distances. Returns their number, or 0."""
    if vectors.itemsize > 1 or cosine or len(weights) > 1:
        return 0
    lost = 0
    for column in range(len(query)):
        room[column] = np.int32(min(max(query[column], 0.0), 255.0))
        lost += room[column] != query[column]
    return 0 if lost else len(query)


@inlined
def in_integers(row: Array, query: Array) -> float:
    sums, whole = splat(0), len(query) & -numbers.COUNT
    for column in range(0, whole, numbers.COUNT):
        sums = sums + numbers.squared_gaps(row, query, column)
    total = numbers.total(sums)
    for column in range(whole, len(query)):
        total += (np.int64(row[column]) - np.int64(query[column])) ** 2
    return float(total)


@estimating
def _plain(row: Array, query: Array) -> float:
    total = 0.0
    for column in range(len(row)):
        apart = np.float64(row[column]) - query[column]
        total += apart * apart
    return total


@summing
def _stretched(row: Array, stretch: float, query: Array, weights: Array) -> float:
    total = 0.0
    if len(weights) > 1:
        for column in range(len(row)):
            total += weights[column] * (np.float64(row[column]) * stretch - query[column]) ** 2
    else:
        for column in range(len(row)):
            total += (np.float64(row[column]) * stretch - query[column]) ** 2
    return total


@inlined
def squared_distance(row: Array, cosine: bool, weights: Array, query: Array, query_bytes: Array) -> float:
    """`weights` are none, one for all columns, or one for each."""
    if row.itemsize == 1 and len(query_bytes):
        total = in_integers(row, query_bytes)
    elif cosine or len(weights) > 1:
        total = _stretched(row, stretch_of(row, cosine), query, weights)
    else:
        total = _plain(row, query)
    return total * weights[0] if len(weights) == 1 else total


@inlined
def in_metric(squared: float, cosine: bool) -> float:
    """Between unit vectors, 1 - cosine is half of the squared distance."""
    return squared / 2 if cosine else np.sqrt(squared)


@inlined
def _add_columns(
    row: Array, cosine: bool, query: Array, start: int, count: int, sums: tuple[Lanes, Lanes]
) -> tuple[Lanes, Lanes]:
    values, asked = load_floats(row, start, count), load_floats(query, start, count)
    apart = values if cosine else minus(values, asked)
    return times_plus(apart, apart, sums[0]), times_plus(values, asked, sums[1])


@inlined
def rough_floor(row: Array, cosine: bool, query: Array) -> float:
    """A lower bound of `squared_distance` without weights, from float32 and its worst rounding."""
    sums, whole, error = (splat(0), splat(0)), len(row) & -numbers.COUNT, (len(row) + 16) * 2.0**-22
    for column in range(0, whole, numbers.COUNT):
        sums = _add_columns(row, cosine, query, column, numbers.COUNT, sums)
    if whole < len(row):
        sums = _add_columns(row, cosine, query, whole, len(row) - whole, sums)
    square = sum_floats(sums[0])
    if cosine:
        return 2 - 2 * (sum_floats(sums[1]) / np.sqrt(square) + error) if 1e-25 < square < 1e38 else 0.0
    return float(square) * (1 - error) - 1e-37 if square < 1e38 else 0.0


@inlined
def centre(row: Array, cosine: bool, mean: Array, multipliers: Array, point: Array) -> None:
    stretch = stretch_of(row, cosine)
    for column in range(len(row)):
        point[column] = (np.float64(row[column]) * stretch - mean[column]) * multipliers[column]


@estimating
def squared_length(point: Array) -> np.float32:
    total = np.float32(0)
    for column in range(len(point)):
        total += point[column] * point[column]
    return total


@kernel(
    *[
        (stored, reads("int64", 1), numba.boolean, reads("float64", 1), reads("float64", 1), numba.int64)
        for stored in STORED
    ]
)
def centred(vectors: Array, rows: Array, cosine: bool, mean: Array, multipliers: Array, spare: int) -> Array:
    """`rows` in float32, moved and scaled. `spare` further columns each hold a row's squared length."""
    width = vectors.shape[1]
    points = np.empty((len(rows), width + spare), np.float32)
    for at in range(len(rows)):
        centre(vectors[rows[at]], cosine, mean, multipliers, points[at])
        if spare:
            points[at, width:] = squared_length(points[at, :width])
    return points
