"""Relevance feedback: ranking by examples that a user has marked.

The query counts as relevant. With d⁺ and d⁻ a row's scores against its nearest relevant and its nearest
irrelevant example, the row's score is d⁺, or d⁺ / (d⁺ + d⁻) once there are irrelevant examples.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from hashmesh_core import limits
from hashmesh_core.arrays import Array, spans
from hashmesh_core.hits import Hits
from hashmesh_core.rowset import RowSet
from hashmesh_core.vectors import Schema

if TYPE_CHECKING:
    from hashmesh_core.scan.exact import Rows

_CANDIDATES = 200  # for each relevant example, at least
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Feedback:
    """The marked examples of one query, as `Schema.accept` gives them."""

    relevant: Array
    irrelevant: Array

    def __post_init__(self) -> None:
        limits.at_most(len(self), limits.EXAMPLES, "relevant and irrelevant examples of a query")

    def __len__(self) -> int:
        return len(self.relevant) + len(self.irrelevant)

    @classmethod
    def of(cls, schema: Schema, relevant: list[Array], irrelevant: list[Array]) -> "Feedback":
        return cls(
            schema.accept(relevant, "relevant examples"), schema.accept(irrelevant, "irrelevant examples")
        )


def refined(
    rows: "Rows",
    search: Callable[["Rows", Array, int], Hits],
    mode: str,
    query: Array,
    marks: Feedback,
    k: int,
) -> Hits:
    """One query's hits. `search(rows, queries, k)` is a plain search in `mode`."""
    relevant, k = np.vstack([query, marks.relevant]), min(k, rows.allowed.count)
    if not len(marks.irrelevant):
        found = search(rows, relevant, k)
        return Hits.best_of(found.rows[found.found()][None], found.scores[found.found()][None], k)

    examples = np.vstack([relevant, marks.irrelevant])
    if mode == "exact":
        candidates = rows.allowed.rows
    else:
        found = search(rows, relevant, max(_CANDIDATES, 4 * k))
        candidates = np.unique(found.rows[found.found()])
    scores = np.empty(len(candidates))
    for span in spans(len(candidates), _ROWS_AT_ONCE):
        if mode in ("exact", "nearest"):
            apart = rows.distances(examples, candidates[span])
        else:
            mask = np.zeros(rows.allowed.n_rows, bool)
            mask[candidates[span]] = True
            each = search(replace(rows, allowed=RowSet(len(mask), mask)), examples, span.stop - span.start)
            apart = np.take_along_axis(each.scores, np.argsort(each.rows, axis=1), axis=1)
        near, far = apart[: len(relevant)].min(axis=0), apart[len(relevant) :].min(axis=0)
        scores[span] = np.divide(near, near + far, out=np.full(len(near), 0.5), where=near + far > 0)
    return Hits.best_of(candidates[None], scores[None], k)
