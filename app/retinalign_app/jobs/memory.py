"""Keeping glibc's allocator from holding on to the images that have passed through it."""

import ctypes
import platform

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_heap() -> None:
    """Each job's thread would otherwise get a heap of its own."""
    if _libc is not None:
        _libc.mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    """For the start of work on full-size images, which are too large to reuse the heap's gaps."""
    if _libc is not None:
        _libc.malloc_trim(0)
