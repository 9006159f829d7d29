"""The kernel features φ, on anchors that are drawn from a Gaussian and are nobody's rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hashmesh_core.arrays import Array, spans
from hashmesh_core.training.moments import COMPONENTS, Space, mirrored

_ANCHOR_SPREAD = 1.4


@dataclass(frozen=True)
class KernelMap:
    """φ_a(x) = exp(-|z - a|²) - μ_a and a last feature of 1, where z is x in units of the width.

    The paper prints the exponent without its minus sign, and takes stored rows for anchors.
    """

    mean: Array
    components: Array
    variances: Array  # of z
    anchors: Array
    single: bool = False  # whether features are computed in float32

    @classmethod
    def draw(cls, space: Space, n_anchors: int, width: float, seed: int) -> "KernelMap":
        variances = space.variances[:COMPONENTS]
        sigma = width * variances.sum()
        normal = np.random.default_rng([seed, 1]).standard_normal((n_anchors, len(variances)))
        anchors = normal * _ANCHOR_SPREAD * np.sqrt(variances / sigma)
        components = space.components[:, :COMPONENTS] / np.sqrt(sigma)
        # A narrow kernel underflows in float32, and a wide one varies in its last digits only.
        single = bool(0.2 <= width <= 5 and 1e-20 < np.abs(components).max() < 1e20)
        return cls(space.mean, components, variances / sigma, anchors, single)

    @property
    def size(self) -> int:
        return len(self.anchors) + 1

    @property
    def dtype(self) -> type[np.floating]:
        return np.float32 if self.single else np.float64

    @cached_property
    def means(self) -> Array:
        """μ: each feature's mean if z were Gaussian, and 0 for the constant."""
        spread = 1 + 2 * self.variances
        return np.append(np.exp(-0.5 * np.log(spread).sum() - self.anchors**2 @ (1 / spread)), 0)

    @cached_property
    def to_points(self) -> Array:
        """Takes centred rows to z, with two spare columns for `bumps`."""
        return np.pad(self.components, ((0, 0), (0, 2))).astype(self.dtype)

    @cached_property
    def _exponents(self) -> Array:
        """Takes (z, 1, |z|²) to -|z - a|² in one product, with a last column of zeros for the constant."""
        lengths = (self.anchors**2).sum(axis=1)
        exponents = np.vstack([2 * self.anchors.T, -lengths, -np.ones_like(lengths)])
        return np.ascontiguousarray(np.pad(exponents, ((0, 0), (0, 1))), self.dtype)

    def centred(self, rows: Array) -> Array:
        """Narrowed only after the subtraction, so rows far from the origin lose nothing."""
        centred: Array = np.subtract(rows, self.mean, out=np.empty(rows.shape, self.dtype))
        return centred

    def _to_exponents(self, points: Array, out: Array | None = None) -> Array:
        points[:, -1] = np.vecdot(points, points)
        points[:, -2] = 1
        exponents: Array = np.matmul(points, self._exponents, out=out)
        return exponents

    def bumps(self, points: Array) -> Array:
        """φ + μ. Writes to the spare columns of `points`."""
        exponents = self._to_exponents(points)
        bumps: Array = np.exp(exponents, out=exponents)
        return bumps

    def many_bumps(self, points: Array, less: Array | float = 0.0, out: Array | None = None) -> Array:
        """`bumps` - `less`, by a kernel that is faster but has to be loaded."""
        from hashmesh_core.methods.supdish.kernels import exp_less

        values = self._to_exponents(points, out)
        if self.single:
            exp_less(values, np.full(self.size, less, np.float32))
        else:
            np.subtract(np.exp(values, out=values), less, out=values)
        return values

    def __call__(self, rows: Array, out: Array | None = None) -> Array:
        return self.many_bumps(self.centred(rows) @ self.to_points, self.means, out)

    def _second_moments(self) -> tuple[Array, Array]:
        """(t, w) such that E[exp(-|z - a|²) exp(-|z - b|²)] = exp(t_a + t_b + Σ w a b) for Gaussian z."""
        spread = 1 + 4 * self.variances
        return -0.25 * np.log(spread).sum() - self.anchors**2 @ (0.5 + 0.5 / spread), 1 - 1 / spread

    def covariance(self) -> Array:
        """M: the features' covariance if z were Gaussian, so every vertex knows it without asking."""
        (own, weights), means, ones = self._second_moments(), self.means, np.ones(len(self.anchors))
        left = np.column_stack([self.anchors * weights, own, ones])
        right = np.column_stack([self.anchors, ones, own])
        matrix = np.zeros((self.size, self.size))
        for span in spans(len(self.anchors), 128):
            block = left[span] @ right[: span.stop].T
            np.exp(block, out=block)
            block -= means[span, None] * means[: span.stop]
            matrix[span, : span.stop] = block
        matrix[-1, -1] = 1
        return mirrored(matrix)

    def total_variance(self) -> float:
        """tr(M), without the constant's entry."""
        own, weights = self._second_moments()
        return float(np.sum(np.exp(2 * own + self.anchors**2 @ weights) - self.means[:-1] ** 2))
