"""Millions of shifted MNIST digits on four vertices, beside a tenth as many: time, memory and precision."""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

import hashmesh
from benchmarks.side_by_side import print_header, print_row, seconds
from hashmesh_core.arrays import spans
from hashmesh_core.metrics import mean_average_precision
from hashmesh_store.archive import read_model
from hashmesh_store.folder import DataFolder

VERTICES, BITS, K, QUERIES = 4, 64, 50, 200
SETTINGS = {"bits": BITS, "anchors": 1000}
RADII = [0, 2, 4, 8, 12, 16, 24, 32, 64]
_SIDE, _ROWS_A_SHIFT, _ROWS_A_CALL = 28, 500, 50_000
_JUDGED_A_VERTEX = 250_000
_SETTLING_SECONDS = 2  # once a second, a vertex builds what is due and returns freed memory


def shifted(digits, generator):
    """The digits, all moved by up to two pixels and turned by up to ten degrees, so that few rows repeat."""
    points = (np.arange(_SIDE) - 13.5 + 1j * (np.arange(_SIDE)[:, None] - 13.5)).ravel()
    points = points * np.exp(1j * np.radians(generator.uniform(-10, 10))) + complex(
        *generator.uniform(-2, 2, 2)
    )
    x, y = (np.clip(np.rint(axis + 13.5), 0, _SIDE - 1).astype(int) for axis in (points.real, points.imag))
    return digits.take(y * _SIDE + x, axis=1)


def unmapped_mib(pid):
    """Resident memory besides mapped files."""
    memory = psutil.Process(pid).memory_info()
    return (memory.rss - memory.shared) / 2**20


def load(client, digits, classes, n_rows):
    """The seconds that the calls took, and the client's most memory."""
    generator, took, most = np.random.default_rng(0), 0, []
    for span in spans(n_rows, _ROWS_A_CALL):
        drawn, ids = generator.integers(0, len(digits), span.stop - span.start), range(span.start, span.stop)
        rows = np.vstack(
            [shifted(digits[drawn[some]], generator) for some in spans(len(drawn), _ROWS_A_SHIFT)]
        )
        took += seconds(
            lambda rows=rows, ids=ids, drawn=drawn: client.upsert(
                rows, ids, classes[drawn], on_progress=lambda _: most.append(unmapped_mib(None))
            )
        )
    return took, max(most)


def measure(folder, digits, classes, n_rows, with_local):
    queries, wanted = digits[:QUERIES], classes[:QUERIES]
    with (
        hashmesh.LocalCluster(VERTICES, data_dir=folder) as cluster,
        hashmesh.Client(cluster.address) as client,
    ):

        def restart():
            with ThreadPoolExecutor(VERTICES) as pool:
                list(pool.map(cluster.restart, cluster.vertices))
            client.search(queries[0], K)

        def memory():
            time.sleep(_SETTLING_SECONDS)
            return sum(unmapped_mib(cluster.pids[name]) for name in cluster.vertices)

        figures = dict(
            zip(
                ["Loading, s", "The client's most MiB"],
                load(client, digits[QUERIES:], classes[QUERIES:], n_rows),
                strict=True,
            )
        )
        figures["Training and encoding, s"] = seconds(lambda: client.train("supdish", **SETTINGS))
        hits = client.search(queries, K).labels
        figures["mAP@50"] = mean_average_precision([[str(label)] for label in wanted], hits)
        figures["One query, ms"] = 1000 * statistics.median(
            seconds(lambda query=query: client.search(query, K)) for query in queries
        )
        figures["A query in a batch, ms"] = 1000 * seconds(lambda: client.search(queries, K)) / QUERIES
        figures["MiB of all vertices after training"] = memory()
        figures["Restart of all, to the first reply, s"] = seconds(restart)
        client.search(queries, K)
        figures["MiB of all vertices after a restart"] = memory()
        if with_local:
            client.train("supdish", **SETTINGS, consensus="local")
    return figures


def precision_by_radius(folder, queries, wanted):
    """From the codes in the vertices' folders, since no search returns all rows within a large radius."""
    counts, lsh = {name: np.zeros((len(queries), BITS + 1, 2)) for name in ("supdish", "local", "lsh")}, None
    for number in range(VERTICES):
        with closing(DataFolder(folder / f"v{number}", f"v{number}")) as opened:
            view = opened.shards["default"].view
            rows = slice(None, None, -(-len(view.vectors) // _JUDGED_A_VERTEX))
            labels = np.array([int(one[0]) for one in view.labels.sets])[view.labels.index[rows]]
            lsh, serving = lsh or _lsh(view.vectors[rows], folder), view.state.serving
            held = {"supdish": view.models[serving.previous], "local": view.models[serving.model]}
            rivals = {name: (one.model, one.codes.values[rows]) for name, one in held.items()}
            for name, (model, codes) in (rivals | {"lsh": (lsh, lsh.encode(view.vectors[rows]))}).items():
                stored = _words(codes)
                for query, word in enumerate(_words(model.encode(queries))):
                    cells = 2 * np.bitwise_count(stored ^ word) + (labels == wanted[query])
                    counts[name][query] += np.bincount(cells, minlength=2 * BITS + 2).reshape(-1, 2)
    print_header("Precision; recall within radius", *map(str, RADII))
    for name, each in counts.items():
        within = each.cumsum(axis=1)[:, RADII]
        precision = (within[..., 1] / np.maximum(within.sum(axis=2), 1)).mean(axis=0)
        recall = (within[..., 1] / within[:, -1:, 1]).mean(axis=0)
        print_row(f"`{name}`", *map("{:.3f}; {:.3f}".format, precision, recall))


def _words(codes):
    return np.ascontiguousarray(codes[:, : BITS // 8]).view(np.uint64).ravel()


def _lsh(vectors, folder):
    """It learns only the mean, so some of the rows do."""
    index = hashmesh.Index()
    index.add(vectors[:: -(-len(vectors) // 5000)])
    index.train("lsh", bits=BITS)
    index.export_model(folder / "lsh.model")
    return read_model(folder / "lsh.model")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with mnist.npz")
    parser.add_argument("--rows", type=int, default=8_000_000, help="each takes about 900 bytes of disk")
    arguments = parser.parse_args()
    mnist, sizes = np.load(arguments.data / "mnist.npz"), (arguments.rows // 10, arguments.rows)
    digits, classes = mnist["vectors"], mnist["labels"]
    with tempfile.TemporaryDirectory() as folder:
        small = measure(Path(folder), digits, classes, sizes[0], False)
    with tempfile.TemporaryDirectory() as folder:
        large = measure(Path(folder), digits, classes, sizes[1], True)
        print_header("", *(f"{size:,} rows" for size in sizes), "Growth")
        for name in small:
            growth = f"{large[name] / small[name]:.1f} times"
            if name.startswith("MiB"):
                growth = f"{(large[name] - small[name]) * 2**20 / (sizes[1] - sizes[0]):.0f} bytes a row"
            digits_shown = 3 if name.startswith("mAP") else 1
            print_row(name, *(f"{one[name]:,.{digits_shown}f}" for one in (small, large)), growth)
        precision_by_radius(Path(folder), digits[:QUERIES], classes[:QUERIES])


if __name__ == "__main__":
    main()
