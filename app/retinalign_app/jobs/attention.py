"""Telling the jobs when the window's thread is busy, so that they leave it the cores and the interpreter.

Qt's own signals for that cannot serve: under GLib's event loop, events are handled between `aboutToBlock` and `awake`.
"""

import time
from typing import ClassVar

from PySide6.QtCore import QEvent, QObject, QTimer

from retinalign.work import foreground

# Long enough for the layout and the paint that a change leads to.
_QUIET_MS = 2


class Attention(QTimer):
    """Jobs give way from each `hold`, and each paint of the window, until its thread has been quiet for a moment."""

    _present: ClassVar["Attention | None"] = None

    def __init__(self, window: QObject) -> None:
        super().__init__(window, singleShot=True, interval=_QUIET_MS)
        self._held_at = 0.0
        self.timeout.connect(self._rest_if_quiet)
        window.installEventFilter(self)
        window.destroyed.connect(Attention._end)
        Attention._present = self

    @classmethod
    def _end(cls) -> None:
        cls._present = None
        foreground.rest()

    @classmethod
    def hold(cls) -> None:
        if cls._present is not None:
            foreground.wake()
            cls._present._held_at = time.thread_time()
            cls._present.start()

    def _rest_if_quiet(self) -> None:
        """If the thread was at work meanwhile, the paint that follows from that is still to come."""
        if time.thread_time() - self._held_at > _QUIET_MS / 1000:
            self.hold()
        else:
            foreground.rest()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.UpdateRequest:
            self.hold()
        return False
