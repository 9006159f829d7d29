"""What the kernels are given: a partition's arrays, the settings of a search, and room to work in."""

from typing import Annotated, NamedTuple

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.cells.products import OUTPUTS
from hashmesh_core.cells.signs import BLOCK, COMPONENTS_A_SUM
from hashmesh_core.scan.jit import reads, writes
from hashmesh_core.scan.numbers import COUNT

TILE = 16  # queries that share one pass over a matrix
STEP, SQUARE, SPREAD, REST, CENTRED = range(5)
SLOTS, OFFSETS, ROWS = range(3)


class Map(NamedTuple):
    """Leads from a vector to its cells. A *rest* is a squared length outside the components."""

    columns: Annotated[Array, reads("float64", 2)]  # the mean and the multipliers
    axes: Annotated[Array, reads("int8", 2)]
    axis_steps: Annotated[Array, reads("float32", 1)]
    means: Annotated[Array, reads("float32", 2)]  # of each cell, in all dimensions
    centres: Annotated[Array, reads("float32", 2)]  # the means, projected
    centre_lines: Annotated[Array, reads("int16", 2)]
    # Each centre's STEP and SQUARE, its rows' mean squared distance (SPREAD) and the REST in that, and
    # whether its tables are CENTRED on it.
    centre_terms: Annotated[Array, reads("float32", 2)]


class Slots(NamedTuple):
    """The rows, cell by cell. `layout._encode` explains the terms."""

    starts: Annotated[Array, reads("int32", 1)]  # each cell's first slot, then the end
    signs: Annotated[Array, reads("uint8", 1)]
    factors: Annotated[Array, reads("float32", 1)]
    biases: Annotated[Array, reads("float32", 1)]  # BARRED for padding, and rows that are not allowed
    offsets: Annotated[Array, reads("int8", 2)]
    terms: Annotated[Array, reads("float32", 2)]  # t₀, t₁, the bits of the row's int32 number, padding
    # What each cell adds to its distance (BARRED without allowed rows), and to the rank of those behind it.
    handicaps: Annotated[Array, reads("float32", 1)]
    shares: Annotated[Array, reads("float32", 1)]


class Plan(NamedTuple):
    """How far beyond the k-th best estimate each sieve looks."""

    cells: Annotated[float, numba.float64]
    signs: Annotated[float, numba.float64]  # in standard errors
    offsets: Annotated[float, numba.float64]


class Places(NamedTuple):
    """Where some queries lie, then room for finding that out."""

    points: Annotated[Array, writes("float32", 2)]
    distances: Annotated[Array, writes("float32", 2)]  # squared, to each centre
    nearest: Annotated[Array, writes("int32", 1)]  # cell, or -1 for a query that is too far away
    rests: Annotated[Array, writes("float32", 1)]  # from the nearest cell's mean
    moved: Annotated[Array, writes("float32", 2)]
    shorts: Annotated[Array, writes("int16", 2)]
    steps: Annotated[Array, writes("float32", 1)]
    sums: Annotated[Array, writes("int32", 1)]

    @classmethod
    def of(cls, map_: Map, n_queries: int) -> "Places":
        (n_cells, width), dimension, tile = map_.centres.shape, map_.means.shape[1], min(n_queries, TILE)
        return cls(
            np.empty((n_queries, width), np.float32),
            np.empty((n_queries, n_cells), np.float32),
            np.empty(n_queries, np.int32),
            np.empty(n_queries, np.float32),
            np.empty((tile, dimension), np.float32),
            np.empty((tile, (max(dimension, width) + 1) & -2), np.int16),
            np.empty(tile, np.float32),
            np.empty(OUTPUTS, np.int32),
        )


class Room(NamedTuple):
    """For sieving one query after another."""

    keys: Annotated[Array, writes("uint32", 1)]
    offset: Annotated[Array, writes("float32", 1)]
    levels: Annotated[Array, writes("int8", 1)]
    tables: Annotated[Array, writes("uint8", 1)]
    firsts: Annotated[Array, writes("int64", 1)]
    shorts: Annotated[Array, writes("int16", 1)]
    sums: Annotated[Array, writes("uint16", 1)]
    coarse: Annotated[Array, writes("float32", 1)]
    best: Annotated[Array, writes("float32", 1)]
    kept: Annotated[Array, writes("int64", 1)]
    fine: Annotated[Array, writes("float32", 1)]
    wide: Annotated[Array, writes("float64", 1)]
    bytes: Annotated[Array, writes("uint8", 1)]
    work: Annotated[Array, writes("int64", 1)]  # counts the SLOTS, OFFSETS and ROWS that were read

    @classmethod
    def of(cls, map_: Map, n_rows: int, largest_cell: int, k: int) -> "Room":
        """A query that keeps more rows than half of the capacity is left to brute force."""
        (n_cells, width), dimension = map_.centres.shape, map_.means.shape[1]
        capacity = 16 * (k + BLOCK) + n_rows // 32
        return cls(
            np.empty((n_cells + 31) & -32, np.uint32),
            np.empty(width, np.float32),
            np.empty(width, np.int8),
            np.empty(4 * width, np.uint8),
            np.empty(width // COMPONENTS_A_SUM, np.int64),
            np.empty(width, np.int16),
            np.empty(largest_cell, np.uint16),
            np.empty(largest_cell, np.float32),
            np.empty(k + COUNT, np.float32),
            np.empty(capacity, np.int64),
            np.empty(capacity, np.float32),
            np.empty(dimension),
            np.empty(dimension, np.uint8),
            np.zeros(3, np.int64),
        )
