"""How many threads an index uses, its BLAS calls included."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import Any, ClassVar

from threadpoolctl import ThreadpoolController

from hashmesh_core import limits
from hashmesh_core.arrays import Array, spans
from hashmesh_core.hits import Hits

_QUERIES_A_THREAD = 8  # fewer are not worth the handover


def cpu_quota() -> int:
    """The cores that this process may use, within any container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _libraries() -> Any:
    import_module("scipy.linalg")  # it brings a BLAS of its own
    return ThreadpoolController().select(user_api="blas").lib_controllers


class blas_threads:
    """The limit is the whole process's, so the first to come sets it and the last to go restores it."""

    _lock, _users = threading.Lock(), 0
    _changed: ClassVar[list[tuple[Any, int]]] = []

    def __init__(self, count: int) -> None:
        self._count = count

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                for library in _libraries():
                    if (before := library.get_num_threads()) != self._count:
                        library.set_num_threads(self._count)
                        self._changed.append((library, before))
            blas_threads._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            blas_threads._users -= 1
            while self._changed and not self._users:
                library, before = self._changed.pop()
                library.set_num_threads(before)


class Threads:
    def __init__(self, count: int | None) -> None:
        self.count = cpu_quota() if count is None else limits.count_up_to(count, 4096, "threads")
        self._pool = ThreadPoolExecutor(self.count, "hashmesh")

    def search(self, queries: Array, search: Callable[[Array], Hits]) -> Hits:
        size = max(_QUERIES_A_THREAD, -(-len(queries) // self.count))
        if size >= len(queries):
            return search(queries)
        return Hits.stacked(
            list(self._pool.map(search, [queries[span] for span in spans(len(queries), size)]))
        )
