import threading
from unittest import mock

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QFileDialog

from driving import drop, settle
from retinalign.display import panels
from retinalign.registration.pipeline import register
from retinalign.registration.result import Result
from retinalign_app.jobs.worker import THREAD_NAME
from retinalign_app.theme import apply_theme
from retinalign_app.window import MainWindow


@pytest.fixture(scope="session")
def themed(qapp):
    apply_theme(qapp)


@pytest.fixture(autouse=True)
def coarse_surfaces(request, monkeypatch):
    """A whole live surface costs more than the rest of most tests. Those that look at it are marked."""
    if not request.node.get_closest_marker("whole_surfaces"):
        monkeypatch.setattr(panels, "_NEAR_CELLS", 9)
        monkeypatch.setattr(panels, "_WHOLE_CELLS", 9)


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


@pytest.fixture(scope="session")
def known_runs():
    return {}


@pytest.fixture
def drop_pair(window, known_runs):
    """Drops a pair and waits for its result. Files that an earlier test has registered get that run again."""

    def remembering(*pair, **options):
        key = tuple(image.image.facts.sha256 for image in pair)
        if key not in known_runs:
            known_runs[key] = register(*pair, **options).run
        return Result(known_runs[key], *pair)

    def open_pair(*paths):
        with mock.patch("retinalign_app.workspaces.register.workspace.register", remembering):
            drop(window, *paths)
            settle(window)
        return window

    return open_pair


@pytest.fixture
def registered(drop_pair, files):
    return drop_pair(*files)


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
