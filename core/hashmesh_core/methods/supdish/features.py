"""The kernel features φ, on anchors that are drawn from a Gaussian and are nobody's rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hashmesh_core.arrays import Array, spans
from hashmesh_core.training.moments import COMPONENTS, Space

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

    @classmethod
    def draw(cls, space: Space, n_anchors: int, width: float, seed: int) -> "KernelMap":
        variances = space.variances[:COMPONENTS]
        sigma = width * variances.sum()
        normal = np.random.default_rng([seed, 1]).standard_normal((n_anchors, len(variances)))
        anchors = normal * _ANCHOR_SPREAD * np.sqrt(variances / sigma)
        return cls(space.mean, space.components[:, :COMPONENTS] / np.sqrt(sigma), variances / sigma, anchors)

    @property
    def size(self) -> int:
        return len(self.anchors) + 1

    @cached_property
    def _means(self) -> Array:
        """μ: each feature's mean if z were Gaussian."""
        spread = 1 + 2 * self.variances
        means: Array = np.exp(-0.5 * np.log(spread).sum() - self.anchors**2 @ (1 / spread))
        return means

    @cached_property
    def _exponents(self) -> Array:
        """Takes (z, 1, |z|²) to -|z - a|² in one product, with a last column of zeros for the constant."""
        lengths = (self.anchors**2).sum(axis=1)
        return np.pad(np.vstack([2 * self.anchors.T, -lengths, -np.ones_like(lengths)]), ((0, 0), (0, 1)))

    def __call__(self, rows: Array) -> Array:
        points = (rows - self.mean) @ self.components
        features: Array = (
            np.column_stack([points, np.ones(len(rows)), (points**2).sum(axis=1)]) @ self._exponents
        )
        np.exp(features, out=features)
        features[:, :-1] -= self._means
        return features

    def normal_equations(self, chunks: Iterable[tuple[slice, Array]], codes: Array) -> tuple[Array, Array]:
        """G and H. In float64, because the condition number of G passes 1e8."""
        gram, target = np.zeros((self.size, self.size)), np.zeros((self.size, codes.shape[1]))
        for span, rows in chunks:
            features = self(rows)
            gram += features.T @ features
            target += features.T @ codes[span]
        return gram, target

    def _second_moments(self) -> tuple[Array, Array]:
        """(t, w) such that E[exp(-|z - a|²) exp(-|z - b|²)] = exp(t_a + t_b + Σ w a b) for Gaussian z."""
        spread = 1 + 4 * self.variances
        return -0.25 * np.log(spread).sum() - self.anchors**2 @ (0.5 + 0.5 / spread), 1 - 1 / spread

    def covariance(self) -> Array:
        """M: the features' covariance if z were Gaussian, so every vertex knows it without asking."""
        own, weights = self._second_moments()
        matrix = np.zeros((self.size, self.size))
        for span in spans(len(self.anchors), 256):
            exponent = self.anchors[span] * weights @ self.anchors.T + own + own[span, None]
            matrix[span, :-1] = np.exp(exponent) - self._means * self._means[span, None]
        matrix[-1, -1] = 1
        return matrix

    def total_variance(self) -> float:
        """tr(M), without the constant's entry."""
        own, weights = self._second_moments()
        return float(np.sum(np.exp(2 * own + self.anchors**2 @ weights) - self._means**2))
