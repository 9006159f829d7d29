"""The training codes B: where they start, and the descent that improves them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from hashmesh_core.arrays import Array, spans
from hashmesh_core.labels import LabelSet

_BOOKS_TRIED = 32
_SWEEPS = 5
_ROWS_AT_ONCE = 2048
_HIGHEST_THRESHOLD, _FEWEST_GRADED = 0.8, 32


def indicator(sets: Sequence[LabelSet], names: list[str]) -> scipy.sparse.csr_array:
    """Y, with a row for each of `sets` and a column for each of `names`."""
    column = {name: number for number, name in enumerate(names)}
    columns = [column[name] for label_set in sets for name in label_set]
    starts = np.cumsum([0, *map(len, sets)])
    return scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(sets), len(names)))


def rarest_labels(labels: scipy.sparse.csr_array, counts: Array) -> Array:
    """For each row of Y, which stands for `counts` rows, the rank by use of its least used label."""
    ranks = np.argsort(np.argsort(labels.T @ counts, kind="stable"))
    rarest: Array = np.minimum.reduceat(ranks[labels.indices], labels.indptr[:-1])
    return rarest


def code_book(n_labels: int, bits: int, seed: int) -> Array:
    """A ±1 code for each label, the same at every site, so sites with no class in common agree.

    Each bit splits the labels in half, and of a few such books the best separated one is taken.
    """
    generator = np.random.default_rng([seed, 2])
    halves = np.tile(np.where(np.arange(n_labels) % 2, -1.0, 1.0)[:, None], bits)
    books = [generator.permuted(halves, axis=0) for _ in range(_BOOKS_TRIED if n_labels <= 512 else 1)]
    book: Array = (
        books[0]
        if len(books) == 1
        else min(books, key=lambda book: np.sum(np.triu(book @ book.T + bits, 1) ** 4))
    )
    if len(np.unique(book, axis=0)) < n_labels <= 2**bits:
        # So few bits that codes collide: spend the first ones on a number of each label's own.
        width = (n_labels - 1).bit_length()
        numbers = generator.permutation(2**width)[:n_labels]
        book[:, :width] = 2 * (numbers[:, None] >> np.arange(width) & 1) - 1
    return book


def first_codes(labels: scipy.sparse.csr_array, book: Array) -> Array:
    return np.where(labels @ book >= 0, np.int8(1), np.int8(-1))


def thresholds(bits: int, n_labels: int) -> Array:
    """What the first bits compare their value with, in place of 0.

    With 0 throughout, all rows that are taken for a class share one code, the wrong ones too. Other
    thresholds also tell sure rows from doubtful ones, among which are the wrong rows and those of
    unknown classes. A code with few bits to spare beyond telling the labels apart gets lower ones.
    """
    spare = bits / (2 * max(1, n_labels - 1).bit_length()) - 1
    graded = min(bits, max(_FEWEST_GRADED, bits // 16 * 8))
    return _HIGHEST_THRESHOLD * min(max(spare, 0), 1) * np.linspace(-1, 1, graded)


def descend(codes: Array, coupling: Array, pull: Array) -> Array:
    """Discrete cyclic coordinate descent, the paper's (9), on tr(B WWᵀ Bᵀ) - 2 tr(BᵀR).

    `coupling` is WWᵀ and `pull` is R.
    """
    from hashmesh_core.methods.supdish.kernels import sweep

    codes, others = codes.copy(), (coupling - np.diag(np.diag(coupling))).astype(np.float32)
    for span in spans(len(codes), _ROWS_AT_ONCE):
        sweep(codes[span], pull[span].astype(np.float32) - codes[span] @ others, others, _SWEEPS)
    return codes
