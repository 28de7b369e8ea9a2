"""Spreading a study's tasks over workers, a pair at a time, with few in flight so that memory stays flat."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from retinalign.errors import RetinalignError
from retinalign.images.loading import silence_decoders
from retinalign.study.worker import Task, TaskResult, perform
from retinalign.work import CORES, checkpoint

T = TypeVar("T")

_POLL_SECONDS = 0.05
_LOST = "The cluster or executor was lost; what had finished is stored, so run the study again."


@dataclass(eq=False)
class _Lane(Generic[T]):
    """One task in flight. Without a shared executor, a lane is a process of its own, so a crash costs one row."""

    executor: Executor | None
    owned: bool
    queue: deque[tuple[T, Task]] = field(default_factory=deque)
    _started: "Future[int]" = field(default_factory=Future)

    def submit(self, task: Task) -> "Future[TaskResult]":
        if self.executor is None:
            self.executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent)
            self._started = self.executor.submit(os.getpid)
        try:
            return self.executor.submit(perform, task)
        except Exception:  # each kind of cluster has its own errors for a lost connection
            raise RetinalignError(_LOST) from None

    @property
    def ever_started(self) -> bool:
        return self._started.done() and self._started.exception() is None

    def close(self) -> None:
        if self.owned and isinstance(self.executor, ProcessPoolExecutor):
            # Python offers terminate_workers() only from 3.14.
            for process in list((self.executor._processes or {}).values()):
                process.terminate()
            self.executor.shutdown(cancel_futures=True)
            self.executor = None


def width_for(workers: int | None, executor: Executor | None, count: int) -> int:
    """How many of so many tasks are in flight."""
    return max(1, min(workers or CORES * (1 if executor is None else 2), count))


def outcomes(
    groups: Iterable[list[tuple[T, Task]]], width: int, executor: Executor | None
) -> Generator[tuple[T, TaskResult]]:
    """Run each group's tasks on one lane, and yield them as they finish. Idle lanes share what is left at the end."""
    if executor is None and width == 1:
        yield from ((tag, perform(task)) for group in groups for tag, task in group)
        return
    waiting = iter(groups)
    lanes = [_Lane[T](executor, executor is None) for _ in range(width)]
    in_flight: dict[Future[TaskResult], tuple[_Lane[T], T]] = {}

    def feed(lane: _Lane[T]) -> None:
        if not lane.queue:
            lane.queue.extend(next(waiting, ()))
        queue = lane.queue or max((other.queue for other in lanes), key=len)
        if queue:
            tag, task = queue.popleft()
            in_flight[lane.submit(task)] = lane, tag

    try:
        for lane in lanes:
            feed(lane)
        while in_flight:
            checkpoint()
            wait(in_flight, _POLL_SECONDS, FIRST_COMPLETED)
            for future in [each for each in in_flight if each.done()]:  # `wait` overlooks those that a cluster cancels
                lane, tag = in_flight.pop(future)
                outcome = _outcome(future, lane)
                feed(lane)
                yield tag, outcome
    finally:
        for future in in_flight:
            future.cancel()
        for lane in lanes:
            lane.close()


def _outcome(future: "Future[TaskResult]", lane: _Lane[T]) -> TaskResult:
    try:
        return future.result()
    except (BrokenExecutor, CancelledError):
        if not lane.owned:
            raise RetinalignError(_LOST) from None
        if not lane.ever_started:
            raise RetinalignError(
                'Workers could not start: in a script, call run_study under `if __name__ == "__main__":`.'
            ) from None
        lane.close()
        return TaskResult(None, "The worker ended while on this pair, perhaps for lack of memory.")
    except Exception as error:  # a cluster's own failures, such as a worker that was killed
        return TaskResult(None, f"The worker failed on this pair with {type(error).__name__}.")


def _end_with_parent() -> None:
    """A worker of a killed study would otherwise wait for ever. Ctrl+C is the parent's to handle."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    silence_decoders()
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        multiprocessing.connection.wait([parent.sentinel])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
