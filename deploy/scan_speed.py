"""Times a scan with the kernels that the image picks. Feed it to the image's Python; see docs/deploy.md."""

import os
import statistics
import timeit

import numpy as np
import prebuilt_kernels

import hashmesh

prebuilt_kernels.select()
codes = np.random.default_rng(0).integers(0, 256, (1_000_000, 8), np.uint8)
index, queries = hashmesh.BinaryIndex(64, threads=1), codes[:256]
index.add(codes)
seconds = statistics.median(timeit.repeat(lambda: index.search(queries, 50), number=1, repeat=15))
print(f"{os.environ['NUMBA_CPU_NAME']}: {1000 * seconds / len(queries):.3f} ms a query")
