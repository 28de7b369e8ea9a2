"""A registration from end to end. The window, the command line and studies all come through here."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from retinalign.blas import serial_blas
from retinalign.density.table import find_estimator
from retinalign.errors import SettingsError
from retinalign.geometry.mapping import Mapping, as_mapping
from retinalign.geometry.matrices import centre_of, similarity_matrix
from retinalign.geometry.models import MODELS, simplest_model
from retinalign.geometry.transform import Transform
from retinalign.images.loading import ImageSource, as_image
from retinalign.images.prepared import PreparedImage
from retinalign.registration.comparison import Overlap
from retinalign.registration.local import PASSES, SHORT_PASSES, LocalStage
from retinalign.registration.locating import Located, locate, locate_near
from retinalign.registration.maximising import Maximiser, Maximum
from retinalign.registration.objectives import make_objective
from retinalign.registration.poses import conform
from retinalign.registration.result import Result, Run
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Progress, Recorder, Stage
from retinalign.registration.verdict import Provenance, judge
from retinalign.scoring.objective import Objective
from retinalign.work import limit_threads, side_by_side, spread

Source = ImageSource | PreparedImage

LOCAL_MODEL = "local"
_LOCAL_PROGRESS = (0.7, 0.95)


def register(
    fundus: Source,
    slo: Source,
    *,
    settings: Settings | None = None,
    progress: Callable[[Progress], None] | None = None,
    threads: int | None = None,
    **options: Any,
) -> Result:
    """Align an SLO image with a fundus photograph.

    The same inputs, settings and seed give the same result on any number of threads.

    Parameters
    ----------
    fundus, slo : path, array, Image or PreparedImage
        The reference and the floating image.
    settings : Settings, optional
        All the options as one value, such as a stored run's.
    progress : callable, optional
        Called with a `Progress` at each step, on the calling thread.
    threads : int, optional
        The most threads to use.
    **options
        `preset`, and any other field of `Settings`, which lists them all. Given with `settings`, they change it.

    Returns
    -------
    Result
        Its `transform` maps SLO points to fundus points. Images that do not match give the verdict "failed", not an
        error.

    Examples
    --------
    >>> result = ra.register("fundus.png", "slo.png", model="affine")
    >>> result.verdict, result.transform([[192, 192]])
    """
    started = time.perf_counter()
    settings = Settings.of(**options) if settings is None else settings.changed(**options)
    if settings.tool:
        raise SettingsError("Another tool's transforms are for a study; to judge a single one, call assess.")
    recorder = Recorder(progress)
    with limit_threads(threads):
        recorder.begin(Stage("prepare", "Preparing"), 0.0)
        reference, floating = prepare_pair(fundus, slo, settings)
        return run_from(
            reference, floating, settings, find_start(reference, floating, settings, recorder), recorder, started
        )


def run_from(
    reference: PreparedImage,
    floating: PreparedImage,
    settings: Settings,
    start: Located,
    recorder: Recorder,
    started: float,
) -> Result:
    """The stages after the search, for callers that share one start between several runs."""
    pair = (reference, floating)
    if start.drawn is not None:
        pair = reference.without(start.drawn[0]), floating.without(start.drawn[1])
    until = _LOCAL_PROGRESS[not settings.has_local_stage]
    if settings.protocol.optimises:
        maximum = Maximiser(*pair, settings, MODELS[start.model], recorder, until).run(start.transform)
    else:
        maximum = Maximum(start.transform, make_objective(*pair, settings, start.transform), 0)
    overlap = Overlap(*pair, maximum.transform)
    model = _model_of(maximum.transform) if settings.keep_shape else start.model
    if settings.has_local_stage and (stage := LocalStage(overlap, maximum.objective.estimator)).is_worthwhile:
        overlap = _deformed(stage, maximum.objective, recorder)
        if overlap.pose is not maximum.transform:
            model = "affine" if overlap.pose.is_affine else LOCAL_MODEL
    recorder.begin(Stage("check", "Checking"), _LOCAL_PROGRESS[1])
    provenance = Provenance.SEARCH if settings.start == "search" else Provenance.GIVEN_START
    run = _conclude(overlap, settings, maximum, model, provenance)
    run = dataclasses.replace(run, trace=recorder.trace(), seconds=time.perf_counter() - started)
    return Result(run, reference, floating)


def short_run(overlap: Overlap, settings: Settings, started: float) -> Run:
    """For a pose that the vessels bear out amply: only the near passes of the local stage, and the usual verdict."""
    fitted, objective = side_by_side(
        lambda: LocalStage(overlap, find_estimator(settings.estimator), SHORT_PASSES).run(lambda _: None),
        lambda: make_objective(overlap.reference, overlap.floating, settings, overlap.pose),
    )
    maximum = Maximum(overlap.pose, objective, 0)
    run = _conclude(fitted, settings, maximum, "affine" if fitted.pose.is_affine else LOCAL_MODEL, Provenance.SEARCH)
    return dataclasses.replace(run, seconds=time.perf_counter() - started)


def assess(fundus: Source, slo: Source, transform: Mapping | ArrayLike, *, model: str | None = None) -> Result:
    """Judge an alignment from elsewhere, such as a manual one, without changing it.

    Parameters
    ----------
    fundus, slo : path, array, Image or PreparedImage
        The reference and the floating image.
    transform : Mapping or (3, 3) array
        From SLO points to fundus points.
    model : str, optional
        The name of its kind, for the record. By default, the simplest model that describes it.

    Returns
    -------
    Result
        With that transform, its verdict and its error map.

    Examples
    --------
    >>> ra.assess("fundus.png", "slo.png", [[1.2, 0, 60], [0, 1.2, 410], [0, 0, 1]]).verdict
    """
    settings = Settings(start=(pose := as_mapping(transform)))
    with serial_blas():
        return judged(*prepare_pair(fundus, slo, settings), pose, settings, Provenance.HAND, model)


def judged(
    reference: PreparedImage,
    floating: PreparedImage,
    pose: Mapping,
    settings: Settings,
    provenance: Provenance,
    model: str | None = None,
) -> Result:
    maximum = Maximum(pose, make_objective(reference, floating, settings, pose), 0)
    model = model or _model_of(pose)
    run = _conclude(Overlap(reference, floating, pose), settings, maximum, model, provenance)
    return Result(run, reference, floating)


def prepare_pair(fundus: Source, slo: Source, settings: Settings) -> tuple[PreparedImage, PreparedImage]:
    """Load and prepare both images. One that is already prepared for these settings is used as it is."""
    jobs = [
        (fundus, "The fundus image", settings.reference_channel, settings.reference_regions),
        (slo, "The SLO image", settings.floating_channel, settings.floating_regions),
    ]

    def prepare(index: int) -> PreparedImage:
        source, name, channel, regions = jobs[index]
        if not isinstance(source, PreparedImage):
            return PreparedImage(as_image(source, name), channel, regions)
        return source.varied(channel=channel, regions=regions)

    reference, floating = spread(prepare, (0, 1))
    return reference, floating


def spacing_scale(reference: PreparedImage, floating: PreparedImage) -> float | None:
    """Reference pixels per floating pixel, if both files state their spacing."""
    first, second = reference.image.spacing_mm, floating.image.spacing_mm
    return math.sqrt(math.prod(second) / math.prod(first)) if first and second else None


def find_start(reference: PreparedImage, floating: PreparedImage, settings: Settings, recorder: Recorder) -> Located:
    """The pose from which the measure is optimised, and the model to optimise."""
    scale, model = settings.scale or settings.protocol.default_scale or spacing_scale(reference, floating), "affine"
    pose, drawn = settings.start if isinstance(settings.start, Mapping) else None, None
    roughly = settings.has_local_stage
    if pose is not None:
        located = locate_near(reference, floating, pose, recorder, roughly=roughly) if settings.match_vessels else None
        pose, model = (pose, simplest_model(pose)) if located is None else (located.transform, located.model)
    elif settings.start == "search" or scale is None:
        located = locate(reference, floating, scale, recorder, roughly=roughly)
        if located is not None and settings.start == "search":
            pose, model, drawn = located.transform, located.model, located.drawn
        elif located is not None:
            scale = Overlap(reference, floating, located.transform).scale
    if pose is None:
        pose = _centred(reference, floating, scale or reference.diameter / floating.diameter)
    model = model if settings.model == "auto" else settings.model
    if settings.keep_shape:
        return Located(pose, model, drawn)
    return Located(conform(Overlap(reference, floating, pose), MODELS[model], settings.scale), model, drawn)


def _model_of(pose: Mapping) -> str:
    return simplest_model(pose) if isinstance(pose, Transform) else LOCAL_MODEL


def _centred(reference: PreparedImage, floating: PreparedImage, scale: float) -> Transform:
    from_centre = similarity_matrix(source=centre_of(floating.image.shape))
    to_centre = similarity_matrix(scale, target=centre_of(reference.image.shape))
    return Transform.from_matrix(to_centre @ reference.from_square @ floating.to_square @ from_centre)


def _deformed(stage: LocalStage, objective: Objective, recorder: Recorder) -> Overlap:
    """The local stage's poses are scored by the global stage's objective, so one curve shows what each adds."""
    first, last = _LOCAL_PROGRESS
    recorder.begin(Stage("local", "Fitting locally"), first, objective, last, len(PASSES))

    def record(pose: Mapping) -> None:
        recorder.add(pose, objective(pose))

    overlap = stage.run(record)
    record(overlap.pose)
    return overlap


def _conclude(overlap: Overlap, settings: Settings, maximum: Maximum, model: str, provenance: Provenance) -> Run:
    pose, objective = overlap.pose, maximum.objective
    joint, score = objective.joint(pose), objective(pose)
    return Run(
        transform=pose,
        model=model,
        # The whole overlap is shown and exported, so all of it is judged, whatever regions the run kept to.
        assessment=judge(overlap.whole(), provenance),
        settings=settings,
        reference=overlap.reference.image.facts,
        floating=overlap.floating.image.facts,
        anchor=objective.anchor,
        score=None if math.isnan(score) else score,
        bins=(joint.reference_bins, joint.floating_bins),
        evaluations=maximum.evaluations,
        seconds=0.0,
        manual=provenance == Provenance.HAND,
    )
