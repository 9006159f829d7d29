"""`Index`: a vertex's engine in this process, with no servers."""

import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hashmesh.contents import Contents
from hashmesh.results import ModelInfo, Neighbours, Training
from hashmesh.threads import Threads, blas_threads
from hashmesh_core.arrays import Array, Growing, under_prefix, with_prefix
from hashmesh_core.engine import Encoded, Engine
from hashmesh_core.errors import ConflictError, InvalidInputError
from hashmesh_core.hits import Hits, SearchOptions
from hashmesh_core.labels import LabelColumn, Labels
from hashmesh_core.model import NO_LABELS_NOTE, Model, Recipe
from hashmesh_core.quality import Hit, held_out_quality
from hashmesh_core.rowset import RowSet
from hashmesh_core.scaling import Spread
from hashmesh_core.training.in_process import run_together
from hashmesh_core.training.site import Site, select
from hashmesh_core.vectors import Schema, as_matrix, as_scale, check_metric, check_values, fits_bytes
from hashmesh_store import archive
from hashmesh_store.attributes import Attributes
from hashmesh_store.files import replacing
from hashmesh_store.filters import Filter
from hashmesh_store.items import as_labels, as_metadata, check_length


class Index:
    """Ids are row numbers. `threads` defaults to the CPU quota. Searches may run beside other calls.

    `scale` is a multiplier for each column, or "standard" for those that the first `add` suggests.
    """

    def __init__(self, metric: str = "l2", threads: int | None = None, scale: Any = None) -> None:
        self.metric = check_metric(metric)
        self._standardise = isinstance(scale, str) and scale == "standard"
        self._scale = () if scale is None or self._standardise else as_scale(scale)
        self._extractor = ""
        self._threads = Threads(threads)
        self._lock = threading.Lock()
        self._contents: Contents | None = None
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

    def _first_schema(self, matrix: Array) -> Schema:
        if self._standardise:
            check_values(matrix, self.metric)
            self._scale = Spread().add(matrix).scale()
        return Schema(matrix.shape[1], self.metric, self._extractor, self._scale)

    def _empty(self, schema: Schema) -> Contents:
        """Rows are kept as bytes, which are quicker to read, for as long as that loses nothing."""
        self._vectors = Growing(np.uint8, schema.dimension)
        return Contents(schema, Engine(schema), self._vectors.values, RowSet(0), self._threads)

    def _append(self, matrix: Array, labels: Labels, metadata: list[str]) -> None:
        schema = self._contents.schema if self._contents else self._first_schema(matrix)
        rows = schema.accept(matrix)
        contents = self._contents or self._empty(schema)
        if contents.vectors.dtype == np.uint8 and not fits_bytes(rows):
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
        notes = [] if labelled or method else [NO_LABELS_NOTE]
        with blas_threads(self._threads.count):
            (hasher,) = run_together(
                [recipe.steps(site)],
                on_report=lambda _, report: notes.append(report.note),
                on_iteration=iterations.append,
            )
            self._serve(Model(recipe, contents.schema, hasher))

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
            notes=list(dict.fromkeys(filter(None, notes))),
            iterations=iterations[-1],
        )

    def _serve(self, model: Model) -> None:
        encoded = Encoded(model)
        with self._lock:
            assert self._contents
            encoded.codes.append(model.encode(self._contents.vectors))
            encoded.prepare(self._contents.vectors)
            self._contents = replace(self._contents, encoded=encoded)

    def export_model(self, path: str | Path) -> None:
        """Write the model as a file that a mesh, Spark or another index can use."""
        if not self._contents or not self._contents.encoded:
            raise ConflictError("there is no model to export; call train first")
        archive.write_model(path, self._contents.encoded.model)

    def import_model(self, path: str | Path) -> ModelInfo:
        """Use a model that was trained elsewhere. An empty index takes its schema from it."""
        model = archive.read_model(path)
        with self._lock:
            if self._contents is None:
                own = self._scale or model.schema.scale
                if (
                    model.schema.metric != self.metric
                    or own != model.schema.scale
                    or (self._standardise and not own)
                ):
                    raise InvalidInputError(
                        f"the model takes {model.schema}, but the index has another metric or scale"
                    )
                self._contents = self._empty(model.schema)
            schema = self._contents.schema
        with blas_threads(self._threads.count):
            self._serve(
                archive.fitted(
                    model, schema if schema.extractor else replace(schema, extractor=model.schema.extractor)
                )
            )
        return ModelInfo("", model.recipe.method, model.recipe.settings.model_dump())

    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        mode: str | None = None,
        where: Mapping[str, Any] | None = None,
        *,
        radius: float | None = None,
        recall: float = SearchOptions.recall,
        relevant: Iterable[Any] | None = None,
        irrelevant: Iterable[Any] | None = None,
    ) -> Neighbours:
        """The best `k` rows for each of (queries, dimensions) `queries`.

        `recall` is the share of the true hits that `nearest` aims for. `relevant` and `irrelevant` are
        feedback on a single query: each example is a row number or a vector.
        """
        contents = self._contents
        if contents is None:
            SearchOptions(k, mode, radius, recall), Filter.parse(where)
            return Neighbours.of(Hits.empty(len(as_matrix(queries, "queries")), 0), radius)
        matrix, allowed = contents.schema.accept(queries, "queries"), contents.rows
        if where is not None:
            contents, allowed = self._select(contents, Filter.parse(where))
        arguments = allowed, type(k), k, mode, radius, recall, relevant is irrelevant is None
        try:
            search = contents.searches[arguments]
        except (KeyError, TypeError):  # what cannot be a key, such as a list for k, gets its own error
            search = None
        if search is None:
            search = contents.search(SearchOptions(k, mode, radius, recall), allowed, relevant, irrelevant)
            if arguments[-1]:
                contents.keep(arguments, search)
        return Neighbours.of(search.one(matrix) if len(matrix) == 1 else search.batch(matrix), radius)

    def _select(self, contents: Contents, where: Filter | None) -> tuple[Contents, RowSet]:
        if where is None:
            return contents, contents.rows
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
            header: dict[str, Any] = {
                "metric": self.metric,
                "label_sets": labels.sets,
                "metadata": self._metadata,
                "scale": "standard" if self._standardise else self._scale,
            }
            if contents:
                header |= {"extractor": contents.schema.extractor, "scale": contents.schema.scale}
                for name, kept in contents.encoded.workspace.kept.copy().items() if contents.encoded else ():
                    arrays |= with_prefix(f"derived.{name}", kept)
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
        index = cls(header["metric"], threads, header.get("scale"))
        index._extractor = header.get("extractor", "")
        if "vectors" in arrays:
            labels = Labels([tuple(label_set) for label_set in header["label_sets"]], arrays["labels"])
            index._append(arrays["vectors"], labels, header["metadata"])
        if index._contents and "model" in arrays:
            encoded = Encoded(archive.model_from_bytes(arrays["model"].tobytes(), path))
            encoded.codes.append(arrays["codes"])
            derived = under_prefix("derived", arrays)
            for name in {key.partition(".")[0] for key in derived}:
                encoded.workspace.keep(name, under_prefix(name, derived))
            index._contents = replace(index._contents, encoded=encoded)
        return index
