"""What the application remembers about its user, and where it keeps its own files."""

import os
from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings, QStandardPaths

_MAX_RECENT = 6


def data_folder() -> Path:
    """Holds preferences, autosaves and the log. RETINALIGN_HOME moves it."""
    standard = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(os.environ.get("RETINALIGN_HOME") or Path(standard) / "Retinalign")


def log_path() -> Path:
    return data_folder() / "retinalign.log"


class Preferences:
    def __init__(self) -> None:
        self._settings = QSettings(str(data_folder() / "preferences.ini"), QSettings.Format.IniFormat)

    def text(self, key: str, default: str = "") -> str:
        return str(self._settings.value(key, default, str))

    def layout(self, key: str) -> QByteArray:
        stored = self._settings.value(f"layout/{key}")
        return stored if isinstance(stored, QByteArray) else QByteArray()

    def store(self, key: str, value: str | QByteArray) -> None:
        self._settings.setValue(f"layout/{key}" if isinstance(value, QByteArray) else key, value)

    @property
    def recent_projects(self) -> list[Path]:
        return [Path(line) for line in self.text("recent").splitlines()]

    def add_recent(self, path: Path) -> None:
        paths = [path, *(other for other in self.recent_projects if other != path)]
        self.store("recent", "\n".join(map(str, paths[:_MAX_RECENT])))
