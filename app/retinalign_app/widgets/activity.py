"""The note in the status bar for a job that has no panel of its own."""

from PySide6.QtWidgets import QWidget

from retinalign_app.jobs.worker import Worker
from retinalign_app.widgets.controls import action, label, progress_bar, row, tool_button


class Activity(QWidget):
    """Shown while its worker is busy."""

    def __init__(self, text: str, worker: Worker, *, cancellable: bool = True) -> None:
        super().__init__()
        self.bar = progress_bar(text)
        self.bar.setFixedWidth(90)
        self.bar.setMaximum(0)
        cancel = [tool_button(action(self, "Cancel", worker.cancel, picture="close"))] if cancellable else []
        self.setLayout(row(label(text, "muted"), self.bar, *cancel))
        self.setFixedHeight(22)
        self.setVisible(False)
        worker.busy_changed.connect(self.setVisible)
