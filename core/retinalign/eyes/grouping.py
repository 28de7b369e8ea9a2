"""From a heap of files to eyes: by their headers, and then by their folders and names. The vessels confirm it later."""

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from retinalign.errors import InputError
from retinalign.eyes.aligned import MOST_IMAGES
from retinalign.images.headers import Header, plausible_date, read_header
from retinalign.images.image import Laterality
from retinalign.images.modality import MODALITY_WORDS, modality_named, modality_of, words_of
from retinalign.images.prepared import PreparedImage
from retinalign.model.eye import Eye
from retinalign.model.image import SIDE_LABELS, EyeImage, ImageLink
from retinalign.model.project import Project
from retinalign.work import checkpoint

MOST_FILES = 20_000
# So few files, with nothing to tell them apart, are taken for one eye.
_FEW = 12
_SIDES: dict[str, Laterality] = {
    **dict.fromkeys(("od", "r", "re", "right"), "R"),
    **dict.fromkeys(("os", "l", "le", "left"), "L"),
}
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[T_-]?\d{6})?(?!\d)")
# Words that tell an eye's images apart, and not one eye from another.
_OF_THE_IMAGE = re.compile(
    r"(visit|field|month|week|year|day|frame|followup|fu)\d*|[vfmt]\d\d?|baseline|early|late|img|images?|scan|copy"
    r"|mac|macula|disc|disk|onh|nasal|temporal|superior|inferior|central|reference|floating|marked|eye"
)
_NUMBERED_KIND = re.compile(r"\b(visit|field|month|week|year|day|frame) (\d\d?)\b", re.IGNORECASE)
_MODALITY_WORDS = set().union(*MODALITY_WORDS.values())


@dataclass(frozen=True)
class Skipped:
    path: Path
    reason: str


@dataclass(frozen=True)
class _File:
    """`words` are those of its path that may tell one eye from another."""

    image: EyeImage
    patient: bytes
    words: tuple[str, ...]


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
    files = []
    for path, parts in found.items():
        checkpoint()
        try:
            files.append(_described(path, parts, read_header(path)))
        except InputError as error:
            skipped.append(Skipped(path, str(error)))
    is_one_eye = len(files) <= _FEW and not any(each.patient or each.image.laterality for each in files)
    if is_one_eye and not any(path.is_dir() for path in paths):
        groups = [files] * bool(files)
    else:
        groups = _with_singles_together([side for patient in _by_patient(files) for side in _by_side(patient)])
    parts_of = (group[first : first + MOST_IMAGES] for group in groups for first in range(0, len(group), MOST_IMAGES))
    return [_eye(group, number) for number, group in enumerate(parts_of, 1)], skipped


def describe(link: ImageLink, prepared: PreparedImage) -> EyeImage:
    """A single image that has been loaded."""
    path = Path(link.path)
    image = _described(path, (path.stem,), read_header(path)).image
    return dataclasses.replace(image, link=link, modality=image.modality or modality_of(prepared))


def added_to(project: Project, eyes: Sequence[Eye], into: str | None = None) -> tuple[Project, str]:
    """The project with these eyes, and the id of the first.

    One that shares a file with an eye of the project joins it, so a folder can be opened again when it has grown.
    With the id of an eye, they all join that.
    """
    homes = {image.link.key: eye.id for eye in project.eyes for image in eye.images}
    known, ids = {eye.id: eye for eye in project.eyes}, []
    for eye in eyes:
        chosen = known.get(into or "")
        home = chosen or next((known[homes[each.link.key]] for each in eye.images if each.link.key in homes), None)
        fresh = (
            project.image(each.link) if each.link.key in homes else each
            for each in eye.images
            if chosen or each.link.key not in homes
        )
        joined = home.with_images(fresh) if home else eye
        if len(joined.images) > MOST_IMAGES:
            raise InputError(f"{joined.title} would have {len(joined.images)} images, and an eye holds {MOST_IMAGES}.")
        known[joined.id] = joined
        ids.append(joined.id)
    return project.with_eyes(*known.values()), ids[0]


def shared_name(labels: Iterable[str]) -> str:
    """The words with which all the labels begin."""
    return " ".join(os.path.commonprefix([words_of(label) for label in labels]))  # noqa: RUF071 - of words, not paths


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
            if not path.is_dir() and (path == given or not any(part.startswith(".") for part in parts)):
                found[path] = (*[given.name] * (len(paths) > 1 and path != given), *parts[:-1], path.stem)
            if len(found) > MOST_FILES:
                raise InputError(f"{given.name} holds over {MOST_FILES:,} files: open a part of it.")
    return {path: found[path] for path in sorted(found, key=natural_order)}


def _without_duplicates(files: dict[Path, tuple[str, ...]]) -> tuple[dict[Path, tuple[str, ...]], list[Skipped]]:
    """Only files that are alike in size and in a sample of their bytes are read whole."""
    alike: dict[object, list[Path]] = defaultdict(list)
    skipped = []
    for path in files:
        try:
            if not path.is_file():
                raise FileNotFoundError(0, "there is no such file")
            with path.open("rb") as stream:
                stream.seek((size := path.stat().st_size) // 2)
                alike[size, stream.read(1024) or path].append(path)
        except OSError as error:
            skipped.append(Skipped(path, f"{path.name} cannot be read: {error.strerror}."))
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
    text = " ".join(parts)
    dates = [date for match in _DATE.finditer(text) if (date := plausible_date("".join(match.groups())))]
    undated = _DATE.sub(lambda match: " " if plausible_date("".join(match.groups())) else match[0], text)
    # A folder that is named after a side holds one eye, whatever its files are called.
    last = max((at for at, part in enumerate(parts[:-1]) if part.casefold() in _SIDES), default=0)
    words = words_of(_NUMBERED_KIND.sub(r"\1\2", " ".join(words_of(undated))))
    sides = [_SIDES[word.casefold()] for word in sorted(words, key=len) if word.casefold() in _SIDES]
    known = [word.casefold() in {*_SIDES, *_MODALITY_WORDS} for word in words]
    kept = [
        word
        for at, word in enumerate(words)
        if not (known[at] or _OF_THE_IMAGE.fullmatch(word.casefold()) or _is_remark(words[: at + 1], known))
    ]
    # A last small number counts the images of an eye, if what is before it has a number or a folder of its own.
    if len(kept) > 1 and kept[-1] == words[-1] and re.fullmatch(r"\d\d?", kept[-1]):
        kept = kept[:-1] if len(parts) > 1 or re.search(r"\d", "".join(kept[:-1])) else kept
    modality = modality_named(words) or header.modality
    side, day = header.laterality or (sides[-1] if sides else None), header.date or (dates[-1] if dates else None)
    kept = words_of(" ".join(part for part in parts[:last] if not _DATE.fullmatch(part))) if last else kept
    image = EyeImage(ImageLink(str(path)), path.stem, modality, side, day)
    return _File(image, header.patient.id or header.patient.name, tuple(kept))


def _is_remark(words: Sequence[str], known: Sequence[bool]) -> bool:
    """Whether the last word is plain and follows a number and then a side or a kind, as in 1002_OS_repeat."""
    first = next((at for at, word in enumerate(words) if re.search(r"\d", word)), len(words))
    return words[-1].isalpha() and any(known[first : len(words)])


def _by_patient(files: Sequence[_File]) -> list[list[_File]]:
    """A file without a header joins the one patient whose files are named like it."""
    patients = defaultdict(set)
    for file in (each for each in files if each.patient):
        patients[_folded(file.words)].add(file.patient)
    groups: dict[object, list[_File]] = defaultdict(list)
    for file in files:
        alike = patients[_folded(file.words)]
        groups[file.patient or (min(alike) if len(alike) == 1 else _folded(file.words))].append(file)
    return list(groups.values())


def _by_side(files: list[_File]) -> list[list[_File]]:
    sides = {file.image.laterality for file in files}
    if not {"R", "L"} <= sides:
        return [files]
    return [[file for file in files if file.image.laterality == side] for side in ("R", "L", None) if side in sides]


def _with_singles_together(groups: list[list[_File]]) -> list[list[_File]]:
    """A few files in one folder whose names differ only by a number, as a camera counts them."""

    def kind(file: _File) -> object:
        return Path(file.image.link.path).parent, re.sub(r"\d", "", " ".join(file.words))

    singles: dict[object, list[_File]] = defaultdict(list)
    for first, *others in groups:
        if not others and not first.patient and not first.image.laterality:
            singles[kind(first)].append(first)
    joined = [each for each in singles.values() if 1 < len(each) <= _FEW]
    gone = {file.image.link for group in joined for file in group}
    return [group for group in groups if group[0].image.link not in gone] + joined


def _folded(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(word.casefold() for word in words)


def _eye(files: Sequence[_File], number: int) -> Eye:
    side = next(filter(None, (file.image.laterality for file in files)), None)
    folders = {Path(file.image.link.path).parent.name for file in files}
    name = shared_name(" ".join(file.words) for file in files) or (min(folders) if len(folders) == 1 else "")
    name = " ".join(word for word in name.split(" ") if word.casefold() not in _SIDES) or f"Eye {number}"
    return Eye(name=f"{name} {SIDE_LABELS[side]}".strip()).with_images(file.image for file in files)
