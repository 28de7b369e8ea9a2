import threading

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QFileDialog

from driving import drop, settle
from retinalign_app.jobs.worker import THREAD_NAME
from retinalign_app.theme import apply_theme
from retinalign_app.window import MainWindow


@pytest.fixture(scope="session")
def themed(qapp):
    apply_theme(qapp)


@pytest.fixture
def new_window(themed, qtbot, caplog):
    """Makes windows, and afterwards checks that they leaked no thread and logged no error."""
    made = []

    def make():
        made.append(MainWindow())
        made[-1].showNormal()
        made[-1].resize(1366, 740)
        qtbot.waitExposed(made[-1])
        return made[-1]

    yield make
    for window in made:
        window.shut_down(discard=True)
        window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not [thread for thread in threading.enumerate() if thread.name == THREAD_NAME]
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


@pytest.fixture
def window(new_window):
    return new_window()


@pytest.fixture
def registered(window, files):
    drop(window, *files)
    settle(window)
    return window


@pytest.fixture
def choose_file(monkeypatch):
    """Sets what the next file dialog returns."""

    def choose(*paths, kind=""):
        names = [str(path) for path in paths]
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (names, ""))
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (names[0], ""))
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (names[0], kind))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: names[0])

    return choose
