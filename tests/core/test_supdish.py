from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg
from sklearn import datasets

from hashmesh_core.errors import ConflictError, InvalidInputError
from hashmesh_core.labels import Labels
from hashmesh_core.methods.supdish import sums, trainer
from hashmesh_core.methods.supdish.codes import code_book, descend, indicator, rarest_labels, thresholds
from hashmesh_core.methods.supdish.consensus import Admm
from hashmesh_core.methods.supdish.factor import Factor
from hashmesh_core.methods.supdish.features import KernelMap
from hashmesh_core.methods.supdish.hasher import SupervisedHasher
from hashmesh_core.methods.supdish.kernels import exp_less
from hashmesh_core.metrics import mean_average_precision
from hashmesh_core.model import Recipe
from hashmesh_core.training.in_process import run_together
from hashmesh_core.training.moments import Space
from hashmesh_core.training.site import Site
from hashmesh_core.vectors import Schema
from tests.support.data import blobs, precision
from tests.support.training import search, topology_of, train

VECTORS, CLASSES = blobs()
QUERIES, QUERY_CLASSES = blobs(100, seed=1)
ALL = np.arange(len(VECTORS))
BY_CLASS = [ALL[number::4] for number in range(4)]


def margins(model):
    return model.hasher.margins(QUERIES.astype(float))[0]


@pytest.mark.parametrize("shape", ["line", "ring", "star"])
def test_admm_solves_the_pooled_system(shape):
    generator, graph = np.random.default_rng(0), topology_of(5, shape).graph
    sites = [
        (generator.normal(size=(rows, 6)), generator.normal(size=(rows, 2))) for rows in (40, 0, 3, 25, 60)
    ]
    solvers = [Admm("C", graph.degree[name], (6, 2)) for name in graph]
    for solver, (features, _) in zip(solvers, sites, strict=True):
        solver.factorise(features.T @ features, 0.5 / 5, 10 * np.eye(6))
    steps = [solver.solve(x.T @ y, 1e-7, 5000) for solver, (x, y) in zip(solvers, sites, strict=True)]
    assert all(run_together(steps, [[int(other[1:]) for other in graph[name]] for name in graph]))
    x, y = map(np.vstack, zip(*sites, strict=True))
    for solver in solvers:
        np.testing.assert_allclose(
            solver.value, np.linalg.solve(x.T @ x + 0.5 * np.eye(6), x.T @ y), atol=1e-5
        )


@pytest.mark.parametrize("shape", ["line", "ring", "star"])
def test_sites_with_one_class_each_reach_the_model_of_the_pooled_rows(shape):
    fixed = {"anchors": 60, "ridge": 1e-5, "scaling": "raw", "iterations": 1}
    reports = []
    together = train(VECTORS, CLASSES, BY_CLASS, shape, reports=reports, tolerance=1e-6, rounds=5000, **fixed)
    (pooled,) = train(VECTORS, CLASSES, [ALL], **fixed)
    assert not any(report.note for report in reports)
    assert all(report.rounds for report in reports if report.step == "C")
    for model in together:
        np.testing.assert_allclose(margins(model), margins(pooled), atol=1e-3)


def test_the_blocked_factor_solves_like_numpy():
    rows = np.random.default_rng(0).normal(size=(700, 600))
    solution = Factor(rows.T @ rows).solve(rows[:2].T)
    np.testing.assert_allclose(solution, np.linalg.solve(rows.T @ rows, rows[:2].T), atol=1e-10)


def test_admm_that_runs_out_of_rounds_finishes_exactly_and_says_so():
    reports = []
    stalled = train(VECTORS, CLASSES, BY_CLASS, reports=reports, anchors=60, rounds=2)[0]
    exact = train(VECTORS, CLASSES, BY_CLASS, anchors=60, consensus="exact")[0]
    assert any("finished with consensus=exact" in report.note for report in reports)
    np.testing.assert_allclose(margins(stalled), margins(exact), atol=1e-6)


@pytest.mark.parametrize(
    ("parts", "labels", "settings"),
    [
        pytest.param([ALL], CLASSES, {}, id="one vertex alone"),
        pytest.param(BY_CLASS, CLASSES, {}, id="one class a site"),
        pytest.param([ALL[:590], ALL[590:599], ALL[599:], []], CLASSES, {}, id="uneven and empty sites"),
        pytest.param(
            BY_CLASS, [label if row % 3 else None for row, label in enumerate(CLASSES)], {}, id="unlabelled"
        ),
        pytest.param(BY_CLASS, [[label, f"half {label // 2}"] for label in CLASSES], {}, id="several labels"),
        pytest.param([ALL[:100], ALL[100:200]], CLASSES, {"anchors": 400}, id="fewer rows than anchors"),
        pytest.param(BY_CLASS, CLASSES, {"bits": 100}, id="more bits than dimensions"),
        pytest.param(BY_CLASS, CLASSES, {"bits": 3}, id="three bits"),
        pytest.param(BY_CLASS, CLASSES, {"consensus": "exact"}, id="exact"),
    ],
)
def test_labels_beat_plain_distance_and_rows_find_themselves(parts, labels, settings):
    model = train(VECTORS, labels, parts, **{"anchors": 100, **settings})[0]
    learned, plain = (
        precision(search(model, VECTORS, QUERIES, 20, mode).rows, CLASSES, QUERY_CLASSES)
        for mode in (None, "exact")
    )
    assert learned > 0.95 > 0.75 > plain
    first = search(model, VECTORS, VECTORS, 1)
    np.testing.assert_array_equal(first.rows[:, 0], ALL)
    assert not first.scores.any()


def test_constant_columns_mixed_units_and_a_distant_origin_do_no_harm():
    def spoilt(vectors):
        units = np.r_[1e-3, 1e-3, np.full(10, 1e4)]
        return np.column_stack(
            [vectors * units + np.r_[0, 0, np.full(10, 1e8)], np.full((len(vectors), 2), 0.1)]
        )

    vectors, queries = spoilt(VECTORS).astype(np.float32), spoilt(QUERIES).astype(np.float32)
    model = train(vectors, CLASSES, BY_CLASS, anchors=100)[0]
    assert precision(search(model, vectors, queries, 20).rows, CLASSES, QUERY_CLASSES) > 0.95


@pytest.mark.parametrize("vectors", [np.ones((5, 3), np.float32), VECTORS[:1], VECTORS[:9, :1].copy()])
def test_degenerate_data_trains_and_searches(vectors):
    model = train(vectors, np.arange(len(vectors)) % 2, [np.arange(len(vectors)), []], anchors=20)[0]
    assert not search(model, vectors, vectors, 1).scores.any()


def test_under_local_each_site_keeps_a_function_of_its_own():
    first, second = train(
        VECTORS, CLASSES, [ALL[CLASSES < 2], ALL[CLASSES >= 2]], anchors=60, consensus="local"
    )
    assert not first.hasher.uniform
    assert np.mean(np.sign(margins(first)) != np.sign(margins(second))) > 0.2


def test_no_labels_and_too_many_are_refused():
    with pytest.raises(ConflictError, match="no row has one"):
        train(VECTORS, [None] * len(VECTORS), [ALL])
    with pytest.raises(InvalidInputError, match="10,001 is past the limit of 10,000"):
        train(np.zeros((10_001, 1), np.float32), np.arange(10_001), [np.arange(10_001)])


def test_the_closed_forms_match_gaussian_samples():
    variances = np.array([4.0, 1, 0.25])
    kernel_map = KernelMap.draw(
        Space(np.zeros(3), np.ones(3), np.eye(3), variances, variances.sum()), 8, 1, 0
    )
    features = kernel_map(np.random.default_rng(0).normal(size=(200_000, 3)) * np.sqrt(variances))
    np.testing.assert_allclose(features.T @ features / len(features), kernel_map.covariance(), atol=3e-3)
    assert kernel_map.total_variance() == pytest.approx(np.trace(kernel_map.covariance()) - 1)


def test_after_the_descent_no_single_flip_lowers_the_objective():
    generator = np.random.default_rng(0)
    classifier, pull = generator.normal(size=(6, 3)), generator.normal(size=(20, 6))

    def objective(codes):
        return ((codes @ classifier) ** 2).sum(axis=1) - 2 * (codes * pull).sum(axis=1)

    codes = descend(np.ones((20, 6), np.int8), classifier @ classifier.T, pull)
    assert all((objective(codes * (1 - 2 * flip)) >= objective(codes)).all() for flip in np.eye(6))


@pytest.mark.parametrize(("n_labels", "bits"), [(2, 1), (16, 4), (100, 8), (3000, 16), (10, 64)])
def test_labels_start_with_distinct_codes(n_labels, bits):
    assert len(np.unique(code_book(n_labels, bits, 0), axis=0)) == n_labels


def test_the_papers_preset_runs_every_iteration_and_yields_to_named_settings():
    reports = []
    (model,) = train(VECTORS, CLASSES, [ALL], reports=reports, preset="paper", anchors=50)
    assert sum(report.step == "B" for report in reports) == 10
    assert (model.recipe.settings.anchors, model.recipe.settings.scaling) == (50, "raw")
    assert Recipe.of("supdish", {"preset": "paper"}).settings.anchors == 1000


def feature_sums(vectors, sets, ridge, n_anchors=200):
    """The sums, and the features of all rows in float64. `ridge` is in units of rows × tr(M)."""
    variances = vectors.var(axis=0, dtype=float)
    space = Space(vectors.mean(axis=0, dtype=float), 1, np.eye(len(variances)), variances, variances.sum())
    kernel_map, rows = KernelMap.draw(space, n_anchors, 1, 0), np.arange(len(vectors))
    site = Site(Schema(len(variances)), vectors, rows, Labels.none(len(rows)))
    a_row = ridge * kernel_map.total_variance()
    features = kernel_map(vectors.astype(float)).astype(float)
    return sums.FeatureSums(site, rows, sets, kernel_map, a_row, often=True), features, a_row * len(rows)


@pytest.mark.parametrize("ridge", [1e-12, 1e-9, 1e-8, 3e-8, 1e-7, 1e-6])
@pytest.mark.parametrize(
    "vectors",
    [
        blobs(1500)[0],
        blobs(1500)[0][:, :1].copy(),
        np.tile(VECTORS[:3], (500, 1)),
        np.exp(2 * blobs(1500)[0]),
    ],
    ids=["blobs", "one column", "three rows repeated", "long tails"],
)
def test_rounding_never_outweighs_the_ridge(vectors, ridge):
    found, features, added = feature_sums(vectors, np.zeros(len(vectors), int), ridge)
    exact = features.T @ features + added * np.eye(len(found.gram))
    ratios = linalg.eigvalsh(found.gram + added * np.eye(len(exact)), exact)
    assert 0.25 < ratios.min() <= ratios.max() < 1.75


@pytest.mark.parametrize("kept_values", [0, 1 << 24])
def test_sums_by_label_set_equal_products_over_the_rows(monkeypatch, kept_values):
    monkeypatch.setattr(sums, "_KEPT_VALUES", kept_values)
    generator, sets = np.random.default_rng(0), np.minimum(np.arange(2500) // 100, np.arange(2500) % 30)
    found, features, _ = feature_sums(blobs(2500)[0], sets, 1e-12, n_anchors=600)
    codes, projection = generator.choice([-1, 1], (sets.max() + 1, 5)), generator.normal(size=(601, 5))
    np.testing.assert_allclose(found.target(codes), features.T @ codes[sets], atol=1e-4)
    means = [(features[sets == number] @ projection).mean(axis=0) for number in range(len(codes))]
    np.testing.assert_allclose(found.mean_margins(projection), means, atol=1e-4)
    np.testing.assert_allclose(found.gram, features.T @ features, atol=1e-4)


def test_admm_in_single_precision_comes_close_to_the_exact_solution():
    fixed = {"anchors": 100, "ridge": 1e-7, "scaling": "raw"}
    reports = []
    close = train(VECTORS, CLASSES, BY_CLASS, reports=reports, tolerance=0.003, rounds=2000, **fixed)[0]
    exact = train(VECTORS, CLASSES, BY_CLASS, consensus="exact", **fixed)[0]
    assert not any(report.note for report in reports)
    assert np.abs(margins(close) - margins(exact)).mean() < 0.02


def test_the_objective_falls_at_every_step():
    labels = [
        [label, f"extra {row % 5}", f"more {row % 7}"][: 1 + row % 3] for row, label in enumerate(CLASSES)
    ]
    reports = []
    train(VECTORS, labels, [ALL], reports=reports, bits=8, anchors=50, fit_weight=0.01, ridge=1e-10)
    objectives = [report.objective for report in reports if report.objective is not None]
    assert len(objectives) >= 6
    assert (np.diff(objectives) < 1e-6).all()


@pytest.mark.parametrize("private", [False, True])
def test_a_sample_of_groups_leaves_none_rare(private):
    groups = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [10_000, 50, 7]))
    secret = np.random.default_rng(1) if private else None
    site = Site(Schema(12), VECTORS, ALL, Labels.none(len(ALL)), secret=secret)
    sample = site.sample_groups(groups, 0.125, 20, seed=0)
    assert np.bincount(groups[sample]).tolist() == [1250, 20, 7]
    assert (np.diff(sample) > 0).all()


def test_a_sample_of_a_large_shard_still_teaches_a_rare_class(monkeypatch):
    monkeypatch.setattr(trainer, "_LARGE", 1000)
    vectors, classes = blobs(12_000)
    rows = np.flatnonzero((classes != 3) | (np.arange(len(classes)) < 120))
    model = train(vectors[rows, :2], classes[rows], [np.arange(len(rows))], anchors=10)[0]
    found = search(model, vectors[rows, :2], QUERIES[QUERY_CLASSES == 3, :2], 10, "hamming").rows
    assert np.mean(classes[rows][found] == 3) > 0.9


@pytest.mark.parametrize("bits", [5, 64, 100])
@pytest.mark.parametrize("offset", [0, 1e5])
def test_float32_hashing_agrees_with_the_definition_and_a_lone_row_finds_itself(bits, offset):
    vectors = VECTORS + np.float32(offset)
    (model,) = train(vectors, CLASSES, [ALL], anchors=100, bits=bits)
    hasher, rows = model.hasher, vectors.astype(float)
    assert hasher.kernel_map.single
    values = replace(hasher.kernel_map, single=False)(rows) @ hasher.projection @ hasher.basis
    values[:, : len(hasher.thresholds)] -= hasher.thresholds
    own = np.unpackbits(model.encode(vectors)[:, : -(-bits // 8)], axis=1)
    assert (own[:, :bits] == (values >= 0))[np.abs(values) > 1e-3].all()
    assert not own[:, bits:].any()
    for row in ALL[::60]:
        hits = search(model, vectors, vectors[row : row + 1], 1)
        assert (hits.rows[0, 0], hits.scores[0, 0]) == (row, 0)


def test_the_exponential_kernel_agrees_with_numpy():
    values = np.float32([[0, -1e30, -np.inf, *np.linspace(-50, 0, 1000)]] * 2)
    less, wanted = np.zeros(values.shape[1], np.float32), np.exp(values, dtype=float)
    less[0] = 0.25
    exp_less(values, less)
    np.testing.assert_allclose(values, wanted - less, rtol=5e-6, atol=1e-24)
    assert values[0, 0] == 0.75


@pytest.mark.parametrize("scaling", ["raw", "standard"])
@pytest.mark.parametrize("bits", [16, 200])
def test_geometric_bits_are_the_rotated_components_with_or_without_the_shortcut(scaling, bits):
    vectors = np.float32(blobs(400, dimension=150)[0] * np.r_[0, np.geomspace(1e-2, 1e2, 149)])
    (model,) = train(vectors, CLASSES[:400], [ALL[:400]], anchors=20, bits=bits, scaling=scaling)
    arrays = model.hasher.arrays()
    assert bool(arrays.pop("turn").size) == (bits == 16)
    wanted = np.unpackbits(model.hasher.geometry.encode(vectors.astype(float)), axis=1)
    for hasher in (model.hasher, SupervisedHasher.load(arrays)):
        found = np.unpackbits(hasher.encode(vectors.astype(float)), axis=1)[:, -wanted.shape[1] :]
        assert np.mean(found != wanted) < 1e-3


def test_several_labels_need_two_directions_each_and_the_root_finds_the_w_of_admm():
    extras = np.random.default_rng(0).random((len(ALL), 3)) < 0.4
    labels = [[label, *(4 + np.flatnonzero(row))] for label, row in zip(CLASSES, extras, strict=True)]

    def run(**settings):
        reports = []
        model = train(VECTORS, labels, BY_CLASS, reports=reports, anchors=60, iterations=1, **settings)[0]
        assert precision(search(model, VECTORS, QUERIES, 20).rows, CLASSES, QUERY_CLASSES) > 0.95
        return len(model.hasher.basis), [report for report in reports if report.step == "W"]

    (cut, by_root), (whole, by_admm) = run(), run(early_stop=False)
    assert cut == 2 * 7 < whole
    assert by_admm[0].rounds > by_root[0].rounds == 0
    exact, close = (sum(report.objective for report in reports) for reports in (by_root, by_admm))
    assert exact <= close < exact + 0.01 * len(ALL)


def test_rows_are_sampled_by_their_rarest_label():
    labels = indicator([("a",), ("a", "b"), ("a", "b", "c"), ("b",), ("a", "c")], ["a", "b", "c"])
    assert rarest_labels(labels, np.array([100, 5, 1, 20, 2])).tolist() == [2, 1, 0, 1, 0]


def test_the_largest_values_get_finite_weights():
    (model,) = train(VECTORS / np.float32(1000), CLASSES, [ALL], anchors=20)
    assert np.isfinite(model.probe(np.float32([[3e38] * 12, [-3e38, 3e38] * 6]))["weights"]).all()


@pytest.mark.parametrize(
    "name", ["column_weights", "thresholds", "emphasis", "turn", "kernel_map.mean", "geometry.mean"]
)
def test_arrays_that_do_not_fit_are_refused(name):
    arrays = train(VECTORS, CLASSES, [ALL], anchors=20)[0].hasher.arrays()
    SupervisedHasher.load(arrays)
    with pytest.raises(ValueError, match="do not fit"):
        SupervisedHasher.load({**arrays, name: np.ones(100)})


def test_thresholds_keep_wrong_rows_from_tying_when_rows_are_sorted_by_class():
    vectors, classes = blobs(4200, dimension=2)
    vectors += np.random.default_rng(1).normal(0, 0.3, vectors.shape).astype(np.float32)
    order = 200 + np.argsort(classes[200:], kind="stable")
    (model,) = train(vectors[order], classes[order], [np.arange(4000)], anchors=40)
    plain = replace(model, hasher=replace(model.hasher, thresholds=np.zeros(0)))
    graded, ungraded = (
        precision(
            search(one, vectors[order], vectors[:200], 20, "hamming").rows, classes[order], classes[:200]
        )
        for one in (model, plain)
    )
    assert graded > 0.88 > 0.8 > ungraded
    assert not thresholds(8, 10).any()


def test_classes_that_training_never_saw_are_found_almost_as_well_as_by_distance():
    vectors, classes = datasets.load_digits(return_X_y=True)
    vectors, queries = vectors.astype(np.float32), np.flatnonzero(classes[:400] >= 7)
    stored, known = vectors[400:], [label if label < 7 else None for label in classes[400:]]
    (model,) = train(stored, known, [np.arange(len(stored))], anchors=300)
    learned, plain = (
        mean_average_precision(
            classes[queries, None],
            classes[400:][search(model, stored, vectors[queries], 50, mode).rows, None],
        )
        for mode in ("semantic", "exact")
    )
    assert learned > plain - 0.02
