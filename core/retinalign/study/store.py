"""A study's finished registrations, kept as they arrive so that a stopped study resumes."""

import dataclasses
import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from retinalign.errors import InputError, OutputError
from retinalign.file_systems import cause_of, is_too_long
from retinalign.geometry.accuracy import TransformErrors
from retinalign.model.image import ImageLink
from retinalign.registration.capture import Capture
from retinalign.registration.result import Run
from retinalign.storage import schema
from retinalign.storage.conversion import from_stored, to_stored
from retinalign.storage.documents import read_document, to_json
from retinalign.storage.writing import require_free
from retinalign.study.worker import Task
from retinalign.version import ALGORITHM_VERSION

STORE_NAME = "study.sqlite"
_OUT_OF_REACH = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY)
_TABLES = (
    "runs (key TEXT PRIMARY KEY, run BLOB, thumbnail BLOB)",
    "captures (key TEXT PRIMARY KEY, capture BLOB)",
    "pairs (key TEXT PRIMARY KEY)",
    "plan (kind TEXT, place INTEGER, data BLOB, PRIMARY KEY (kind, place))",
    "results (pair INTEGER, setting INTEGER, key TEXT, problem TEXT, errors TEXT, PRIMARY KEY (pair, setting))",
)


def key_of(task: Task) -> str:
    """Everything that decides a result, and nothing else: new names or landmarks redo no registration."""
    images = [(link.sha256 or link.path, link.frame) for link in (task.reference, task.floating)]
    hidden = [each.regions for each in task.corrections]  # the thumbnail shows them
    landmarks = task.truth and task.truth.landmarks and ImageLink(str(task.truth.landmarks)).with_present_hash().sha256
    truth = landmarks, task.truth and task.truth.annotation and to_json(to_stored(task.truth.annotation))
    others = [task.additions.digest, task.trial, task.transform and task.transform.sha256, task.truth and truth]
    described = repr((ALGORITHM_VERSION, images, hidden, *filter(None, others)))
    return hashlib.sha256(described.encode() + to_json(to_stored(task.settings))).hexdigest()[:32]


def pair_keys(reference: ImageLink, floating: ImageLink) -> list[str]:
    """A pair is recognised by its paths or by its content, so it may move or change, but not both."""
    names = [(reference.path, floating.path), (reference.sha256 or reference.path, floating.sha256 or floating.path)]
    return [hashlib.sha256(repr(name).encode()).hexdigest()[:32] for name in names]


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @property
    def version(self) -> int:
        """Version 1 did not state itself, so it is a store that has runs and no version."""
        stated = int(self._connection.execute("PRAGMA user_version").fetchone()[0])
        return stated or (1 if self._connection.execute("SELECT 1 FROM runs").fetchone() else schema.VERSION)

    def mark_current(self) -> None:
        self._connection.execute(f"PRAGMA user_version = {schema.VERSION}")

    def runs(self) -> Iterator[Run]:
        """In the order in which they arrived."""
        stored = self._connection.execute("SELECT run FROM runs ORDER BY rowid")
        return filter(None, (_parsed(bytes(data)) for (data,) in stored))

    def run(self, key: str) -> Run | None:
        return _parsed(self._column("run", key))

    def thumbnail(self, key: str) -> bytes:
        return self._column("thumbnail", key)

    def add(self, key: str, run: Run, thumbnail: bytes) -> None:
        with self._connection:
            self._connection.execute(
                "INSERT OR REPLACE INTO runs VALUES (?, ?, ?)",
                (key, to_json(schema.StudyRun(run=to_stored(run))), thumbnail),
            )

    def capture(self, key: str) -> Capture | None:
        row = self._connection.execute("SELECT capture FROM captures WHERE key = ?", (key,)).fetchone()
        with suppress(InputError):  # a damaged one is done again
            found: Capture = read_document(
                schema.StudyCapture, STORE_NAME, bytes(row[0]) if row else b"", lambda each: from_stored(each.capture)
            )
            return found
        return None

    def add_capture(self, key: str, capture: Capture) -> None:
        with self._connection:
            stored = to_json(schema.StudyCapture(capture=to_stored(capture)))
            self._connection.execute("INSERT OR REPLACE INTO captures VALUES (?, ?)", (key, stored))

    def plan(self, kind: str) -> list[bytes]:
        found = self._connection.execute("SELECT data FROM plan WHERE kind = ? ORDER BY place", (kind,))
        return [bytes(data) for (data,) in found]

    def set_plan(self, kind: str, place: int, data: bytes) -> None:
        self._connection.execute("INSERT OR REPLACE INTO plan VALUES (?, ?, ?)", (kind, place, data))

    def results(self) -> list[tuple[int, int, str, str, TransformErrors | None]]:
        """The pair, the setting, the run's key or else the problem, and the errors against ground truth."""
        found = self._connection.execute("SELECT * FROM results ORDER BY pair, setting")
        return [
            (pair, setting, key, problem, text and TransformErrors(*json.loads(text)))
            for pair, setting, key, problem, text in found
        ]

    def set_result(self, pair: int, setting: int, key: str, problem: str, errors: TransformErrors | None) -> None:
        self._connection.execute(
            "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?)",
            (pair, setting, key, problem, errors and json.dumps(dataclasses.astuple(errors))),
        )

    def forget_results(self) -> None:
        """The runs stay, so that none is done again."""
        for table in ("plan", "results"):
            self._connection.execute(f"DELETE FROM {table}")

    def commit(self) -> None:
        self._connection.commit()

    def knows_any(self, pairs: list[str]) -> bool:
        return any(self._connection.execute("SELECT 1 FROM pairs WHERE key = ?", (key,)).fetchone() for key in pairs)

    def note_pairs(self, pairs: list[str]) -> None:
        with self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO pairs VALUES (?)", [(key,) for key in pairs])

    def _column(self, column: str, key: str) -> bytes:
        row = self._connection.execute(f"SELECT {column} FROM runs WHERE key = ?", (key,)).fetchone()
        return b"" if row is None else bytes(row[0])


def _parsed(data: bytes) -> Run | None:
    """None for a run that is absent or damaged: either way it is done again."""
    if data.startswith(b'{"transform"'):  # version 1 stored a run without a header
        data = b'{"format": "retinalign-run", "version": 1, "run": %b}' % data
    try:
        run: Run = read_document(schema.StudyRun, STORE_NAME, data, lambda stored: from_stored(stored.run))
    except InputError:
        return None
    return run


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    path = folder / STORE_NAME
    require_free([folder], overwrite=True)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.resolve()  # its record will need to, and Windows can refuse
    except OSError as error:
        raise OutputError(f"{folder} cannot be used for the study: {cause_of(error, path)}.") from None
    try:
        with closing(sqlite3.connect(path, timeout=30)) as connection:
            for table in _TABLES:
                connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            if (store := Store(connection)).version > schema.VERSION:
                raise InputError(f"{path} is from a newer Retinalign: update to open it.")
            try:
                yield store
            finally:
                store.commit()
    except sqlite3.Error as error:
        advice = "If it is damaged, delete it to start afresh."
        if getattr(error, "sqlite_errorcode", 0) in _OUT_OF_REACH:
            other = "a shorter path" if is_too_long(path) else "another folder"
            advice = f"Close any program that has it open, or choose {other}."
        raise OutputError(f"{path} cannot be used: {error}. {advice}") from None
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise OutputError(f"{folder} cannot be used for the study: {error.strerror}.") from None
