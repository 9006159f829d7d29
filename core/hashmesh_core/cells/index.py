"""One partition's cells: building them, and searching them to a wanted recall."""

import threading
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from hashmesh_core.arrays import Array, Arrays, under_prefix, with_prefix
from hashmesh_core.cells import calibration, copies, layout
from hashmesh_core.cells.records import Map, Plan, Slots
from hashmesh_core.cells.selection import BARRED
from hashmesh_core.cells.sieves import Sieves
from hashmesh_core.hits import Find, Hits, SearchOptions
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan.exact import MATRIX_PRODUCT_FROM, MATRIX_PRODUCT_GAIN, Rows

_PLANS_KEPT = 256
_THINNING = 0.6  # under a filter that passes f of the rows evenly, a cell counts as f ** (1 - this)
_FILTERED_EFFORT = 1.7
_DEFAULT = SearchOptions.k, SearchOptions.recall


class Cells:
    def __init__(self, arrays: Arrays) -> None:
        self._samples = under_prefix("stored", arrays), under_prefix("exiles", arrays)
        self._map = Map(*(np.ascontiguousarray(arrays[name]) for name in Map._fields))
        self._slots = Slots(*(np.ascontiguousarray(arrays[name]) for name in Slots._fields))
        self._largest = int(np.diff(self._slots.starts).max())
        self._sizes, self._crowds = arrays["sizes"], arrays["crowds"]
        self._all = RowSet(int(self._sizes.sum()))
        self._filtered: WeakKeyDictionary[RowSet, dict[int, Slots]] = WeakKeyDictionary()
        self._measuring = threading.Lock()
        self._plans: dict[tuple[int, float], tuple[Plan, float] | None] = {}
        if "plan" in arrays:
            plan = arrays["plan"].tolist()
            self._plans[_DEFAULT] = (Plan(*plan[:-1]), plan[-1]) if plan else None

    def _open(self, allowed: RowSet, k: int) -> Slots:
        """The slots, with all barred but the allowed rows that could be among `k` hits."""
        slots, n_copies = (
            self._slots,
            max(copies.CROWD, 1 << (k - 1).bit_length()) if self._crowds.size else 0,
        )
        if allowed.mask is None and not n_copies:
            return slots
        known = self._filtered.setdefault(self._all if allowed.mask is None else allowed, {})
        if n_copies not in known:
            is_open = np.append(
                np.ones(allowed.n_rows, bool) if allowed.mask is None else allowed.mask, False
            )
            is_open[copies.surplus(self._crowds, is_open, n_copies)] = False
            is_open = is_open[slots.terms.view(np.int32)[:, 2]]
            shares = np.add.reduceat(is_open, slots.starts[:-1]) / self._sizes
            shares /= (allowed.count / allowed.n_rows) ** _THINNING
            known[n_copies] = slots._replace(
                biases=np.where(is_open, slots.biases, BARRED),
                handicaps=np.where(shares, slots.handicaps, BARRED),
                shares=np.minimum(shares, 1, dtype=np.float32),
            )
        return known[n_copies]

    def plan(self, rows: Rows, k: int) -> tuple[Plan, float] | None:
        """With its cost in rows of a brute force search. It is measured on first use."""
        key = calibration.measured_as(k), rows.recall
        if key in (plans := self._plans):
            return plans[key]
        with self._measuring:
            if key not in self._plans:
                trial = partial(self.trial, replace(rows, allowed=self._all))
                found = calibration.plan_for(rows.recall, key[0], *self._samples, trial, len(rows.vectors))
                self._plans = dict([*self._plans.items(), (key, found)][-_PLANS_KEPT:])
            return self._plans[key]

    def trial(
        self, rows: Rows, queries: Array, k: int, plan: Plan, exiled: int | None
    ) -> tuple[Array, float]:
        slots, barred = self._open(self._all, k), calibration.homes(len(self._sizes)) == exiled
        slots = slots._replace(handicaps=np.where(barred, BARRED, slots.handicaps))
        sieves = Sieves(rows, self._map, slots, self._largest, k, plan)
        hits = sieves.attempt(queries, room := sieves.room())
        hits.scores[left := hits.counts == 0] = 0  # to brute force, which loses nothing
        # In nanoseconds, roughly: a slot of each sieve, and a row of a brute force search.
        width, size = self._map.centres.shape[1], rows.vectors[0].nbytes
        cost = room.work @ [0.4 + width / 250, 12 + width / 12, 50 + size / 8] / (4 + size / 16)
        return hits.scores, float(cost + left.sum() * len(rows.vectors)) / len(queries)

    def prepared(self, rows: Rows, k: int) -> Find:
        allowed, more = rows.allowed, max(1, k / calibration.NEIGHBOURS)
        planned = self.plan(rows, k) if 5 * k < allowed.count else None
        if (
            not planned
            or (cost := planned[1] * more * (allowed.n_rows / allowed.count) ** 0.5) >= allowed.count
        ):
            return partial(rows.exact, k=k)
        # A filter can make a hard search of rows that were easy to calibrate on.
        least = (
            _FILTERED_EFFORT * calibration.errors_for(rows.recall) * (1 - allowed.count / allowed.n_rows) ** 2
        )
        plan = planned[0]._replace(cells=max(least, planned[0].cells * more**0.25))
        sieves = Sieves(rows, self._map, self._open(allowed, k), self._largest, k, plan)

        def find(queries: Array) -> Hits:
            if len(queries) == 1:
                return sieves.one(queries)
            if len(queries) >= MATRIX_PRODUCT_FROM and cost * MATRIX_PRODUCT_GAIN >= allowed.count:
                return rows.exact(queries, k)
            return sieves.many(queries)

        return find


def build(rows: Rows) -> Arrays:
    """The rows that measure the cells have no part in making them."""
    order = np.random.default_rng(0).permutation(len(rows.vectors))
    chosen, others = np.split(order, [min(calibration.STORED_QUERIES, len(order) // 6)])
    with np.errstate(all="ignore"):  # what overflows shows as a low recall, and is then searched exactly
        true = rows.exact(rows.vectors[chosen], calibration.NEIGHBOURS + 1)
        arrays = layout.lay_out(rows, layout.find_space(rows, others, true.rows), others)
        home_of_row, sizes = np.empty(len(order) + 1, np.int64), np.diff(arrays["starts"])
        home_of_row[arrays["terms"].view(np.int32)[:, 2]] = np.repeat(calibration.homes(len(sizes)), sizes)
        arrays["crowds"] = copies.find_crowds(rows.vectors)
        arrays |= with_prefix("stored", {"queries": rows.vectors[chosen], "scores": true.scores})
        arrays |= with_prefix("exiles", calibration.exiles(rows, chosen, home_of_row[:-1]))
    planned = Cells(arrays).plan(replace(rows, recall=_DEFAULT[1]), _DEFAULT[0])
    return arrays | {"plan": np.array([*planned[0], planned[1]] if planned else [])}
