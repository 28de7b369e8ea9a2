"""Format 2: what projects, results and studies store, as types of its own.

Users' files depend on every field here. Values cross to and from the types of the program by their fields' names,
so renaming a field there fails a test and does not change the format.
"""

import dataclasses
import datetime
from dataclasses import dataclass
from typing import Literal

from retinalign.registration import verdict

VERSION = 2

Point = tuple[float, float]
Range = tuple[float, float]


@dataclass(kw_only=True)
class Polynomial:
    kind: Literal["polynomial"] = "polynomial"
    x: tuple[float, ...]
    y: tuple[float, ...]
    w: tuple[float, ...]
    home: Point


@dataclass
class Grid:
    origin: Point
    spacing: Point
    columns: int
    rows: int


@dataclass(kw_only=True)
class LocalField:
    kind: Literal["field"] = "field"
    grid: Grid
    data: bytes


@dataclass(kw_only=True)
class ThinPlate:
    kind: Literal["thin-plate"] = "thin-plate"
    sources: tuple[Point, ...]
    targets: tuple[Point, ...]


@dataclass(kw_only=True)
class Chain:
    kind: Literal["chain"] = "chain"
    links: tuple["Mapping", ...]


@dataclass(kw_only=True)
class Inverse:
    kind: Literal["inverse"] = "inverse"
    original: "Mapping"


Mapping = Polynomial | LocalField | ThinPlate | Chain | Inverse


@dataclass
class ErrorMap:
    grid: Grid
    data: bytes
    growth: float
    verified_within: float
    limit: float


@dataclass
class Matches:
    grid: Grid
    data: bytes


@dataclass
class Survey:
    verified_share: float
    median_error: float
    largest_error: float
    errors: ErrorMap
    matches: Matches


@dataclass
class Assessment:
    verdict: verdict.Verdict
    reason: str
    evidence: float
    overlap: float
    mirrored: bool
    unconfirmed: bool
    survey: Survey | None


@dataclass
class Region:
    left: float
    top: float
    right: float
    bottom: float
    exclude: bool


@dataclass
class Settings:
    """Methods are named, and looked up only when they are run."""

    preset: str
    estimator: str
    measure: str
    optimizer: str
    model: str
    local: bool
    start: Literal["search", "centre"] | Mapping
    values: str
    pyramid: bool | None
    scale: float | None
    seed: int
    share_bins: bool
    rebin: bool
    match_vessels: bool
    angle_range: Range | None
    shift_range: Range | None
    scale_range: Range | None
    shear_range: Range | None
    reference_channel: str
    floating_channel: str
    reference_regions: tuple[Region, ...]
    floating_regions: tuple[Region, ...]
    keep_shape: bool = False
    tool: str = ""


@dataclass
class ImageFacts:
    width: int
    height: int
    sha256: str
    spacing_mm: Point | None
    laterality: Literal["R", "L"] | None
    itk_frame: tuple[float, float, float, float, float, float]
    imagej_spacing: Point | None = None


@dataclass
class Bins:
    count: int
    low: float
    high: float
    wanted: int | None


@dataclass
class Stage:
    kind: Literal["prepare", "search", "vessels", "global", "local", "check"]
    name: str
    first: int
    level: int | None
    evaluations: int | None
    base: Mapping | None


@dataclass
class Trace:
    stages: tuple[Stage, ...]
    length: int
    data: bytes


@dataclass
class Run:
    transform: Mapping
    model: str
    assessment: Assessment
    settings: Settings
    reference: ImageFacts
    floating: ImageFacts
    anchor: Mapping
    score: float | None
    bins: tuple[Bins, Bins]
    evaluations: int
    seconds: float
    manual: bool
    algorithm_version: int
    trace: Trace


@dataclass
class Landmark:
    reference: Point | None
    floating: Point | None
    enabled: bool
    name: str


@dataclass
class Annotation:
    annotator: str
    created: str
    modified: str
    method: Literal["landmarks", "drag"]
    model: str
    scale: float
    landmarks: tuple[Landmark, ...]
    dragged: Mapping | None
    approved: bool
    notes: str
    from_automatic: bool
    saw_automatic: bool


@dataclass
class ImageLink:
    path: str
    sha256: str
    frame: int | None


@dataclass
class Attempt:
    start: Point
    end: Point
    outcome: Literal["reached", "search", "measure"]
    evaluations: int
    seconds: float


@dataclass
class Capture:
    settings: Settings
    truth: Mapping
    width: float
    seed: int
    attempts: tuple[Attempt, ...]
    surface_data: bytes
    noise: float
    blur: float
    truth_is_automatic: bool = False


@dataclass
class Pair:
    id: str
    reference: ImageLink | None
    floating: ImageLink | None
    runs: tuple[Run, ...]
    annotations: tuple[Annotation, ...]
    scale: float | None = None
    captures: tuple[Capture, ...] = ()


@dataclass
class Look:
    channel: Literal["colour", "luminance", "red", "green", "blue"]
    brightness: float
    contrast: float
    auto_levels: bool
    inverted: bool


@dataclass
class Corrections:
    regions: tuple[Region, ...]
    checked: bool


@dataclass
class LayerLink:
    kind: Literal["map", "mask", "points", "thickness"]
    source: str
    colour_map: str
    unit: str
    is_shown: bool


@dataclass
class Mark:
    id: str
    kind: Literal["pin", "arrow", "ruler", "outline", "grid"]
    number: int
    rings: tuple[tuple[Point, ...], ...]
    text: str
    is_draft: bool
    known_mm: float | None
    lesion: str


@dataclass
class EyeImage:
    link: ImageLink
    label: str
    modality: str = ""
    laterality: Literal["R", "L"] | None = None
    date: datetime.date | None = None
    look: Look = dataclasses.field(default_factory=lambda: Look("colour", 0, 0, False, False))
    corrections: Corrections = dataclasses.field(default_factory=lambda: Corrections((), False))
    layers: tuple[LayerLink, ...] = ()
    marks: tuple[Mark, ...] = ()


@dataclass
class Eye:
    id: str
    name: str
    images: tuple[EyeImage, ...]
    pairs: tuple[Pair, ...]


@dataclass
class Place:
    workspace: str
    current: str | None


@dataclass
class Origin:
    path: str
    sha256: str


@dataclass(kw_only=True)
class ProjectFile:
    """`recovers` is set in an autosave whose project has a file of its own."""

    format: Literal["retinalign-project"] = "retinalign-project"
    version: Literal[2] = 2
    eyes: tuple[Eye, ...]
    left_at: Place | None = None
    recovers: Origin | None = None


@dataclass(kw_only=True)
class ResultFile:
    """`matrix` repeats a transform that is not curved, for column vectors."""

    format: Literal["retinalign-result"] = "retinalign-result"
    version: Literal[2] = 2
    retinalign: str
    verdict: verdict.Verdict
    reason: str
    direction: str
    terms: tuple[str, ...]
    matrix: list[list[float]] | None
    run: Run


@dataclass(kw_only=True)
class StudyRun:
    format: Literal["retinalign-run"] = "retinalign-run"
    version: Literal[2] = 2
    run: Run


@dataclass(kw_only=True)
class StudyCapture:
    format: Literal["retinalign-capture"] = "retinalign-capture"
    version: Literal[2] = 2
    capture: Capture


@dataclass(kw_only=True)
class StudyPair:
    """Paths are relative to the study's folder. `hashes` are those of its images when it was last run."""

    format: Literal["retinalign-pair"] = "retinalign-pair"
    version: Literal[2] = 2
    name: str
    reference: ImageLink
    floating: ImageLink
    hashes: tuple[str, str]
    landmarks: str | None
    annotation: Annotation | None
    scale: float | None
    corrections: tuple[Corrections, Corrections]
    eye: str = ""


@dataclass(kw_only=True)
class StudySettings:
    format: Literal["retinalign-settings"] = "retinalign-settings"
    version: Literal[2] = 2
    settings: Settings
