"""One thread pool for all numerics, and a way to stop them."""

import contextvars
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from retinalign.blas import serial_blas

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
POOL_NAME = "retinalign-pool"

# Work gives way to each spell of drawing for at most this long, so that a busy window cannot starve it.
_GIVE_WAY_SECONDS = 0.12

_pool = ThreadPoolExecutor(CORES, POOL_NAME)
_threads = contextvars.ContextVar("threads", default=CORES)
_low_priority = contextvars.ContextVar("low priority", default=False)
_stop = contextvars.ContextVar[threading.Event | None]("stop", default=None)


def _renew_pool() -> None:
    """A forked process has the pool but none of its threads, so its queue would hold every task's images for good."""
    global _pool
    _pool = ThreadPoolExecutor(CORES, POOL_NAME)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_pool)


class _Foreground:
    """A window's thread, whose drawing takes three times as long if it must share the interpreter and the cores."""

    def __init__(self) -> None:
        self._busy_since, self._idle = -math.inf, threading.Event()
        self._idle.set()

    def wake(self) -> None:
        if self._idle.is_set():
            self._busy_since = time.perf_counter()
            self._idle.clear()

    def rest(self) -> None:
        self._idle.set()

    def give_way(self) -> None:
        if not self._idle.is_set():
            self._idle.wait(max(self._busy_since + _GIVE_WAY_SECONDS - time.perf_counter(), 0))


foreground = _Foreground()


class Cancelled(Exception):
    """Raised inside work whose `stoppable` event was set."""


@contextmanager
def _setting(variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def limit_threads(threads: int | None) -> Iterator[None]:
    """Use at most this many threads inside the block; None keeps the present limit. BLAS gets one."""
    with _setting(_threads, threads or _threads.get()), serial_blas():
        yield


@contextmanager
def stoppable(stop: threading.Event, *, low_priority: bool = False) -> Iterator[None]:
    """Make the work inside the block raise `Cancelled` soon after `stop` is set."""
    with _setting(_stop, stop), _setting(_low_priority, low_priority):
        yield


def checkpoint() -> None:
    """Raise `Cancelled` if the caller was asked to stop. Work of low priority also gives way here to the foreground."""
    stop = _stop.get()
    if stop is not None and _low_priority.get():
        foreground.give_way()
    if stop is not None and stop.is_set():
        raise Cancelled


def rest(seconds: float) -> None:
    """Leave the interpreter to other work for a while, but still stop at once if asked."""
    (_stop.get() or threading.Event()).wait(seconds)
    checkpoint()


def side_by_side(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """The results of two different jobs, run at the same time."""
    jobs: list[Callable[[], Any]] = [first, second]
    one, other = spread(lambda job: job(), jobs)
    return one, other


def spread(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map `function` over `items` on the pool, keeping their order.

    The caller works through the items too, so nested calls cannot deadlock and a busy pool delays nobody.
    """
    waiting = list(enumerate(items))[::-1]
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}

    def drain() -> None:
        while not errors:
            try:
                index, item = waiting.pop()
            except IndexError:
                return
            try:
                checkpoint()
                results[index] = function(item)
            except BaseException as error:
                errors[index] = error

    extra = min(_threads.get(), len(waiting)) - 1
    assistants = [_pool.submit(contextvars.copy_context().run, drain) for _ in range(extra)]
    drain()
    wait([assistant for assistant in assistants if not assistant.cancel()])
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(results))]
