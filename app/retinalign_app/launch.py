"""Starting the application: its log, its theme, its window, and compiling the kernels behind it."""

import builtins
import contextlib
import gc
import logging
import logging.handlers
import os
import shutil
import signal
import sys
from pathlib import Path
from types import TracebackType

from PySide6.QtWidgets import QApplication

from retinalign.images.loading import silence_decoders
from retinalign.storage.project_file import PROJECT_SUFFIX
from retinalign.version import __version__
from retinalign.warming import warm_up
from retinalign_app.document.preferences import log_path
from retinalign_app.jobs.attention import Attention
from retinalign_app.jobs.memory import use_one_heap
from retinalign_app.jobs.worker import UNEXPECTED, Worker
from retinalign_app.theme import apply_theme
from retinalign_app.window import MainWindow

_log = logging.getLogger(__name__)


def launch(paths: list[Path], sample: bool) -> int:
    application = make_application()
    window = open_main_window(paths, sample)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Qt's loop would swallow Ctrl+C; the autosave keeps the work
    code = application.exec()
    window.shut_down(discard=False)
    return code


def log_handler() -> logging.Handler:
    def rotate(log: str, backup: str) -> None:
        # Windows cannot rename the log while a second window has it open, and every later line would be lost.
        shutil.copyfile(log, backup)
        os.truncate(log, 0)

    handler = logging.handlers.RotatingFileHandler(log_path(), maxBytes=300_000, backupCount=1, encoding="utf-8")
    handler.rotator = rotate
    return handler


def make_application() -> QApplication:
    with contextlib.suppress(OSError):  # a home that cannot be written to must not keep the window shut
        log_path().parent.mkdir(parents=True, exist_ok=True)
        logging.basicConfig(handlers=[log_handler()], format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for name in ("retinalign", "retinalign_app"):
        logging.getLogger(name).setLevel(logging.INFO)
    silence_decoders()
    # PySide inspects every module that is imported, for a feature that we do not use. That can break pydantic's import.
    builtins.__import__ = vars(builtins).get("__orig_import__", builtins.__import__)
    _log.info("Retinalign %s started on %s with Python %s", __version__, sys.platform, sys.version.split()[0])
    # Jobs hand the interpreter back and forth with the window's thread; the default wait of 5 ms starves both.
    sys.setswitchinterval(0.0004)
    use_one_heap()
    application = QApplication(sys.argv[:1])
    application.setApplicationName("Retinalign")
    application.setDesktopFileName("retinalign")
    apply_theme(application)
    return application


def open_main_window(paths: list[Path], sample: bool) -> MainWindow:
    window = MainWindow()
    Attention(window)

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        _log.error("An unexpected error", exc_info=(kind, error, traceback))
        window.context.notice.tell(UNEXPECTED)

    sys.excepthook = report
    window.show()
    QApplication.processEvents()  # the first paint, before any job competes with it
    has_recovered = window.projects.recover()
    if sample or (paths and paths[0].suffix.lower() != PROJECT_SUFFIX):  # and not where recovered work was left
        window.show_workspace("Register")
    if sample:
        window.context.open_sample()
    else:
        window.open_paths(paths)
    if has_recovered and paths and paths[0].suffix.lower() != PROJECT_SUFFIX:
        window.context.notice.tell(
            "Your unsaved work from last time has been recovered, and is in this project too.", mark="info"
        )
    _warm_up(window)
    return window


def _warm_up(window: MainWindow) -> None:
    worker = Worker(window, window.context.complain)
    worker.setObjectName("warm-up")
    bar = window.context.watch("Getting ready; the first start takes longest…", worker, cancellable=False).bar

    def show(steps: list[tuple[int, int]]) -> None:
        bar.setMaximum(steps[-1][1])
        bar.setValue(steps[-1][0])

    def settle(busy: bool) -> None:
        # The libraries' objects live for good; walking them in each full collection would stall the window.
        if not busy:
            gc.freeze()
            gc.enable()

    gc.disable()
    worker.busy_changed.connect(settle)  # also after a failure
    worker.start(lambda post: warm_up(lambda *step: post(step)), news=show)
