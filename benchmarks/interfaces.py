"""What calls cost through each interface, small and large, and how soon input past a limit is refused."""

import argparse
import time
from functools import partial

import grpc
import numpy as np

import hashmesh
from benchmarks import generated
from benchmarks.latency import cpu_seconds
from benchmarks.side_by_side import in_turns, print_header, print_row, seconds
from hashmesh_core.metrics import recall
from hashmesh_proto.v1.coordinator_pb2_grpc import CoordinatorServiceStub
from tests.support.bad_calls import memory_capped, past_limits, refusal, train
from tests.support.processes import run

BATCH = 1000


def median_seconds(work, runs):
    return in_turns([work], runs)[0]


def last_busy(pids):
    """Wait until the processes rest for longer than a vertex does between two looks for work."""
    busy = time.perf_counter()
    while pids and time.perf_counter() - busy < 1.5:
        before = cpu_seconds(pids).sum()
        time.sleep(0.2)
        if cpu_seconds(pids).sum() - before > 0.05:
            busy = time.perf_counter()
    return busy


def index_seconds(search, pids):
    """From the first `nearest` search until all is built and tuned. Vertices build in the background."""
    started = time.perf_counter()
    search()
    return last_busy(pids) - started + seconds(search)


def measure(name, target, add, n_rows, pids=()):
    generator, (vectors, labels) = np.random.default_rng(0), generated.rows(n_rows + BATCH)
    queries, vectors = np.split(vectors, [BATCH])
    cells = [f"{n_rows / seconds(lambda: add(vectors, labels=labels[BATCH:])):,.0f}"]
    cells.append(f"{seconds(lambda: target.train(anchors=1000)):.1f}")
    cells.append(f"{index_seconds(lambda: target.search(queries[0], 10, 'nearest'), pids):.1f}")
    for mode in ("semantic", "nearest", "exact"):
        one = median_seconds(
            lambda mode=mode: target.search(queries[generator.integers(BATCH)], 10, mode), 101
        )
        batch = median_seconds(partial(target.search, queries, 10, mode), 3)
        cells.append(f"{1000 * one:.2f}; {BATCH / batch:,.0f}")
    found, true = (target.search(queries, 10, mode).ids for mode in ("nearest", "exact"))
    print_row(name, f"{n_rows:,}", *cells, f"{recall(true, found):.3f}")


def measure_commands(client):
    vector = np.ones(generated.DIMENSION, int)
    search = ["search", "--address", client.address, "-c", client.collection]
    for name, arguments in {
        "`hashmesh --help`": ["--help"],
        "`hashmesh search`, by vector": [*search, "--vector", ",".join(map(str, vector))],
        "`hashmesh search`, by id": [*search, "--id", client.search(vector).ids[0][0]],
    }.items():
        print_row(name, f"{median_seconds(partial(run, *arguments, check=True), 5):.2f}")


def measure_refusals(cluster):
    hashmesh.Client(cluster.address, "limits").upsert([[1, 2]])
    labelled = hashmesh.Client(cluster.address, "labels")
    labelled.upsert(np.ones((11_000, 1)), range(11_000), range(11_000))
    with grpc.insecure_channel(cluster.address) as channel, memory_capped(cluster.pids.values()):
        cases = {name: (call, "limits") for name, (call, *_) in past_limits().items()}
        for name, case in (cases | {"labels": (train(), "labels")}).items():
            started = time.perf_counter()
            code, _ = refusal(CoordinatorServiceStub(channel), *case)
            print_row(
                f"Refusal past the limit on {name} ({code.name})", f"{time.perf_counter() - started:.2f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 500_000])
    sizes = parser.parse_args().rows
    print_header(
        *("Through", "Rows", "Loading, rows/s", "Training, s", "Index of `nearest`, s"),
        *("`semantic`", "`nearest`", "`exact`", "Recall@10 of `nearest`"),
    )
    with hashmesh.LocalCluster(4) as cluster:
        for n_rows in sizes:
            index, client = hashmesh.Index(threads=1), hashmesh.Client(cluster.address, str(n_rows))
            measure("`Index`, one thread", index, index.add, n_rows)
            pids = [cluster.pids[name] for name in cluster.vertices]
            measure("`Client`, 4 vertices", client, client.upsert, n_rows, pids)
        print_header("Also", "Seconds")
        measure_commands(client)
        held = sum(shard.rows for shard in client.status().vertices["v0"].collections.values())
        print_row(f"Restart of a vertex with {held:,} rows", f"{seconds(partial(cluster.restart, 'v0')):.1f}")
        measure_refusals(cluster)


if __name__ == "__main__":
    main()
