"""`BinaryIndex` beside FAISS `IndexBinaryFlat` and USearch's exact search: k = 50, one thread."""

import sys
from functools import partial
from itertools import product
from pathlib import Path

import faiss
import numba
import numpy as np
from usearch.index import MetricKind
from usearch.index import search as usearch

import hashmesh
from benchmarks.side_by_side import in_turns, print_header, print_row
from hashmesh.hashers import ITQ

K, N_QUERIES, SIZES = 50, 128, (1_000_000, 8_000_000)


def random_codes(data, n_codes, bits):
    return np.random.default_rng(0).integers(0, 256, (n_codes, bits // 8), np.uint8)


def learned_codes(data, n_codes, bits):
    """ITQ codes of the means of two MNIST digits of one class. The hash is linear, so its values add."""
    with np.load(data / "mnist.npz") as file:
        digits = file["vectors"][np.argsort(file["labels"], kind="stable")].astype(np.float32)
    hasher, generator = ITQ(bits=bits).fit(digits[::10]).model_.hasher, np.random.default_rng(0)
    values = ((digits - hasher.mean) @ hasher.directions).astype(np.float32)
    first = generator.integers(0, len(digits), n_codes)
    second = (first + generator.integers(1, 1000, n_codes)) % len(digits)
    parts = zip(np.array_split(first, 1000), np.array_split(second, 1000), strict=True)
    return np.vstack([np.packbits(values[one] > -values[other], axis=1) for one, other in parts])


def compare(codes, queries):
    bits = 8 * codes.shape[1]
    ours, heap, counting = (
        hashmesh.BinaryIndex(bits, threads=1),
        *(faiss.IndexBinaryFlat(bits) for _ in range(2)),
    )
    counting.use_heap = False
    for index in (ours, heap, counting):
        index.add(codes)
    np.testing.assert_array_equal(ours.search(queries[:8], K).scores, heap.search(queries[:8], K)[0])
    searches = [partial(index.search, k=K) for index in (ours, heap, counting)]
    searches.append(lambda some: usearch(codes, some, K, MetricKind.Hamming, exact=True, threads=1))
    few = queries[: 32_000_000 // len(codes), None]
    # USearch holds a distance for every pair, and is far behind, so it gets the few queries in its batch too.
    batches = [queries] * 3 + [few[:, 0]]
    in_batch = in_turns([partial(search, batch) for search, batch in zip(searches, batches, strict=True)], 3)
    alone = in_turns([lambda search=search: [*map(search, few)] for search in searches], 3)
    for times in (np.divide(in_batch, [*map(len, batches)]), np.divide(alone, len(few))):
        mine, theirs, other = 1000 * times[0], 1000 * times[1:3].min(), 1000 * times[3]
        yield f"{mine:.2f}; {theirs:.2f}; {other:.1f} | {min(theirs, other) / mine:.1f}"


def main(data):
    faiss.omp_set_num_threads(1)
    print(f"\nKernels for: {numba.config.CPU_NAME or 'this CPU'}; FAISS {faiss.SIMDConfig.get_level_name()}")
    print_header(
        "Codes", "Bits", "Rows", "In a batch, ms: hashmesh; FAISS; USearch", "Ratio", "One query, ms", "Ratio"
    )
    for make, bits in product((random_codes, learned_codes), (64, 128, 256)):
        queries, codes = np.split(make(data, N_QUERIES + SIZES[-1], bits), [N_QUERIES])
        for size in SIZES:
            print_row(
                make.__name__.removesuffix("_codes"), bits, f"{size:,}", *compare(codes[:size], queries)
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
