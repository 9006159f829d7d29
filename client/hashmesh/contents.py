"""What an `Index` holds at one moment. Its rows and its model never change, so a search needs no lock."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hashmesh.threads import Threads, blas_threads
from hashmesh_core.arrays import Array
from hashmesh_core.engine import Encoded, Engine
from hashmesh_core.errors import InvalidInputError, NotFoundError
from hashmesh_core.feedback import Feedback
from hashmesh_core.hits import Find, Hits, SearchOptions
from hashmesh_core.rowset import RowSet
from hashmesh_core.vectors import Schema

_SEARCHES_KEPT = 8  # one with a filter holds a few bytes a row


class Search(NamedTuple):
    one: Find
    batch: Find  # of any other size


@dataclass(frozen=True)
class Contents:
    schema: Schema
    engine: Engine
    vectors: Array
    rows: RowSet
    threads: Threads
    encoded: Encoded | None = None
    searches: dict[Any, Search] = field(default_factory=dict, init=False)  # by their arguments
    _built: set[str] = field(default_factory=set, init=False)  # modes whose searcher has all the rows

    def search(self, options: SearchOptions, allowed: RowSet, relevant: Any, irrelevant: Any) -> Search:
        engine, encoded, mode = self.engine, self.encoded, self.engine.mode(options, self.encoded)
        marked = self._examples(relevant), self._examples(irrelevant)
        if encoded and mode != "exact" and mode not in self._built:
            with blas_threads(self.threads.count):
                encoded.prepare(self.vectors)
            self._built.add(mode)
        if any(marked):
            return self._with_feedback(options, allowed, Feedback.of(self.schema, *marked))
        # What is kept must not hold `self`, or a dropped index would wait for the garbage collector.
        find, threads = engine.prepared(self.vectors, allowed, encoded, options), self.threads

        def batch(queries: Array) -> Hits:
            with blas_threads(1):
                return threads.search(queries, find) if len(queries) else Hits.empty(0, 0)

        # Hashing is all that one query needs BLAS for, and limiting BLAS takes as long as a small search.
        hashes = encoded and mode != "exact" and encoded.model.hasher.probes_in(mode)
        return Search(batch if hashes else find, batch)

    def keep(self, arguments: Any, search: Search) -> None:
        if len(self.searches) >= _SEARCHES_KEPT:
            self.searches.clear()
        self.searches[arguments] = search

    def _with_feedback(self, options: SearchOptions, allowed: RowSet, feedback: Feedback) -> Search:
        def find(queries: Array) -> Hits:
            if len(queries) != 1:
                raise InvalidInputError(f"feedback goes with one query, not with {len(queries)}")
            with blas_threads(1):
                return self.engine.search(
                    self.vectors, allowed, self.encoded, queries, options, None, [feedback]
                )

        return Search(find, find)

    def _examples(self, given: Any) -> list[Array]:
        if given is None:
            return []
        return [*map(self._example, given if isinstance(given, Iterable) else [given])]

    def _example(self, given: Any) -> Array:
        if not isinstance(given, int | np.integer):
            return self.schema.accept([given], "the values of an example")[0]  # type: ignore[no-any-return]
        if not 0 <= given < len(self.vectors):
            raise NotFoundError(f"there is no row {given}; the index has {len(self.vectors):,}")
        return self.vectors[given]  # type: ignore[no-any-return]
