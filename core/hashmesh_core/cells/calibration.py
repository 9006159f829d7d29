"""How wide each sieve must be for a wanted recall, measured on the partition itself.

Its own rows are too easy a test: they have neighbours of their kind, even near copies, which a new query
may lack. So the recall must also hold for *exiles*: stored rows whose part of the space is barred.
"""

from bisect import bisect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hashmesh_core.arrays import Array, Arrays
from hashmesh_core.cells import copies
from hashmesh_core.cells.records import Plan
from hashmesh_core.scan.exact import Rows

STORED_QUERIES, _FEWEST_EXILES = 1000, 100
_HOLES, _GROUPS = 16, 4
NEIGHBOURS = 100
_MEASURED = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, NEIGHBOURS)
_BETWEEN = [(fewer * more) ** 0.5 for fewer, more in pairwise(_MEASURED)]
_STANDARD_ERRORS = 2.5  # of a sample's recall, kept in hand for queries that were not in it
_IN_HAND = 0.1  # of the loss that is allowed, for queries stranger than the exiles
_NOTCHES = np.array([1.25, 1.15, 1.4])  # by which each sieve widens
_MOST_STEPS = 16
_MISSES_TO_STEER_BY = 120  # so many are enough to choose among the sieves, so part of the samples may do
_EXILES_COUNT = 0.2  # in the cost of a plan, beside a stored row
_DEAREST, _MOST_SPENT = 0.4, 1.5  # in brute force searches of the samples: of a plan, and of all trials

# From queries, k, a plan and any group of exiles to the scores of the hits, and the mean cost of a query.
Trial = Callable[[Array, int, Plan, int | None], tuple[Array, float]]


class _NotWorthItError(Exception):
    pass


class Outcome(NamedTuple):
    settings: Array
    excess: float  # the worst sample's loss, over what it may be
    cost: float


def measured_as(k: int) -> int:
    """Plans change slowly with k, so a few serve for all."""
    return _MEASURED[bisect(_BETWEEN, k)]


def errors_for(recall: float) -> float:
    """Standard errors that keep this share. Good settings grow in proportion."""
    return max(0.6, NormalDist().inv_cdf(recall))


def homes(n_cells: int) -> Array:
    """The group of exiles for which each cell is barred. Cells next in number are near in space."""
    return np.arange(n_cells) * _HOLES // n_cells % _GROUPS


def exiles(rows: Rows, chosen: Array, home_of_row: Array) -> Arrays:
    """Some of the `chosen` rows, their groups, and the scores of their true hits."""
    has_hits = np.bincount(home_of_row) <= len(home_of_row) - NEIGHBOURS
    firsts = np.unique(copies.hashes(rows.vectors[chosen]), return_index=True)[1]  # a crowd counts once
    chosen = chosen[np.sort(firsts)]
    chosen = chosen[has_hits[home_of_row[chosen]]]
    groups, scores = home_of_row[chosen], np.empty((len(chosen), NEIGHBOURS))
    for group in np.unique(groups):
        others = replace(rows, allowed=rows.allowed.narrowed(home_of_row != group))
        scores[groups == group] = others.exact(rows.vectors[chosen[groups == group]], NEIGHBOURS).scores
    return {"queries": rows.vectors[chosen], "groups": groups, "scores": scores}


def plan_for(
    recall: float, k: int, stored: Arrays, exiled: Arrays, trial: Trial, n_rows: int
) -> tuple[Plan, float] | None:
    """A plan and its cost, for a `k` of at most NEIGHBOURS. None if no plan is known to beat brute force."""
    if len(exiled["queries"]) < _FEWEST_EXILES:
        return None
    while (1 - recall) * len(stored["queries"]) * k < 10:  # too few misses to count
        if k == NEIGHBOURS:
            return None
        k = min(NEIGHBOURS, 2 * k)
    spent = 0.0

    def tried(settings: Array, every: int = 1) -> Outcome:
        """A stored row's first hit is itself, or a copy. A row tied with a true hit is as good as that."""
        nonlocal spent
        own, other = ({name: part[::every] for name, part in sample.items()} for sample in (stored, exiled))
        plan, lost = Plan(*settings.tolist()), np.zeros(len(other["groups"]))
        scores, cost = trial(own["queries"], k + 1, plan, None)
        for group in np.unique(other["groups"]):
            some = other["groups"] == group
            found, more = trial(other["queries"][some], k, plan, group)
            lost[some] = (found > other["scores"][some, k - 1, None]).mean(axis=1)
            cost += _EXILES_COUNT * some.mean() * more
        spent += cost / every
        if cost > _DEAREST * n_rows or spent > _MOST_SPENT * n_rows:
            raise _NotWorthItError
        losses = (scores[:, 1:] > own["scores"][:, k, None]).mean(axis=1), lost
        loss = max(
            part.mean() + _STANDARD_ERRORS * part.std() / np.sqrt(every * len(part)) for part in losses
        )
        excess = loss / ((1 - _IN_HAND) * (1 - recall))
        return Outcome(settings, max(excess, 1.01 * scores[:, 0].any()), cost)

    start = errors_for(recall) * np.array([0.6, 0.65, 0.1])
    every = int(np.clip((1 - recall) * len(stored["queries"]) * k / _MISSES_TO_STEER_BY, 1, 4))
    try:
        found = _scaled(_widened(start, partial(tried, every=every)), tried)
    except _NotWorthItError:
        return None
    return Plan(*found.settings.tolist()), found.cost


def _widened(settings: Array, tried: Callable[[Array], Outcome]) -> Array:
    """Widen, step by step, the sieve that saves the most loss for its cost."""
    now = tried(settings)
    for _ in range(_MOST_STEPS):
        if now.excess <= 1:
            return now.settings
        notches = _NOTCHES ** min(3, max(1, now.excess / 1.5))
        options = [tried(now.settings * notches**chosen) for chosen in np.eye(3)]
        gains = [(now.excess - then.excess) / max(then.cost - now.cost, 0.01 * now.cost) for then in options]
        best = options[int(np.argmax(gains))]
        now = best if best.excess < 0.98 * now.excess else tried(now.settings * notches)
    raise _NotWorthItError


def _scaled(settings: Array, tried: Callable[[Array], Outcome]) -> Outcome:
    """Widen or narrow all sieves together, until they are just wide enough."""
    now = tried(settings)
    if now.excess <= 1:
        for _ in range(3):
            if now.excess > 0.93 or (narrower := tried(now.settings / _NOTCHES**0.2)).excess > 1:
                break
            now = narrower
    for step in range(1, _MOST_STEPS):
        if now.excess <= 1:
            return now
        now = tried(now.settings * _NOTCHES ** (0.2 * step))
    raise _NotWorthItError
