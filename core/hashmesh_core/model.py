"""What a method supplies: its settings, a trainer, and the model that the trainer makes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pydantic

from hashmesh_core import limits
from hashmesh_core.arrays import Array, Arrays, spans
from hashmesh_core.errors import ConflictError, InvalidInputError, shown
from hashmesh_core.hits import Hits
from hashmesh_core.training.site import CHUNK_ROWS, Site
from hashmesh_core.training.steps import Steps
from hashmesh_core.vectors import Schema

if TYPE_CHECKING:
    from hashmesh_core.scan.exact import Rows

ENTRY_POINTS = "hashmesh.methods"
NO_LABELS_NOTE = "no labels were found, so the method is itq, and search goes by distance alone"


class Searcher(Protocol):
    """It may also have `prepare(rows, codes, mode, workspace)`, to build things outside a search, and
    `nearest(rows, k)`, which gives a `Find` for that mode if it needs neither codes nor probes.
    """

    def search(self, rows: Rows, codes: Array, queries: Array, probes: Arrays, mode: str, k: int) -> Hits:
        """The best `min(k, allowed)` rows. `codes` only ever grows between calls."""


class Hasher(ABC):
    """A learned hash function. Rows arrive as `Schema.for_model` gives them."""

    uniform = True  # False where each vertex has a function of its own

    @abstractmethod
    def encode(self, rows: Array) -> Array:
        """(rows, code bytes) uint8: what a shard stores."""

    def probe(self, queries: Array) -> Arrays:
        """What the searcher needs to know of each query, computed once for all shards."""
        return {"codes": self.encode(queries)}

    def probes_in(self, mode: str) -> bool:
        """Whether the searcher looks at `probe`'s arrays in `mode`. If not, nobody computes them."""
        return True

    @abstractmethod
    def searcher(self) -> Searcher:
        """A new searcher for one shard."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that `Method.load` needs."""


class Settings(pydantic.BaseModel):
    """Settings of every method. A method adds its own in a subclass."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    bits: int = pydantic.Field(64, ge=1, le=limits.BITS)
    seed: int = pydantic.Field(0, ge=0, lt=2**63)


@dataclass(frozen=True)
class Method:
    settings: type[Settings]
    train: Callable[[Site, Any], Steps[Hasher]]
    load: Callable[[Arrays], Hasher]
    supervised: bool = False  # if so, its searcher has the mode `semantic`


@cache
def find_method(name: str) -> Method:
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise InvalidInputError(
            f"unknown method {shown(name)}; choose from {', '.join(sorted(installed.names))}"
        )
    method: Method = installed[name].load()
    return method


@dataclass(frozen=True)
class Recipe:
    """A method with all of its settings."""

    method: str
    settings: Settings

    @classmethod
    def of(cls, method: str, given: Mapping[str, object]) -> Recipe:
        kind = find_method(method).settings
        try:
            return cls(method, kind.model_validate(given))
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            name = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                message = f"{method} has no setting {shown(name)}; it has {', '.join(kind.model_fields)}"
            else:
                message = f"{name}={shown(fault['input'])}: {fault['msg']}"
            raise InvalidInputError(message) from None

    @classmethod
    def chosen(
        cls, method: str | None, given: Mapping[str, object], schema: Schema, labelled: bool
    ) -> Recipe:
        """The recipe for a collection: `supdish` if it has labels and `itq` if not, unless named."""
        if schema.metric == "hamming":
            raise ConflictError(
                "a collection with the hamming metric holds codes already and needs no training"
            )
        return cls.of(method or ("supdish" if labelled else "itq"), given)

    @property
    def supervised(self) -> bool:
        return find_method(self.method).supervised

    def steps(self, site: Site) -> Steps[Hasher]:
        return find_method(self.method).train(site, self.settings)


@dataclass(frozen=True, eq=False)
class Model:
    """A hash function, with how it was made and the vectors that it takes."""

    recipe: Recipe
    schema: Schema
    hasher: Hasher

    def encode(self, vectors: Array) -> Array:
        chunks = [vectors[span] for span in spans(len(vectors), CHUNK_ROWS)] or [vectors]
        return np.concatenate([self.hasher.encode(self.schema.for_model(chunk)) for chunk in chunks])

    def probe(self, queries: Array) -> Arrays:
        if len(queries) <= CHUNK_ROWS:
            return self.hasher.probe(self.schema.for_model(queries))
        parts = [self.probe(queries[span]) for span in spans(len(queries), CHUNK_ROWS)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def resolve_mode(mode: str | None, schema: Schema, model: Model | None) -> str:
    """The mode that a search runs in, or why the one that it names cannot run."""
    if mode == "exact" or (model is None and mode is None):
        return "exact"
    if schema.metric == "hamming" and mode != "semantic":
        return "exact"
    if model is None:
        raise ConflictError(f"mode {shown(mode)} needs a model: train first, or use mode 'exact'")
    if mode == "semantic" and not model.recipe.supervised:
        raise ConflictError(
            f"mode 'semantic' needs a model that learned from labels, not {model.recipe.method}"
        )
    return mode or ("semantic" if model.recipe.supervised else "nearest")
