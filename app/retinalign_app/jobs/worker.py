"""A slot for one background job at a time, in which the newest request wins."""

import contextlib
import logging
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from retinalign.errors import NO_MEMORY, RetinalignError
from retinalign.work import Cancelled, checkpoint, foreground, stoppable
from retinalign_app.jobs.attention import Attention

T = TypeVar("T")
Post = Callable[[Any], None]
Complaint = Callable[[RetinalignError], None]

THREAD_NAME = "retinalign-job"
UNEXPECTED = "Something unexpected went wrong; your work is safe. Help ▸ Show log has the details."
_FRAME_MS, _SLOWEST_FRAME_MS = 33, 500
_DRAWING_SHARE = 0.05
# A job that is asked for within this many seconds of the last is one of a series.
_SERIES_GAP = 0.1
_MAX_NEWS = 1000
# More would starve a run on a machine that is busy with other programs.
_NICENESS = 3
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Job:
    work: Callable[[Post], Any]
    done: Callable[[Any], object]
    news: Callable[[list[Any]], object] | None
    follows_closely: bool
    stop: threading.Event = field(default_factory=threading.Event)
    posted: deque[Any] = field(default_factory=deque)
    value: Any = None
    error: RetinalignError | None = None


class Worker(QObject):
    """Callbacks run on the window's thread, and never for a job that was cancelled or superseded.

    With `finish_each`, a running job is finished and delivered before the newest waiting one starts, as frames and
    autosaves need. With `throttled`, news come the more seldom the longer they take to draw, since drawing holds
    the interpreter that the job needs too.
    """

    busy_changed = Signal(bool)
    _ended = Signal()

    def __init__(
        self, parent: QObject, complain: Complaint, *, finish_each: bool = False, throttled: bool = False
    ) -> None:
        super().__init__(parent)
        self._complain, self.finish_each = complain, finish_each
        self._running: _Job | None = None
        self._waiting: _Job | None = None
        self._thread: threading.Thread | None = None
        self._closed, self._throttled, self._drawing_clock = False, throttled, 0.0
        self._ended_at = -math.inf
        self._frames = QTimer(self, interval=_FRAME_MS)
        self._frames.timeout.connect(self._deliver_news)
        self._ended.connect(self._finish, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self._waiting is not None or (self._running is not None and not self._running.stop.is_set())

    def start(
        self,
        work: Callable[[Post], T],
        done: Callable[[T], object] = lambda _: None,
        news: Callable[[list[Any]], object] | None = None,
    ) -> None:
        """Whatever `work` posts reaches `news` in batches, at the window's own frame rate."""
        if self._closed:
            return
        self._waiting = _Job(
            work, done, news, self._running is not None or time.perf_counter() < self._ended_at + _SERIES_GAP
        )
        if self._running is None:
            self._launch()
        elif not self.finish_each:
            self._running.stop.set()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        was_busy, self._waiting = self.busy, None
        if self._running is not None:
            self._running.stop.set()
        if was_busy:
            self.busy_changed.emit(False)

    def ask_to_stop(self) -> None:
        """Take no more work. A `finish_each` job that is running is left to finish."""
        self._closed, self._waiting = True, None
        self._frames.stop()
        if self._running is not None and not self.finish_each:
            self._running.stop.set()

    def close(self) -> None:
        self.ask_to_stop()
        if self._thread is not None:
            self._thread.join()
        self._running = None

    def _launch(self) -> None:
        self._running, self._waiting = self._waiting, None
        if self._running is not None:
            if self._running.news is not None:
                self._drawing_clock = time.thread_time()
                self._frames.start(_FRAME_MS)
            self._thread = threading.Thread(target=self._perform, args=[self._running], name=THREAD_NAME)
            self._thread.start()

    def _perform(self, job: _Job) -> None:
        if sys.platform == "linux":  # where a thread has its own priority, and the window's gets no boost
            with contextlib.suppress(OSError):
                os.nice(_NICENESS)
        try:
            with stoppable(job.stop, low_priority=not self.finish_each):
                if not (self.finish_each and job.follows_closely):  # the frames of a drag must not wait for each other
                    foreground.give_way()
                checkpoint()
                job.value = job.work(job.posted.append)
        except Cancelled:
            job.stop.set()
        except RetinalignError as error:
            job.error = error
        except MemoryError:
            job.error = RetinalignError(NO_MEMORY)
        except Exception:
            _log.exception("A background job failed")
            job.error = RetinalignError(UNEXPECTED)
        self._ended.emit()

    def _deliver_news(self) -> None:
        job = self._running
        if job is not None and job.news is not None and job.posted and not job.stop.is_set():
            job.news(
                [
                    job.posted.popleft()
                    for _ in range(len(job.posted) if self._throttled else min(_MAX_NEWS, len(job.posted)))
                ]
            )
            if self._throttled:
                spent, self._drawing_clock = time.thread_time() - self._drawing_clock, time.thread_time()
                self._frames.setInterval(min(max(round(1000 * spent / _DRAWING_SHARE), _FRAME_MS), _SLOWEST_FRAME_MS))

    def _finish(self) -> None:
        Attention.hold()
        self._ended_at = time.perf_counter()
        self._frames.stop()
        job = self._running
        if job is None or self._thread is None:
            return
        self._thread.join()
        if len(job.posted) > _MAX_NEWS and not job.stop.is_set() and not self._throttled:
            self._deliver_news()
            QTimer.singleShot(5, self, self._finish)
            return
        try:
            self._deliver_news()
        finally:
            self._launch()
        if not job.stop.is_set():
            self.busy_changed.emit(self.busy)
            if job.error is None:
                job.done(job.value)
            else:
                self._complain(job.error)


class Turns(Worker):
    """Jobs that wait their turn, so that none is lost to a later one."""

    def __init__(self, parent: QObject, complain: Complaint) -> None:
        super().__init__(parent, complain)
        self._queued: deque[tuple[Callable[[Post], Any], Callable[[Any], object]]] = deque()

    def add(self, work: Callable[[Post], T], done: Callable[[T], object]) -> None:
        self._queued.append((work, done))
        self._start_next()

    def _start_next(self) -> None:
        if self._queued and not self.busy:
            self.start(*self._queued.popleft())

    def _finish(self) -> None:
        super()._finish()
        self._start_next()
