"""Tells Python's collector and glibc's allocator what a server needs. Other allocators are left alone."""

import ctypes
import gc

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_ARENA_MAX = -8


def begin_imports() -> None:
    """They make no garbage to speak of, and looking for it would take a third of a server's start."""
    gc.disable()


def end_imports() -> None:
    """Spare each later collection the walk through all modules. Call before any data is loaded."""
    gc.freeze()
    gc.enable()


def reuse_buffers() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones instead of mapping each anew.

    Touching fresh pages would otherwise be half of what a write costs.
    """
    bytes(31 << 20)


def share_between_threads() -> None:
    """Or each thread would keep what it has freed, out of `give_back`'s reach. Call before any starts."""
    if _IS_GLIBC:
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    """Return free pages to the system, also those between blocks that are in use."""
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)
