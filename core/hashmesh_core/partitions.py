"""Search structures that are built once for a range of a shard's rows, and never changed.

New rows are searched exactly until there are enough for a partition of their own, and small partitions
are built again as one. Each row is thus built a logarithmic number of times, and no build is larger
than `most_rows`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

from hashmesh_core.arrays import Arrays, aligned, spans
from hashmesh_core.hits import Find
from hashmesh_core.rowset import RowSet

if TYPE_CHECKING:
    from hashmesh_core.scan.exact import Rows

Part = TypeVar("Part")
_GROWTH = 3  # a partition is built again once a third as many rows have followed it


class Workspace:
    """Named arrays that could be built again. These stay in memory; a vertex has them in mapped files."""

    def __init__(self) -> None:
        self.kept: dict[str, Arrays] = {}

    def names(self) -> list[str]:
        return list(self.kept)

    def load(self, name: str) -> Arrays | None:
        """None if they are gone or damaged."""
        return self.kept.get(name)

    def keep(self, name: str, arrays: Arrays) -> Arrays:
        """Returns the arrays to use from now on, which may be read-only."""
        kept = dict(
            zip(arrays, aligned(*[(array.shape, array.dtype) for array in arrays.values()]), strict=True)
        )
        for key, array in arrays.items():
            kept[key][...] = array
        self.kept[name] = kept
        return kept

    def discard(self, name: str) -> None:
        self.kept.pop(name, None)


class Partitions(Generic[Part]):
    """`build` gets a partition's rows, numbered from 0, and their range in the shard.

    `kind` must change whenever the arrays that `build` makes do, so that older ones are built again.
    """

    def __init__(
        self,
        kind: str,
        build: Callable[[Rows, range], Arrays],
        wrap: Callable[[Arrays], Part],
        fewest_rows: int,
        most_rows: int,
    ) -> None:
        self._kind, self._build, self._wrap = kind, build, wrap
        self._fewest, self._most = fewest_rows, most_rows
        self._lock = threading.Lock()
        self._resumed = False
        self.parts: list[tuple[range, Part]] = []  # replaced, never changed, so searches take no lock

    def _name(self, span: range) -> str:
        return f"{self._kind}-{span.start}-{span.stop}"

    def _covered(self) -> int:
        return self.parts[-1][0].stop if self.parts else 0

    def prepare(self, rows: Rows, workspace: Workspace) -> None:
        """Build whatever is due."""
        n_rows = len(rows.vectors)
        if n_rows - self._covered() < self._fewest:
            return
        with self._lock:
            if not self._resumed:
                self._resume(workspace, n_rows)
            start, kept = self._covered(), list(self.parts)
            if n_rows - start < self._fewest:
                return
            while kept and len(kept[-1][0]) <= min(_GROWTH * (n_rows - start), self._most // 2):
                start = kept.pop()[0].start
            n_parts = -(-(n_rows - start) // self._most)
            for some in spans(n_rows - start, -(-(n_rows - start) // n_parts)):
                span = range(start + some.start, start + some.stop)
                built = self._build(replace(rows, allowed=RowSet(n_rows)).within(span), span)
                kept = self.parts = [*kept, (span, self._wrap(workspace.keep(self._name(span), built)))]
                del built
            self._discard_unused(workspace)

    def _resume(self, workspace: Workspace, n_rows: int) -> None:
        stored = [name.rsplit("-", 2) for name in workspace.names() if name.startswith(f"{self._kind}-")]
        for start, stop in sorted((int(start), -int(stop)) for _, start, stop in stored):
            span = range(start, -stop)
            if start == self._covered() < span.stop <= n_rows and (
                arrays := workspace.load(self._name(span))
            ):
                self.parts = [*self.parts, (span, self._wrap(arrays))]
        self._resumed = True
        self._discard_unused(workspace)

    def _discard_unused(self, workspace: Workspace) -> None:
        for name in set(workspace.names()) - {self._name(span) for span, _ in self.parts}:
            workspace.discard(name)

    def prepared(self, rows: Rows, k: int, prepared: Callable[[Part, Rows], Find]) -> Find:
        """For the best `k` by the metric. `prepared` gets a partition and its rows, some of them allowed."""
        parts, n_rows = self.parts, len(rows.vectors)
        if len(parts) == 1 and parts[0][0].stop == n_rows:
            return prepared(parts[0][1], rows)
        finds, covered = [], 0
        for span, part in parts:
            if span.stop > n_rows:
                break
            covered = span.stop
            if (own := rows.within(span)).allowed.count:
                finds.append((span.start, prepared(part, own)))
        if (rest := rows.within(range(covered, n_rows))).allowed.count or not finds:
            finds.append((covered, partial(rest.exact, k=k)))
        if len(finds) == 1 and not finds[0][0]:
            return finds[0][1]
        return lambda queries: rows.joined([(first, find(queries)) for first, find in finds], k)
