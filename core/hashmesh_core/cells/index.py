"""One partition's cells: building them, and searching them to a wanted recall."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from hashmesh_core.arrays import Array, Arrays, spans, under_prefix, with_prefix
from hashmesh_core.cells import calibration, kernels, layout
from hashmesh_core.cells.locating import locate
from hashmesh_core.cells.records import Map, Places, Plan, Room, Slots
from hashmesh_core.cells.selection import BARRED
from hashmesh_core.hits import Find, Hits
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan.exact import MATRIX_PRODUCT_FROM, Rows

_PLANS_KEPT = 256
_QUERIES_AT_ONCE = 2048
_BATCH_GAIN = 6  # of brute force as a matrix product
_THINNING = 0.6  # under a filter that passes f of the rows evenly, a cell counts as f ** (1 - this)
_FIRST = np.zeros(1, np.int64)


class Cells:
    def __init__(self, arrays: Arrays) -> None:
        self._samples = under_prefix("stored", arrays), under_prefix("exiles", arrays)
        self._map = Map(*(arrays[name] for name in Map._fields))
        self._slots = Slots(*(arrays[name] for name in Slots._fields))
        self._largest = int(np.diff(self._slots.starts).max())
        self._sizes = arrays["sizes"]
        self._filtered: WeakKeyDictionary[RowSet, Slots] = WeakKeyDictionary()
        self._measuring = threading.Lock()
        self._plans: dict[tuple[int, float], tuple[Plan, float] | None] = {}

    def _open(self, allowed: RowSet) -> Slots:
        """The slots, with all but the allowed rows barred."""
        slots = self._slots
        if allowed.mask is None:
            return slots
        if (known := self._filtered.get(allowed)) is None:
            is_open = np.append(allowed.mask, False)[slots.terms.view(np.int32)[:, 2]]
            shares = np.add.reduceat(is_open, slots.starts[:-1]) / self._sizes
            shares /= (allowed.count / allowed.n_rows) ** _THINNING
            known = self._filtered[allowed] = slots._replace(
                biases=np.where(is_open, slots.biases, BARRED),
                handicaps=np.where(shares, slots.handicaps, BARRED),
                shares=np.minimum(shares, 1, dtype=np.float32),
            )
        return known

    def plan(self, rows: Rows, k: int) -> tuple[Plan, float] | None:
        """With its cost in rows of a brute force search. It is measured on first use."""
        key = min(k, calibration.NEIGHBOURS), rows.recall
        if key in (plans := self._plans):
            return plans[key]
        with self._measuring:
            if key not in self._plans:
                every = replace(rows, allowed=RowSet(len(rows.vectors)))
                trial = partial(self.trial, every)
                found = calibration.plan_for(rows.recall, key[0], *self._samples, trial, len(rows.vectors))
                self._plans = dict([*self._plans.items(), (key, found)][-_PLANS_KEPT:])
            return self._plans[key]

    def trial(
        self, rows: Rows, queries: Array, k: int, plan: Plan, exiled: int | None
    ) -> tuple[Array, float]:
        room, barred = (
            Room.of(self._map, self._largest, k),
            calibration.homes(len(self._map.centres)) == exiled,
        )
        slots = self._slots._replace(handicaps=np.where(barred, BARRED, self._slots.handicaps))
        scores = self._follower(rows, slots, k, plan)(
            queries, Places.of(self._map, len(queries)), room
        ).scores
        # In nanoseconds, roughly: a slot of each sieve, and a row of a brute force search.
        width, size = self._map.centres.shape[1], rows.vectors[0].nbytes
        cost = room.work @ [0.4 + width / 250, 12 + width / 12, 50 + size / 8] / (4 + size / 16)
        return scores, float(cost) / len(queries)

    def prepared(self, rows: Rows, k: int) -> Find:
        allowed = rows.allowed
        planned = self.plan(rows, k) if 5 * k < allowed.count else None
        if planned is None:
            return partial(rows.exact, k=k)
        (plan, cost), more = planned, max(1, k / calibration.NEIGHBOURS)
        plan = plan._replace(cells=plan.cells * more**0.25)
        cost *= more * (allowed.n_rows / allowed.count) ** 0.5
        follow, spare = self._follower(rows, self._open(allowed), k, plan), list[tuple[Places, Room]]()

        def find(queries: Array) -> Hits:
            if cost * (1 if len(queries) < MATRIX_PRODUCT_FROM else _BATCH_GAIN) >= allowed.count:
                return rows.exact(queries, k)
            if len(queries) > 1:
                size, room = min(len(queries), _QUERIES_AT_ONCE), Room.of(self._map, self._largest, k)
                places = Places.of(self._map, size)
                return Hits.stacked(
                    [follow(queries[span], places, room) for span in spans(len(queries), size)]
                )
            try:  # making room would take as long as a small search
                places, room = spare.pop()
            except IndexError:
                places, room = Places.of(self._map, 1), Room.of(self._map, self._largest, k)
            hits = follow(queries, places, room)
            spare.append((places, room))
            return hits

        return find

    def _follower(
        self, rows: Rows, slots: Slots, k: int, plan: Plan
    ) -> Callable[[Array, Places, Room], Hits]:
        map_, cosine, vectors = self._map, rows.cosine, np.ascontiguousarray(rows.vectors)
        kernel = kernels.search_bytes if vectors.dtype == np.uint8 else kernels.search_floats
        search = partial(kernel, vectors, cosine, rows.schema.weights, map_, slots, plan)
        one_count = np.array([k])

        def follow(queries: Array, places: Places, room: Room) -> Hits:
            queries, count = np.ascontiguousarray(queries, np.float32), len(queries)
            locate(map_, slots.handicaps, cosine, queries, places)
            # Queries near each other find their cells in the cache.
            order = places.nearest[:count].argsort() if count > 1 else _FIRST
            found, scores = np.empty((count, k), np.int64), np.empty((count, k))
            if search(queries, order, places, room, found, scores):
                again = rows.exact(queries[short := scores[:, -1] == np.inf], k)
                found[short], scores[short] = again.rows, again.scores
            return Hits(found, scores, one_count.repeat(count) if count > 1 else one_count)

        return follow


def build(rows: Rows) -> Arrays:
    """The rows that measure the cells have no part in making them."""
    order = np.random.default_rng(0).permutation(len(rows.vectors))
    chosen, others = np.split(order, [min(calibration.STORED_QUERIES, len(order) // 6)])
    with np.errstate(all="ignore"):  # what overflows shows as a low recall, and is then searched exactly
        true = rows.exact(rows.vectors[chosen], calibration.NEIGHBOURS + 1)
        arrays = layout.lay_out(rows, layout.find_space(rows, others, true.rows), others)
        home_of_row, sizes = np.empty(len(order) + 1, np.int64), np.diff(arrays["starts"])
        home_of_row[arrays["terms"].view(np.int32)[:, 2]] = np.repeat(calibration.homes(len(sizes)), sizes)
        return {
            **arrays,
            **with_prefix("stored", {"queries": rows.vectors[chosen], "scores": true.scores}),
            **with_prefix("exiles", calibration.exiles(rows, chosen, home_of_row[:-1])),
        }
