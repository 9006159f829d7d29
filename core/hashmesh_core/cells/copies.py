"""Crowds of equal rows, such as blank images. Only the first k can be hits, so the others are barred."""

import numpy as np

from hashmesh_core.arrays import Array, spans

CROWD = 16  # more copies than this


def hashes(vectors: Array) -> Array:
    factors = np.random.default_rng(0).integers(0, 2**64, vectors.shape[1], np.uint64) | 1
    blocks = (vectors[span] + 0 for span in spans(len(vectors), 1024))  # adding 0 makes -0 into 0
    return np.concatenate([block.view(f"u{block.itemsize}") @ factors for block in blocks])


def find_crowds(vectors: Array) -> Array:
    """(2, members): the rows of each crowd in order, and for each the place of its crowd's first."""
    _, groups, sizes = np.unique(hashes(vectors), return_inverse=True, return_counts=True)
    members = np.flatnonzero(sizes[groups] > CROWD)
    members = members[np.argsort(groups[members], kind="stable")]
    return np.array([members, np.searchsorted(groups[members], groups[members])], np.int32)


def surplus(crowds: Array, allowed: Array, n_kept: int) -> Array:
    """The rows that have `n_kept` allowed copies before them."""
    members, firsts = crowds
    before = np.cumsum(allowed[members]) - allowed[members]
    rows: Array = members[before - before[firsts] >= n_kept]
    return rows
