"""Spark's daemon of Python workers, with the libraries imported once and not by each worker that it forks."""

import gc
import sys
from importlib import import_module

if __name__ == "__main__":
    # Spark's zipped copy of PySpark has no bytecode, so each import from it compiles.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    gc.disable()
    for name in ("pandas", "pyarrow.compute", "pyspark.worker", "pyspark.ml"):
        import_module(name)
    gc.freeze()  # a worker collects garbage after each task
    gc.enable()
    import_module("pyspark.daemon").manager()
