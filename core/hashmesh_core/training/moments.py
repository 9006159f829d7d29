"""The mean, the spread and the principal components of all sites' rows."""

from dataclasses import dataclass

import numpy as np

from hashmesh_core.arrays import Array, Arrays, spans, under_prefix, with_prefix
from hashmesh_core.errors import ConflictError
from hashmesh_core.scaling import varying
from hashmesh_core.training import privacy
from hashmesh_core.training.site import Site
from hashmesh_core.training.steps import Report, Steps, agree

COMPONENTS = 128
_WHOLE_COVARIANCE_UP_TO = 1536  # dimensions; above this its size and its eigenvectors cost too much
_POWER_ITERATIONS = 4
_SAMPLE_ROWS = 40_000  # over all vertices; the leading components gain nothing from more


@dataclass(frozen=True)
class Centre:
    n_rows: int
    mean: Array


@dataclass(frozen=True)
class Space:
    """Leading principal components of the rows after each column is multiplied by its `scale`."""

    mean: Array
    scale: Array
    components: Array  # (dimensions, components), with `scale` folded in
    variances: Array
    total_variance: Array

    def project(self, rows: Array, n_components: int) -> Array:
        projected: Array = (rows - self.mean) @ self.components[:, :n_components]
        return projected

    def turn_to(self, directions: Array) -> Array:
        """`directions` as sums of the components, in whose span they lie."""
        unscale = np.divide(1, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)[:, None]
        turn: Array = (self.components * unscale).T @ (directions * unscale)
        return turn


def find_centre(site: Site) -> Steps[Centre]:
    total = sum((rows.sum(axis=0) for _, rows in site.chunks()), np.zeros(site.schema.dimension))
    sums = yield from agree("mean", {"count": np.array(len(site)), "sum": total})
    n_rows = round(float(sums["count"]))
    if not n_rows:
        raise ConflictError(
            f"there are no rows to train on (a private vertex adds none until it has {privacy.ROWS})"
        )
    return Centre(n_rows, sums["sum"] / n_rows)


def find_spaces(
    site: Site, centre: Centre, scalings: tuple[str, ...], n_components: int, seed: int
) -> Steps[dict[str, Space]]:
    """A space for each scaling: "raw", or "standard" for columns of equal variance.

    Rows are centred before they are multiplied, so data far from the origin loses nothing.
    """
    dimension = site.schema.dimension
    n_components = min(n_components, dimension)
    squares = np.zeros(dimension)
    for _, rows in site.chunks():
        rows -= centre.mean
        squares += np.einsum("ij,ij->j", rows, rows)
    variance = (yield from agree("spread", {"squares": squares}))["squares"] / centre.n_rows
    varies = varying(variance, centre.mean)
    standard = varies / np.sqrt(np.where(varies, variance, 1))
    scales = {name: standard if name == "standard" else np.ones(dimension) for name in scalings}

    # A private site takes all its rows: a sample might hold just one of the few that use a column.
    sample = site.sample(len(site), 1 if site.secret else _SAMPLE_ROWS / centre.n_rows, seed)
    if dimension <= _WHOLE_COVARIANCE_UP_TO:
        found = yield from _from_covariance(site, sample, centre, standard, scales, n_components)
    else:
        found = {}
        for name, scale in scales.items():
            found |= with_prefix(
                name, (yield from _by_iteration(site, sample, centre, scale, n_components, seed))
            )
    yield Report("moments")

    def space(scale: Array, axes: Array, variances: Array) -> Space:
        total = float(variance * varies @ scale**2) or 1.0
        return Space(
            centre.mean, scale, scale[:, None] * axes, np.maximum(variances, 1e-12 * total), np.array(total)
        )

    return {name: space(scale, **under_prefix(name, found)) for name, scale in scales.items()}


def _weight(site: Site, sample: Array) -> float:
    """How many rows each sampled one stands for."""
    return len(site) / max(1, len(sample))


def _leading(covariance: Array, n_components: int) -> Arrays:
    variances, axes = np.linalg.eigh(covariance)
    axes = axes[:, ::-1][:, :n_components]
    # A fixed sign, so that the same rows give the same model however they are split.
    axes = axes * np.where(np.cos(np.arange(len(axes))) @ axes < 0, -1, 1)
    return {"axes": axes.astype(np.float32), "variances": variances[::-1][:n_components].copy()}


def _from_covariance(
    site: Site, sample: Array, centre: Centre, standard: Array, scales: Arrays, n_components: int
) -> Steps[Arrays]:
    """Sums the correlations of the columns that vary, since they fit float32 whatever the units.

    That precision is enough where the small components are dropped anyway.
    """
    dimension, varies = site.schema.dimension, np.flatnonzero(standard)
    single, used = dimension > n_components, np.ix_(varies, varies)

    def standardise(rows: Array, out: Array) -> None:
        rows -= centre.mean
        np.multiply(rows, standard, out=out)

    scatter = np.zeros((dimension, dimension))
    for _, rows in site.mapped(sample, standardise, dimension, np.float32 if single else np.float64):
        scatter += rows.T @ rows

    def decide(total: Arrays) -> Arrays:
        covariance, spread = np.zeros_like(scatter), 1 / standard[varies]
        covariance[used] = from_triangle(total["scatter"]) * spread * spread[:, None] / centre.n_rows
        found: Arrays = {}
        for name, scale in scales.items():
            found |= with_prefix(name, _leading(covariance * scale * scale[:, None], n_components))
        return found

    sums = {"scatter": triangle(scatter[used]) * _weight(site, sample)}
    return (yield from agree("components", sums, decide, single))


def _by_iteration(
    site: Site, sample: Array, centre: Centre, scale: Array, n_components: int, seed: int
) -> Steps[Arrays]:
    """Subspace iteration: each round sums the covariance times a thin basis."""
    start = np.random.default_rng(seed).standard_normal((site.schema.dimension, n_components + 32))
    found = {"basis": start}

    def decide(total: Arrays) -> Arrays:
        inner = _leading(found["basis"].T @ total["image"] / centre.n_rows, n_components)
        return {**inner, "axes": found["basis"] @ inner["axes"], "basis": np.linalg.qr(total["image"])[0]}

    for _ in range(_POWER_ITERATIONS):
        image = np.zeros_like(start)
        for _, rows in site.chunks(sample):
            rows = (rows - centre.mean) * scale
            image += rows.T @ (rows @ found["basis"])
        found = yield from agree("components", {"image": image * _weight(site, sample)}, decide)
    return {"axes": found["axes"], "variances": found["variances"]}


def triangle(symmetric: Array) -> Array:
    """The half of a symmetric matrix that needs sending."""
    half: Array = symmetric[np.tri(len(symmetric), dtype=bool)]
    return half


def from_triangle(half: Array) -> Array:
    size = int(np.sqrt(2 * len(half)))
    matrix = np.empty((size, size))
    matrix[np.tri(size, dtype=bool)] = half
    return mirrored(matrix)


def mirrored(matrix: Array) -> Array:
    """Copies the lower triangle over the upper, in place, in blocks that stay in the cache."""
    for span in spans(len(matrix), 128):
        corner = matrix[span, span]
        corner[:] = np.where(np.tri(len(corner), dtype=bool), corner, corner.T)
        matrix[: span.start, span] = matrix[span, : span.start].T
    return matrix
