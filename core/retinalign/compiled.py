"""Numba kernels that cost nothing until they are first called.

Importing numba takes longer than opening the window, so the decorators only note the function. Kernels are serial and
release the GIL; `work.spread` runs them side by side. A helper lives in the file of the kernels that call it, because
numba's cache does not notice changes in other files.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from retinalign.arrays import Array

P = ParamSpec("P")
R = TypeVar("R")

# NaN marks missing pixels, so the flags that let the compiler assume finite values stay off.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
_KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}
_lock = threading.Lock()
_unregistered_helpers: list[Callable[..., Any]] = []
_dispatchers: dict[Callable[..., Any], Any] = {}


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call `function`, which must neither allocate arrays nor return them."""
    _unregistered_helpers.append(function)
    return function


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first call, or load it from the disk cache."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = (_dispatchers.get(function) or _make_dispatcher(function))(*args, **kwargs)
        return result

    return call


def frozen(values: Array) -> Array:
    """A read-only view, so that one compiled signature serves frozen and writable arrays."""
    view = values.view()
    view.flags.writeable = False
    return view


def _make_dispatcher(function: Callable[..., Any]) -> Any:
    with _lock:
        import numba
        from numba.extending import register_jitable

        from retinalign.kernel_cache import cache_of

        while _unregistered_helpers:
            register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(_unregistered_helpers.pop())
        if function not in _dispatchers:
            dispatcher = numba.njit(**_OPTIONS, **_KERNEL_OPTIONS)(function)
            dispatcher._cache = cache_of(function)
            _dispatchers[function] = dispatcher
        return _dispatchers[function]
