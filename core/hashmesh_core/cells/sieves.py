"""A search of one partition's cells under one plan."""

from functools import partial

import numpy as np

from hashmesh_core.arrays import Array, spans
from hashmesh_core.cells import kernels
from hashmesh_core.cells.locating import locate
from hashmesh_core.cells.records import Map, Places, Plan, Room, Slots
from hashmesh_core.hits import Hits
from hashmesh_core.scan.exact import Rows

_QUERIES_AT_ONCE = 2048
_FIRST = np.zeros(1, np.int64)


class Sieves:
    """The kernels check no types, so only arrays that are made here or by `layout` may reach them."""

    def __init__(self, rows: Rows, map_: Map, slots: Slots, largest_cell: int, k: int, plan: Plan) -> None:
        kernel = kernels.search_bytes if rows.vectors.dtype == np.uint8 else kernels.search_floats
        vectors = np.ascontiguousarray(rows.vectors)
        self._rows, self._map, self._k, self._one_count = rows, map_, k, np.array([k])
        self._locate = partial(locate, map_, slots.handicaps, rows.cosine)
        self._search = partial(kernel, vectors, rows.cosine, rows.schema.weights, map_, slots, plan)
        self.room = partial(Room.of, map_, len(vectors), largest_cell, k)
        self._spare: list[tuple[Places, Room]] = []  # making room takes as long as a small search

    def one(self, query: Array) -> Hits:
        """For a batch of one."""
        try:
            places, room = spare = self._spare.pop()
        except IndexError:
            places, room = spare = Places.of(self._map, 1), self.room()
        query = np.ascontiguousarray(query, np.float32)
        hits = Hits(np.empty((1, self._k), np.int64), np.empty((1, self._k)), self._one_count)
        self._locate(query, places)
        short = self._search(query, _FIRST, places, room, hits.rows, hits.scores)
        self._spare.append(spare)
        return self._rows.exact(query, self._k) if short else hits

    def many(self, queries: Array) -> Hits:
        hits = self.attempt(queries, self.room())
        if (short := hits.counts < self._k).any():
            again = self._rows.exact(queries[short], self._k)
            hits.rows[short], hits.scores[short], hits.counts[short] = again.rows, again.scores, again.counts
        return hits

    def attempt(self, queries: Array, room: Room) -> Hits:
        """A query that the sieves cannot serve gets no hits."""
        hits, places = (
            Hits.empty(len(queries), self._k),
            Places.of(self._map, min(len(queries), _QUERIES_AT_ONCE)),
        )
        for span in spans(len(queries), _QUERIES_AT_ONCE):
            some = np.ascontiguousarray(queries[span], np.float32)
            self._locate(some, places)
            order = places.nearest[
                : len(some)
            ].argsort()  # queries near each other find their cells in the cache
            self._search(some, order, places, room, hits.rows[span], hits.scores[span])
        hits.counts[hits.scores[:, -1] < np.inf] = self._k
        return hits
