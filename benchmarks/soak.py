"""32 clients write, delete and search on a mesh of four vertices: errors, and memory over time."""

import argparse
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

import hashmesh

CLIENTS, ROWS, DIMENSION = 32, 20_000, 64


def work(address, seed, until):
    generator, counts = np.random.default_rng(seed), Counter()
    with hashmesh.Client(address) as client:
        while time.monotonic() < until:
            vectors, ids = generator.normal(size=(10, DIMENSION)), generator.integers(0, ROWS, 10)
            call = generator.choice(
                ["search", "filtered search", "upsert", "delete", "get"], p=[0.4, 0.2, 0.2, 0.1, 0.1]
            )
            try:
                match call:
                    case "search":
                        client.search(vectors[0])
                    case "filtered search":
                        client.search(vectors[0], where={"year": {"gte": 50}}, include_metadata=True)
                    case "upsert":
                        client.upsert(vectors, ids, vectors[:, 0] > 0, [{"year": item % 100} for item in ids])
                    case "delete":
                        client.delete(ids[:2])
                    case "get":
                        client.get(ids)
                counts["calls"] += 1
            except hashmesh.Error as error:
                counts[f"error: {error}"] += 1
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300)
    seconds = parser.parse_args().seconds
    with hashmesh.LocalCluster(4) as cluster, hashmesh.Client(cluster.address) as client:
        vectors = np.random.default_rng(CLIENTS).normal(size=(ROWS, DIMENSION))
        client.upsert(vectors, range(ROWS), vectors[:, 0] > 0, [{"year": row % 100} for row in range(ROWS)])
        client.train(anchors=500)
        print("second  MiB of", *cluster.pids)
        with ThreadPoolExecutor(CLIENTS) as pool:
            workers = [
                pool.submit(work, cluster.address, seed, time.monotonic() + seconds)
                for seed in range(CLIENTS)
            ]
            for tenth in range(1, 11):
                time.sleep(seconds / 10)
                print(
                    tenth * seconds // 10,
                    *(psutil.Process(pid).memory_info().rss >> 20 for pid in cluster.pids.values()),
                )
        counts = sum((worker.result() for worker in workers), Counter())
        print(f"{counts.pop('calls'):,} calls, {counts.total()} errors", *counts, sep="\n")


if __name__ == "__main__":
    main()
