"""What a private site keeps out of its sums, because a sum that few rows dominate gives them away."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from hashmesh_core.arrays import Array
from hashmesh_core.labels import Labels, LabelSet
from hashmesh_core.training.steps import Steps, Union, agree

ROWS = 100  # at a site, and labelled rows too
ROWS_A_LABEL_AT_A_SITE = 3  # neighbours see a function of the site's own sums
ROWS_A_LABEL_IN_ALL = 20  # everyone sees the total, which has hundreds of equations for each set of labels
_ROWS_AN_EXTREME = 5


def set_counts(labels: Labels) -> Counter[LabelSet]:
    counts: Counter[LabelSet] = Counter()
    for label_set, count in zip(labels.sets, np.bincount(labels.index).tolist(), strict=False):
        counts[label_set] += count
    return +counts


def coarsened(labels: Labels, counts: Mapping[LabelSet, float], fewest: int) -> Labels:
    """A rare set of several labels becomes its commonest label, and a rare single label becomes none.

    Twice over, this leaves no rare set.
    """
    uses: Counter[str] = Counter()
    for label_set, count in counts.items():
        uses.update(dict.fromkeys(label_set, round(count)))

    def coarser(label_set: LabelSet) -> LabelSet:
        if counts.get(label_set, 0) >= fewest:
            return label_set
        return (max(label_set, key=uses.__getitem__),) if len(label_set) > 1 else ()

    return Labels([coarser(label_set) for label_set in labels.sets], labels.index)


def without_sets_rare_in_all(labels: Labels, private: bool) -> Steps[Labels]:
    """Only private sites count and give up labels, but every site takes part in the sums."""
    for _ in range(2):
        own = {json.dumps(key): count for key, count in set_counts(labels).items() if key} if private else {}
        keys: list[str] = yield Union("labels", frozenset(own))
        if not keys:
            break
        total = yield from agree("labels", {"rows": np.array([own.get(key, 0) for key in keys])})
        if private:
            counts = {tuple(json.loads(key)): rows for key, rows in zip(keys, total["rows"], strict=True)}
            labels = coarsened(labels, counts, ROWS_A_LABEL_IN_ALL)
    return labels


def column_bounds(chunks: Iterable[Array], dimension: int) -> tuple[Array, Array]:
    """Limits that several rows reach in each column.

    If one row stood out in a column, or were the only one to use it, that column's covariances
    would be that row.
    """
    ends = np.empty((0, dimension))
    for rows in chunks:
        ends = np.sort(np.vstack([ends, rows]), axis=0)
        ends = np.delete(ends, slice(_ROWS_AN_EXTREME, -_ROWS_AN_EXTREME), axis=0)
    return ends[_ROWS_AN_EXTREME - 1], ends[-_ROWS_AN_EXTREME]
