"""The note in the status bar for a job that has no panel of its own."""

from collections.abc import Callable

from PySide6.QtWidgets import QSizePolicy, QWidget

from retinalign_app.jobs.worker import Worker
from retinalign_app.widgets.controls import action, label, progress_bar, row, tool_button


class Activity(QWidget):
    """Shown while its worker is busy."""

    def __init__(self, text: str, worker: Worker, cancel: Callable[[], object] | None) -> None:
        super().__init__()
        self.text, self.bar = label(text, "muted"), progress_bar(text)
        self.bar.setFixedWidth(90)
        self.bar.setMaximum(0)
        buttons = [tool_button(action(self, "Cancel", cancel, picture="close"))] if cancel else []
        self.setLayout(row(self.text, self.bar, *buttons))
        self.setFixedHeight(22)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.setVisible(False)
        worker.busy_changed.connect(self.setVisible)
