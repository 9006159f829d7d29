"""A local mesh that is loaded once and then trained many times."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from hashmesh import splits
from hashmesh.client import Client
from hashmesh.cluster import LocalCluster
from hashmesh.evaluation.holdout import Holdout
from hashmesh.evaluation.rows import Cost
from hashmesh.evaluation.variants import Variant
from hashmesh.results import Progress, Training
from hashmesh_core.arrays import Array
from hashmesh_core.errors import NotFoundError
from hashmesh_store.files import replacing
from hashmesh_topology.files import format_topology
from hashmesh_topology.topology import Topology

SAMPLE = {"sample": True}  # the metadata of the rows that curves are measured on, and the filter for them
_SAMPLE_ROWS = 2000


def rewire(cluster: LocalCluster, shape: str) -> None:
    """The coordinator reads its topology file again when it changes, so the vertices keep their rows."""
    with replacing(cluster.topology_file) as file:
        file.write(format_topology(Topology(cluster.vertices, shape)).encode())


class Bench:
    """One collection that holds all rows of `data` but the queries."""

    def __init__(
        self, cluster: LocalCluster, client: Client, data: Holdout, split: str, scale: str, seed: int
    ) -> None:
        self.client, self._cluster, self._data = client, cluster, data
        self._scale = np.array(data.spread().scale()) if scale == "standard" else None
        rows = np.concatenate([data.stored, data.late])
        labels = data.labels.take(rows) if data.labelled else None
        self._holder = np.zeros(len(data.vectors), np.int32)
        self._holder[rows] = splits.assign(labels, len(rows), len(cluster.vertices), split, seed)
        self._sampled = np.zeros(len(data.vectors), bool)
        self._sampled[np.random.default_rng(seed).permutation(rows)[:_SAMPLE_ROWS]] = True
        self._store(rows)

    @classmethod
    @contextmanager
    def loaded(
        cls, cluster: LocalCluster, data: Holdout, split: str = "even", scale: str = "raw", seed: int = 0
    ) -> Iterator["Bench"]:
        with Client(cluster.address, f"eval-{secrets.token_hex(4)}") as client:
            yield cls(cluster, client, data, split, scale, seed)
            for address in cluster.vertices.values():  # a private vertex takes this from its own site alone
                with Client(address, client.collection) as site, suppress(NotFoundError):
                    site.drop()

    def train(self, variant: Variant, bits: int, seed: int) -> tuple[Training, list[Progress]]:
        for site, rows in self._at_sites(self._data.late):
            site.delete(rows)
        events: list[Progress] = []
        settings = {**variant.settings, "bits": bits, "seed": seed}
        try:
            return self.client.train(variant.method, on_progress=events.append, **settings), events  # type: ignore[arg-type]
        finally:
            self._store(self._data.late)

    def _store(self, rows: Array) -> None:
        data = self._data
        for site, own in self._at_sites(rows):
            for part in data.chunks(own):
                site.upsert(
                    data.vectors[part],
                    ids=part,
                    labels=data.labels.take(part).tolist(),
                    metadata=[SAMPLE if sampled else None for sampled in self._sampled[part]],
                    metric=data.metric,
                    scale=self._scale,
                )

    def _at_sites(self, rows: Array) -> Iterator[tuple[Client, Array]]:
        for number, address in enumerate(self._cluster.vertices.values()):
            if len(own := rows[self._holder[rows] == number]):
                with Client(address, self.client.collection) as site:
                    yield site, own


def cost_of(training: Training, events: list[Progress]) -> Cost:
    objectives = defaultdict(list)
    for event in events:
        if event.objective is not None:
            objectives[event.vertex].append(event.objective)
    return Cost(training.seconds, training.bytes_sent, dict(objectives))
