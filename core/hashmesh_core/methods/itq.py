"""Iterative quantisation: the rotation of the principal components that loses least to their signs."""

import numpy as np
import pydantic

from hashmesh_core.arrays import Array, Arrays
from hashmesh_core.methods.linear import LinearHasher
from hashmesh_core.model import Hasher, Method, Settings
from hashmesh_core.training.moments import Space, find_centre, find_spaces
from hashmesh_core.training.site import Site
from hashmesh_core.training.steps import Iteration, Report, Steps, agree

_SAMPLE_ROWS = 20_000  # over all vertices; a rotation gains nothing from more
_PRIVATE_SHARE = 0.9


class ItqSettings(Settings):
    iterations: int = pydantic.Field(30, ge=1, le=1000)


class Rotation:
    """One site's part in learning the rotation. With more bits than components it is wide."""

    def __init__(self, site: Site, space: Space, n_rows: int, bits: int, seed: int) -> None:
        self._site, self._space = site, space
        n_components = min(bits, space.components.shape[1])
        chosen = site.sample(len(site), _SAMPLE_ROWS / n_rows, seed)
        self._points = np.empty((len(chosen), n_components), np.float32)
        for span, rows in site.chunks(chosen):
            self._points[span] = space.project(rows, n_components) / np.sqrt(space.total_variance / bits)
        self._matrix = _orthonormal(np.random.default_rng(seed).standard_normal((n_components, bits)))

    def improve(self) -> Steps[float]:
        """One iteration. Returns this site's quantisation loss before it."""
        points = self._points
        if self._site.secret:
            # Otherwise two late sums would differ by the one row whose bit flipped.
            points = points[self._site.secret.random(len(points)) < _PRIVATE_SHARE]
        rotated = points @ self._matrix.astype(np.float32)
        signs = np.copysign(np.float32(1), rotated)

        def decide(total: Arrays) -> Arrays:
            return {"rotation": _orthonormal(total["cross"] + 1e-6 * self._matrix).astype(np.float32)}

        agreed = yield from agree("rotation", {"cross": points.T @ signs}, decide, single=True)
        self._matrix = agreed["rotation"].astype(np.float64)
        signs -= rotated
        return float(np.vecdot(signs, signs).sum(dtype=np.float64))

    def hasher(self) -> LinearHasher:
        return LinearHasher(self._space.mean, self._space.components[:, : len(self._matrix)] @ self._matrix)


def _orthonormal(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    nearest: Array = left @ right
    return nearest


def train(site: Site, settings: ItqSettings) -> Steps[Hasher]:
    centre = yield from find_centre(site)
    spaces = yield from find_spaces(site, centre, ("raw",), settings.bits, settings.seed)
    rotation = Rotation(site, spaces["raw"], centre.n_rows, settings.bits, settings.seed)
    for number in range(1, settings.iterations + 1):
        yield Iteration(number)
        yield Report("rotation", objective=(yield from rotation.improve()))
    return rotation.hasher()


METHOD = Method(ItqSettings, train, LinearHasher.load)
