"""A small trial run that chooses the scaling of the columns and the ridge from the data."""

from dataclasses import dataclass

import numpy as np

from hashmesh_core.arrays import Array, Arrays
from hashmesh_core.methods.supdish.features import KernelMap
from hashmesh_core.training.moments import from_triangle, triangle
from hashmesh_core.training.site import Site
from hashmesh_core.training.steps import Steps, agree

ANCHORS = 500
SAMPLE_ROWS = 20_000  # over all vertices
RIDGES = 10.0 ** np.arange(-11, -1.9, 0.5)  # in units of rows × tr(M)


@dataclass(frozen=True)
class Trial:
    loss: float
    ridge: float


def try_map(site: Site, rows: Array, codes: Array, kernel_map: KernelMap) -> Steps[Trial]:
    """The ridge with which `kernel_map` predicts `codes` best, each row left out of its own fit."""
    gram, target = kernel_map.normal_equations(site.chunks(rows), codes)

    def decompose(total: Arrays) -> Arrays:
        values, axes = np.linalg.eigh(from_triangle(total["gram"]))
        ridges = RIDGES * total["rows"] * kernel_map.total_variance()
        return {
            "axes": axes,
            "gains": 1 / (np.maximum(values, 0) + ridges[:, None]),
            "target": axes.T @ total["target"],
        }

    sums = {"gram": triangle(gram), "target": target, "rows": np.array(len(rows))}
    fit = yield from agree("pilot", sums, decompose)

    losses = np.zeros(len(RIDGES))
    for span, chunk in site.chunks(rows):
        features = kernel_map(chunk) @ fit["axes"]
        leverages = features**2 @ fit["gains"].T
        for trial, gains in enumerate(fit["gains"]):
            fitted = features @ (gains[:, None] * fit["target"]) * codes[span]
            margins = 1 - (1 - fitted) / np.maximum(1 - leverages[:, trial, None], 1e-9)
            losses[trial] += _loss(margins)
    losses = (yield from agree("pilot", {"losses": losses}))["losses"]
    return Trial(float(losses.min()), float(RIDGES[np.argmin(losses)]))


def _loss(margins: Array) -> float:
    """Wrong bits, counted softly: on a small set a hard count is mostly ties and chance."""
    return float(np.sum(1 - np.tanh(2 * margins)))
