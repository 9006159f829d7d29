"""How wide each sieve must be for a wanted recall, measured on the partition itself.

Its own rows are too easy a test: they have neighbours of their kind, even near copies, which a new query
may lack. So the recall must also hold for *exiles*: stored rows whose part of the space is barred.
"""

from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hashmesh_core.arrays import Array, Arrays
from hashmesh_core.cells.records import Plan
from hashmesh_core.scan.exact import Rows

STORED_QUERIES, _EXILES = 1000, 1000
_HOLES, _GROUPS = 16, 4
NEIGHBOURS = 100
_STANDARD_ERRORS = 2.5  # of a sample's recall, kept in hand for queries that were not in it
_IN_HAND = 0.1  # of the loss that is allowed, for queries stranger than the exiles
_NOTCHES = np.array([1.25, 1.15, 1.4])  # by which each sieve widens
_MOST_STEPS = 40

# From queries, k, a plan and any group of exiles to the scores of the hits, and the mean cost of a query.
Trial = Callable[[Array, int, Plan, int | None], tuple[Array, float]]


class Outcome(NamedTuple):
    settings: Array
    excess: float  # the worst sample's loss, over what it may be
    cost: float


def homes(n_cells: int) -> Array:
    """The group of exiles for which each cell is barred. Cells next in number are near in space."""
    return np.arange(n_cells) * _HOLES // n_cells % _GROUPS


def exiles(rows: Rows, chosen: Array, home_of_row: Array) -> Arrays:
    """Some of the `chosen` rows, their groups, and the scores of their true hits."""
    has_hits = np.bincount(home_of_row) <= len(home_of_row) - NEIGHBOURS
    chosen = chosen[has_hits[home_of_row[chosen]]][:_EXILES]
    groups, scores = home_of_row[chosen], np.empty((len(chosen), NEIGHBOURS))
    for group in np.unique(groups):
        others = replace(rows, allowed=rows.allowed.narrowed(home_of_row != group))
        scores[groups == group] = others.exact(rows.vectors[chosen[groups == group]], NEIGHBOURS).scores
    return {"queries": rows.vectors[chosen], "groups": groups, "scores": scores}


def plan_for(
    recall: float, k: int, stored: Arrays, exiled: Arrays, trial: Trial, budget: float
) -> tuple[Plan, float] | None:
    """A plan and its cost, for a `k` of at most NEIGHBOURS. None if none within `budget` is known to do."""
    while (1 - recall) * len(stored["queries"]) * k < 10:  # too few misses to count
        if k == NEIGHBOURS:
            return None
        k = min(NEIGHBOURS, 2 * k)

    def tried(settings: Array) -> Outcome:
        """A stored row's first hit is itself, or a copy. A row tied with a true hit is as good as that."""
        plan, lost = Plan(*settings.tolist()), np.zeros(len(exiled["groups"]))
        scores, cost = trial(stored["queries"], k + 1, plan, None)
        for group in np.unique(exiled["groups"]):
            own = exiled["groups"] == group
            found, own_cost = trial(exiled["queries"][own], k, plan, group)
            lost[own] = (found > exiled["scores"][own, k - 1, None]).mean(axis=1)
            cost += own_cost * 0.05
        loss = max(_at_worst((scores[:, 1:] > stored["scores"][:, k, None]).mean(axis=1)), _at_worst(lost))
        return Outcome(settings, max(loss / ((1 - _IN_HAND) * (1 - recall)), 1.01 * scores[:, 0].any()), cost)

    errors = max(0.6, NormalDist().inv_cdf(recall))
    found = _widened(tried(errors * np.array([0.6, 0.65, 0.1])), tried, budget)
    return found and (Plan(*found.settings.tolist()), found.cost)


def _at_worst(lost: Array) -> float:
    return float(lost.mean() + _STANDARD_ERRORS * lost.std() / np.sqrt(len(lost))) if len(lost) else 0.0


def _widened(now: Outcome, tried: Callable[[Array], Outcome], budget: float) -> Outcome | None:
    """Widen, a notch at a time, the sieve that saves the most loss for its cost."""
    before = None
    for _ in range(_MOST_STEPS):
        if now.excess <= 1 or now.cost > budget:
            break
        options = [tried(now.settings * _NOTCHES**chosen) for chosen in np.eye(3)]
        gains = [
            (now.excess - option.excess) / max(option.cost - now.cost, 1e-3 * now.cost) for option in options
        ]
        before, now = now, options[int(np.argmax(gains))]
        if now.excess >= before.excess:
            now = tried(before.settings * _NOTCHES)
    if now.excess > 1 or now.cost > budget:
        return None
    if before:
        for _ in range(2):
            middle = tried(np.sqrt(before.settings * now.settings))
            before, now = (before, middle) if middle.excess <= 1 else (middle, now)
    return now
