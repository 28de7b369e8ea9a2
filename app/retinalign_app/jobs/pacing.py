"""Spreading costly drawing over several turns of the event loop, so that clicks and keys get in between."""

import time
from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

from retinalign_app.jobs.attention import Attention

# Long enough for the paint that follows a drawing to have a turn of its own.
_GAP_MS = 6


class Pacer(QTimer):
    """Calls `draw` soon after `request`, once for any number of requests, and never in the same turn as another."""

    _last_ended = 0.0

    def __init__(self, parent: QObject, draw: Callable[[], None]) -> None:
        super().__init__(parent, singleShot=True, interval=_GAP_MS)
        self._draw = draw
        self.timeout.connect(self._take_turn)

    def request(self) -> None:
        if not self.isActive():
            self.start()

    def _take_turn(self) -> None:
        if time.perf_counter() - Pacer._last_ended < _GAP_MS / 1000:
            self.start()
        else:
            Attention.hold()
            self._draw()
            Pacer._last_ended = time.perf_counter()
