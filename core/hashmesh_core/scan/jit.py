"""How kernels are compiled: serial, cached on disk, and without the GIL.

numba's `parallel=True` can abort the process when two threads call it, so callers bring their own
threads. A kernel names its signatures, so it is ready once imported and read-only arrays fit it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast, get_type_hints

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def reads(dtype: str, ndim: int) -> Any:
    return numba.types.Array(getattr(numba, dtype), ndim, "C", readonly=True)


def writes(dtype: str, ndim: int) -> Any:
    return numba.types.Array(getattr(numba, dtype), ndim, "C")


def kernel(*signatures: tuple[Any, ...]) -> Callable[[Function], Function]:
    compiler = numba.njit(list(signatures), nogil=True, cache=True, error_model="numpy")
    return cast(Callable[[Function], Function], compiler)


def record(kind: type) -> Any:
    """The numba type of a named tuple whose fields are `Annotated` with theirs."""
    fields = get_type_hints(kind, include_extras=True).values()
    return numba.types.BaseTuple.from_types([field.__metadata__[0] for field in fields], kind)


def bare(*signatures: tuple[Any, ...]) -> Callable[[Callable[..., Any]], list[Callable[..., Any]]]:
    """A kernel that is cheap to enter: a function for each signature, which checks no types.

    It cannot allocate. An array then costs 15 ns to pass, where it costs 0.1 µs, and 0.6 µs to return.
    """
    compiler = numba.njit(list(signatures), nogil=True, cache=True, error_model="numpy", _nrt=False)
    return lambda function: list(map(compiler(function).get_overload, signatures))


def inlined(function: Function) -> Function:
    """A part of a kernel. It borrows its arrays, so it needs no reference counts."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function))


def summing(function: Function) -> Function:
    """A part of a kernel whose additions may be reordered, which lets the sum use vector registers."""
    return cast(Function, numba.njit(fastmath={"reassoc"}, error_model="numpy", _nrt=False)(function))


def estimating(function: Function) -> Function:
    """A part of a kernel that may also fuse a product with a sum, and so round in any way."""
    options = {"reassoc", "contract", "nsz", "arcp"}
    return cast(Function, numba.njit(fastmath=options, error_model="numpy", _nrt=False)(function))
