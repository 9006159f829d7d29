"""MNIST and CIFAR-10 GIST on ten vertex processes with default settings: quality, time, memory and bytes."""

import argparse
import time
from pathlib import Path

import numpy as np

import hashmesh
from benchmarks import trial


def mib(pid, field):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def run(name, path, seed, queries_a_class, by_class=False, share=1.0, shared=True):
    with np.load(path) as data:
        vectors, classes = data["vectors"], data["labels"]
    labels, order = trial.label_sets(classes), np.random.default_rng(seed).permutation(len(classes))
    queries = np.concatenate(
        [order[classes[order] == label][:queries_a_class] for label in np.unique(classes)]
    )
    rows = order[~np.isin(order, queries)]
    rows = rows[: int(share * len(rows))]
    parts = [rows[classes[rows] == label] for label in np.unique(classes)] if by_class else None
    with (
        hashmesh.LocalCluster(trial.VERTICES, "ring", shared=shared) as cluster,
        hashmesh.Client(cluster.address) as client,
    ):
        trial.load(cluster, client.collection, vectors, labels, rows, parts)
        events, started = [], time.perf_counter()
        result = client.train(on_progress=events.append)
        seconds = time.perf_counter() - started
        memory = [max(mib(cluster.pids[v], field) for v in cluster.vertices) for field in ("VmHWM", "VmRSS")]
        w_step, c_step = [event for event in events if event.vertex == "v1" and event.step in ("W", "C")][:2]
        scores = [
            trial.mean_ap(client, vectors, labels, queries, mode) for mode in ("semantic", "hamming", "exact")
        ]
        cells = [
            *(name, f"{len(rows):,}", *(f"{score:.4f}" for score in scores)),
            *(
                f"{trial.finds_itself(client, vectors, rows[:2000]):.4f}",
                f"{seconds:.0f}",
                "{:.0f}, {:.0f}".format(*memory),
            ),
            *(c_step.rounds, f"{(c_step.bytes_sent - w_step.bytes_sent) / c_step.rounds / 1e3:.0f}"),
            f"{result.bytes_sent / 1e6:.0f}",
        ]
        print("|", " | ".join(map(str, cells)), "|", *result.notes, flush=True)
        return scores[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with mnist.npz and cifar10-gist.npz")
    data = parser.parse_args().data
    mnist = data / "mnist.npz"
    print(
        "| Data | Rows | `semantic` | `hamming` | `exact` | Finds itself | Training, s | MiB at peak, after",
        end="",
    )
    print(" | C rounds | kB a round and vertex | MB in all |\n" + "|---" * 11 + "|")
    scores = [run(f"MNIST, split {seed}", mnist, seed, 100) for seed in range(3)]
    run("MNIST, one class a vertex", mnist, 0, 100, by_class=True)
    run("MNIST, private vertices", mnist, 0, 100, shared=False)
    run("MNIST, a tenth", mnist, 0, 100, share=0.1)
    run("CIFAR-10 GIST", data / "cifar10-gist.npz", 0, 1000)
    print(f"\nMean of the three MNIST splits: {np.mean(scores):.4f}")


if __name__ == "__main__":
    main()
