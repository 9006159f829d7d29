"""One query through the coordinator, beside an empty gRPC fan-out over as many processes plus the scan."""

import argparse
import math
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import cycle

import numpy as np
import psutil

import hashmesh
from benchmarks import generated
from benchmarks.bare_grpc import FAN_OUTS, bare_mesh
from benchmarks.side_by_side import print_header, print_row, seconds
from hashmesh.threads import cpu_quota
from hashmesh_core.metrics import recall
from hashmesh_services.lines import SPARE_SECONDS
from tests.support.processes import server

_BATCHES = 20
_TURN = 50  # queries of one rival in a row
_PAUSE = 0.025  # before each lone query. Five rivals take turns, so each rests for more than 0.1 s
_RELAYS = (0, 1, 4, 8)
QUERIES = generated.rows(500, 1000)[0]


def cpu_seconds(pids):
    return np.array([sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids])


def one_by_one(target):
    asked = cycle(QUERIES)
    return lambda: target.search(next(asked))


def in_succession(works, pids, n_queries):
    """Of each work: its times, and the CPU milliseconds for each query of this process and of its `pids`."""
    times, cpu = defaultdict(list), defaultdict(float)
    for turn in range(1 + n_queries // _TURN):  # the first warms up
        for name, work in works.items():
            before, own = cpu_seconds(pids[name]), time.process_time()
            taken = [seconds(work) for _ in range(_TURN)]
            if turn:
                times[name] += taken
                cpu[name] += np.array([time.process_time() - own, *(cpu_seconds(pids[name]) - before)])
    return times, {name: 1000 * used / len(times[name]) for name, used in cpu.items()}


def alone(works, n_queries):
    times = defaultdict(list)
    for _ in range(n_queries):
        for name, work in works.items():
            time.sleep(_PAUSE)
            times[name].append(seconds(work))
    return times


def batched(client, pids):
    """CPU milliseconds for a query in a batch."""
    before = cpu_seconds(pids)
    for _ in range(_BATCHES):
        client.search(QUERIES)
    return 1000 * (cpu_seconds(pids) - before) / (_BATCHES * len(QUERIES))


def pair(values):
    return "{:.2f}; {:.2f}".format(*values)


def compared(times, name, n_vertices):
    """Cells for our times, the empty fan-out's, the scans and the ratio."""
    ms = {name: 1000 * np.percentile(taken, [50, 99]) for name, taken in times.items()}
    empty = np.min([ms[way] for way in FAN_OUTS], axis=0)
    scans = ms["scan"][0] * math.ceil(n_vertices / cpu_quota())
    return pair(ms[name]), pair(empty), f"{scans:.2f}", pair(ms[name] / (empty + scans))


def measure(cluster, index, n_queries, n_lone):
    """A row of the table of queries in succession, and one of that of lone queries."""
    n_vertices, pids = len(cluster.vertices), list(map(cluster.pids.get, ["coordinator", *cluster.vertices]))
    with (
        hashmesh.Client(cluster.address) as client,
        hashmesh.Client(cluster.address, timeout=SPARE_SECONDS) as plain,  # too short for streams
        bare_mesh(n_vertices) as (bare, bare_pids),
    ):
        quality = recall(client.search(QUERIES, mode="exact").ids, client.search(QUERIES).ids)
        works = {"ours": one_by_one(client), "scan": one_by_one(index), **bare}
        times, cpu = in_succession(works, defaultdict(lambda: bare_pids, ours=pids), n_queries)
        lone = alone(works | {"plain": one_by_one(plain)}, n_lone)
        (in_batch,) = batched(client, pids[:1])
    cheapest = min((cpu[way] for way in FAN_OUTS), key=sum)
    cpus = (f"{pair(used[:2])}; {used[2:].mean():.2f}" for used in (cpu["ours"], cheapest))
    return (
        (n_vertices, *compared(times, "ours", n_vertices), f"{quality:.3f}", *cpus, f"{in_batch:.3f}"),
        (n_vertices, *compared(lone, "ours", n_vertices), *compared(lone, "plain", n_vertices)[::3]),
    )


def measure_relays(cluster, n_relays, n_queries):
    with ExitStack() as stack:

        def coordinator(*options):
            return stack.enter_context(server("coordinator", "--topology", cluster.topology_file, *options))

        relays = [coordinator() for _ in range(n_relays)]
        first = coordinator(*(f"--relay={relay.address}" for relay in relays))
        client, pids = stack.enter_context(hashmesh.Client(first.address)), [p.pid for p in (first, *relays)]
        times, cpu = in_succession({"ours": one_by_one(client)}, {"ours": pids}, n_queries)
        used = np.array([cpu["ours"][1:], batched(client, pids)])
    return (
        *(len(cluster.vertices), n_relays, pair(1000 * np.percentile(times["ours"], [50, 99]))),
        "{:.2f}; {:.3f}".format(*used[:, 0]),
        "{:.2f}; {:.3f}".format(*used[:, 1:].mean(axis=1)) if relays else "",
    )


def load(cluster, n_rows):
    """Returns an `Index` of the last vertex's rows."""
    index = hashmesh.Index(threads=1)
    with hashmesh.Client(cluster.address) as client:
        for seed, name in enumerate(cluster.vertices):
            vectors, labels = generated.rows(n_rows, seed)
            client.upsert(vectors, labels=labels, vertex=name)
        index.add(vectors)
        for target in (client, index):
            target.train("itq")
    return index


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vertices", type=int, nargs="+", default=[1, 4, 10, 32])
    parser.add_argument("--rows", type=int, default=10_000, help="a vertex")
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--lone", type=int, default=200, help="queries")
    parser.add_argument("--relays", type=int, nargs="*", default=_RELAYS, help="at the last size")
    arguments = parser.parse_args()
    times = ("Vertices", "hashmesh, ms: p50; p99", "Empty fan-out", "Scans", "Ratio")
    print_header(
        *times,
        "Recall@10",
        "CPU ms: client; coordinator; a vertex",
        "The same, empty",
        "Coordinator in a batch",
    )
    lone_rows = []
    for place, n_vertices in enumerate(arguments.vertices, 1):
        with hashmesh.LocalCluster(n_vertices) as cluster:
            row, lone = measure(cluster, load(cluster, arguments.rows), arguments.queries, arguments.lone)
            print_row(*row)
            lone_rows.append(lone)
            if place == len(arguments.vertices):
                print_header("Vertices, lone queries", *times[1:], "By plain calls", "Their ratio")
                for row in lone_rows:
                    print_row(*row)
                cpus = ("First coordinator's CPU ms: one query; in a batch", "A relay's")
                print_header("Vertices", "Relays", "ms: p50; p99", *cpus)
                for n_relays in arguments.relays:
                    print_row(*measure_relays(cluster, n_relays, arguments.queries // 2))


if __name__ == "__main__":
    main()
