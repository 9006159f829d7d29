"""Files of named arrays: which is what, and which way round."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hashmesh.readers import cells
from hashmesh.readers.table import Columns, Reader, Rows, listing
from hashmesh.readers.variables import Variable, Variables
from hashmesh_core import limits
from hashmesh_core.arrays import Array, spans
from hashmesh_core.errors import InvalidInputError, shown
from hashmesh_core.labels import Labels
from hashmesh_core.vectors import as_matrix
from hashmesh_store.items import Scalar, as_label_set, as_labels, as_name

_CHUNK_VALUES = 1 << 21
_CHUNK_ROWS = 16_384
# A name is a role, a part, or both in either order: `fea`, `train`, `traingnd`, `L_tr`.
_VECTORS = (
    *("vectors", "embeddings", "embedding", "emb", "x", "features", "feature", "feats", "feat", "fea"),
    *("data", "i", ""),
)
_LABELS = ("labels", "label", "class", "classes", "y", "gnd", "l", "targets", "target")
_IDS = ("ids", "id")
_STORED = ("", "base", "db", "database", "dataset", "retrieval", "train", "training", "tr")
_QUERIES = ("test", "testing", "te", "query", "queries")
_DISTANCES = {"euclidean": "l2", "angular": "cosine"}


class ArrayReader(Reader):
    def __init__(self, path: Path, found: Variables, columns: Columns, queries: bool) -> None:
        super().__init__(path)
        self._named = found.named
        if len({name.lower() for name in self._named}) < len(self._named) and not found.matlab:
            raise InvalidInputError(f"the arrays {listing(list(self._named))} differ only in letter case")
        self._free = [name for name in self._named if name not in self._given(columns.ignore)]
        vectors, part = self._choose_vectors(columns, queries)
        self._free = [name for name in self._free if name != vectors]
        ids = self._one(columns.id or (), "ids") or self._find(_IDS, part)
        labels = self._one(columns.labels, "labels") or self._find(_LABELS, part)
        # Rows of an archive with `vectors` have ids that only its arrays `ids` and `labels` decide.
        plain = path.suffix.lower() in (".npz", ".npy") and vectors.lower() == "vectors"
        if plain and ids and ids.lower() != "ids" and not columns.id:
            self.notes.append(f"for the ids in {shown(ids)}, pass --id-column {ids} or call the array ids")
            ids = None
        doubtful = labels and not columns.labels and labels.lower() != "labels"
        if labels and doubtful and (plain or labels.lower() == "classes") and not self._fits(labels, vectors):
            labels = None
        self._digest_labels = not plain or bool(columns.labels) or (labels or "").lower() == "labels"
        metadata = self._given(columns.metadata)
        self._vectors = self._oriented(vectors, labels or ids, found.matlab, columns.transpose)
        self._n_rows, self.dimension = self._vectors.shape
        self._ids, self._labels = (self._beside(name) if name else None for name in (ids, labels))
        self._metadata = {name: self._beside(name) for name in metadata}
        self._id_name, self._label_name, self._start = ids, labels, 0
        self._ticks = self._labels is not None and self._has_ticks(
            self._labels, (0, 1) if plain else (-1, 0, 1)
        )
        self.metric = found.distance and _DISTANCES.get(found.distance, found.distance)
        self._dtype = as_matrix(self._vectors.read((slice(0, 1),))).dtype
        self._pack = self.metric == "hamming" and self._dtype == np.bool_
        if self._pack:
            self.dimension = -(-self.dimension // 8)
        if len(self._named) > 1:
            self._describe(vectors, ids, labels)

    def _fits(self, name: str, vectors: str) -> bool:
        """`classes`, say, may list the names of the labels instead."""
        try:
            self._named[name].read((slice(0, 1),)[: len(self._named[name].shape)])
        except InvalidInputError:
            return False
        return self._named[name].shape[:1] == self._named[vectors].shape[:1]

    def _describe(self, vectors: str, ids: str | None, labels: str | None) -> None:
        used = (vectors, ids, labels, *self._metadata)
        self.notes[:0] = [
            f"vector: {self.dimension} values from {shown(vectors)}" + ", packed into bytes" * self._pack,
            f"ids: {shown(ids) if ids else 'none'}",
            f"labels: {shown(labels) if labels else 'none'}" + ", a column for each, from 0" * self._ticks,
            *[f"metadata: {listing(list(self._metadata))}"] * bool(self._metadata),
        ]
        if rest := [name for name in self._named if name not in used]:
            self.notes.append(f"left out the arrays {listing(rest)}")

    def _given(self, wanted: Sequence[str]) -> list[str]:
        names = {name.lower(): name for name in self._named} | {name: name for name in self._named}
        chosen = []
        for text in [wanted] if isinstance(wanted, str) else wanted:
            for part in [text] if text in names else text.split(","):
                if not (name := names.get(part.strip(), names.get(part.strip().lower()))):
                    raise InvalidInputError(
                        f"it has no array {shown(part)}, only {listing(list(self._named))}"
                    )
                chosen.append(name)
        return chosen

    def _one(self, wanted: Sequence[str], role: str) -> str | None:
        if len(names := self._given(wanted)) > 1:
            raise InvalidInputError(f"only one array can hold the {role}, not {listing(names)}")
        return names[0] if names else None

    def _find(self, roles: Sequence[str], part: str) -> str | None:
        names = {_bare(name): name for name in self._free}
        spellings = (spelling for role in roles for spelling in (part + role, role + part))
        return next((names[spelling] for spelling in spellings if spelling in names), None)

    def _choose_vectors(self, columns: Columns, queries: bool) -> tuple[str, str]:
        """Their array, and the part of the file that it belongs to."""
        parts = {name: part for part in _STORED + _QUERIES if (name := self._find(_VECTORS, part))}
        if name := self._one(columns.vector, "vectors"):
            return name, parts.get(name, "")
        tests = [name for name, part in parts.items() if part in _QUERIES]
        self.has_queries = 0 < len(tests) < len(parts)
        matrices = [
            name
            for name in self._free
            if self._named[name].numeric and len(shape := self._named[name].shape) == 2 and min(shape) > 1
        ]
        matrices = [name for name in matrices if _bare(name) not in _LABELS]
        chosen = (
            (tests if queries else [])
            or list(parts)[:1]
            or (self._free if len(self._free) == 1 else matrices)
        )
        if not chosen or (len(chosen) > 1 and not parts):
            raise InvalidInputError(
                f"it has no array called vectors, only {listing(list(self._named)) or 'none at all'};"
                " name one with --vector-columns"
            )
        return chosen[0], parts.get(chosen[0], "")

    def _oriented(self, name: str, beside: str | None, matlab: bool, transpose: bool) -> Variable:
        vectors = found = self._named[name]
        if len(found.shape) == 1 and found.shape[0]:
            limits.at_most(found.shape[0], limits.DIMENSIONS, "dimensions of vectors")
            vectors = Variable((1, *found.shape), found.numeric, lambda at: found.read((slice(None),))[None])
        if 0 in vectors.shape[:1]:
            raise InvalidInputError("it has no rows")
        if len(vectors.shape) != 2:
            raise InvalidInputError(f"vectors must have the shape (rows, dimensions), not {vectors.shape}")
        n_rows, dimension = vectors.shape
        if matlab and not transpose:
            lengths = self._named[beside].shape if beside else ()
            transpose = dimension > limits.DIMENSIONS or (dimension in lengths and n_rows not in lengths)
            if transpose:
                self.notes.append(f"each column of {shown(name)} is an item")
            elif 1 < n_rows <= dimension and (not lengths or dimension in lengths):
                self.notes.append(
                    f"took the {n_rows} rows of {shown(name)} for items; for its columns, pass --transpose"
                )
        vectors = vectors.transposed() if transpose else vectors
        limits.at_most(vectors.shape[1], limits.DIMENSIONS, "dimensions of vectors")
        return vectors

    def _beside(self, name: str) -> Variable:
        """An array with an entry for each vector."""
        found = self._named[name]
        if not found.shape and self._n_rows == 1:
            return Variable((1,), found.numeric, lambda at: found.read(()))
        for variable in (found, found.transposed()):
            if variable.shape[:1] == (self._n_rows,) and len(variable.shape) <= 2:
                return variable
        raise InvalidInputError(
            f"{shown(name)} has the shape {found.shape}, but there are {self._n_rows:,} vectors"
        )

    def _spans(self, width: int) -> Iterator[slice]:
        return spans(self._n_rows, min(_CHUNK_ROWS, _CHUNK_VALUES // max(1, width)))

    def _has_ticks(self, labels: Variable, marks: tuple[int, ...]) -> bool:
        """A column for each label. One chunk cannot tell that from lists of the labels 0 and 1."""
        width = math.prod(labels.shape[1:])
        parts = (labels.read((span,)) for span in self._spans(width))
        return labels.numeric and width > 1 and all(np.isin(part, marks).all() for part in parts)

    def metric_for(self, given: str | None) -> str | None:
        if self._pack and given not in (None, "hamming"):
            raise InvalidInputError(f"{self.path} holds bits for the metric hamming, not {shown(given)}")
        return super().metric_for(given)

    def identity(self) -> tuple[object, bool]:
        return (self._vectors.shape, self._dtype.str), self._digest_labels

    def row_name(self, row: int) -> str:
        return f"row {self._start + row} (counting from 0)"

    def column_name(self, column: int) -> str:
        return f"column {column}"

    def _chunks(self) -> Iterator[Rows]:
        label_width = math.prod(self._labels.shape[1:]) if self._labels else 0
        for span in self._spans(self._vectors.shape[1] + label_width):
            self._start = span.start
            vectors = as_matrix(self._vectors.read((span,)))
            yield Rows(
                np.packbits(vectors, axis=1) if self._pack else vectors,
                self._ids_of(self._ids.read((span,))) if self._ids else None,
                self._labels_of(self._labels.read((span,))) if self._labels else None,
                self._metadata_of(span),
            )

    def _ids_of(self, values: Array) -> list[str]:
        ids = []
        try:
            for value in _flat(values).tolist():
                ids.append(cells.item_id(value) if isinstance(value, float) else as_name(value, "an id"))
        except InvalidInputError as error:
            raise InvalidInputError(f"{self.row_name(len(ids))} of {shown(self._id_name)}: {error}") from None
        return ids

    def _labels_of(self, values: Array) -> Labels:
        if self._ticks:
            patterns, index = np.unique(values > 0, axis=0, return_inverse=True)
            return Labels([as_label_set(np.flatnonzero(row)) for row in patterns], index.astype(np.int32))
        values = _flat(values)
        try:
            return as_labels(values if values.ndim == 1 else values.tolist())
        except InvalidInputError as error:
            raise InvalidInputError(f"{shown(self._label_name)}: {error}") from None

    def _metadata_of(self, span: slice) -> list[dict[str, Scalar]] | None:
        columns = [_flat(variable.read((span,))).tolist() for variable in self._metadata.values()]
        return [
            {
                name: cells.metadata_value(cell, False, None)
                for name, cell in zip(self._metadata, row, strict=True)
            }
            for row in zip(*columns, strict=True)
        ] or None


def _bare(name: str) -> str:
    return re.sub(r"[_/ .-]", "", name.lower())


def _flat(values: Array) -> Array:
    return values[:, 0] if values.shape[1:] == (1,) else values
