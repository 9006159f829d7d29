"""`Index`: a vertex's engine in this process, with no servers."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hashmesh.results import ModelInfo, Neighbours, Training
from hashmesh.threads import Threads, blas_threads
from hashmesh_core.arrays import Array, Growing
from hashmesh_core.engine import Encoded, Engine
from hashmesh_core.errors import ConflictError, InvalidInputError
from hashmesh_core.hits import Hits, SearchOptions
from hashmesh_core.labels import LabelColumn, Labels
from hashmesh_core.model import NO_LABELS_NOTE, Model, Recipe
from hashmesh_core.quality import Hit, held_out_quality
from hashmesh_core.rowset import RowSet
from hashmesh_core.training.in_process import run_together
from hashmesh_core.training.site import Site, select
from hashmesh_core.vectors import Schema, as_matrix, check_metric, fits_bytes
from hashmesh_store import archive
from hashmesh_store.attributes import Attributes
from hashmesh_store.files import replacing
from hashmesh_store.filters import Filter
from hashmesh_store.items import as_labels, as_metadata, check_length


@dataclass(frozen=True)
class _Contents:
    """The index at one moment, so that a search needs no lock."""

    schema: Schema
    engine: Engine
    vectors: Array
    rows: RowSet
    encoded: Encoded | None = None


class Index:
    """Ids are row numbers. `threads` defaults to the CPU quota. Searches may run beside other calls."""

    def __init__(self, metric: str = "l2", threads: int | None = None) -> None:
        self.metric = check_metric(metric)
        self._threads = Threads(threads)
        self._lock = threading.Lock()
        self._contents: _Contents | None = None
        self._vectors = Growing(np.uint8)
        self._labels, self._attributes = LabelColumn(), Attributes()
        self._metadata: list[str] = []

    def __len__(self) -> int:
        return len(self._contents.vectors) if self._contents else 0

    def add(self, vectors: ArrayLike, labels: Any = None, metadata: Any = None) -> range:
        """Add (rows, dimensions) `vectors`, and return their ids. The rest is as in `Client.upsert`."""
        matrix = as_matrix(vectors)
        checked_labels = Labels.none(len(matrix)) if labels is None else as_labels(labels)
        texts = [""] * len(matrix) if metadata is None else as_metadata(metadata)
        check_length(checked_labels, len(matrix), "labels", "vectors")
        check_length(texts, len(matrix), "metadata", "vectors")
        with self._lock, blas_threads(self._threads.count):
            first = len(self)
            if len(matrix):
                self._append(matrix, checked_labels, texts)
            return range(first, len(self))

    def _append(self, matrix: Array, labels: Labels, metadata: list[str]) -> None:
        schema = self._contents.schema if self._contents else Schema(matrix.shape[1], self.metric)
        rows = schema.accept(matrix)
        contents = self._contents or _Contents(schema, Engine(schema), rows[:0], RowSet(0))
        if not self._contents or (contents.vectors.dtype == np.uint8 and not fits_bytes(rows)):
            self._vectors = Growing(rows.dtype, schema.dimension)
            self._vectors.append(contents.vectors)
        if contents.encoded:
            contents.encoded.codes.append(contents.encoded.model.encode(rows))
        self._vectors.append(rows)
        self._labels.append(labels)
        self._metadata += metadata
        self._contents = replace(contents, vectors=self._vectors.values, rows=RowSet(len(self._metadata)))

    def train(self, method: str | None = None, **settings: Any) -> Training:
        """Train a model as a mesh of one shared vertex would. `settings` are `bits`, `seed` and others."""
        started = time.monotonic()
        with self._lock:
            contents, labels = self._contents, self._labels.labels
        if contents is None:
            raise ConflictError("there are no rows to train on; call add first")
        labelled = bool(labels.labelled().any())
        given = {name: value for name, value in settings.items() if value is not None}
        recipe = Recipe.chosen(method, given, contents.schema, labelled)
        chosen = select(contents.rows.rows, labels, 1, recipe.settings.seed)
        site, iterations = Site(contents.schema, contents.vectors, chosen.rows, chosen.labels), [0]
        with blas_threads(self._threads.count):
            (hasher,) = run_together([recipe.steps(site)], on_iteration=iterations.append)
            encoded = Encoded(Model(recipe, contents.schema, hasher))
            with self._lock:
                encoded.codes.append(encoded.model.encode(self._vectors.values))
                self._contents = replace(self._contents or contents, encoded=encoded)

        def hits(rows: Array) -> list[Hit]:
            return list(zip(rows.tolist(), self._labels.labels.take(rows).tolist(), strict=True))

        quality = held_out_quality(
            recipe.supervised,
            hits(chosen.held_out),
            lambda mode, k: [
                hits(rows) for rows in self.search(contents.vectors[chosen.held_out], k, mode).ids
            ],
        )
        return Training(
            model=ModelInfo("", recipe.method, recipe.settings.model_dump()),
            rows=len(chosen.rows),
            seconds=time.monotonic() - started,
            quality=[quality] if quality else [],
            notes=[] if labelled or method else [NO_LABELS_NOTE],
            iterations=iterations[-1],
        )

    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        mode: str | None = None,
        where: Mapping[str, Any] | None = None,
        *,
        radius: float | None = None,
    ) -> Neighbours:
        """The best `k` rows for each of (queries, dimensions) `queries`."""
        options, wanted, matrix = (
            SearchOptions(k, mode, radius),
            Filter.parse(where),
            as_matrix(queries, "queries"),
        )
        contents, allowed = self._select(wanted)
        if contents is None:
            return Neighbours.of(Hits.empty(len(matrix), 0), radius)
        with blas_threads(1):
            hits = self._threads.search(
                contents.schema.accept(matrix, "queries"),
                lambda some: contents.engine.search(
                    contents.vectors, allowed, contents.encoded, some, options
                ),
            )
        return Neighbours.of(hits, radius)

    def _select(self, where: Filter | None) -> tuple[_Contents | None, RowSet]:
        contents = self._contents
        if contents is None or where is None:
            return contents, contents.rows if contents else RowSet(0)
        with self._lock:
            contents = self._contents or contents
            labels = self._labels.labels
            pick = self._attributes.prepare(
                where, contents.rows, labels, lambda first: self._metadata[first:]
            )
        return contents, pick()

    def save(self, path: str | Path) -> None:
        """Write one file, which takes the place of `path` only once it is whole."""
        with self._lock:
            contents, labels = self._contents, self._labels.labels
            arrays = {"vectors": contents.vectors, "labels": labels.index} if contents else {}
            if contents and contents.encoded:
                arrays["model"] = archive.bytes_array(archive.model_to_bytes(contents.encoded.model))
                arrays["codes"] = contents.encoded.codes.values
            header = {"metric": self.metric, "label_sets": labels.sets, "metadata": self._metadata}
            try:
                with replacing(Path(path)) as file:
                    archive.write_archive(file, "index", header, arrays)
            except OSError as error:
                raise InvalidInputError(f"cannot write {path}: {error.strerror}") from error

    @classmethod
    def load(cls, path: str | Path, threads: int | None = None) -> "Index":
        try:
            with open(path, "rb") as file:
                header, arrays = archive.read_archive(file, "index", path)
        except OSError as error:
            raise InvalidInputError(f"cannot read {path}: {error.strerror}") from error
        index = cls(header["metric"], threads)
        if "vectors" in arrays:
            labels = Labels([tuple(label_set) for label_set in header["label_sets"]], arrays["labels"])
            index._append(arrays["vectors"], labels, header["metadata"])
        if index._contents and "model" in arrays:
            encoded = Encoded(archive.model_from_bytes(arrays["model"].tobytes(), path))
            encoded.codes.append(arrays["codes"])
            index._contents = replace(index._contents, encoded=encoded)
        return index
