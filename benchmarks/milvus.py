"""Loading and searching through `Client`, beside Milvus Lite through `pymilvus` at the same recall."""

import argparse
import tempfile
from bisect import bisect_left
from contextlib import closing
from functools import cache, partial

import numpy as np
from pymilvus import DataType, MilvusClient

import hashmesh
from benchmarks import generated
from benchmarks.side_by_side import in_turns, print_header, print_row, seconds
from hashmesh_core.arrays import spans
from hashmesh_core.metrics import recall

K, RECALL, YEARS, NAME = 10, 0.95, 100, "rows"
# Each index of Milvus, and the setting that trades its speed for recall.
INDEXES = {
    "HNSW": ({"M": 16, "efConstruction": 100}, "ef", [10, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024]),
    "IVF_FLAT": ({"nlist": 256}, "nprobe", [2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256]),
}
# How many of the years pass the filter, and the searches that are timed with it.
SEARCHES = {None: ["One query", "A batch"], 10: ["One query", "A batch"], 1: ["One query"]}
# Single queries in a run. Each of Milvus's takes some 60 ms, whichever it is, so ten give its rate.
OUR_SINGLES, THEIR_SINGLES = 100, 10


class Milvus:
    def __init__(self, folder, kind, dimension):
        self.kind, self.client = kind, MilvusClient(f"{folder}/{kind}.db")
        schema = self.client.create_schema()
        schema.add_field("id", DataType.INT64, is_primary=True)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimension)
        schema.add_field("year", DataType.INT64)
        self.client.create_collection(NAME, schema=schema)

    def close(self):
        self.client.close()

    def load(self, vectors, years):
        for span in spans(len(vectors), 5000):
            rows = zip(range(span.start, span.stop), vectors[span], years[span], strict=True)
            self.client.insert(NAME, [{"id": at, "vector": row, "year": year} for at, row, year in rows])

    def build(self):
        self.client.flush(NAME)
        indexes = self.client.prepare_index_params()
        indexes.add_index("vector", self.kind, metric_type="L2", params=INDEXES[self.kind][0])
        indexes.add_index("year", "INVERTED")
        self.client.create_index(NAME, indexes)
        self.client.load_collection(NAME)

    def cheapest(self, years, quality):
        """The name, search and quality of the lowest setting that reaches RECALL, if any does."""
        _, setting, values = INDEXES[self.kind]
        where = f"year < {years}" if years else ""

        def search(value, queries):
            found = self.client.search(NAME, queries, where, K, search_params={"params": {setting: value}})
            return [[hit["id"] for hit in hits] for hits in found]

        quality_at = cache(lambda value: quality(partial(search, value)))
        enough = values[bisect_left(values, RECALL, key=quality_at) :]
        return {
            f"{self.kind}, {setting} {one}": (partial(search, one), quality_at(one)) for one in enough[:1]
        }


def truth(vectors, queries, passing):
    index = hashmesh.Index()
    index.add(vectors[passing])
    return passing[index.search(queries, K).ids].tolist()


def tuned(client, rivals, queries, true, years):
    """Each search by name, with its recall."""

    def ours(some):
        return client.search(some, K, where={"year": {"lt": years}} if years else None).ids

    def quality(search):
        return recall(true, [list(map(int, ids)) for ids in search(queries)])

    searches = {"hashmesh": (ours, quality(ours))}
    for rival in rivals:
        searches |= rival.cheapest(years, quality)
    return searches


def compare_search(searches, queries, singly):
    def work(name):
        search, count = searches[name][0], OUR_SINGLES if name == "hashmesh" else THEIR_SINGLES
        calls = queries[:count, None] if singly else [queries]
        return lambda: [*map(search, calls)], sum(map(len, calls))

    works, counts = zip(*map(work, searches), strict=True)
    rates = dict(zip(searches, np.divide(counts, in_turns(works, 3)), strict=True))
    best = max(list(rates)[1:], key=rates.get)
    cells = [f"{rates[name]:,.0f} at {searches[name][1]:.3f}" for name in ("hashmesh", best)]
    return cells[0], f"{cells[1]} ({best})", f"{rates['hashmesh'] / rates[best]:.1f}"


def compare(title, vectors, queries, n_vertices):
    years = np.random.default_rng(0).integers(0, YEARS, len(vectors))
    with (
        tempfile.TemporaryDirectory() as folder,
        hashmesh.LocalCluster(n_vertices) as cluster,
        hashmesh.Client(cluster.address) as client,
        closing(Milvus(folder, "HNSW", vectors.shape[1])) as graph,
        closing(Milvus(folder, "IVF_FLAT", vectors.shape[1])) as cells,
    ):
        print_header(f"{title}, vertices: {n_vertices}", "hashmesh", "Milvus Lite", "Ratio")
        listed, rivals = years.tolist(), (graph, cells)
        ours = seconds(lambda: client.upsert(vectors, range(len(years)), None, [{"year": y} for y in listed]))
        theirs = min(seconds(lambda rival=rival: rival.load(vectors, listed)) for rival in rivals)
        rates = (f"{len(vectors) / took:,.0f}" for took in (ours, theirs))
        print_row("Loading, rows/s", *rates, f"{theirs / ours:.1f}")
        built = "; ".join(f"{seconds(rival.build):.1f} ({rival.kind})" for rival in rivals)
        print_row("Training or indexing, s", f"{seconds(client.train):.1f}", built, "")
        for passing, names in SEARCHES.items():
            true = truth(vectors, queries, np.flatnonzero(years < (passing or YEARS)))
            searches = tuned(client, rivals, queries, true, passing)
            for name in names:
                heading = f"{name}, {passing}% pass, queries/s" if passing else f"{name}, queries/s"
                print_row(heading, *compare_search(searches, queries, name == "One query"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder with mnist.npz")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=500)
    parser.add_argument("--vertices", type=int, default=1)
    arguments = parser.parse_args()
    digits = np.load(f"{arguments.data}/mnist.npz")["vectors"].astype(np.float32)
    sets = {"Generated": generated.rows(arguments.rows + arguments.queries)[0], "MNIST": digits}
    for name, rows in sets.items():
        queries, vectors = rows[: arguments.queries], rows[arguments.queries :][: arguments.rows]
        compare(f"{name}, {len(vectors):,} × {rows.shape[1]}", vectors, queries, arguments.vertices)


if __name__ == "__main__":
    main()
