"""A registration from end to end. The window, the command line and studies all come through here."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

from retinalign.geometry.models import MODELS
from retinalign.geometry.transform import Transform, centre_of, similarity_matrix
from retinalign.images.loading import ImageSource, as_image
from retinalign.images.prepared import PreparedImage
from retinalign.registration.locating import Located, locate, locate_near
from retinalign.registration.maximising import Maximiser, Maximum
from retinalign.registration.objectives import compared_points, make_objective
from retinalign.registration.poses import conform
from retinalign.registration.result import Result, Run
from retinalign.registration.settings import Settings
from retinalign.registration.trace import Progress, Recorder
from retinalign.registration.verdict import judge
from retinalign.work import limit_threads, spread

Source = ImageSource | PreparedImage


def register(
    fundus: Source,
    slo: Source,
    *,
    settings: Settings | None = None,
    progress: Callable[[Progress], None] | None = None,
    threads: int | None = None,
    **options: Any,
) -> Result:
    """Align `slo` (the floating image) with `fundus` (the reference): each a path, an array or a loaded image.

    `options` are `preset` and the fields of `Settings`; given with `settings`, they change it. `progress` hears of
    each step, on the calling thread.
    """
    started = time.perf_counter()
    settings = Settings.of(**options) if settings is None else settings.changed(**options)
    recorder = Recorder(progress)
    with limit_threads(threads):
        recorder.begin("Preparing", 0.0)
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
    """The last two stages, for callers that share one start between several runs."""
    maximum = Maximiser(reference, floating, settings, MODELS[start.model], recorder).run(start.transform)
    recorder.begin("Checking", 0.95)
    run = _conclude(reference, floating, settings, maximum, start.model)
    run = dataclasses.replace(run, trace=recorder.trace(), seconds=time.perf_counter() - started)
    return Result(run, reference, floating)


def assess(fundus: Source, slo: Source, transform: Transform, *, model: str | None = None) -> Result:
    """Judge a transform from elsewhere, such as a manual alignment, without changing it. `model` names its kind."""
    settings = Settings(start=transform)
    reference, floating = prepare_pair(fundus, slo, settings)
    maximum = Maximum(transform, make_objective(reference, floating, settings, transform), 0)
    run = _conclude(reference, floating, settings, maximum, model or _model_of(transform))
    return Result(dataclasses.replace(run, manual=True), reference, floating)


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
    centre, model = centre_of(floating.image.shape), "affine"
    scale = settings.scale or settings.protocol.default_scale or spacing_scale(reference, floating)
    pose = settings.start if isinstance(settings.start, Transform) else None
    if pose is not None:
        located = locate_near(reference, floating, pose, recorder) if settings.match_vessels else None
        pose, model = (pose, _model_of(pose)) if located is None else (located.transform, located.model)
    elif settings.start == "search" or scale is None:
        located = locate(reference, floating, scale, recorder)
        if located is not None and settings.start == "search":
            pose, model = located.transform, located.model
        elif located is not None:
            scale = located.transform.scale_at(compared_points(reference, floating, located.transform).mean(axis=0))
    if pose is None:
        scale = scale or reference.diameter / floating.diameter
        pose = Transform.from_matrix(similarity_matrix(scale, 0, centre, centre_of(reference.image.shape)))
    model = model if settings.model == "auto" else settings.model
    return Located(conform(pose, MODELS[model], compared_points(reference, floating, pose), settings.scale), model)


def _model_of(pose: Transform) -> str:
    """The simplest model, from affine up, that can follow a given pose."""
    return "affine" if pose.is_affine else "cubic" if any(pose.x[6:] + pose.y[6:]) else "quadratic"


def _conclude(
    reference: PreparedImage, floating: PreparedImage, settings: Settings, maximum: Maximum, model: str
) -> Run:
    pose, objective = maximum.transform, maximum.objective
    joint, score = objective.joint(pose), objective(pose)
    return Run(
        transform=pose,
        model=model,
        # The whole overlap is shown and exported, so all of it is judged, whatever regions the run kept to.
        assessment=judge(reference.varied(regions=()), floating.varied(regions=()), pose, settings.start == "search"),
        settings=settings,
        reference=reference.image.facts,
        floating=floating.image.facts,
        anchor=objective.anchor,
        score=None if math.isnan(score) else score,
        bins=(joint.reference_bins, joint.floating_bins),
        evaluations=maximum.evaluations,
        seconds=0.0,
    )
