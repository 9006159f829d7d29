"""`BinaryIndex` beside FAISS `IndexBinaryFlat`: a million random codes, k = 50, one thread."""

import statistics
import time

import faiss
import numpy as np

import hashmesh

N_CODES, N_QUERIES, K, RUNS = 1_000_000, 256, 50, 7


def milliseconds_a_query(index, batches):
    started = time.perf_counter()
    for batch in batches:
        index.search(batch, K)
    return 1000 * (time.perf_counter() - started) / N_QUERIES


def main():
    faiss.omp_set_num_threads(1)
    generator = np.random.default_rng(0)
    print(f"| Bits | Queries | FAISS {faiss.__version__}, ms a query | hashmesh | Ratio |\n{'|---' * 5}|")
    for bits in (64, 256):
        codes, queries = np.split(
            generator.integers(0, 256, (N_CODES + N_QUERIES, bits // 8), np.uint8), [N_CODES]
        )
        ours, heap, counting = (
            hashmesh.BinaryIndex(bits, threads=1),
            *(faiss.IndexBinaryFlat(bits) for _ in range(2)),
        )
        counting.use_heap = False
        for index in (ours, heap, counting):
            index.add(codes)
        np.testing.assert_array_equal(ours.search(queries, K).scores, heap.search(queries, K)[0])
        for name, batches in ((f"batch of {N_QUERIES}", [queries]), ("one at a time", queries[:, None])):
            # In turns, so that a slow spell falls on all alike. FAISS gets its better setting.
            runs = [
                [milliseconds_a_query(index, batches) for index in (ours, heap, counting)]
                for _ in range(RUNS)
            ]
            mine, *theirs = map(statistics.median, zip(*runs, strict=True))
            print(
                f"| {bits} | {name} | {min(theirs):.2f} | {mine:.2f} | {min(theirs) / mine:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
