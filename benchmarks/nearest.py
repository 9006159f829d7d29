"""`Index` beside FAISS in the modes `nearest`, `exact` and `semantic`, on one thread.

FAISS gets, for each set, the fastest of several indexes and settings that reaches the recall on the very
queries that are timed. hashmesh gets its defaults.
"""

import argparse
import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from matplotlib.figure import Figure

import hashmesh
from benchmarks import generated, sets
from benchmarks.crops import Crops
from benchmarks.side_by_side import in_turns, print_header, print_row, seconds
from hashmesh_core.metrics import mean_average_precision

K, RECALL = 10, 0.95
LADDER = sorted({round(1.25**step) for step in range(30)})
WANTED = (0.8, 0.9, 0.95, 0.98, 0.99)


@dataclass
class Point:
    """One setting of one index."""

    name: str
    search: object
    recall: float
    seconds: float


def floats(rows, metric):
    rows = rows.astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows


def built(key, rows):
    index = faiss.index_factory(rows.shape[1], key)
    if key.startswith("HNSW"):
        index.hnsw.efConstruction = 100
    sample = rows[:: 1 + len(rows) // 30_000]
    return index, seconds(lambda: (index.train(sample), index.add(rows)))


def inverted_keys(rows):
    n_rows, dimension = rows.shape
    cells = 2 ** round(np.log2(np.sqrt(n_rows)))
    if dimension <= 64:
        return [f"IVF{cells},PQ{dimension}x4fs,RFlat", f"IVF{cells},PQ{dimension // 2}x4fsr,RFlat"]
    widths = (128, 192, 256) if dimension >= 256 else (32, 64, min(128, dimension // 32 * 32))
    keys = [f"PCA{'R' * (width > 128)}{width},IVF{cells},PQ{width // 2}x4fs" for width in widths]
    keys += [f"PCAR{widths[-2]},IVF{2 * cells},PQ{widths[-2] // 2}x4fs"]
    return [f"{key},RFlat" for key in keys] + [f"{keys[-2]},Refine(SQ8)"]


def set_and_search(index, settings):
    """Setting the parameters is left out of the time."""
    faiss.ParameterSpace().set_index_parameters(index, settings)
    return lambda queries: index.search(queries, K)[1]


def sweep(index, name, settings, queries, score):
    """Points along each list of `settings`, until more effort stops paying."""
    for line in settings:
        last = 0
        for setting in line:
            found, search = [], partial(set_and_search, index, setting)
            took = seconds(lambda found=found, run=search(): found.append(run(queries)))  # noqa: B008
            point = Point(f"{name}, {setting}", search, score(found[0]), took)
            yield point
            if point.recall > 0.99 or (point.recall > 0.8 and point.recall - last < 0.002) or took > 0.5:
                break
            last = point.recall


def quickest(points, recall, queries):
    """A single timing is noisy, so the few that look best are timed again."""
    good = sorted((point for point in points if point.recall >= recall), key=lambda point: point.seconds)[:4]
    times = in_turns([lambda point=point: point.search()(queries) for point in good], 3)
    return good[np.argmin(times)] if good else None


def speeds(searches, queries, runs=7):
    """Queries a second of each, in one batch and one at a time."""
    batch = in_turns([partial(search, queries) for search in searches], runs)
    single = in_turns(
        [lambda search=search: [search(one) for one in queries[:, None]] for search in searches], runs
    )
    return [len(queries) / np.array(times) for times in (batch, single)]


def compare(data, axes):
    rows, queries = floats(data.rows, data.metric), floats(data.queries, data.metric)
    ours = hashmesh.Index(data.metric, threads=1)
    our_build = seconds(lambda: (ours.add(rows), ours.train("lsh")))
    farthest = np.linalg.norm(rows[ours.search(queries, K, "exact").ids[:, -1]] - queries, axis=1)

    def score(found):
        """A row that is tied with a true hit counts."""
        near = np.linalg.norm(rows[found] - queries[:, None], axis=2) <= farthest[:, None] * (1 + 1e-6)
        return np.mean(near & (found >= 0))

    graph, graph_build = built("HNSW16", rows)
    graphs = list(
        sweep(graph, "HNSW16", [[f"efSearch={size}" for size in LADDER if size >= K]], queries, score)
    )
    settings = [
        [f"nprobe={size},k_factor_rf={factor}" for size in LADDER[2:]]
        for factor in (1.5, 2, 3, 5, 10, 25, 60)
    ]
    inverted = [
        point
        for key in inverted_keys(rows)
        for point in sweep(built(key, rows)[0], key, settings, queries, score)
    ]
    mine = []
    for wanted in WANTED:
        search = partial(lambda some, wanted: ours.search(some, K, recall=wanted).ids, wanted=wanted)
        mine.append(Point("", search, score(search(queries)), in_turns([partial(search, queries)], 3)[0]))
    default = mine[WANTED.index(RECALL)]

    best = [quickest(points, min(RECALL, default.recall), queries) for points in (graphs, inverted)]
    rivals = [rival for rival in best if rival]
    batch, single = speeds([default.search, *(rival.search() for rival in rivals)], queries)
    cells = (
        f"{batch[at]:,.0f}; {single[at]:,.0f} ({point.recall:.3f})"
        for at, point in enumerate([default, *rivals])
    )
    print_row(
        *(data.name, f"{len(rows):,} × {rows.shape[1]}"),
        *(next(cells) if point else "not reached" for point in (default, *best)),
        f"{batch[0] / batch[1:].max():.1f}; {single[0] / single[1:].max():.1f}",
        *(f"{our_build:.1f}; {graph_build:.1f}", rivals[-1].name),
    )
    for label, points in (("hashmesh", mine), ("FAISS HNSW", graphs), ("FAISS IVF-PQ fast scan", inverted)):
        front = []
        for point in sorted(points, key=lambda point: -point.recall):
            if point.recall >= 0.78 and (not front or point.seconds < front[-1].seconds):
                front.append(point)
        axes.semilogy(
            [point.recall for point in front],
            [len(queries) / point.seconds for point in front],
            ".-",
            label=label,
        )
    axes.set(title=data.name, xlabel="recall@10")


def compare_exact(data):
    rows, queries = floats(data.rows, data.metric), floats(data.queries, data.metric)
    ours, flat = hashmesh.Index(data.metric, threads=1), faiss.IndexFlatL2(rows.shape[1])
    ours.add(rows)
    flat.add(rows)

    def theirs(some, threshold):
        faiss.cvar.distance_compute_blas_threshold = threshold  # from which it uses a matrix product
        flat.search(some, K)

    queries = queries[: 60_000_000 // len(rows)]
    works = [partial(ours.search, queries, K), partial(theirs, queries, 1)]
    works += [partial(theirs, queries, 2**30)] * (rows.shape[1] <= 64)
    mine, *others = len(queries) / np.array(in_turns(works, 3))
    few, batch = queries[:40, None], (mine, max(others))
    works = [lambda: [ours.search(one, K) for one in few], lambda: [theirs(one, 2**30) for one in few]]
    single = len(few) / np.array(in_turns(works))
    print_row(
        data.name, *(f"{pair[0]:,.0f} | {pair[1]:,.0f} | {pair[0] / pair[1]:.2f}" for pair in (batch, single))
    )


def compare_semantic(data):
    ours, queries = hashmesh.Index(threads=1), floats(data.queries, "l2")
    ours.add(data.rows, labels=data.labels)
    ours.train()
    searches, graph = (
        {"hashmesh `semantic`": lambda some: ours.search(some, 50).ids},
        built("HNSW16", floats(data.rows, "l2"))[0],
    )
    for size in (16, 50):
        setting = faiss.SearchParametersHNSW(efSearch=size)
        searches[f"FAISS HNSW16, efSearch={size}"] = lambda some, setting=setting: graph.search(
            some, 50, params=setting
        )[1]
    print_header("MNIST, k = 50", "mAP@50", "Queries a second, in a batch", "One at a time")
    for (name, search), batch, single in zip(
        searches.items(), *speeds(searches.values(), queries), strict=True
    ):
        hits = [data.labels[line[line >= 0], None] for line in search(queries)]
        print_row(
            name,
            f"{mean_average_precision(data.query_labels[:, None], hits):.3f}",
            f"{batch:,.0f}",
            f"{single:,.0f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sentences", type=Path, help="from examples/text_search")
    parser.add_argument("--crops", type=Path, default=Path(tempfile.gettempdir(), "hashmesh-crops.npz"))
    parser.add_argument("--plot", type=Path, default=Path("docs/recall-speed.png"))
    parser.add_argument("--parts", nargs="+", default=["nearest", "exact", "semantic"])
    parser.add_argument("--sets", default="", help="a pattern for the names of the sets to take")
    given = parser.parse_args()
    faiss.omp_set_num_threads(1)
    mnist = sets.from_file("MNIST", given.data / "mnist.npz")
    every = [sets.fashion(), sets.from_file("CIFAR-10 GIST", given.data / "cifar10-gist.npz")]
    if given.sentences:
        every.append(sentences := sets.from_file("Sentences", given.sentences, "cosine"))
    every += [sets.letters(given.data), sets.from_file("MIRFLICKR", given.data / "mirflickr.npz")]
    every.append(sets.Set("Generated", generated.rows(1_000_000)[0], generated.rows(sets.N_QUERIES, 1)[0]))
    strangers = [sets.unseen_classes(mnist)] + ([sets.unseen_classes(sentences)] if given.sentences else [])
    if (given.data / "caltech101").exists():
        crops = Crops(given.data, given.crops)
        strangers.append(sets.Set("Crops, unseen photos", crops.rows(200_000)[0], crops.queries))
    every, strangers = (
        [data for data in some if re.search(given.sets, data.name)] for some in (every, strangers)
    )
    if "nearest" in given.parts:
        figure = Figure(figsize=(12, 9), layout="constrained")
        print_header(
            "Data", "Rows", "hashmesh", "HNSW", "IVF-PQ", "Ratio", "Build, s: ours; HNSW", "The best IVF-PQ"
        )
        for data, axes in zip(every + strangers, figure.subplots(3, 3).ravel(), strict=False):
            compare(data, axes)
        figure.axes[0].legend()
        figure.supylabel("queries a second, in a batch")
        figure.savefig(given.plot, dpi=80)
    if "semantic" in given.parts:
        compare_semantic(mnist)
    if "exact" in given.parts:
        print_header(
            "Data", "`exact`, batch", "FAISS flat", "Ratio", "`exact`, one query", "FAISS flat", "Ratio"
        )
        for data in every:
            compare_exact(data)


if __name__ == "__main__":
    main()
