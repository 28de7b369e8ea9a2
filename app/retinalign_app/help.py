"""The Help menu: a page for each workspace, the shortcuts, the log and About."""

from collections.abc import Iterator

from PySide6.QtGui import QAction, QKeySequence, QTextCursor
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QMenu, QMenuBar, QTextBrowser, QWidget

import retinalign_resources
from retinalign.display.report import DISCLAIMER
from retinalign.version import __version__
from retinalign_app.document.preferences import log_path
from retinalign_app.widgets.controls import column, row


class HelpViewer(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.resize(680, 620)
        self.page = QTextBrowser(openLinks=False)
        self.page.setAccessibleName("Help text")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        self.setLayout(column(self.page, row(buttons, margin=8), spacing=0))

    def show_workspace(self, name: str) -> None:
        self._show(f"Help: {name}", retinalign_resources.read(f"help/{name.lower().replace(' ', '-')}.md"))

    def show_shortcuts(self, name: str, bar: QMenuBar) -> None:
        """Read from the menus, so the list cannot fall behind them."""
        native = QKeySequence.SequenceFormat.NativeText
        entries = {
            entry.shortcut().toString(native): entry.iconText()
            for entry in _actions(bar)
            if not entry.shortcut().isEmpty()
        }
        table = "".join(f"| `{keys}` | {text} |\n" for keys, text in entries.items())
        self._show(
            "Shortcuts",
            f"# Shortcuts in {name}\n\n| Keys | Action "
            f"|\n|:--|:--|\n{table}\n{retinalign_resources.read('help/keys.md')}",
        )

    def show_about(self) -> None:
        self._show(
            "About Retinalign",
            f"# Retinalign {__version__}\n\n**{DISCLAIMER}**\n\n{retinalign_resources.read('help/about.md')}",
        )

    def show_log(self) -> None:
        path = log_path()
        self._show("Log", "")
        self.page.setPlainText(
            f"{path}\n\n{path.read_text('utf-8', 'replace') if path.exists() else 'Nothing has been logged.'}"
        )
        self.page.moveCursor(QTextCursor.MoveOperation.End)

    def _show(self, title: str, markdown: str) -> None:
        self.setWindowTitle(title)
        self.page.setMarkdown(markdown)
        self.show()
        self.raise_()


def _actions(holder: QMenuBar | QMenu) -> Iterator[QAction]:
    for entry in holder.actions():
        inner = QMenu.menuInAction(entry)
        yield from [entry] if inner is None else _actions(inner)
