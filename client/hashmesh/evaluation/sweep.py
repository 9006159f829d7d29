"""The two kinds of evaluation: every combination on a mesh of its own, or a collection as it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from hashmesh import splits
from hashmesh.client import Client
from hashmesh.cluster import LocalCluster
from hashmesh.evaluation.bench import SAMPLE, Bench, cost_of, rewire
from hashmesh.evaluation.holdout import Holdout, Queries
from hashmesh.evaluation.judge import Judge, Score
from hashmesh.evaluation.rows import Findings, Row, Setup
from hashmesh.evaluation.variants import Variant, modes_for
from hashmesh.fields import Where
from hashmesh_core import limits
from hashmesh_core.errors import ConflictError, Error, InvalidInputError, NotFoundError, shown
from hashmesh_core.model import find_method
from hashmesh_topology.shapes import edges_of

SCALES = ("raw", "standard")
_MOST_VERTICES = 64


@dataclass(frozen=True)
class Plan:
    variants: Sequence[Variant]
    bits: Sequence[int] = (64,)
    modes: Sequence[str] = ()
    scales: Sequence[str] = ("raw",)
    splits: Sequence[str] = ("even",)
    topologies: Sequence[str] = ("ring",)
    vertices: Sequence[int] = (4,)
    k: int | None = None
    seed: int = 0
    curves: bool = True

    def check(self, data: Holdout) -> None:
        """Refuses now what would otherwise fail after minutes of work."""
        modes_for(True, self.modes)
        for variant, bits in product(self.variants, self.bits):
            variant.recipe(bits, self.seed)
            if variant.supervised and not data.labelled:
                raise InvalidInputError(
                    f"{variant.name} learns from labels, and the data has none; name their column with"
                    " --label-column"
                )
        for count in self.vertices:
            limits.count_up_to(count, _MOST_VERTICES, "vertices")
        for shape in self.topologies:
            edges_of(shape, ["v0"])
        for split in self.splits:
            labels = data.labels.take(data.stored) if data.labelled else None
            splits.assign(labels, len(data.stored), self.vertices[0], split, self.seed)
        if unknown := [scale for scale in self.scales if scale not in SCALES]:
            raise InvalidInputError(f"unknown scale {shown(unknown[0])}; choose from {', '.join(SCALES)}")
        if data.metric not in ("l2", "cosine"):
            raise InvalidInputError(f"methods are compared under l2 or cosine, not {shown(data.metric)}")
        if data.metric != "l2" and "standard" in self.scales:
            raise InvalidInputError("only the metric l2 can have standardised columns")


def compare(data: Holdout, plan: Plan, on_step: Callable[[str], None]) -> Findings:
    """One cluster serves each number of vertices, and one collection each split and scale."""
    plan.check(data)
    k = _k(plan.k, data.labelled and any(data.queries.labels), data.n_rows)
    findings = Findings(data.n_rows, len(data.queries.vectors), data.vectors.shape[1], data.metric, k)
    if data.labelled and not any(data.queries.labels):
        findings.note("the queries have no labels, so searches are judged by distance alone")
    if len(data.late):
        findings.unseen = sorted({name for names in data.queries.labels for name in names})
    for count in plan.vertices:
        on_step(f"starting {count} vertex processes and a coordinator")
        with LocalCluster(count) as cluster:
            for split in plan.splits:
                judges = {}
                for scale in plan.scales:
                    on_step(f"loading {data.n_rows:,} rows ({split} split, {scale} columns)")
                    with Bench.loaded(cluster, data, split, scale, plan.seed) as bench:
                        judge = judges[scale] = Judge(bench.client, data.queries, k)
                        setup, first = Setup(scale, count, split), len(findings.rows)
                        for shape in plan.topologies:
                            rewire(cluster, shape)
                            _try_each(bench, judge, replace(setup, topology=shape), plan, findings, on_step)
                        findings.rows.insert(first, Row(setup, judge.exact_at_its_best()))
                if len(judges) > 1 and (count, split) == (plan.vertices[0], plan.splits[0]):
                    changed = 1 - judges["raw"].overlap(judges["standard"])
                    findings.note(f"standardising the columns changes {changed:.0%} of the {k} nearest rows")
    return findings


def _try_each(
    bench: Bench, judge: Judge, where: Setup, plan: Plan, findings: Findings, on_step: Callable[[str], None]
) -> None:
    for variant, bits in product(plan.variants, plan.bits):
        if not (modes := modes_for(variant.supervised, plan.modes)):
            continue
        name, setup = f"{variant.name}, {bits} bits", replace(where, method=variant.name, bits=bits)
        on_step(f"training {name} ({setup.topology})")
        try:
            training, events = bench.train(variant, bits, plan.seed)
            for note in training.notes:
                findings.note(f"{name}: {note}")
            scores = _scores(judge, modes, SAMPLE, plan.curves, variant.name, findings)
        except Error as error:  # the other results of a long run are still worth having
            findings.failures.append(f"{name} failed: {error}")
            continue
        findings.rows += [Row(setup, score, cost_of(training, events)) for score in scores]


def score_running(
    client: Client, queries: Queries, k: int | None = None, modes: Sequence[str] = (), curves: bool = True
) -> Findings:
    """Searches the client's collection with its present model, and changes nothing."""
    status = client.status()
    found = status.collections.get(client.collection)
    if found is None or not found.rows:
        raise NotFoundError(f"no vertex that is up has rows of a collection {shown(client.collection)}")
    model, k = found.model, _k(k, any(queries.labels), found.rows)
    modes = modes_for(bool(model and find_method(model.method).supervised), modes)
    findings = Findings(found.rows, len(queries.vectors), found.dimension, found.metric, k)
    judge = Judge(client, queries, k)
    setup = Setup("standard" if found.scale else "raw", len(status.vertices))
    if model:
        trained = replace(setup, method=model.method, bits=int(model.settings["bits"]))
        findings.rows += [
            Row(trained, one) for one in _scores(judge, modes, None, curves, model.method, findings)
        ]
    findings.rows.insert(0, Row(setup, judge.exact_at_its_best()))
    if stored := sum(bool(np.isclose(scores[0], 0, atol=1e-7)) for scores in judge.truth.scores):
        findings.note(f"{stored:,} of the queries are stored in the collection, which flatters the figures")
    return findings


def _k(asked: int | None, labelled: bool, n_rows: int) -> int:
    """By default as after `hashmesh train`."""
    return min(
        n_rows, (50 if labelled else 10) if asked is None else limits.count_up_to(asked, limits.K, "k")
    )


def _scores(
    judge: Judge, modes: Sequence[str], sample: Where, curves: bool, method: str, findings: Findings
) -> list[Score]:
    scores = []
    for mode in modes:
        try:
            score = judge.score(mode)
        except (ConflictError, InvalidInputError) as error:  # not every method has every mode
            findings.note(f"{method} was not searched in mode {mode}: {error}")
            continue
        if mode == "hamming":
            score = replace(score, precision_within_2=judge.precision_within_2())
            if curves and (curve := judge.by_radius(sample)):
                score = replace(score, precision_by_radius=curve[0], recall_by_radius=curve[1])
        scores.append(score)
    return scores
