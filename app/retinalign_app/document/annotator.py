"""Who is annotating, and which pairs' automatic results they have seen. Neither undo nor a restart takes that back."""

import contextlib
import getpass
import hashlib
from typing import Protocol

from PySide6.QtCore import QObject, Signal

from retinalign.model.image import ImageLink
from retinalign_app.document.preferences import Preferences, data_folder


class Linked(Protocol):
    """A pair of a project or of a study."""

    @property
    def reference(self) -> ImageLink | None: ...

    @property
    def floating(self) -> ImageLink | None: ...


class Annotator(QObject):
    renamed = Signal()

    def __init__(self, parent: QObject, preferences: Preferences) -> None:
        super().__init__(parent)
        self._preferences, self._path = preferences, data_folder() / "seen.txt"
        self.name = preferences.text("annotator") or _login_name()
        self._seen: set[str] = set()
        with contextlib.suppress(OSError):
            self._seen.update(self._path.read_text("ascii", "replace").split())

    def rename(self, name: str) -> None:
        self.name = name.strip() or self.name
        self._preferences.store("annotator", self.name)
        self.renamed.emit()

    def note_seen(self, *pairs: Linked) -> None:
        """Until the window closes it counts for any name, since the same person may type another."""
        fresh = {identity for pair in pairs for identity in _identity_keys(self.name, pair)} - self._seen
        self._seen.update(fresh, *(_identity_keys("", pair) for pair in pairs))
        if fresh:
            with contextlib.suppress(OSError), self._path.open("a", encoding="ascii") as file:
                file.writelines(f"{identity}\n" for identity in fresh)

    def has_seen(self, pair: Linked) -> bool:
        return not self._seen.isdisjoint(_identity_keys(self.name, pair) | _identity_keys("", pair))


def _identity_keys(name: str, pair: Linked) -> set[str]:
    """Hashes, by the images' paths and by their content, in either order."""
    links = [link for link in (pair.reference, pair.floating) if link]
    ways = (
        sorted(f"{link.path}:{link.frame}" for link in links),
        sorted(f"{link.sha256 or link.path}:{link.frame or 0}" for link in links),
    )
    return {hashlib.sha256(ascii((name, way)).encode()).hexdigest()[:24] for way in ways}


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "Annotator"
