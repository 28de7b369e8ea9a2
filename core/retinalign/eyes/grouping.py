"""Grouping files into eyes: by their headers, and then by their folders and names. The vessels confirm it later."""

import dataclasses
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retinalign.errors import InputError
from retinalign.eyes.aligned import MAX_IMAGES
from retinalign.eyes.naming import Naming, read_naming, shared_name
from retinalign.file_systems import cause_of
from retinalign.images.headers import Header, read_header
from retinalign.images.modality import modality_of
from retinalign.images.prepared import PreparedImage
from retinalign.model.eye import Eye
from retinalign.model.image import SIDE_LABELS, EyeImage, ImageLink
from retinalign.model.project import Project
from retinalign.work import checkpoint

MAX_FILES = 20_000
# So few files, with nothing to tell them apart, are taken for one eye.
_MAX_UNNAMED_GROUP = 12
_MAX_FILES_WITH_ONE_PREFIX = 30


@dataclass(frozen=True)
class Skipped:
    path: Path
    reason: str


@dataclass(frozen=True)
class _File:
    image: EyeImage
    patient: bytes
    naming: Naming


def group_files(paths: Sequence[Path], outside: Path | None = None) -> tuple[list[Eye], list[Skipped]]:
    """Every file, and every file in a folder, is in an eye or else is listed with the reason.

    What lies in the folder `outside`, such as earlier results, is passed over unless that is where the files are.
    """
    apart = (
        outside.absolute()
        if outside and not any(each.absolute().is_relative_to(outside.absolute()) for each in paths)
        else None
    )
    listed = {path: parts for path, parts in _listed(paths).items() if not (apart and path.is_relative_to(apart))}
    found, skipped = _without_duplicates(listed)
    files, belonging = [], set[Path]()
    for path, parts in found.items():
        checkpoint()
        try:
            files.append(_described(path, parts, header := read_header(path)))
            belonging.update(header.parts)
        except InputError as error:
            skipped.append(Skipped(path, str(error)))
    files = [each for each in files if Path(each.image.link.path) not in belonging]
    skipped = [each for each in skipped if each.path not in belonging]
    if not files or _are_of_one_eye(files, has_folders=any(path.is_dir() for path in paths)):
        groups = [files] * bool(files)
    else:
        groups = _with_singles_together([side for patient in _by_patient(files) for side in _by_side(patient)])
    parts_of = (group[first : first + MAX_IMAGES] for group in groups for first in range(0, len(group), MAX_IMAGES))
    return [_eye(group, number) for number, group in enumerate(parts_of, 1)], skipped


def describe(link: ImageLink, prepared: PreparedImage) -> EyeImage:
    """A single image that has been loaded."""
    path = Path(link.path)
    image = _described(path, (path.stem,), read_header(path, link.frame)).image
    return dataclasses.replace(image, link=link, modality=image.modality or modality_of(prepared))


def added_to(project: Project, eyes: Sequence[Eye], into: str | None = None) -> tuple[Project, str]:
    """The project with these eyes, and the id of the first.

    Where the project has some of an eye's files, each of the others joins the one named most like it. So a folder can
    be opened again when it has grown. With the id of an eye, they all join that.
    """
    eye_by_image = {image.link.key: eye.id for eye in project.eyes for image in eye.images}
    known, ids = {eye.id: eye for eye in project.eyes}, []
    for eye in eyes:
        siblings = [image.link for image in eye.images if image.link.key in eye_by_image]
        if into not in known and not siblings:
            known[eye.id] = eye
            ids.append(eye.id)
            continue
        for link in (image.link for image in eye.images):
            nearest = max(siblings, key=lambda each: len(os.path.commonprefix([each.path, link.path])), default=link)  # noqa: RUF071
            home = known.get(into or "") or known[eye_by_image.get(link.key) or eye_by_image[nearest.key]]
            image = project.image(link) if link.key in eye_by_image else eye.images[eye.index_of(link) or 0]
            known[home.id] = home.with_images([image])
            ids.append(home.id)
    for eye in (each for each in known.values() if len(each.images) > MAX_IMAGES and each.id in ids):
        raise InputError(f"{eye.title} would have {len(eye.images)} images, and an eye holds {MAX_IMAGES}.")
    return project.with_eyes(*known.values()), ids[0]


def natural_order(path: Path) -> list[tuple[int, str]]:
    """So that visit 2 comes before visit 10."""
    return [
        (int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d{1,18})", str(path).casefold())
    ]


def _listed(paths: Sequence[Path]) -> dict[Path, tuple[str, ...]]:
    """Each file, with the parts of its path that the user chose to name."""
    found: dict[Path, tuple[str, ...]] = {}
    for given in (path.absolute() for path in paths):
        inside = given.rglob("*") if given.is_dir() else [given]
        for path in inside:
            parts = path.relative_to(given).parts if path != given else (path.name,)
            if (path.is_symlink() or not path.is_dir()) and (
                path == given or not any(part.startswith(".") for part in parts)
            ):
                found[path] = (*[given.name] * (len(paths) > 1 and path != given), *parts[:-1], path.stem)
            if len(found) > MAX_FILES:
                raise InputError(f"{given.name} holds over {MAX_FILES:,} files: open a part of it.")
    return {path: found[path] for path in sorted(found, key=natural_order)}


def _without_duplicates(files: dict[Path, tuple[str, ...]]) -> tuple[dict[Path, tuple[str, ...]], list[Skipped]]:
    """Only files that are alike in size and in a sample of their bytes are read whole."""
    alike: dict[object, list[Path]] = defaultdict(list)
    skipped = []
    for path in files:
        try:
            if path.is_dir():
                raise OSError(0, "it is a link to a folder, so open that")
            if not path.is_file():
                raise FileNotFoundError(0, "there is no such file")
            with path.open("rb") as stream:
                stream.seek((size := path.stat().st_size) // 2)
                alike[size, stream.read(1024) or path].append(path)
        except OSError as error:
            skipped.append(Skipped(path, f"{path.name} cannot be read: {cause_of(error, path)}."))
    for paths in (each for each in alike.values() if len(each) > 1):
        firsts: dict[str, Path] = {}
        for path in sorted(paths, key=lambda path: len(path.name)):
            if (first := firsts.setdefault(_digest(path), path)) != path:
                skipped.append(Skipped(path, f"{path.name} is a copy of {first.name}."))
    gone = {each.path for each in skipped}
    return {path: parts for path, parts in files.items() if path not in gone}, skipped


def _digest(path: Path) -> str:
    try:
        return ImageLink(str(path)).with_present_hash().sha256 or str(path)
    except InputError:  # its name cannot be stored, which is reported later
        return str(path)


def _described(path: Path, parts: tuple[str, ...], header: Header) -> _File:
    named = read_naming(parts)
    facts = named.modality or header.modality, header.laterality or named.side, header.date or named.date
    return _File(EyeImage(ImageLink(str(path)), path.stem, *facts), header.patient.id or header.patient.name, named)


def _are_of_one_eye(files: Sequence[_File], *, has_folders: bool) -> bool:
    """A few files that nothing tells apart, or one device's export among plain pictures."""
    exports, sides = [each for each in files if each.patient], {each.image.laterality for each in files} - {None}
    if len(exports) != 1:
        return len(files) <= _MAX_UNNAMED_GROUP and not (has_folders or exports or sides)
    numbered = [each for each in files if not each.patient and re.search(r"\d", "".join(each.naming.lead))]
    return len(files) <= _MAX_UNNAMED_GROUP and len(sides) < 2 and not (has_folders and numbered)


def _by_patient(files: Sequence[_File]) -> list[list[_File]]:
    """A file without a header joins the one patient whose files are named like it."""
    keys = _name_keys(files)
    patients: dict[object, set[bytes]] = defaultdict(set)
    for file, key in zip(files, keys, strict=True):
        patients[key] |= {file.patient} - {b""}
    groups: dict[object, list[_File]] = defaultdict(list)
    for file, key in zip(files, keys, strict=True):
        groups[file.patient or (min(patients[key]) if len(patients[key]) == 1 else key)].append(file)
    return list(groups.values())


def _name_keys(files: Sequence[_File]) -> list[tuple[str, ...]]:
    """What follows the side or the kind is a counter or a remark, as in P1_OD_003 and 1002_OS_repeat.

    It names the patient, as in Clinic_OD_1002, if it sorts the files into sets, or if too many begin alike.
    """
    words, leads = (
        [_folded(each) for each in part] for part in zip(*((f.naming.words, f.naming.lead) for f in files), strict=True)
    )
    tails: dict[object, Counter[tuple[object, object]]] = defaultdict(Counter)
    for file, own, lead in zip(files, words, leads, strict=True):
        tails[lead][own, file.image.laterality] += 1
    alike = {
        lead
        for lead, counts in tails.items()
        if lead
        and counts.total() <= _MAX_FILES_WITH_ONE_PREFIX
        and len({own for (own, _), n in counts.items() if n > 1}) <= 1
    }
    return [lead if lead in alike else own for own, lead in zip(words, leads, strict=True)]


def _by_side(files: list[_File]) -> list[list[_File]]:
    sides = {file.image.laterality for file in files}
    if not {"R", "L"} <= sides:
        return [files]
    return [[file for file in files if file.image.laterality == side] for side in ("R", "L", None) if side in sides]


def _with_singles_together(groups: list[list[_File]]) -> list[list[_File]]:
    """A few files in one folder whose names differ only by a number, as a camera counts them."""

    def kind(file: _File) -> object:
        return Path(file.image.link.path).parent, re.sub(r"\d", "", " ".join(file.naming.words))

    singles: dict[object, list[_File]] = defaultdict(list)
    for first, *others in groups:
        if not others and not first.patient and not first.image.laterality:
            singles[kind(first)].append(first)
    joined = [each for each in singles.values() if 1 < len(each) <= _MAX_UNNAMED_GROUP]
    gone = {file.image.link for group in joined for file in group}
    return [group for group in groups if group[0].image.link not in gone] + joined


def _folded(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(word.casefold() for word in words)


def _eye(files: Sequence[_File], number: int) -> Eye:
    side = next(filter(None, (file.image.laterality for file in files)), None)
    folders = {Path(file.image.link.path).parent.name for file in files}
    name = shared_name(" ".join(dict.fromkeys(file.naming.words)) for file in files)
    name = name or (" ".join(read_naming([min(folders)]).words) if len(folders) == 1 else "") or f"Eye {number}"
    undated_last = sorted((file.image for file in files), key=lambda image: image.date is None)
    return Eye(name=f"{name} {SIDE_LABELS[side]}".strip()).with_images(undated_last)
