"""Builds the arrays of one partition: the projection, the cells, and each row's signs and bytes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hashmesh_core.arrays import Array, Arrays, spans
from hashmesh_core.cells import products
from hashmesh_core.cells.kernels import MOST_CELLS, MOST_REST, REST_SHARE
from hashmesh_core.cells.selection import BARRED
from hashmesh_core.cells.signs import BLOCK, COMPONENTS_A_SUM, in_blocks
from hashmesh_core.scan import distances
from hashmesh_core.scan.exact import Rows

_MOST_COMPONENTS, _FEWEST_COMPONENTS = 1024, 64
_ROWS_FOR_AXES = 8192
_ROWS_A_CELL, _TRAINING_ROWS_A_CELL = 128, 48
_TRAINING_ROWS, _ROUNDS = 50_000, 10
_FAR_CELL = 50  # in its rows' spread, squared: from there on the shared tables are too coarse for a cell
_HANDICAP = 0.2  # of a cell's spread, since a wide cell holds fewer hits than its distance suggests
_VALUES_AT_ONCE = 1 << 20
_TRIAL_QUERIES, _TRIAL_K, _TRIAL_ROOM, _TRIAL_RECALL = 100, 10, 20, 0.993


@dataclass(frozen=True)
class Space:
    mean: Array
    multipliers: Array  # the schema's scale, over the spread of the rows
    axes: Array  # (components, dimensions)

    def centred(self, rows: Rows, chosen: Array) -> Array:
        return distances.centred(rows.vectors, chosen, rows.cosine, self.mean, self.multipliers, 0)

    def projected(self, rows: Rows, chosen: Array) -> Array:
        return self.project(self.centred(rows, chosen))

    def project(self, centred: Array) -> Array:
        return _tamed(centred @ self.axes.T)


def _tamed(values: Array) -> Array:
    """Brought, in place, to where sums of squares are finite."""
    tamed: Array = np.fmin(np.fmax(values, -1e15, out=values), 1e15, out=values)
    return tamed


def find_space(rows: Rows, others: Array, true_hits: Array) -> Space:
    """A projection with as few components as keep the order of stored rows' `true_hits`."""
    schema, generator = rows.schema, np.random.default_rng(1)
    chosen = np.sort(others[: min(_ROWS_FOR_AXES, 8 * _VALUES_AT_ONCE // schema.dimension + 2048)])
    # Medians, so that a few wild rows do not push all others into one corner.
    wide = distances.widened(rows.vectors[others[:255]].astype(np.float32), rows.cosine)
    mean, multipliers = (
        np.median(wide, axis=0),
        schema.multipliers if schema.scale else np.ones(schema.dimension),
    )
    lengths = np.linalg.norm((wide - mean) * multipliers, axis=1)
    space = Space(mean, multipliers / (np.median(lengths) or lengths.max() or 1), np.empty(0))
    points = np.clip(space.centred(rows, chosen), -100, 100)
    space = replace(space, axes=_principal_axes(points, generator).T)

    near = true_hits[:_TRIAL_QUERIES, : 1 + 3 * _TRIAL_ROOM]
    points = space.projected(rows, near.ravel()).reshape(*near.shape, -1)
    groups = np.arange(0, len(space.axes), COMPONENTS_A_SUM)
    estimates = np.add.reduceat((points[:, 1:] - points[:, :1]) ** 2, groups, axis=2).cumsum(axis=2)
    last = np.sort(estimates, axis=1)[:, _TRIAL_ROOM - 1 : _TRIAL_ROOM]
    enough = (estimates[:, :_TRIAL_K] <= last).mean(axis=(0, 1)) >= _TRIAL_RECALL
    width = max(_FEWEST_COMPONENTS, COMPONENTS_A_SUM * (1 + int(np.argmax([*enough[:-1], True]))))
    rotation = np.linalg.qr(generator.standard_normal((width, width)))[0][:, : len(space.axes)]
    levels, steps = products.rounded(rotation @ space.axes[:width], np.int8)
    return replace(space, axes=levels * steps[:, None])


def _principal_axes(points: Array, generator: np.random.Generator) -> Array:
    if points.shape[1] <= _MOST_COMPONENTS:
        return np.ascontiguousarray(
            np.linalg.eigh((points.T @ points).astype(np.float64))[1][:, ::-1], np.float32
        )
    start = generator.standard_normal((points.shape[1], _MOST_COMPONENTS), np.float32)
    basis = np.linalg.qr(points.T @ (points @ start))[0]
    axes: Array = basis @ _principal_axes(points @ basis, generator)
    return axes


def _nearest_centres(points: Array, centres: Array) -> Array:
    halves, cells = 0.5 * np.einsum("ij,ij->i", centres, centres), np.empty(len(points), np.int32)
    for span in spans(len(points), _VALUES_AT_ONCE // 4 // len(centres) + 128):
        products = points[span] @ centres.T
        products -= halves
        cells[span] = products.argmax(axis=1)
    return cells


def _k_means(points: Array, n_cells: int) -> Array:
    """Each point's cell; they are in random order. Between rounds, nearly empty cells split the largest."""
    centres = points[:n_cells].copy()
    for remaining in reversed(range(_ROUNDS - 1)):
        cells = _nearest_centres(points, centres)
        sizes = np.bincount(cells, minlength=n_cells)
        centres[sizes > 0] = _sums(cells, n_cells, points)[sizes > 0] / sizes[sizes > 0, None]
        order = np.argsort(sizes, kind="stable")
        for small, large in zip(order[: n_cells // 8 * (remaining > 0)], order[::-1], strict=False):
            if 6 * sizes[small] < sizes[large]:
                centres[small] = 0.9 * centres[large] + 0.1 * points[np.argmax(cells == large)]
    return _nearest_centres(points, centres)


def _in_a_line(centres: Array, cells: Array) -> Array:
    """`cells` in an order in which neighbours in memory are mostly neighbours in space."""
    if len(cells) <= 2:
        return cells
    moved = centres[cells] - centres[cells].mean(axis=0)
    along = moved @ moved[np.argmax(np.abs(moved).sum(axis=1))]
    for _ in range(3):
        along = moved @ (moved.T @ (along / (np.abs(along).max() or 1)))
    return np.concatenate([_in_a_line(centres, half) for half in np.array_split(cells[np.argsort(along)], 2)])


def _sums(cells: Array, n_cells: int, values: Array) -> Array:
    ones = np.ones(len(cells), np.float32)
    sums: Array = sparse.csr_array((ones, (cells, np.arange(len(cells)))), (n_cells, len(cells))) @ values
    return sums


def _find_means(rows: Rows, space: Space, others: Array, size: int) -> Array:
    """The cells' means in all dimensions."""
    n_rows = len(rows.vectors)
    n_cells = int(min(n_rows / _ROWS_A_CELL, 2 * np.sqrt(n_rows), MOST_CELLS)) or 1
    chosen = others[: max(_TRAINING_ROWS_A_CELL * n_cells, _TRAINING_ROWS)]
    points = np.vstack([space.projected(rows, chosen[span]) for span in spans(len(chosen), size)])
    cells, sums = _k_means(points, n_cells), np.zeros((n_cells, rows.schema.dimension))
    for span in spans(len(chosen), size):
        sums += _sums(cells[span], n_cells, _tamed(space.centred(rows, chosen[span])))
    sizes = np.bincount(cells, minlength=n_cells)
    means: Array = (sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)
    return means[_in_a_line(space.project(means), np.arange(len(means)))]


def lay_out(rows: Rows, space: Space, others: Array) -> Arrays:
    """The arrays of `records.Map` and `Slots`. The cells are learned from `others`, in random order."""
    n_rows, width = len(rows.vectors), len(space.axes)
    size = _VALUES_AT_ONCE // max(rows.schema.dimension, width) + 128
    means = _find_means(rows, space, others, size)
    centres = space.project(means)

    cells, signs = np.empty(n_rows, np.int32), np.empty((n_rows, width // 8), np.uint8)
    offsets, numbers = np.empty((n_rows, width), np.int8), np.empty((6, n_rows), np.float32)
    for span in spans(n_rows, size):
        moved = _tamed(space.centred(rows, np.arange(span.start, span.stop)))
        points = space.project(moved)
        cells[span] = _nearest_centres(points, centres)
        moved -= means[cells[span]]
        signs[span], offsets[span], numbers[:5, span] = _encode(points, centres[cells[span]])
        numbers[5, span] = np.vecdot(moved, moved)
    factors, squares, leanings, first, second, whole = numbers

    sizes = np.bincount(cells, minlength=len(means))
    means, centres, sizes, cells = (
        means[sizes > 0],
        centres[sizes > 0],
        sizes[sizes > 0],
        (np.cumsum(sizes > 0) - 1)[cells],
    )
    rests, lengths = np.fmax(whole - squares, 0), np.vecdot(centres, centres)
    spreads, usual_rests = (np.bincount(cells, values) / sizes for values in (squares, rests))
    rests = REST_SHARE * np.fmin(rests, MOST_REST * usual_rests[cells])
    centred = lengths > _FAR_CELL * spreads
    biases = squares + rests - np.where(centred[cells], 0, leanings)

    starts = np.r_[0, np.cumsum(-(-sizes // BLOCK) * BLOCK)]
    row_of_slot = np.full(starts[-1], -1, np.int32)
    gaps = np.repeat(starts[:-1] - np.cumsum(sizes) + sizes, sizes)
    row_of_slot[np.arange(n_rows) + gaps] = np.argsort(cells, kind="stable")
    terms = np.column_stack([first, second + rests]).astype(np.float32)[row_of_slot]
    axes, axis_steps = products.rounded(space.axes, np.int8)
    centre_lines, centre_steps = products.rounded(centres, np.int16)
    return {
        "columns": np.array([space.mean, space.multipliers]),
        "axes": products.packed(axes),
        "axis_steps": axis_steps,
        "means": means,
        "centres": centres,
        "centre_lines": products.packed(centre_lines),
        "centre_terms": np.array(
            [centre_steps, lengths, spreads + usual_rests, usual_rests, centred], np.float32
        ),
        "starts": starts.astype(np.int32),
        "signs": in_blocks(signs, row_of_slot),
        "factors": factors[row_of_slot],
        "biases": np.where(row_of_slot < 0, BARRED, biases[row_of_slot]).astype(np.float32),
        "offsets": offsets[row_of_slot],
        "terms": np.column_stack([terms.view(np.int32), row_of_slot, row_of_slot]).view(np.float32),
        "sizes": sizes,
        "shares": np.ones(len(sizes), np.float32),
        "handicaps": (_HANDICAP * (spreads + usual_rests)).astype(np.float32),
    }


def _encode(points: Array, centres: Array) -> tuple[Array, Array, list[Array]]:
    """With r a row's offset from its centre c, and u = y - c the query's, the squared distance is about

    |u|² + |r|² + factor (signs · u)       or, with r rounded to bytes,      |u|² + t₁ + t₀ (bytes · y)

    The numbers are the factor, |r|², factor (signs · c), t₀ and t₁.
    """
    offsets = points - centres
    squares, positive = np.vecdot(offsets, offsets), offsets > 0
    levels, steps = products.rounded(offsets, np.int8)
    rounded = levels * steps[:, None]
    factors = -2 * squares / np.maximum(np.abs(offsets).sum(axis=1), 1e-30)
    leanings = factors * np.vecdot(2 * positive.astype(np.float32) - 1, centres)
    numbers = [factors, squares, leanings, -2 * steps, np.vecdot(rounded, rounded + 2 * centres)]
    return np.packbits(positive, axis=1, bitorder="little"), levels, numbers
