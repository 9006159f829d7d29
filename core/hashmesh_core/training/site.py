"""One vertex's rows as a trainer sees them, and which rows those are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from hashmesh_core.arrays import Array, spans
from hashmesh_core.labels import Labels
from hashmesh_core.training import privacy
from hashmesh_core.vectors import Schema

CHUNK_ROWS = 2048
_FEWEST_ROWS, _CACHED_VALUES = 256, 1 << 17
_HELD_OUT = 500  # over all vertices
_MANY_ROWS, _HELD_OUT_OF_MANY = 100_000, 200  # each one costs an exact search of all rows
_HELD_OUT_SHARE = 0.05
_PRIVATE_HELD_OUT = 10


@dataclass(frozen=True)
class Site:
    """Trainers number the rows from 0; `rows` says where each one is in `vectors`."""

    schema: Schema
    vectors: Array
    rows: Array
    labels: Labels
    n_vertices: int = 1
    degree: int = 0
    secret: np.random.Generator | None = None  # only a private site has one
    check: Callable[[], None] = lambda: None  # raises once the job has ended

    def __len__(self) -> int:
        return len(self.rows)

    def chunks(self, chosen: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """The `chosen` rows, or all, a few at a time, each chunk with its place among them."""
        for span, chunk in self._read(self.rows if chosen is None else self.rows[chosen]):
            yield span, np.clip(chunk, *self._bounds, out=chunk) if self.secret else chunk

    def mapped(
        self, chosen: Array, write: Callable[[Array, Array], object], width: int, dtype: DTypeLike
    ) -> Iterator[tuple[slice, Array]]:
        """What `write(rows, out)` makes of the `chosen` rows, in blocks that are tall enough for a fast
        product. Each block overwrites the last.
        """
        room = np.empty((min(len(chosen), CHUNK_ROWS), width), dtype)
        for span in spans(len(chosen), CHUNK_ROWS):
            for part, rows in self.chunks(chosen[span]):
                write(rows, room[part])
            yield span, room[: span.stop - span.start]

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        return privacy.column_bounds((chunk for _, chunk in self._read(self.rows)), self.schema.dimension)

    def _read(self, rows: Array) -> Iterator[tuple[slice, Array]]:
        at_once = min(CHUNK_ROWS, max(_FEWEST_ROWS, _CACHED_VALUES // self.schema.dimension))
        for span in spans(len(rows), at_once):
            self.check()
            yield span, self.schema.for_model(self.vectors[rows[span]])

    def sample(self, among: int, share: float, seed: int) -> Array:
        """About `share` of the numbers below `among`, in order, but never few enough to stand out."""
        size = min(among, max(privacy.ROWS, round(share * among)))
        return np.sort((self.secret or np.random.default_rng(seed)).choice(among, size, replace=False))

    def sample_groups(self, groups: Array, share: float, fewest: int, seed: int) -> Array:
        """As `sample`, of the places in `groups`, but no group is cut to fewer than `fewest`."""
        if share >= 1 or len(groups) <= privacy.ROWS:
            return np.arange(len(groups))
        counts = np.bincount(groups)
        sizes = np.maximum(np.ceil(max(share, privacy.ROWS / len(groups)) * counts), fewest)
        order = (self.secret or np.random.default_rng(seed)).permutation(len(groups))
        order = order[np.argsort(groups[order], kind="stable")]
        starts = np.cumsum(counts) - counts
        taken = [
            order[start : start + size]
            for start, size in zip(starts, np.minimum(sizes, counts).astype(int), strict=True)
        ]
        return np.sort(np.concatenate(taken))


@dataclass(frozen=True)
class Selection:
    """The rows that a vertex trains on, with their labels, and the rows that it holds out."""

    rows: Array
    labels: Labels
    held_out: Array
    note: str = ""


def select(
    rows: Array, labels: Labels, n_vertices: int, seed: int, secret: np.random.Generator | None = None
) -> Selection:
    """Split `rows` for a job. With a `secret` generator, the rules of a private site apply."""
    if secret and 0 < len(rows) < privacy.ROWS:
        note = f"is private and has fewer than {privacy.ROWS} rows, so it relays but adds nothing"
        return Selection(rows[:0], Labels.none(0), rows[:0], note)
    in_all = _HELD_OUT if len(rows) * n_vertices <= _MANY_ROWS else _HELD_OUT_OF_MANY
    n_held = min(round(_HELD_OUT_SHARE * len(rows)), -(-in_all // n_vertices))
    order = (secret or np.random.default_rng(seed)).permutation(rows)
    held_out, kept = np.split(order, [max(n_held, _PRIVATE_HELD_OUT) if secret else n_held])
    held_out.sort()
    kept.sort()
    if not secret:
        return Selection(kept, labels.take(kept), held_out)

    # A site with few labelled rows sums over just those, and hides them no better than a small site.
    if 0 < labels.take(rows).labelled().sum() < privacy.ROWS:
        note = f"is private and has fewer than {privacy.ROWS} labelled rows, so its labels are not used"
        return Selection(kept, Labels.none(len(kept)), held_out, note)
    own = labels.take(kept)
    for _ in range(2):
        own = privacy.coarsened(own, privacy.set_counts(own), privacy.ROWS_A_LABEL_AT_A_SITE)
    lost = int(labels.take(kept).labelled().sum() - own.labelled().sum())
    note = f"is private, so it left out the labels of {lost:,} row(s) whose labels are too rare there"
    return Selection(kept, own, held_out, note if lost else "")
