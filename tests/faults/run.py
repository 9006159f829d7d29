"""Random writes, searches and trainings while servers are killed and frozen, checked against a model.

The seed fixes the faults and each worker's choices; how they interleave is up to the machine.
"""

import argparse
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

import hashmesh
from tests.support.processes import frozen, heal, models_of, wait_until

VIOLATIONS = ("lost", "came back", "duplicate", "half written", "mixed models", "hidden vertex", "hang")
TIMEOUT, HUNG, HUNG_JOB = 2, 30, 120
N_WORKERS, N_IDS, DIMENSION = 2, 40, 8
SENTINEL = np.full(DIMENSION, 0.25)  # stored at every vertex, so under one model all score it alike


def vector_of(version):
    return np.random.default_rng(version).normal(size=DIMENSION).astype(np.float32)


class Tally(Counter):
    lock = threading.Lock()

    def add(self, name, detail=None):
        with self.lock:
            self[name] += 1
        if name in VIOLATIONS:
            print(name, detail, file=sys.stderr)

    @contextmanager
    def attempt(self, name, hung=HUNG):
        """Under faults a call may fail, but only in these ways, and not late."""
        started = time.monotonic()
        try:
            yield
            self.add(name)
        except (hashmesh.UnavailableError, hashmesh.BusyError):
            self.add(f"{name} that failed")
        if time.monotonic() - started > hung:
            self.add("hang", name)


class Worker:
    """Owns some ids, and knows each one's possible versions: one after a write that was acknowledged."""

    def __init__(self, address, number, seed, tally):
        self.client, self.number, self.tally = hashmesh.Client(address, timeout=TIMEOUT), number, tally
        self.random = random.Random(f"{seed} {number}")
        self.possible = {f"{number}-{item}": {None} for item in range(N_IDS)}
        self.homes, self.version = {}, 0

    def step(self):
        ids = self.random.sample(sorted(self.possible), self.random.randint(1, 8))
        self.random.choice([self.upsert, self.upsert, self.delete, self.search, self.search, self.get])(ids)

    def _write(self, name, versions, call):
        for item, version in versions.items():
            self.possible[item].add(version)
        with self.tally.attempt(name):
            call()
            self.possible |= {item: {version} for item, version in versions.items()}

    def upsert(self, ids):
        versions = list(range(self.version, self.version + len(ids)))
        self.version += len(ids)
        metadata = [{"worker": self.number, "version": version} for version in versions]
        self._write(
            "upserts",
            dict(zip(ids, versions, strict=True)),
            lambda: self.client.upsert(list(map(vector_of, versions)), ids, versions, metadata),
        )

    def delete(self, ids):
        self._write("deletes", dict.fromkeys(ids), lambda: self.client.delete(ids))

    def _compare(self, item, version):
        if version not in self.possible[item]:
            self.tally.add(
                "came back" if self.possible[item] == {None} else "lost", (item, version, self.possible[item])
            )

    def get(self, ids):
        with self.tally.attempt("gets"):
            found = {item.id: item for item in self.client.get(ids)}
            for item in found.values():
                version = item.metadata["version"]
                if item.labels != [str(version)] or (item.vector != vector_of(version)).any():
                    self.tally.add("half written", item)
            for item in ids:
                self._compare(item, found[item].metadata["version"] if item in found else None)

    def search(self, _):
        with self.tally.attempt("searches"):
            found = self.client.search(
                *(vector_of(self.version), 1000, "hamming", {"worker": [self.number, "sentinel"]}),
                allow_partial=self.random.random() < 0.5,
            )
            hits = list(zip(found.ids[0], found.vertices[0], found.scores[0], found.labels[0], strict=True))
            sentinels = {vertex: score for item, vertex, score, _ in hits if item == "sentinel"}
            own = {item: (vertex, int(labels[0])) for item, vertex, _, labels in hits if item != "sentinel"}
            if len(set(sentinels.values())) > 1:
                self.tally.add("mixed models", sentinels)
            if sorted([*sentinels, *found.missing]) != ["v0", "v1", "v2"]:
                self.tally.add("hidden vertex", (sentinels, found.missing))
            if len(own) + len(sentinels) != len(hits):
                self.tally.add("duplicate", hits)
            self.homes |= {item: vertex for item, (vertex, _) in own.items()}
            for item in self.possible:
                if item in own or not found.missing or self.homes.get(item) not in (None, *found.missing):
                    self._compare(item, own[item][1] if item in own else None)


def train_at_random(client, generator, tally):
    time.sleep(generator.random())
    settings = {"bits": generator.choice([16, 64, 256]), "seed": generator.randrange(1000)}
    method = generator.choice(["lsh", "itq", "supdish", "rollback"])
    settings |= {"anchors": 20, "iterations": 1} if method == "supdish" else {}
    try:
        with tally.attempt("jobs", HUNG_JOB):
            if method == "rollback":
                hashmesh.Client(client.address, timeout=HUNG).rollback()
            else:
                client.train(method, allow_partial=generator.random() < 0.5, **settings)
    except hashmesh.ConflictError:  # no majority, or no previous model
        tally.add("jobs that failed")


def inject(cluster, generator, tally):
    time.sleep(generator.uniform(0.1, 1.5))
    name = generator.choice(sorted(cluster.pids))
    party = "coordinator" if name == "coordinator" else "vertex"
    if generator.random() < 0.5:
        os.kill(cluster.pids[name], signal.SIGKILL)
        cluster.restart(name)
        tally.add(f"faults: {party} killed")
    else:
        with frozen(cluster.pids[name]):
            time.sleep(generator.uniform(0.1, 1.5 * TIMEOUT))
        tally.add(f"faults: {party} frozen")


def run(n_faults, seed):
    tally, stop = Tally(), threading.Event()
    with hashmesh.LocalCluster(3) as cluster, hashmesh.Client(cluster.address) as client:
        for name in cluster.vertices:
            client.upsert([SENTINEL], ["sentinel"], ["sentinel"], [{"worker": "sentinel"}], vertex=name)
        client.train("lsh")
        workers = [Worker(cluster.address, number, seed, tally) for number in range(N_WORKERS)]
        faults, jobs = random.Random(seed), random.Random(f"{seed} jobs")

        def repeat(step):
            while not stop.wait(0.005):
                step()

        with ThreadPoolExecutor() as pool:
            steps = [*(worker.step for worker in workers), lambda: train_at_random(client, jobs, tally)]
            running = [pool.submit(repeat, step) for step in steps]
            try:
                for _ in range(n_faults):
                    if not any(each.done() for each in running):
                        inject(cluster, faults, tally)
            finally:
                stop.set()
            for each in running:
                each.result(HUNG_JOB)

        heal(cluster)
        wait_until(lambda: len(set(models_of(client).values())) == 1, "all serve one model")
        for worker in workers:
            worker.client, checked = client, tally["gets"]
            worker.get(sorted(worker.possible))
            assert tally["gets"] == checked + 1
        tally["compactions"] = sum(
            cluster.log_file(name).read_text().count("compacted") for name in cluster.vertices
        )
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    result = run(options.faults, options.seed)
    for name in (*sorted(set(result) - set(VIOLATIONS)), *VIOLATIONS):
        print(f"{result[name]:8,} {name}")
    sys.exit(any(result[name] for name in VIOLATIONS))
