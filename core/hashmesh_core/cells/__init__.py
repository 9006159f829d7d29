"""The index behind `nearest`, which each shard builds from its own rows.

Rows are projected on their leading components, rotated at random, and grouped into cells by k-means.
A query passes three sieves, each finer and dearer than the last:

1. In the cells near it, one sign bit for each component of a row's offset from its cell's centre.
2. For the best of those, one byte a component.
3. For the best of those, the row itself, which gives the final score.

No sieve keeps a fixed number. The second one knows the k-th best estimate so far, and a cell or a row passes
if it could beat that within the error of its own estimate. So a hard query takes more work than an easy one.

The sign bits' estimate is that of "RaBitQ: Quantizing High-Dimensional Vectors with a Theoretical Error
Bound for Approximate Nearest Neighbor Search" by Gao and Long.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from hashmesh_core.partitions import Partitions

if TYPE_CHECKING:
    from hashmesh_core.cells.index import Cells

_FEWEST_ROWS, _MOST_ROWS = 2048, 1 << 20  # of a partition; a build holds its arrays in memory


def partitions() -> Partitions[Cells]:
    """The kernels are loaded, or compiled, only once a shard is large enough to need them."""
    return Partitions(
        "cells3",
        lambda rows, span: import_module(f"{__name__}.index").build(rows),
        lambda arrays: import_module(f"{__name__}.index").Cells(arrays),
        _FEWEST_ROWS,
        _MOST_ROWS,
    )
