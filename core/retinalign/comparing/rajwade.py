"""The two experiments of Rajwade et al.: the isocontour estimator beside a histogram, under heavy noise."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from retinalign.arrays import Array, Table
from retinalign.density.table import find_estimator
from retinalign.display.figures import TRUTH_COLOUR, Curves, Figure, Series, VerticalLine
from retinalign.errors import InputError
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import centre_of, similarity_matrix
from retinalign.geometry.transform import Transform
from retinalign.geometry.warp import warp_plane
from retinalign.images.image import Image
from retinalign.images.prepared import Plane, PreparedImage
from retinalign.images.simulation import degraded
from retinalign.registration.pipeline import register
from retinalign.registration.settings import Settings
from retinalign.scoring.measures import MEASURES
from retinalign.scoring.objective import Objective
from retinalign.scoring.surface import AXES, count_local_optima
from retinalign.work import spread

NOISE_BLUR = 0.5
_ESTIMATORS = {"Histogram": "fixed:128", "Isocontour": "isocontour:128"}
_MEASURES = ("joint-entropy", "mi", "nmi", "rho")
_TRUE_ANGLE, _ANGLES = -15.0, np.arange(-25.0, 0.5)
_VARIANCES = (0.1, 0.8)
# The angles in the paper's Table 1, at a variance of 0.8, in the order of _MEASURES.
_PAPER_ANGLES = {"Histogram": (-25, -21, -21, -25), "Isocontour": (-18, -15, -15, -15)}
_MAX_SIDE = 260


def rotation_scores(reference: Plane, floating: Plane, poses: Sequence[Mapping]) -> Array:
    """(estimators, measures, poses)."""

    def scores(objective: Objective) -> list[list[float]]:
        joints = spread(lambda pose: objective.joint(pose).weights, poses)
        return [[MEASURES[name].score(joint) if joint.any() else np.nan for joint in joints] for name in _MEASURES]

    estimators = map(find_estimator, _ESTIMATORS.values())
    return np.array(
        [scores(Objective(reference, floating, estimator, MEASURES["mi"], poses[0])) for estimator in estimators]
    )


def rotation_figure(angles: Array, scores: Array, truth: VerticalLine, variance: float) -> Figure:
    panels = (
        Curves(
            f"{label}, 128 bins",
            AXES["angle"],
            MEASURES[name].axis_label,
            (Series(MEASURES[name].label, angles, curve),),
            (truth,),
        )
        for label, curves in zip(_ESTIMATORS, scores, strict=True)
        for name, curve in zip(_MEASURES, curves, strict=True)
    )
    return Figure(f"Measures against rotation, under noise of variance {variance}", tuple(panels), len(_MEASURES))


def roughness(curves: Array) -> Array:
    """The RMS second difference along the last axis, as a share of the curve's range."""
    rough: Array = np.sqrt((np.diff(curves, 2) ** 2).mean(axis=-1)) / np.ptp(curves, axis=-1)
    return rough


def rotation_experiment(image: Image, seeds: int, step: Callable[[], object]) -> tuple[Table, dict[float, Figure]]:
    """Turn the image by -15°, add noise, and search -25° to 0°. The figures show the first seed."""
    clean = _grey(image)
    centre = centre_of(clean.values.shape)
    # To turn a picture by an angle, each new pixel looks the opposite way.
    truth, *poses = (
        Transform.from_matrix(similarity_matrix(1, -angle, centre, centre)) for angle in (_TRUE_ANGLE, *_ANGLES)
    )
    turned = warp_plane(clean.values, truth, clean.values.shape)
    table: Table = [
        (
            "Variance",
            "Measure",
            "Estimator",
            "Mean error (°)",
            "Within 1°",
            "Roughness",
            "Local optima",
            "Paper's error (°)",
        )
    ]
    figures = {}
    for variance in _VARIANCES:
        runs = []
        for seed in range(seeds):
            runs.append(rotation_scores(clean, Plane(degraded(turned, variance, NOISE_BLUR, seed), np.eye(3)), poses))
            step()
        figures[variance] = rotation_figure(
            _ANGLES, runs[0], VerticalLine("True angle", _TRUE_ANGLE, TRUTH_COLOUR), variance
        )
        for column, name in enumerate(_MEASURES):
            for row, label in enumerate(_ESTIMATORS):
                heights = np.array(runs)[:, row, column] * (1 if MEASURES[name].maximised else -1)
                errors = np.abs(_ANGLES[heights.argmax(axis=1)] - _TRUE_ANGLE)
                figures_of_merit = (
                    errors.mean(),
                    np.mean(errors <= 1),
                    roughness(heights).mean(),
                    np.mean(list(map(count_local_optima, heights))),
                )
                paper = abs(_PAPER_ANGLES[label][column] - _TRUE_ANGLE) if variance == _VARIANCES[-1] else np.nan
                table.append(
                    (
                        variance,
                        MEASURES[name].label,
                        label,
                        *(round(float(value), 2) for value in figures_of_merit),
                        paper,
                    )
                )
    return table, figures


def affine_experiment(first: Image, second: Image, seeds: int, step: Callable[[], object]) -> Table:
    """Turn the second of two aligned images by -20°, scale it by 2^-0.3, shift it by 2 px, and add noise."""
    if first.shape != second.shape:
        raise InputError(f"{second.name} must be aligned with {first.name}, and so of the same size.")
    fixed, source = _grey(first).values, _grey(second).values
    centre = centre_of(source.shape)
    truth = Transform.from_matrix(np.linalg.inv(similarity_matrix(2**-0.3, -20, centre, centre + 2)))
    moved = warp_plane(source, truth, source.shape)
    # The paper's ranges, for the inverse map; in the first image's pixels its ±3 px are a little more.
    ranges = Settings.of(
        "rajwade", angle_range=(12, 24), shift_range=(-4, 4), scale_range=(2**-0.5, 2**0.5), shear_range=(0, 0)
    )
    table: Table = [
        ("Estimator", "Mean angle error (°)", "Mean log₂ scale error", "Mean shift error (px)", "Within 2°")
    ]
    for label, name in _ESTIMATORS.items():
        errors = []
        for seed in range(seeds):
            noisy = degraded(moved, _VARIANCES[0], 0, seed)
            found = register(fixed, noisy, settings=dataclasses.replace(ranges, estimator=name)).transform
            scale = np.log2(found.scale_at(centre) / truth.scale_at(centre))
            errors.append(
                (found.angle_at(centre) - truth.angle_at(centre), scale, np.linalg.norm(found(centre) - truth(centre)))
            )
            step()
        sizes = np.abs(np.array(errors))
        table.append((label, *sizes.mean(axis=0).round(3).tolist(), float(np.mean(sizes[:, 0] <= 2))))
    return table


def _grey(image: Image) -> Plane:
    plane = PreparedImage(image).grey(field_only=False)
    return Plane(plane.shrunk(max(plane.values.shape) / _MAX_SIDE).values, np.eye(3))
