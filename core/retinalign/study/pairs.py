"""Where a study's pairs come from: a manifest, a project, folders, or the simulator."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from retinalign.errors import InputError, SettingsError
from retinalign.geometry.accuracy import GroundTruth
from retinalign.geometry.landmarks import fit_landmarks
from retinalign.images.hiding import Corrections
from retinalign.images.image import ImageFacts
from retinalign.images.loading import IMAGE_SUFFIXES
from retinalign.model.annotation import Annotation
from retinalign.model.eye import Eye
from retinalign.model.image import ImageLink, is_storable
from retinalign.model.project import Project
from retinalign.model.sample import sample_project_pair
from retinalign.reading import PathLike
from retinalign.registration.settings import SCALE_LIMITS, Settings
from retinalign.storage.landmark_files import read_landmarks
from retinalign.storage.project_file import PROJECT_SUFFIX, read_project
from retinalign.storage.tables import TABLE_SUFFIXES, find_table, read_text

_REFERENCE_WORDS = {"reference", "ref", "fixed", "fundus", "cf", "cfp", "fp", "colour", "color", "photo"}
_FLOATING_WORDS = {
    "floating",
    "flo",
    "moving",
    "slo",
    "cslo",
    "ir",
    "nir",
    "fa",
    "slofa",
    "faf",
    "baf",
    "af",
    "icg",
    "hrt",
}
# So that the pairs of two seeds do not coincide.
_PAIRS_PER_SEED = 1_000_000
_LANDMARK_WORDS = {"landmarks", "points", "control", "gt"}
# Folders that sort files by their kind, as FIRE's do.
_KIND_FOLDERS = {"images", "ground truth", "ground_truth", "groundtruth"}


@dataclass(frozen=True)
class StudyPair:
    """One pair of a study, as `find_pairs` and `simulated_pairs` give them.

    Attributes
    ----------
    name : str
    reference, floating : ImageLink
        The fundus and the SLO.
    landmarks : Path or None
        A file that gives the ground truth.
    annotation : Annotation or None
        The ground truth, if there is no such file.
    scale : float or None
        Reference pixels per floating pixel.
    eye : str
        Pairs with the same one count once in the statistics.
    """

    name: str
    reference: ImageLink
    floating: ImageLink
    landmarks: Path | None = None
    annotation: Annotation | None = None
    scale: float | None = None
    source: Path | None = field(default=None, compare=False)
    corrections: tuple[Corrections, Corrections] = (Corrections(), Corrections())
    eye: str = ""

    @property
    def files(self) -> list[Path | None]:
        return [self.reference.file, self.floating.file, self.landmarks, self.source]

    def truth(self, images: tuple[ImageFacts, ImageFacts]) -> GroundTruth | None:
        if self.landmarks is not None:
            return fit_landmarks(read_landmarks(self.landmarks, images)).truth
        return self.annotation.truth(images[1].shape) if self.annotation else None


@dataclass(frozen=True)
class Pairing:
    """What `find_pairs` found.

    Attributes
    ----------
    pairs : tuple of StudyPair
    unmatched : tuple of Path
        The files of a folder that belong to no pair.
    """

    pairs: tuple[StudyPair, ...]
    unmatched: tuple[Path, ...] = ()


def find_pairs(source: PathLike, floating_folder: PathLike | None = None) -> Pairing:
    """Find the pairs of a manifest, a project, one folder or two.

    Parameters
    ----------
    source : path
        A manifest, a project, or a folder whose files are named alike, as in eye1_fundus.jpg and eye1_slo.png.
    floating_folder : path, optional
        A folder of SLO images. `source` is then that of the photographs.

    Returns
    -------
    Pairing
    """
    source = Path(source).absolute()
    if source.is_dir() or floating_folder is not None:
        pairing = match_folders(source, None if floating_folder is None else Path(floating_folder).absolute())
    elif source.suffix.lower() in (PROJECT_SUFFIX, ".json"):
        pairing = Pairing(project_pairs(read_project(source)[0]))
    else:
        pairing = Pairing(read_manifest(source))
    if not pairing.pairs:
        hint = ": name the files alike, as in eye1_fundus.jpg and eye1_slo.png" if source.is_dir() else ""
        raise InputError(f"{source.name} holds no pairs{hint}.")
    return Pairing(tuple(replace(pair, source=source) for pair in pairing.pairs), pairing.unmatched)


def listed_pairs(
    pairs: PathLike | Sequence[StudyPair], settings: Settings | Sequence[Settings], workers: int | None, baseline: int
) -> tuple[Sequence[StudyPair], list[Settings]]:
    """What a study was given, checked."""
    listed = find_pairs(pairs).pairs if isinstance(pairs, str | os.PathLike) else pairs
    chosen = [settings] if isinstance(settings, Settings) else settings
    if not all(isinstance(pair, StudyPair) for pair in listed):
        raise SettingsError("A study's pairs are a manifest, a folder, or those of find_pairs or simulated_pairs.")
    if not listed or not chosen or (workers is not None and workers < 1):
        raise SettingsError("A study needs at least one pair, one setting and one worker.")
    if baseline not in range(len(chosen)):
        raise SettingsError(f"The baseline must be the index of one of the {len(chosen)} settings, not {baseline!r}.")
    return listed, [each.runnable() for each in chosen]


def read_manifest(path: Path) -> tuple[StudyPair, ...]:
    table = find_table(path.name, read_text(path), ("reference", "floating"), ("name", "landmarks", "scale", "eye"))
    if table is None:
        raise InputError(f"{path.name} is not a manifest: no line names the columns reference and floating.")
    pairs = []
    for line, (scale,) in zip(table.lines, table.numbers(["scale"], ("", "n/a", "na", "-")), strict=True):
        cells = {
            column: table.text(line, column).replace("\\", "/") for column in ("reference", "floating", "landmarks")
        }
        for column, cell in cells.items():
            if "\0" in cell or "\n" in cell or (not cell and column != "landmarks"):
                raise table.error(line, f"it names no usable {column} file")
        if scale is not None and not SCALE_LIMITS[0] <= scale <= SCALE_LIMITS[1]:
            raise table.error(line, f"the scale must be 0.01 to 100, not {scale:g}")
        files = {column: os.path.normpath(path.parent / cell) for column, cell in cells.items() if cell}
        landmarks = Path(files["landmarks"]) if "landmarks" in files else None
        name = table.text(line, "name") or Path(files["floating"]).stem
        links = ImageLink(files["reference"]), ImageLink(files["floating"])
        pairs.append(StudyPair(name, *links, landmarks, None, scale, eye=table.text(line, "eye")))
    return tuple(pairs)


def project_pairs(project: Project) -> tuple[StudyPair, ...]:
    return tuple(
        StudyPair(
            pair.name,
            pair.reference,
            pair.floating,
            annotation=pair.ground_truth,
            scale=pair.scale,
            corrections=(project.image(pair.reference).corrections, project.image(pair.floating).corrections),
            eye=eye.id,
        )
        for eye in project.eyes
        for pair in eye.pairs
        if pair.reference and pair.floating
    )


def simulated_pairs(count: int, seed: int = 0) -> tuple[StudyPair, ...]:
    """Simulate SLO views of the sample photograph, with their known transforms and scale.

    Parameters
    ----------
    count : int
        The number of pairs.
    seed : int
        Another seed gives other views.

    Returns
    -------
    tuple of StudyPair
    """
    pairs = project_pairs(
        Project((Eye(pairs=tuple(sample_project_pair(seed * _PAIRS_PER_SEED + index) for index in range(count))),))
    )
    truths = [pair.annotation.dragged if pair.annotation else None for pair in pairs]
    return tuple(
        StudyPair(
            f"simulated-{number}",
            pair.reference,
            pair.floating,
            None,
            pair.annotation,
            truth and truth.scale_at((0, 0)),
            eye=f"simulated-{number}",  # each is drawn by itself
        )
        for number, (pair, truth) in enumerate(zip(pairs, truths, strict=True), 1)
    )


def match_folders(folder: Path, floating_folder: Path | None = None) -> Pairing:
    """Pair files whose names are the same but for a word such as fundus or slo, or a final _1 and _2.

    With two folders, the folder gives the role. A landmark file of the same name gives the ground truth.
    """
    found: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    unmatched: list[Path] = []
    names: dict[Path, str] = {}
    places = [(folder, None)] if floating_folder is None else [(folder, "reference"), (floating_folder, "floating")]
    for place, folder_role in places:
        for path in _files(place):
            role, names[path] = _role_and_name(path, place, folder_role)
            key = names[path].casefold()
            (unmatched if role is None or not is_storable(str(path)) else found[key][role]).append(path)
    pairs = []
    for key, roles in found.items():
        references, floatings, landmarks = roles["reference"], roles["floating"], roles["landmarks"]
        if len(references) != 1 or not floatings:
            unmatched += references + floatings
            continue
        for floating in floatings:
            own = [path for path in landmarks if len(floatings) == 1 or path.stem == floating.stem]
            name = names[references[0]] if len(floatings) == 1 and key else floating.stem
            pairs.append(
                StudyPair(
                    name, ImageLink(str(references[0])), ImageLink(str(floating)), own[0] if len(own) == 1 else None
                )
            )
    used = {pair.landmarks for pair in pairs}
    unmatched += [path for roles in found.values() for path in roles["landmarks"] if path not in used]
    return Pairing(tuple(pairs), tuple(sorted(unmatched)))


def _files(folder: Path) -> Iterable[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder.name} is not a folder.")
    wanted = (*IMAGE_SUFFIXES, *TABLE_SUFFIXES, ".e2e", ".fda", ".fds", ".sdb", "")  # DICOM files often have no suffix
    # An XML file beside images is mostly a note about one of them. A manifest can name a HEYEX export.
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in set(wanted) - {".xml"} and path.is_file() and not path.name.startswith(".")
    )


def _role_and_name(path: Path, folder: Path, folder_role: str | None) -> tuple[str | None, str]:
    parts = [part for part in path.relative_to(folder).parent.parts if part.casefold() not in _KIND_FOLDERS]
    written = [word for word in re.split(r"[\W_]+", " ".join([*parts, path.stem])) if word]
    words = [word.casefold() for word in written]
    kept = [word for word in written if word.casefold() not in _REFERENCE_WORDS | _FLOATING_WORDS | _LANDMARK_WORDS]
    if path.suffix.lower() in TABLE_SUFFIXES:
        return "landmarks", "_".join(kept[:-2] if kept[-2:] == ["1", "2"] else kept)
    is_reference, is_floating = bool(_REFERENCE_WORDS & {*words}), bool(_FLOATING_WORDS & {*words})
    if folder_role is not None:
        return folder_role, "_".join(kept)
    if is_reference != is_floating:
        return "reference" if is_reference else "floating", "_".join(kept)
    if path.suffix.lower() == ".vol":
        return "floating", "_".join(kept)
    return {"1": "reference", "2": "floating"}.get(kept[-1] if len(kept) > 1 else ""), "_".join(kept[:-1])
