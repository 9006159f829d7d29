"""A vertex's whole part in a `supdish` job, from the moments to the model."""

import numpy as np

from hashmesh_core import limits
from hashmesh_core.arrays import Array
from hashmesh_core.errors import ConflictError
from hashmesh_core.methods.itq import Rotation
from hashmesh_core.methods.supdish import pilot
from hashmesh_core.methods.supdish.alternation import Alternation
from hashmesh_core.methods.supdish.codes import code_book, first_codes, indicator, rarest_labels, thresholds
from hashmesh_core.methods.supdish.features import KernelMap
from hashmesh_core.methods.supdish.hasher import SupervisedHasher
from hashmesh_core.methods.supdish.settings import SupdishSettings
from hashmesh_core.methods.supdish.sums import FeatureSums
from hashmesh_core.model import Hasher, Method
from hashmesh_core.training import privacy
from hashmesh_core.training.moments import COMPONENTS, Space, find_centre, find_spaces
from hashmesh_core.training.site import Site
from hashmesh_core.training.steps import Iteration, Report, Steps, Union, agree

_FEWEST_ANCHORS, _MOST_ANCHORS = 500, 4000
_LARGE, _RIDGE_WHEN_LARGE = 50_000, 1e-8
_ROWS_AN_ANCHOR = 100  # more rows than this improve C no further
_SETTLED = 0.005  # share of the bits of B that still change
_ROTATIONS = 10
_EMPHASIS = (0.7, 1.6)  # more would help the known classes little and harm the unknown ones
_LEAST_MARGIN = 0.6


def train(site: Site, settings: SupdishSettings) -> Steps[Hasher]:
    seed = settings.seed
    usable = yield from privacy.without_sets_rare_in_all(site.labels, site.secret is not None)
    rows = np.flatnonzero(usable.labelled())
    own = usable.take(rows)
    if len(rows) < site.labels.labelled().sum():
        note = f"private vertices left out labels with fewer than {privacy.ROWS_A_LABEL_IN_ALL} rows"
        yield Report("labels", note=note)
    names: list[str] = yield Union("labels", frozenset(name for label_set in own.sets for name in label_set))
    centre = yield from find_centre(site)
    if not names:
        raise ConflictError(
            "supdish learns from labels, and no row has one (a private vertex adds none until it has"
            f" {privacy.ROWS} labelled rows, and private vertices need {privacy.ROWS_A_LABEL_IN_ALL} rows"
            " of a label between them); add labels, or use the method itq"
        )
    limits.at_most(len(names), limits.TRAINING_LABELS, "labels to train on")
    labels = indicator(own.sets, names)
    n_rows, n_uses = yield from _totals(len(rows), np.diff(labels.indptr) @ np.bincount(own.index))
    labels_a_row = n_uses / n_rows
    codes = first_codes(labels, code_book(len(names), settings.bits, seed))

    geometric_bits = max(64, -(-settings.bits // 8) * 8)
    scalings = ("raw", "standard") if settings.scaling == "auto" else (settings.scaling,)
    spaces = yield from find_spaces(site, centre, scalings, max(COMPONENTS, geometric_bits), seed)
    scaling, ridge = yield from _choose(site, settings, rows, n_rows, own.index, codes, spaces)
    space = spaces[scaling]

    n_anchors = settings.anchors or min(_MOST_ANCHORS, max(_FEWEST_ANCHORS, n_rows))
    kernel_map = KernelMap.draw(space, n_anchors, settings.width, seed)
    share = max(_LARGE, _ROWS_AN_ANCHOR * n_anchors) / n_rows
    # Only privacy needs every set of labels, and keeping the many rare ones would skew the sample.
    groups = own.index if site.secret else rarest_labels(labels, np.bincount(own.index))[own.index]
    sample = site.sample_groups(groups, share, privacy.ROWS_A_LABEL_IN_ALL, seed)
    used, sets = np.unique(own.index[sample], return_inverse=True)
    a_row = ridge * kernel_map.total_variance()
    sums = FeatureSums(site, rows[sample], sets, kernel_map, a_row, not settings.fits_once)
    (n_rows,) = yield from _totals(len(sample))
    state = Alternation(site, settings, sums, n_rows, labels[used], codes[used], kernel_map, ridge)
    yield from state.share_codes()
    for number in range(1, settings.iterations + 1):
        yield Iteration(number)
        yield from state.w_step()
        settled = (yield from state.b_step()) <= _SETTLED * n_rows * settings.bits
        last = (settled and settings.early_stop) or number == settings.iterations
        if last or not settings.fits_once:
            yield from state.c_step()
        if last:
            break
    projection = yield from state.final_projection()
    # Where classes overlap, all values are small. Plain bits would then count for too little, and graded
    # ones tell mostly noise.
    margin = np.clip((yield from state.mean_margin()), _LEAST_MARGIN, 1)
    emphasis = np.array(_EMPHASIS) * [1 / margin, margin]

    rotation = Rotation(site, space, centre.n_rows, geometric_bits, seed)
    for _ in range(_ROTATIONS):
        yield from rotation.improve()
    geometry = rotation.hasher()
    yield Report("geometry")
    return SupervisedHasher(
        kernel_map,
        projection,
        state.basis,
        thresholds(settings.bits, len(names)),
        geometry,
        geometric_bits,
        column_weights=space.scale**2 / (2 * space.total_variance),
        emphasis=emphasis * labels_a_row**2,  # one label of several moves few bits
        uniform=settings.consensus != "local",
        turn=space.turn_to(geometry.directions) if geometric_bits <= COMPONENTS else np.zeros((0, 0)),
    )


def _totals(*counts: int) -> Steps[list[int]]:
    return [
        round(total)
        for total in (yield from agree("labels", {"counts": np.array(counts)}))["counts"].tolist()
    ]


def _choose(
    site: Site,
    settings: SupdishSettings,
    rows: Array,
    n_rows: int,
    sets: Array,
    codes: Array,
    spaces: dict[str, Space],
) -> Steps[tuple[str, float]]:
    """The scaling and the ridge, from the pilot unless the settings or the size of the data fix them."""
    ridge = settings.ridge or (_RIDGE_WHEN_LARGE if n_rows >= _LARGE else None)
    if ridge and settings.scaling != "auto":
        return settings.scaling, ridge
    n_anchors, n_sampled = pilot.FOR_SCALING if ridge else pilot.FOR_RIDGE
    if site.secret:  # the sample must not make a set of labels rare
        sample = site.sample_groups(sets, n_sampled / n_rows, privacy.ROWS_A_LABEL_IN_ALL, settings.seed)
    else:
        sample = site.sample(len(rows), n_sampled / n_rows, settings.seed)
    n_anchors, ridges = (
        min(n_anchors, settings.anchors or n_anchors),
        np.array([ridge]) if ridge else pilot.RIDGES,
    )
    trials = {}
    for name, space in spaces.items():
        kernel_map = KernelMap.draw(space, n_anchors, settings.width, settings.seed)
        trials[name] = yield from pilot.try_map(
            site, rows[sample], codes[sets[sample], : pilot.BITS], kernel_map, ridges
        )
    yield Report("pilot")
    best = min(trials, key=lambda name: trials[name].loss)
    return best, trials[best].ridge


METHOD = Method(SupdishSettings, train, SupervisedHasher.load, supervised=True)
