"""How many threads an index uses, its BLAS calls included."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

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


_lock = threading.Lock()
_users = 0
_before: list[int] = []


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """The limit is the whole process's, so the first to come sets it and the last to go restores it."""
    global _users, _before
    with _lock:
        if not _users:
            _before = [library.get_num_threads() for library in _libraries()]
            for library in _libraries():
                library.set_num_threads(count)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                for library, before in zip(_libraries(), _before, strict=True):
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
