"""One trial on a real mesh: load, train, and score queries that are neither stored nor trained on."""

import numpy as np

import hashmesh
from hashmesh_core.metrics import mean_average_precision
from hashmesh_store.items import as_labels

VERTICES, K = 10, 50


def load(cluster, collection, vectors, labels, rows, parts=None):
    """Spreads `rows` evenly over the vertices, unless `parts` gives each vertex's."""
    for address, part in zip(cluster.vertices.values(), parts or np.array_split(rows, VERTICES), strict=True):
        with hashmesh.Client(address, collection) as site:
            site.upsert(vectors[part], ids=part, labels=[labels[row] for row in part])


def mean_ap(client, vectors, true_labels, queries, mode):
    """Hits are judged by their true labels, whatever was stored."""
    found = client.search(vectors[queries], K, mode)
    hits = [[true_labels[int(item)] for item in ids] for ids in found.ids]
    return mean_average_precision([true_labels[query] for query in queries], hits)


def finds_itself(client, vectors, rows):
    """The share of stored rows whose first hit is that row or an identical one."""
    first = [int(ids[0]) for ids in client.search(vectors[rows], 1).ids]
    return float(np.mean((vectors[first] == vectors[rows]).all(axis=1)))


def label_sets(labels):
    return as_labels(labels).tolist()
