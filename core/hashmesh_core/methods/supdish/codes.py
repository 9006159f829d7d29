"""The training codes B: where they start, and the descent that improves them."""

import numpy as np
from scipy import sparse

from hashmesh_core.arrays import Array, spans
from hashmesh_core.labels import Labels

_BOOKS_TRIED = 32
_SWEEPS = 5


def indicator(labels: Labels, names: list[str]) -> sparse.csr_array:
    """Y, with a column for each of `names`."""
    column = {name: number for number, name in enumerate(names)}
    columns = [column[name] for label_set in labels.sets for name in label_set]
    starts = np.cumsum([0, *map(len, labels.sets)])
    of_sets = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(labels.sets), len(names)))
    return of_sets[labels.index]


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


def first_codes(labels: sparse.csr_array, book: Array) -> Array:
    codes = np.empty((labels.shape[0], book.shape[1]), np.int8)
    for span in spans(len(codes), 8192):
        codes[span] = np.where(labels[span] @ book >= 0, 1, -1)
    return codes


def descend(codes: Array, coupling: Array, pull: Array) -> Array:
    """Discrete cyclic coordinate descent, the paper's (9), on tr(B WWᵀ Bᵀ) - 2 tr(BᵀR).

    `coupling` is WWᵀ and `pull` is R. Rows do not affect each other, so any chunk of them will do.
    """
    bits = np.array(codes.T, np.float64, order="C")
    others = coupling - np.diag(np.diag(coupling))
    for _ in range(_SWEEPS):
        before = bits.copy()
        for bit in range(len(bits)):
            bits[bit] = np.where(pull[:, bit] >= others[bit] @ bits, 1.0, -1.0)
        if np.array_equal(before, bits):
            break
    return bits.T.astype(np.int8)
