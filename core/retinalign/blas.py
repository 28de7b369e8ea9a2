"""Keeping the linear algebra of numpy and scipy on one thread.

Our matrices are tiny, and idle BLAS threads spin on the cores, so that a registration would take half as long again.
"""

import functools
import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class _SharedLimit:
    """The limit holds for the whole process, so the first to need it sets it, and the last restores the user's own."""

    def __init__(self) -> None:
        self._lock, self._holders, self._restore = threading.Lock(), 0, ExitStack()
        if hasattr(os, "register_at_fork"):  # a forked process would inherit the lock, but not the thread that holds it
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._lock.release
            )

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._restore.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._restore.close()


serial_blas = _SharedLimit()


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    importlib.import_module("scipy.linalg")  # it has a BLAS of its own, which is found only once it is loaded
    return ThreadpoolController()
