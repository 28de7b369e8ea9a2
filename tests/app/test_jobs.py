import threading

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QApplication

from retinalign import work
from retinalign_app.jobs.attention import Attention
from retinalign_app.jobs.worker import Worker


def test_a_job_that_anothers_result_starts_waits_until_the_window_is_quiet(qtbot, monkeypatch):
    monkeypatch.setattr(work, "_GIVE_WAY_SECONDS", 60)
    window, began, began_at_once = QObject(), threading.Event(), []
    Attention(window)
    first, second = Worker(window, print), Worker(window, print, finish_each=True)

    def follow(_):
        second.start(lambda _: began.set())
        began_at_once.append(began.wait(0.05))

    with qtbot.waitSignal(second.busy_changed, check_params_cb=lambda busy: not busy, timeout=30_000):
        first.start(lambda _: None, follow)
    window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert began_at_once == [False]
