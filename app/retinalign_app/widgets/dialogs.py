"""The questions that need an answer before anything else can happen."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QFormLayout, QInputDialog, QMessageBox, QWidget

from retinalign.images.loading import IMAGE_SUFFIXES
from retinalign.storage.tables import TABLE_SUFFIXES
from retinalign_app.document.preferences import Preferences

IMAGE_FILTER = f"Images ({' '.join(f'*{suffix}' for suffix in IMAGE_SUFFIXES)});;All files (*)"
PICTURE_FILTERS = ("PNG (*.png)", "TIFF (*.tif *.tiff)", "JPEG (*.jpg *.jpeg)")
ANIMATION_FILTERS = ("GIF (*.gif)", "WebP, in full colour (*.webp)", "Animated PNG (*.png)")
TABLE_PATTERNS = " ".join(f"*{suffix}" for suffix in TABLE_SUFFIXES)


@dataclass(frozen=True)
class Destination:
    """`replace` is set only if the user agreed to replace this very file. `kind` indexes the filters offered."""

    path: Path
    replace: bool
    kind: int


class Form(QDialog):
    """Labelled lines, to which the maker adds `buttons` last."""

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(380)
        self.lines, kinds = QFormLayout(self), QDialogButtonBox.StandardButton
        self.lines.setSpacing(10)
        self.buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)


class Dialogs:
    """Each purpose, such as "images" or "exports", remembers its own folder."""

    def __init__(self, parent: QWidget, preferences: Preferences) -> None:
        self._parent, self._preferences = parent, preferences

    def files(self, title: str, filters: str, purpose: str) -> list[Path]:
        names = QFileDialog.getOpenFileNames(self._parent, title, str(self._folder(purpose)), filters)[0]
        return [self._remember(purpose, Path(name)) for name in names]

    def file(self, title: str, filters: str, purpose: str) -> Path | None:
        name = QFileDialog.getOpenFileName(self._parent, title, str(self._folder(purpose)), filters)[0]
        return self._remember(purpose, Path(name)) if name else None

    def folder(self, title: str, purpose: str) -> Path | None:
        name = QFileDialog.getExistingDirectory(self._parent, title, str(self._folder(purpose)))
        return self._remember(purpose, Path(name)) if name else None

    def destination(
        self, title: str, stem: str, filters: Sequence[str], purpose: str = "exports"
    ) -> Destination | None:
        name, chosen = QFileDialog.getSaveFileName(
            self._parent, title, str(self._folder(purpose) / stem), ";;".join(filters)
        )
        if not name:
            return None
        path, kind = self._remember(purpose, Path(name)), filters.index(chosen) if chosen in filters else 0
        if path.suffix.lower() in re.findall(r"\*(\.\w+)", " ".join(filters)):
            return Destination(path, path.exists(), kind)
        # The dialog knew nothing of the name with its suffix, so it has not asked about that file.
        path = path.with_name(path.name + re.findall(r"\*(\.\w+)", filters[kind])[0])
        return Destination(path, path.exists(), kind) if self.may_replace([path]) else None

    def may_replace(self, paths: Sequence[Path]) -> bool:
        taken = [path.name for path in paths if path.exists()]
        return not taken or self.ask(f"This replaces {', '.join(taken)}.", "Replace") is not None

    def confirm(self, text: str, answer: str) -> bool:
        """For a step that is probably a mistake, so that Enter does not take it."""
        return self.ask(text, answer, is_default=False) is not None

    def ask(self, text: str, *answers: str, is_default: bool = True) -> str | None:
        """The answer chosen, or None for Cancel."""
        box = QMessageBox(QMessageBox.Icon.NoIcon, "Retinalign", text, QMessageBox.StandardButton.Cancel, self._parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        roles = (QMessageBox.ButtonRole.AcceptRole, QMessageBox.ButtonRole.DestructiveRole)
        buttons = [box.addButton(answer, role) for answer, role in zip(answers, roles, strict=False)]
        box.setDefaultButton(buttons[0] if is_default else QMessageBox.StandardButton.Cancel)
        box.exec()
        box.deleteLater()
        return next(
            (answer for answer, each in zip(answers, buttons, strict=True) if each is box.clickedButton()), None
        )

    def frame(self, path: Path, count: int) -> int | None:
        number, accepted = QInputDialog.getInt(
            self._parent, path.name, f"This file holds {count} frames. Open frame:", 1, 1, count
        )
        return number - 1 if accepted else None

    def _folder(self, purpose: str) -> Path:
        return Path(
            self._preferences.text(f"folders/{purpose}") or self._preferences.text("folders/last") or Path.home()
        )

    def _remember(self, purpose: str, path: Path) -> Path:
        for key in (purpose, "last"):
            self._preferences.store(f"folders/{key}", str(path.parent))
        return path
