"""Every pair, setting and result that a study's folder has held, so that a later run on fewer loses none."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from retinalign.errors import InputError
from retinalign.model.image import ImageLink
from retinalign.reading import PathLike
from retinalign.registration.settings import Settings
from retinalign.storage import schema
from retinalign.storage.conversion import from_stored, to_stored
from retinalign.storage.documents import read_document, to_json
from retinalign.storage.project_file import relative_path
from retinalign.study.pairs import StudyPair
from retinalign.study.rows import ERROR, Row, error_row, row_of, without_files
from retinalign.study.store import STORE_NAME, Store, open_store
from retinalign.study.summary import Study

Hashes = tuple[str, str]


class Record:
    """Pairs and settings keep their places, by which the results and their files are numbered."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder.resolve()
        stored = [read_document(schema.StudyPair, STORE_NAME, data, self._read_pair) for data in store.plan("pair")]
        self.pairs, self._hashes = [pair for pair, _ in stored], [hashes for _, hashes in stored]
        self.settings: list[Settings] = [
            read_document(schema.StudySettings, STORE_NAME, data, lambda each: from_stored(each.settings))
            for data in store.plan("settings")
        ]
        self._finished = {(pair, setting) for pair, setting, key, _, _ in store.results() if key}

    def add_pairs(self, pairs: Sequence[StudyPair], hashes: Sequence[Hashes]) -> list[int]:
        """Their places. One that is recognised as an earlier pair takes its place."""
        earlier: dict[object, list[int]] = {}
        for place, known in enumerate(zip(self.pairs, self._hashes, strict=True)):
            for identity in _identity_keys(*known):
                earlier.setdefault(identity, []).append(place)
        places: dict[int, int] = {}
        taken: set[int] = set()
        for identities in zip(*map(_identity_keys, pairs, hashes), strict=True):
            for index, identity in enumerate(identities):
                if index not in places and (
                    free := [place for place in earlier.get(identity, ()) if place not in taken]
                ):
                    places[index] = free[0]
                    taken.add(free[0])
        for index, (pair, content) in enumerate(zip(pairs, hashes, strict=True)):
            place = places.setdefault(index, len(self.pairs))
            before = self._hashes[place] if place < len(self.pairs) else content
            now = content[0] or before[0], content[1] or before[1]  # a file that is missing has not changed
            self.pairs[place : place + 1], self._hashes[place : place + 1] = [pair], [now]
            self._store.set_plan("pair", place, self._pair_bytes(pair, now))
            if now != before:
                for setting in (each for at, each in self._finished if at == place):
                    self._store.set_result(place, setting, "", "Its images have changed since it was run.", None)
                self._finished -= {(place, setting) for setting in range(len(self.settings))}
        return [places[index] for index in range(len(pairs))]

    def holds_more_than(self, pairs: Sequence[StudyPair], settings: Sequence[Settings]) -> bool:
        asked = {_identity_keys(pair, ("", ""))[0] for pair in pairs}
        return any(
            self.settings[setting] not in settings or _identity_keys(self.pairs[pair], ("", ""))[0] not in asked
            for pair, setting in self._finished
        )

    def add_settings(self, settings: Sequence[Settings]) -> list[int]:
        places: list[int] = []
        for each in settings:
            alike = (place for place, known in enumerate(self.settings) if known == each and place not in places)
            places.append(place := next(alike, len(self.settings)))
            self.settings[place : place + 1] = [each]
            self._store.set_plan("settings", place, to_json(schema.StudySettings(settings=to_stored(each))))
        return places

    def set_baseline(self, place: int) -> None:
        self._store.set_plan("baseline", 0, str(place).encode())

    def add_row(self, row: Row) -> None:
        """A result does not give way to the news that its images have since gone missing."""
        pair = self.pairs[row.pair]
        files = (link.file for link in (pair.reference, pair.floating))
        if (row.pair, row.setting) in self._finished and any(file and not file.exists() for file in files):
            return
        problem = without_files(row.reason, pair) if row.verdict == ERROR else ""
        self._store.set_result(row.pair, row.setting, row.key, problem, row.errors)

    def study(self, known: Iterable[Row] = ()) -> Study:
        """`known` rows need not be read again."""
        at_hand, rows = {(row.pair, row.setting): row for row in known if row.verdict != ERROR}, []
        for pair, setting, key, problem, errors in self._store.results():
            if (pair, setting) in at_hand:
                rows.append(at_hand[pair, setting])
            elif run := self._store.run(key):
                rows.append(row_of(pair, setting, key, run, errors))
            else:
                rows.append(error_row(pair, setting, self.pairs[pair], problem or "Its stored run is damaged."))
        places = [
            int(each) for each in self._store.plan("baseline") if each.isdigit() and int(each) < len(self.settings)
        ]
        return Study(self.pairs, self.settings, rows, *places)

    def _pair_bytes(self, pair: StudyPair, hashes: Hashes) -> bytes:
        def stored(link: ImageLink) -> schema.ImageLink:
            path = relative_path(link.file, self._folder) if link.file else link.path
            return schema.ImageLink(path, link.sha256, link.frame)

        return to_json(
            schema.StudyPair(
                name=pair.name,
                reference=stored(pair.reference),
                floating=stored(pair.floating),
                hashes=hashes,
                landmarks=None if pair.landmarks is None else relative_path(pair.landmarks, self._folder),
                annotation=to_stored(pair.annotation),
                scale=pair.scale,
                corrections=to_stored(pair.corrections),
                eye=pair.eye,
            )
        )

    def _read_pair(self, stored: schema.StudyPair) -> tuple[StudyPair, Hashes]:
        def link(each: schema.ImageLink) -> ImageLink:
            found: ImageLink = from_stored(each)
            return found if found.is_built_in else dataclasses.replace(found, path=absolute(found.path))

        def absolute(path: str) -> str:
            return os.path.normpath(self._folder / path)

        return StudyPair(
            stored.name,
            link(stored.reference),
            link(stored.floating),
            Path(absolute(stored.landmarks)) if stored.landmarks else None,
            from_stored(stored.annotation),
            stored.scale,
            corrections=from_stored(stored.corrections),
            eye=stored.eye,
        ), stored.hashes


def is_study_folder(path: Path) -> bool:
    return (path / STORE_NAME).is_file()


def read_study(folder: PathLike) -> Study:
    """Read all the pairs, settings and results in a study's folder.

    Parameters
    ----------
    folder : path
        The `out` of `run_study`. The images need not be there.

    Returns
    -------
    Study
    """
    folder = Path(folder)
    if not is_study_folder(folder):
        raise InputError(f"{folder.name} is not a study's folder: it has no {STORE_NAME}.")
    with open_store(folder) as store:
        return Record(store, folder).study()


def _identity_keys(pair: StudyPair, hashes: Hashes) -> list[object]:
    """What a pair is known by, the surest first: a manifest may list the same images under several names."""
    links = (pair.reference, pair.floating)
    by_path = tuple((os.path.realpath(link.path) if link.file else link.path, link.frame) for link in links)
    by_content = tuple((digest or link.path, link.frame) for digest, link in zip(hashes, links, strict=True))
    truth = pair.landmarks and pair.landmarks.name, pair.annotation and pair.annotation.annotator, pair.scale
    return [(pair.name, by_path), (pair.name, by_content), (truth, by_path), (truth, by_content)]
