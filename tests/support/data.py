import numpy as np


def blobs(n_rows=600, dimension=12, n_classes=4, seed=0):
    """Classes that differ in two columns, under noise in the rest that misleads plain distance."""
    generator = np.random.default_rng(seed)
    classes = np.arange(n_rows) % n_classes
    vectors = generator.normal(size=(n_rows, dimension))
    angles = 2 * np.pi * classes / n_classes
    vectors[:, :2] = 0.15 * vectors[:, :2] + np.column_stack([np.cos(angles), np.sin(angles)])
    return vectors.astype(np.float32), classes


def distances(queries, vectors, metric="l2"):
    """Plain NumPy, in float64."""
    if metric == "hamming":
        return np.unpackbits(queries[:, None] ^ vectors[None], axis=2).sum(axis=2).astype(float)
    queries, vectors = np.asarray(queries, np.float64), np.asarray(vectors, np.float64)
    if metric == "cosine":
        lengths = np.linalg.norm(queries, axis=1)[:, None] * np.linalg.norm(vectors, axis=1)
        return 1 - queries @ vectors.T / lengths
    return np.linalg.norm(queries[:, None] - vectors[None], axis=2)


def precision(found_ids, classes, query_classes):
    return float(np.mean(classes[np.array(found_ids, int)] == np.asarray(query_classes)[:, None]))
