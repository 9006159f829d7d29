"""Search quality. Each function takes one list of hits a query, best first."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np


def mean_average_precision(
    query_labels: Iterable[Iterable[str]], hit_labels: Iterable[Iterable[Iterable[str]]]
) -> float:
    """The mean precision at each hit that shares a label with its query; 0 with no such hit."""
    precisions = []
    for labels, hits in zip(query_labels, hit_labels, strict=True):
        wanted = set(labels)
        ranks = np.flatnonzero([not wanted.isdisjoint(hit) for hit in hits]) + 1
        precisions.append(float(np.mean(np.arange(1, len(ranks) + 1) / ranks)) if len(ranks) else 0.0)
    return float(np.mean(precisions))


def recall(true_hits: Iterable[Sequence[Hashable]], hits: Iterable[Sequence[Hashable]]) -> float:
    """The mean share of a query's true hits that were found; 1 where there were none to find."""
    shares = [
        len(set(true) & set(found)) / len(true) if len(true) else 1.0
        for true, found in zip(true_hits, hits, strict=True)
    ]
    return float(np.mean(shares))
