"""`BinaryIndex`: exact Hamming search over codes that were made elsewhere."""

from numpy.typing import ArrayLike

from hashmesh.results import Neighbours
from hashmesh.threads import Threads
from hashmesh_core import limits
from hashmesh_core.arrays import Array
from hashmesh_core.errors import InvalidInputError
from hashmesh_core.hits import SearchOptions
from hashmesh_core.rowset import RowSet
from hashmesh_core.scan.planes import PlaneTable
from hashmesh_core.vectors import Schema, as_matrix


class BinaryIndex:
    """Codes are rows of `bits / 8` bytes, as `numpy.packbits` makes them. Ids are row numbers."""

    def __init__(self, bits: int, threads: int | None = None) -> None:
        self.bits = limits.count_up_to(bits, limits.BITS, "bits")
        if self.bits % 8:
            raise InvalidInputError(f"bits must be a multiple of 8, not {bits}; pad the codes with zeros")
        self._schema = Schema(self.bits // 8, "hamming")
        self._table = PlaneTable(self.bits // 8)
        self._threads = Threads(threads)

    def __len__(self) -> int:
        return self._table.n_rows

    def _accept(self, codes: ArrayLike, what: str) -> Array:
        matrix = as_matrix(codes, what)
        if len(matrix) and matrix.shape[1] != self.bits // 8:
            raise InvalidInputError(
                f"{what} have {matrix.shape[1]} bytes a row, but {self.bits} packed bits are {self.bits // 8}"
            )
        return self._schema.accept(matrix, what)

    def add(self, codes: ArrayLike) -> None:
        self._table.append(self._accept(codes, "codes"))

    def search(self, queries: ArrayLike, k: int = 10, *, radius: float | None = None) -> Neighbours:
        """The `k` nearest codes to each query. Among equal distances, the earliest rows."""
        options, allowed = SearchOptions(k, None, radius), RowSet(len(self))
        hits = self._threads.search(
            self._accept(queries, "queries"), lambda some: self._table.nearest(some, options.k, allowed)
        )
        return Neighbours.of(hits.within(radius), radius)
