"""The three sieves, from located queries to their hits."""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.cells.candidates import Bounds, coarse_limit, fine_limit, second_sieve, take, thin_out
from hashmesh_core.cells.locating import squared_gap
from hashmesh_core.cells.products import to_shorts
from hashmesh_core.cells.records import (
    CENTRED,
    REST,
    ROWS,
    SLOTS,
    SPREAD,
    Map,
    Places,
    Plan,
    Room,
    Slots,
)
from hashmesh_core.cells.selection import FAR, bits, next_key, value_of
from hashmesh_core.cells.signs import BLOCK, estimate, sum_block, write_tables
from hashmesh_core.scan.distances import STORED, squared_length
from hashmesh_core.scan.heaps import to_metric
from hashmesh_core.scan.jit import bare, estimating, inlined, reads, record, writes
from hashmesh_core.scan.lanes import prefetch
from hashmesh_core.scan.scoring import rank_shortlist

MOST_CELLS = 2048
REST_SHARE, MOST_REST = 0.7, 2.0  # what counts of a row's rest, and up to how many times its cell's mean
# Standard errors of a slot's signs times the query: per distance from the centre, and from the origin.
_SIGN_ERROR, _TABLE_ERROR = 0.6, 0.038
_WARINESS, _STRANGEST = 0.6, 2.0  # margins grow by this power of a query's strangeness, up to this
_NO_KEY = int(FAR.view(np.int32))


@inlined
def _order_cells(distances: Array, handicaps: Array, near: np.float32, keys: Array) -> np.float32:
    """Give each cell a key: how far it is behind the first, with its number in the last bits.

    A cell up to `near` away may be the query's own, and so is not behind. Returns the first's distance.
    """
    low = bits(FAR)
    for cell in range(len(distances)):
        low = min(low, bits(distances[cell] + handicaps[cell]))
    first = value_of(low)  # type: ignore[arg-type]
    for cell in range(len(distances)):
        behind = np.float32(0) if distances[cell] <= near else distances[cell] + handicaps[cell] - first
        keys[cell] = np.int32(bits(behind) & np.int32(-MOST_CELLS)) | np.int32(cell)
    for cell in range(len(distances), len(keys)):
        keys[cell] = _NO_KEY
    return first


@inlined
def _within_reach(behind: float, rank: float, first: np.float32, worst: float, effort: float) -> bool:
    """Whether behind √(rank first / worst) < effort worst, where `worst` is the k-th best estimate.

    Of the forms tried, this one's effort differs least between stored rows and queries unlike them.
    """
    return behind * behind * rank * max(float(first), worst / 4) < effort * effort * worst * worst * worst


@estimating
def _subtract(point: Array, centre: Array, share: np.float32, out: Array) -> None:
    for at in range(len(out)):
        out[at] = point[at] - share * centre[at]


@inlined
def _scan(
    slots: Slots, cell: int, following: int, gain: np.float32, shift: np.float32, base: np.float32, room: Room
) -> None:
    """Put the first sieve's estimates for a cell in `room.coarse`."""
    start, stop, size = slots.starts[cell], slots.starts[cell + 1], len(room.levels) // 8
    for slot in range(start, stop, BLOCK):
        ahead = slot + BLOCK if slot + BLOCK < stop else slots.starts[following]
        for line in range(0, BLOCK, 16):
            prefetch(slots.factors, slot + line)
            prefetch(slots.biases, slot + line)
        sum_block(slots.signs, slot * size, ahead * size, room.tables, room.firsts, room.sums, slot - start)
    coarse = room.coarse[: stop - start]
    room.work[SLOTS] += len(coarse)
    estimate(room.sums, slots.factors[start:stop], slots.biases[start:stop], gain, shift, base, coarse)


@inlined
def _fitted(
    map_: Map, plan: Plan, places: Places, query: int, step: np.float32
) -> tuple[Plan, Bounds, np.float32]:
    """A query's own plan and bounds, and the squared distance up to which a cell may be its nearest."""
    cell, rest = places.nearest[query], places.rests[query]
    distance, usual_rest = places.distances[query, cell], map_.centre_terms[REST, cell]
    strangeness = (distance + rest) / (map_.centre_terms[SPREAD, cell] + 1e-12)
    more = min(strangeness, _STRANGEST) ** _WARINESS if strangeness > 1 else 1.0
    plan = Plan(more * plan.cells, more * plan.signs, more * plan.offsets)
    blur = step * np.sqrt(places.points.shape[1])  # at most so far has rounding moved the point
    near = (1.005 * np.sqrt(distance) + 2 * blur) ** 2
    rounding = 2e-4 * near + 3 * step * np.sqrt(near) + blur * blur
    bounds = Bounds(
        np.float32(1.05 * REST_SHARE * min(rest, MOST_REST * usual_rest) + rounding),
        np.float32(1 + 0.02 * plan.offsets),
        np.float32(plan.offsets * np.sqrt(rest * usual_rest)),
    )
    return plan, bounds, np.float32(near)


@inlined
def _shortlist(map_: Map, slots: Slots, plan: Plan, k: int, places: Places, query: int, room: Room) -> int:
    """Put the rows that pass two sieves in `room.kept`, and return how many; none if they are too many."""
    point, distances = places.points[query], places.distances[query]
    step, table_error = to_shorts(point, room.shorts), _TABLE_ERROR * np.sqrt(squared_length(point))
    plan, bounds, near = _fitted(map_, plan, places, query, step)
    first = _order_cells(distances, slots.handicaps, near, room.keys)
    for at in range(len(room.best)):
        room.best[at] = FAR if at else -np.inf

    gain = shift = lead = np.float32(0)
    key, rank, done, count, shared = next_key(room.keys, 0), 1.0, 0, 0, False
    while key < _NO_KEY:
        cell, behind, worst = (
            key % MOST_CELLS,
            value_of(key & -MOST_CELLS),
            coarse_limit(bounds, room.best[k]),
        )
        if rank - 1 < 0.7 * slots.shares[cell]:  # a filter has left little of the cells so far
            lead = behind
        if not _within_reach(np.float64(behind - lead), rank, first + lead, np.float64(worst), plan.cells):
            break
        key, centred = next_key(room.keys, key + 1), map_.centre_terms[CENTRED, cell]
        base = squared_gap(point, map_.centres[cell]) if centred or not behind else distances[cell]
        if centred or not shared:  # most cells share the tables of the point itself
            _subtract(point, map_.centres[cell], centred, room.offset)
            gain, shift = write_tables(room.offset, room.levels, room.tables, room.firsts)
            shared = not centred
        doubt = 0.0 if centred else table_error
        margin = plan.signs * np.sqrt(_SIGN_ERROR**2 * base + doubt**2)
        if not behind:  # a stored copy's signs are right, and only the tables' rounding could lose it
            margin = max(margin, 4.5 * doubt)
        _scan(
            slots,
            cell,
            key % MOST_CELLS if key < _NO_KEY else cell,
            gain,
            np.float32(shift + margin),
            base,
            room,
        )
        done, count = take(slots, cell, base, step, bounds, k, rank < 3, room, done, count)
        if count < 0:
            return 0
        rank += slots.shares[cell]
    count = second_sieve(slots, step, fine_limit(bounds, room.best[k]), k, room, done, count)
    count = thin_out(fine_limit(bounds, room.best[k]), room, count)
    for at in range(count):
        room.kept[at] = bits(slots.terms[room.kept[at], 2])
    room.work[ROWS] += count
    return count


def _search(
    vectors: Array,
    cosine: bool,
    weights: Array,
    map_: Map,
    slots: Slots,
    plan: Plan,
    queries: Array,
    order: Array,
    places: Places,
    room: Room,
    best: Array,
    scores: Array,
) -> int:
    """Each query's hits by the metric. Returns how many have too few; their scores end in infinity."""
    k, n_short = best.shape[1], 0
    for turn in range(len(queries)):
        query = order[turn]
        count = _shortlist(map_, slots, plan, k, places, query, room) if places.nearest[query] >= 0 else 0
        own, columns, rows = scores[query], (room.wide, room.bytes), room.kept[:count]
        rank_shortlist(vectors, cosine, weights, queries[query], columns, rows, weights[:0], best[query], own)
        to_metric(own, cosine)
        n_short += count < k
    return n_short


_GIVEN = (
    *(numba.boolean, reads("float64", 1), record(Map), record(Slots), record(Plan), reads("float32", 2)),
    *(reads("int64", 1), record(Places), record(Room), writes("int64", 2), writes("float64", 2)),
)
search_bytes, search_floats = bare(*[(stored, *_GIVEN) for stored in STORED])(_search)
