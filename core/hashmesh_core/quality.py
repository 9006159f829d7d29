"""How good a new model is, on rows that training did not see, beside exact search."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from hashmesh_core import metrics
from hashmesh_core.labels import LabelSet

Hit = tuple[Hashable, LabelSet]  # what tells an item from all others, and its labels


@dataclass(frozen=True)
class Quality:
    metric: str
    mode: str
    value: float
    exact: float
    queries: int
    scope: str = "mesh"

    def __str__(self) -> str:
        where = ", each within its own site" if self.scope == "site" else ""
        return (
            f"{self.metric} {self.value:.3f} in mode {self.mode}, {self.exact:.3f} by exact search"
            f" ({self.queries} held-out queries{where})"
        )


def held_out_quality(
    supervised: bool, held_out: Sequence[Hit], search: Callable[[str, int], Sequence[Sequence[Hit]]]
) -> Quality | None:
    """`search(mode, k)` gives the hits of each held-out item. They are stored, so each may find itself."""

    def others(mode: str, k: int) -> list[list[Hit]]:
        found = zip(held_out, search(mode, k + 1), strict=True)
        return [[hit for hit in hits if hit[0] != query[0]][:k] for query, hits in found]

    def precision(mode: str) -> float:
        # A hit without labels is neither right nor wrong.
        found = others(mode, 50)
        hits = [[labels for _, labels in found[place] if labels] for place in labelled]
        return metrics.mean_average_precision([held_out[place][1] for place in labelled], hits)

    labelled = [place for place, (_, labels) in enumerate(held_out) if labels]
    if supervised and labelled:
        return Quality("mAP@50", "semantic", precision("semantic"), precision("exact"), len(labelled))
    if held_out and not supervised:
        found = metrics.recall(others("exact", 10), others("nearest", 10))
        return Quality("recall@10", "nearest", found, 1.0, len(held_out))
    return None
