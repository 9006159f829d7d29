"""The three sieves, from located queries to their hits."""

import numba
import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.cells.locating import squared_gap
from hashmesh_core.cells.products import dot, to_shorts
from hashmesh_core.cells.records import (
    CENTRED,
    OFFSETS,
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
from hashmesh_core.cells.selection import FAR, bits, bound_for, insert, next_key, value_of
from hashmesh_core.cells.signs import BLOCK, estimate, sum_block, write_tables
from hashmesh_core.scan.distances import STORED, squared_length
from hashmesh_core.scan.jit import bare, estimating, inlined, reads, record, writes
from hashmesh_core.scan.lanes import lowest_bit, prefetch
from hashmesh_core.scan.numbers import below
from hashmesh_core.scan.scoring import rank_shortlist

MOST_CELLS = 2048
REST_SHARE, MOST_REST = 0.7, 2.0  # what counts of a row's rest, and up to how many times its cell's mean
# Standard errors of a slot's signs times the query: per distance from the centre, and from the origin.
_SIGN_ERROR, _TABLE_ERROR = 0.6, 0.038
_WARINESS, _STRANGEST = 0.6, 2.0  # margins grow by this power of a query's strangeness, up to this
_BATCH = 12  # rows that wait for the second sieve, so that their bytes have time to arrive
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
    estimate(room.sums, slots.factors[start:stop], slots.biases[start:stop], gain, shift, base, coarse)


@inlined
def _enlist(slots: Slots, first_slot: int, passed: int, base: np.float32, room: Room, count: int) -> int:
    """Put the slots of a block whose bits are set behind the `count` that are kept."""
    width = slots.offsets.shape[1]
    while passed:
        slot = first_slot + lowest_bit(passed)
        room.kept[np.uint64(count)], room.fine[np.uint64(count)] = slot, base
        prefetch(slots.terms, 4 * slot)
        for column in range(0, width, 64):
            prefetch(slots.offsets, slot * width + column)
        count, passed = count + 1, passed & (passed - 1)
    return count


@inlined
def _second_sieve(
    slots: Slots, step: np.float32, limit: np.float32, k: int, room: Room, done: int, count: int
) -> int:
    """Estimate the slots from `done` to `count`, keep those up to `limit`, and return how many are kept."""
    kept = np.uint64(done)
    for at in range(np.uint64(done), np.uint64(count)):
        slot = room.kept[at]
        terms = slots.terms[np.uint64(slot)]
        fine = room.fine[at] + terms[1] + terms[0] * step * dot(slots.offsets, slot, room.shorts)
        room.kept[kept], room.fine[kept] = slot, fine if fine > 0 else np.float32(0)
        kept += np.uint64(fine <= limit)
    for at in range(np.uint64(done), kept):
        insert(room.best, k, room.fine[at])
    room.work[OFFSETS] += count - done
    return np.int64(kept)  # type: ignore[return-value]


@inlined
def _thin_out(limit: np.float32, room: Room, count: int) -> int:
    """Keep the slots up to `limit`, and return how many."""
    kept = np.uint64(0)
    for at in range(count):
        room.kept[kept], room.fine[kept] = room.kept[at], room.fine[at]
        kept += np.uint64(room.fine[at] <= limit)
    return np.int64(kept)  # type: ignore[return-value]


@inlined
def _shortlist(map_: Map, slots: Slots, plan: Plan, k: int, places: Places, query: int, room: Room) -> int:
    """Put the rows that pass two sieves in `room.kept`, and return how many; none if they are too many."""
    point, distances, nearest = places.points[query], places.distances[query], places.nearest[query]
    length, step = squared_length(point), to_shorts(point, room.shorts)
    blur = step * np.sqrt(np.float32(len(point)))  # at most so far has rounding moved the point
    near = np.float32((1.005 * np.sqrt(distances[nearest]) + 2 * blur) ** 2)
    first = _order_cells(distances, slots.handicaps, near, room.keys)
    rest, usual_rest = places.rests[query], map_.centre_terms[REST, nearest]
    rounding = 2e-4 * near + 3 * step * np.sqrt(near) + blur * blur
    own = np.float32(1.05 * REST_SHARE * min(rest, MOST_REST * usual_rest) + rounding)  # a copy's estimate
    strangeness = (distances[nearest] + rest) / (map_.centre_terms[SPREAD, nearest] + 1e-12)
    more = min(strangeness, _STRANGEST) ** _WARINESS if strangeness > 1 else 1.0
    plan = Plan(more * plan.cells, more * plan.signs, more * plan.offsets)
    slack, stretch = (
        np.float32(plan.offsets * np.sqrt(rest * usual_rest)),
        np.float32(1 + 0.02 * plan.offsets),
    )
    for at in range(len(room.best)):
        room.best[at] = FAR if at else -np.inf

    worst = limit = FAR
    gain = shift = lead = np.float32(0)
    key, rank, done, count, shared = next_key(room.keys, 0), 1.0, 0, 0, False
    while key < _NO_KEY:
        behind = value_of(key & -MOST_CELLS)
        if rank - 1 < 0.7 * slots.shares[key % MOST_CELLS]:  # a filter has left little of the cells so far
            lead = behind
        if not _within_reach(np.float64(behind - lead), rank, first + lead, np.float64(worst), plan.cells):
            break
        cell, key = key % MOST_CELLS, next_key(room.keys, key + 1)
        centred = map_.centre_terms[CENTRED, cell]
        base = squared_gap(point, map_.centres[cell]) if centred or not behind else distances[cell]
        if centred or not shared:  # most cells share the tables of the point itself
            _subtract(point, map_.centres[cell], centred, room.offset)
            gain, shift = write_tables(room.offset, room.levels, room.tables, room.firsts)
            shared = not centred
        doubt = np.float32(0) if centred else _TABLE_ERROR * np.sqrt(length)
        margin = plan.signs * np.sqrt(_SIGN_ERROR**2 * base + doubt**2)
        if not behind:  # a stored copy's signs are right, and only the tables' rounding could lose it
            margin = max(margin, 4.5 * doubt)
        following = key % MOST_CELLS if key < _NO_KEY else cell
        coarse = room.coarse[: slots.starts[cell + 1] - slots.starts[cell]]
        _scan(slots, cell, following, gain, np.float32(shift + margin), base, room)
        room.work[SLOTS] += len(coarse)

        # Until k rows are known, the likeliest go first and set a bound for the others.
        early = bound_for(coarse, k) if worst == FAR else np.float32(0)
        for late in range(0 if early else 1, 2):
            for at in range(0, len(coarse), BLOCK):
                passed = below(coarse, at, worst if late else min(early, worst))
                if late and early:
                    passed &= ~below(coarse, at, early)
                count = _enlist(slots, slots.starts[cell] + at, passed, base, room, count)
                last = at + BLOCK == len(coarse)
                if count - done >= (BLOCK if not late else _BATCH) or (last and (rank < 3 or worst == FAR)):
                    done = count = _second_sieve(slots, step, limit, k, room, done, count)
                    worst = max(room.best[k], own)
                    limit = max(worst, room.best[k] * stretch + slack)
                    if count > len(room.kept) - 2 * BLOCK:
                        done = count = _thin_out(limit, room, count)
                        if count > len(room.kept) // 2:
                            return 0
        rank += slots.shares[cell]
    count = _second_sieve(slots, step, limit, k, room, done, count)
    count = _thin_out(max(own, room.best[k] * stretch + slack), room, count)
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
        for rank in range(k):
            own[rank] = own[rank] / 2 if cosine else np.sqrt(own[rank])
        n_short += count < k
    return n_short


_GIVEN = (
    *(numba.boolean, reads("float64", 1), record(Map), record(Slots), record(Plan), reads("float32", 2)),
    *(reads("int64", 1), record(Places), record(Room), writes("int64", 2), writes("float64", 2)),
)
search_bytes, search_floats = bare(*[(stored, *_GIVEN) for stored in STORED])(_search)
