"""The trained function: supervised bits for what a row is, and geometric bits for which row it is."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from hashmesh_core.arrays import Array, Arrays, spans, under_prefix, with_prefix
from hashmesh_core.methods.linear import LinearHasher, packed_signs
from hashmesh_core.methods.supdish.features import KernelMap
from hashmesh_core.model import Hasher, Searcher

_ROWS_AT_ONCE = 256  # their features stay in the cache
_DOUBT = 1e-3  # float32 margins differ between batches by less, so a row scores 0 against itself
_NO_TURN = np.zeros((0, 0))


@dataclass(frozen=True)
class SupervisedHasher(Hasher):
    """A code has three parts, each in whole bytes:

    1. The method's own bits, sgn(φC). The first ones, the graded bits, subtract `thresholds`.
    2. The graded bits again without thresholds, since the shortlist of `semantic` is better so.
    3. The geometric bits.

    Models of format 1 have no graded bits, and may end in a second set of geometric ones.
    """

    kernel_map: KernelMap
    projection: Array  # C in the coordinates of `basis`
    basis: Array  # (rank, bits)
    thresholds: Array
    geometry: LinearHasher
    geometric_bits: int
    column_weights: Array
    emphasis: Array  # what a row pays for differing from a sure query in all plain bits, and all graded
    uniform: bool = True
    turn: Array = field(default_factory=lambda: _NO_TURN)  # if not empty, a cheaper way to `geometry`: from z

    @classmethod
    def load(cls, arrays: Arrays) -> "SupervisedHasher":
        hasher = cls(
            KernelMap(**cast(Any, under_prefix("kernel_map", arrays))),
            arrays["projection"],
            arrays["basis"],
            arrays.get("thresholds", np.zeros(0)),
            LinearHasher.load(under_prefix("geometry", arrays)),
            int(arrays["geometric_bits"]),
            arrays["column_weights"],
            arrays.get("emphasis", np.array([2.0, 0.0])),
            bool(arrays["uniform"]),
            arrays.get("turn", _NO_TURN),
        )
        hasher._check_shapes()
        return hasher

    def _check_shapes(self) -> None:
        """A file may come from anywhere, and the searcher's kernels check no bounds."""
        kernel_map, (dimension, geometric) = self.kernel_map, self.geometry.directions.shape
        (rank, bits), (_, n_components) = self.basis.shape, kernel_map.anchors.shape
        wanted = [
            (kernel_map.mean, (dimension,)),
            (kernel_map.components, (dimension, n_components)),
            (kernel_map.variances, (n_components,)),
            (self.projection, (kernel_map.size, rank)),
            (self.thresholds, (min(bits, self.thresholds.size),)),
            (self.emphasis, (2,)),
            (self.column_weights, (dimension,)),
            (self.turn, (n_components, geometric) if self.turn.size else (0, 0)),
        ]
        if (
            any(array.shape != shape or array.dtype != np.float64 for array, shape in wanted)
            or geometric not in (self.geometric_bits, 2 * self.geometric_bits)
            or self.geometric_bits % 8
            or not (bits and geometric)
        ):
            raise ValueError("the model's arrays do not fit each other")

    def arrays(self) -> Arrays:
        own = [name for name in self.__dataclass_fields__ if name not in ("kernel_map", "geometry")]
        kernel_map = {name: getattr(self.kernel_map, name) for name in KernelMap.__dataclass_fields__}
        return {
            **{name: np.asarray(getattr(self, name)) for name in own},
            **with_prefix("kernel_map", {name: np.asarray(value) for name, value in kernel_map.items()}),
            **with_prefix("geometry", self.geometry.arrays()),
        }

    @staticmethod
    def _laid_out(own: Array, again: Array, filler: float) -> Array:
        """A column for each bit of the first two parts, with `filler` up to the byte between them."""
        gap = -own.shape[-1] % 8 if again.shape[-1] else 0
        return np.concatenate([own, np.full((*own.shape[:-1], gap), filler), again], axis=-1)

    @cached_property
    def _bit_weights(self) -> Array:
        bits, graded = self.basis.shape[1], len(self.thresholds)
        own = np.full(bits, self.emphasis[0] / bits)
        again, own[:graded] = own[:graded].copy(), self.emphasis[1] / max(1, graded)
        return self._laid_out(own, again, 0)

    @cached_property
    def _matrices(self) -> tuple[Array, ...]:
        """All that can be worked out before a row arrives. Both parts start from the same centred row."""
        kernel_map = self.kernel_map
        directions = self.geometry.directions[:, : 0 if self.turn.size else None]
        directions = directions / np.abs(directions).max(initial=1e-300)
        basis = self._laid_out(self.basis, self.basis[:, : len(self.thresholds)], 0)
        thresholds = np.pad(self.thresholds, (0, self.basis.shape[1] - len(self.thresholds)))
        offsets = kernel_map.means @ self.projection @ basis + self._laid_out(
            thresholds, 0 * self.thresholds, 1
        )
        parts = np.hstack([kernel_map.to_points, directions]), self.projection, basis, offsets, self.turn
        return tuple(np.asfortranarray(part, kernel_map.dtype) for part in parts)

    def margins(self, rows: Array, many: bool = False) -> tuple[Array, Array]:
        """The supervised and the geometric values whose signs are the code."""
        if len(rows) > _ROWS_AT_ONCE:
            blocks = [self.margins(rows[span], many) for span in spans(len(rows), _ROWS_AT_ONCE)]
            supervised, geometric = map(np.vstack, zip(*blocks, strict=True))
            return supervised, geometric
        (linear, projection, basis, offsets, turn), kernel_map = self._matrices, self.kernel_map
        split, bumps = kernel_map.to_points.shape[1], kernel_map.many_bumps if many else kernel_map.bumps
        with np.errstate(all="ignore"):  # a row near the end of float32's range may get any code
            projected = kernel_map.centred(rows) @ linear
            margins = bumps(projected[:, :split]) @ projection @ basis - offsets
            return margins, projected[:, : len(turn)] @ turn if turn.size else projected[:, split:]

    def encode(self, rows: Array) -> Array:
        return _codes(*self.margins(rows, many=len(rows) >= _ROWS_AT_ONCE))

    def probe(self, queries: Array) -> Arrays:
        """The codes, and what a mismatch in each supervised bit costs: more where the query is surer."""
        supervised, geometric = self.margins(queries)
        weights = np.fmin(np.abs(supervised), 1, dtype=np.float64)
        if self.kernel_map.single:
            weights[weights < _DOUBT] = 0
        weights *= self._bit_weights
        return {"codes": _codes(supervised, geometric), "weights": weights}

    def probes_in(self, mode: str) -> bool:
        return mode != "nearest"

    def searcher(self) -> Searcher:
        from hashmesh_core.scan.searcher import CodeSearcher, Layout

        own, graded = -(-self.basis.shape[1] // 8), -(-len(self.thresholds) // 8)
        geometric = range(own + graded, own + graded + self.geometric_bits // 8)
        return CodeSearcher(
            Layout(
                hamming=range(own),
                semantic=range(graded, geometric.stop),
                geometric=geometric,
                column_weights=self.column_weights,
            )
        )


def _codes(supervised: Array, geometric: Array) -> Array:
    return np.concatenate([packed_signs(supervised), packed_signs(geometric)], axis=1)
