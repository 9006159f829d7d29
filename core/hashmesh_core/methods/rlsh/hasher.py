"""The trained function, and the search that weighs its bits by subspace."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hashmesh_core.arrays import Array, Arrays
from hashmesh_core.hits import Hits
from hashmesh_core.methods.linear import LinearHasher
from hashmesh_core.methods.rlsh.settings import SUBSPACES
from hashmesh_core.model import Hasher, Searcher

if TYPE_CHECKING:
    from hashmesh_core.scan.exact import Rows


def bit_weights(bits: int, subspace: int | None) -> Array:
    """The paper's (3): a bit of subspace s, counted from 0, weighs 2^s."""
    return 2.0 ** (np.arange(bits) // (subspace or bits))


def load(arrays: Arrays) -> Hasher:
    plain = LinearHasher.load({name: array for name, array in arrays.items() if name != "subspace"})
    return SubspaceHasher(plain, int(arrays["subspace"].item())) if "subspace" in arrays else plain


@dataclass(frozen=True)
class SubspaceHasher(Hasher):
    plain: LinearHasher
    subspace: int

    def __post_init__(self) -> None:
        if self.subspace * SUBSPACES < self.plain.directions.shape[1]:
            raise ValueError("the code has too many subspaces")

    def encode(self, rows: Array) -> Array:
        return self.plain.encode(rows)

    def probes_in(self, mode: str) -> bool:
        return self.plain.probes_in(mode)

    def searcher(self) -> Searcher:
        return SubspaceSearcher(
            self.plain.searcher(), bit_weights(self.plain.directions.shape[1], self.subspace)
        )

    def arrays(self) -> Arrays:
        return self.plain.arrays() | {"subspace": np.array(self.subspace)}


class SubspaceSearcher:
    """`hamming` by weighted bits. Every other mode is left to the `plain` searcher."""

    def __init__(self, plain: Searcher, weights: Array) -> None:
        self._plain, self.nearest = plain, getattr(plain, "nearest", None)
        bits = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0)
        self._costs = np.pad(weights, (0, -len(weights) % 8)).reshape(-1, 8) @ bits

    def prepare(self, rows: "Rows", codes: Array, mode: str, workspace: Any) -> None:
        if mode != "hamming" and hasattr(self._plain, "prepare"):
            self._plain.prepare(rows, codes, mode, workspace)

    def search(self, rows: "Rows", codes: Array, queries: Array, probes: Arrays, mode: str, k: int) -> Hits:
        if mode != "hamming":
            return self._plain.search(rows, codes, queries, probes, mode, k)
        from hashmesh_core.methods.rlsh.kernels import weighted_distances

        allowed = rows.allowed.rows
        k = min(k, len(allowed))
        hits = Hits.empty(len(queries), k)
        hits.counts[:] = k
        for query, code in enumerate(np.ascontiguousarray(probes["codes"])):
            distances = weighted_distances(codes, allowed, code, self._costs)
            near = np.flatnonzero(distances <= np.partition(distances, k - 1)[k - 1])
            best = near[np.argsort(distances[near], kind="stable")[:k]]
            hits.rows[query], hits.scores[query] = allowed[best], distances[best]
        return hits
