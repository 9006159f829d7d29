"""Projects queries, and finds their distances to the cells."""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.cells.products import multiply
from hashmesh_core.cells.records import SQUARE, STEP, TILE, Map, Places
from hashmesh_core.cells.selection import FAR, least
from hashmesh_core.scan.distances import centre, squared_length
from hashmesh_core.scan.jit import bare, estimating, inlined, reads, record

_FARTHEST = 1e8  # squared, in units of the rows' spread; beyond it float32 cannot rank them
_ROUGH = np.float32(2e-3)  # of a point's squared length: int16 says little about distances below it


@estimating
def squared_gap(point: Array, other: Array) -> np.float32:
    total = np.float32(0)
    for at in range(len(point)):
        total += (point[at] - other[at]) * (point[at] - other[at])
    return total


@inlined
def _nearest_cell(map_: Map, handicaps: Array, point: Array, distances: Array) -> int:
    """`distances` start as the products with the centres."""
    length, squares = squared_length(point), map_.centre_terms[SQUARE]
    for cell in range(len(distances)):
        distance = max(length + squares[cell] - np.float32(2) * distances[cell], np.float32(0))
        distances[cell] = distance if handicaps[cell] < FAR else FAR
    first, nearest = least(distances), np.int32(0)
    if first < _ROUGH * length:
        for cell in range(len(distances)):
            if distances[cell] < 4 * _ROUGH * length:
                distances[cell] = squared_gap(point, map_.centres[cell])
        first = least(distances)
    for cell in range(len(distances)):
        nearest = max(nearest, np.int32(cell) if distances[cell] == first else np.int32(0))
    return int(nearest)


def _locate(map_: Map, handicaps: Array, cosine: bool, queries: Array, places: Places) -> None:
    moved, points, distances = places.moved, places.points, places.distances
    room = places.shorts, places.shorts.view(np.int32), places.steps, places.sums
    for first in range(0, len(queries), TILE):
        last = min(len(queries), first + TILE)
        for query in range(first, last):
            centre(queries[query], cosine, map_.columns[0], map_.columns[1], moved[query - first])
        multiply(map_.axes, map_.axis_steps, moved[: last - first], room, points[first:last])
        multiply(map_.centre_lines, map_.centre_terms[STEP], points[first:last], room, distances[first:last])
        for query in range(first, last):
            cell, own = _nearest_cell(map_, handicaps, points[query], distances[query]), moved[query - first]
            rest = squared_gap(own, map_.means[cell]) - distances[query, cell]
            places.nearest[query] = cell if squared_length(own) < _FARTHEST else -1
            places.rests[query] = max(rest, 0)


(locate,) = bare((record(Map), reads("float32", 1), numba.boolean, reads("float32", 2), record(Places)))(
    _locate
)
