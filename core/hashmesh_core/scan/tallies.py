"""The rows that a Hamming scan has found so far. Distances are small, so tallies give the k-th best."""

from typing import NamedTuple

from hashmesh_core.arrays import Array
from hashmesh_core.scan.jit import inlined

OVERFLOWED = -1


class Found(NamedTuple):
    """Each array has an entry or a line for each query."""

    k: int
    ties: bool  # whether rows as near as the k-th are wanted too
    rows: Array
    distances: Array
    counts: Array
    tallies: Array  # of each distance
    cutoffs: Array  # the k-th best distance so far
    nearer: Array  # rows held that beat it
    limits: Array  # the largest distance still of use


@inlined
def _drop_beyond(cutoff: int, rows: Array, distances: Array, count: int) -> int:
    kept = 0
    for at in range(count):
        rows[kept], distances[kept] = rows[at], distances[at]
        kept += distances[at] <= cutoff
    return kept


@inlined
def _sort(cutoff: int, tally: Array, rows: Array, distances: Array, count: int, spare: Array) -> None:
    """A counting sort by distance, which keeps rows in order among ties."""
    start = 0
    for distance in range(cutoff + 1):
        start, tally[distance] = start + tally[distance], start
    for at in range(count):
        spare[tally[distances[at]]] = rows[at]
        tally[distances[at]] += 1
    distance = 0
    for at in range(count):
        while at >= tally[distance]:
            distance += 1
        rows[at], distances[at] = spare[at], distance


@inlined
def hold(found: Found, query: int, row: int, distance: int) -> None:
    rows, distances, tally = found.rows[query], found.distances[query], found.tallies[query]
    count, cutoff = found.counts[query], found.cutoffs[query]
    if count == len(rows):
        count = _drop_beyond(cutoff, rows, distances, count)
        if 4 * count > 3 * len(rows):
            found.counts[query], found.limits[query] = OVERFLOWED, -1
            return
    rows[count], distances[count] = row, distance
    tally[distance] += 1
    nearer = found.nearer[query] + (distance < cutoff)
    while nearer >= found.k:
        cutoff -= 1
        nearer -= tally[cutoff]
    found.counts[query], found.cutoffs[query], found.nearer[query] = count + 1, cutoff, nearer
    found.limits[query] = cutoff - (not found.ties and nearer + tally[cutoff] >= found.k)


@inlined
def finish(found: Found, spare: Array) -> None:
    for query in range(len(found.rows)):
        if found.counts[query] != OVERFLOWED:
            rows, distances, cutoff = found.rows[query], found.distances[query], found.cutoffs[query]
            count = _drop_beyond(cutoff, rows, distances, found.counts[query])
            _sort(cutoff, found.tallies[query], rows, distances, count, spare)
            found.counts[query] = count if found.ties else min(count, found.k)
