"""A small trial run that chooses the scaling of the columns and the ridge from the data."""

from dataclasses import dataclass

import numpy as np

from hashmesh_core.arrays import Array, Arrays, spans
from hashmesh_core.methods.supdish.features import KernelMap
from hashmesh_core.training.moments import from_triangle, triangle
from hashmesh_core.training.site import CHUNK_ROWS, Site
from hashmesh_core.training.steps import Steps, agree

# Anchors, and rows over all vertices. The choice of a scaling alone needs fewer than that of a ridge.
FOR_RIDGE, FOR_SCALING = (500, 20_000), (200, 10_000)
BITS = 32
_SINGLE_RIDGE = 1e-8  # from here on it covers the rounding of the axes to float32
RIDGES = 10.0 ** np.arange(-11, -1.9, 0.5)  # in units of rows × tr(M)


@dataclass(frozen=True)
class Trial:
    loss: float
    ridge: float


def try_map(site: Site, rows: Array, codes: Array, kernel_map: KernelMap, ridges: Array) -> Steps[Trial]:
    """Of `ridges`, the one that predicts the `codes` of `rows` best, each left out of its own fit."""
    features = np.empty((len(rows), kernel_map.size), kernel_map.dtype)
    gram, target = np.zeros((kernel_map.size,) * 2), np.zeros((kernel_map.size, codes.shape[1]))
    for span, block in site.mapped(rows, kernel_map, kernel_map.size, kernel_map.dtype):
        features[span], wide = block, block.astype(np.float64)
        gram += wide.T @ wide
        target += wide.T @ codes[span]

    dtype = kernel_map.dtype if ridges.min() >= _SINGLE_RIDGE else np.float64

    def decompose(total: Arrays) -> Arrays:
        values, axes = np.linalg.eigh(from_triangle(total["gram"]))
        added = ridges * total["rows"] * kernel_map.total_variance()
        return {
            "axes": axes.astype(dtype),
            "gains": 1 / (np.maximum(values, 0) + added[:, None]),
            "target": axes.T @ total["target"],
        }

    sums = {"gram": triangle(gram), "target": target, "rows": np.array(len(rows))}
    fit = yield from agree("pilot", sums, decompose)

    losses = np.zeros(len(ridges))
    for span in spans(len(rows), CHUNK_ROWS):
        site.check()
        rotated = (features[span] @ fit["axes"]).astype(np.float64, copy=False)
        leverages = rotated**2 @ fit["gains"].T
        for trial, gains in enumerate(fit["gains"]):
            fitted = rotated @ (gains[:, None] * fit["target"]) * codes[span]
            margins = 1 - (1 - fitted) / np.maximum(1 - leverages[:, trial, None], 1e-9)
            losses[trial] += _loss(margins)
    losses = (yield from agree("pilot", {"losses": losses}))["losses"]
    return Trial(float(losses.min()), float(ridges[np.argmin(losses)]))


def _loss(margins: Array) -> float:
    """Wrong bits, counted softly: on a small set a hard count is mostly ties and chance."""
    return float(np.sum(1 - np.tanh(2 * margins, dtype=np.float32), dtype=np.float64))
