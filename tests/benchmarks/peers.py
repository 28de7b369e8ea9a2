"""Whole registrations beside other tools, from the two paths. It needs the benchmark group and RETINALIGN_DATA.

For accuracy, a peer is tried in both polarities of the floating image where that can matter, and is credited with
whichever run is nearer the ground truth. For speed, it runs once, in turn with Retinalign, on each pair.
"""

import argparse
import contextlib
import statistics
import time

import cv2
import itk
import numpy as np
import SimpleITK as sitk
from datasets import different_eyes, labelled
from reporting import check, describe_machine, finish, note, seconds
from rtnls_registration import Registration, open_image

import retinalign as ra
from retinalign.geometry.matrices import apply_matrix, resize_matrix
from retinalign.geometry.warp import warp_plane
from retinalign.images.features import flatten
from retinalign.registration.comparison import Overlap
from retinalign.registration.local import LocalStage
from retinalign.registration.pipeline import prepare_pair
from retinalign.study.summary import fire_auc

WORKING_SIZE = 640
COMPARED_SETS = ("fundus-slo", "fundus-angiogram", "fire-p")
SPEED_TARGETS = dict.fromkeys(COMPARED_SETS, 10) | {"wide-field": 5, "small-in-wide": 5}
SPLINE_CELLS = 8


def retinalign(case, _):
    return ra.register(case.reference, case.floating).transform


def retinalysis(case, inverted):
    reference, floating = open_image(str(case.reference)), open_image(str(case.floating))
    if inverted:
        floating = np.where(
            np.atleast_3d(floating).max(axis=2).reshape(*floating.shape[:2], *[1] * (floating.ndim - 2)) > 8,
            255 - floating,
            floating,
        )
    return Registration()(floating, reference).apply


def green(path):
    """The green channel at a working size, its field's mask, and the matrix to the file's pixels."""
    pixels = cv2.imread(str(path))
    factor = min(1, WORKING_SIZE / max(pixels.shape))
    small = cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    mask = cv2.erode((small.max(axis=2) > 10).astype(np.uint8), np.ones((9, 9), np.uint8))
    return np.ascontiguousarray(small[..., 1]), mask, resize_matrix(small.shape, pixels.shape)


def in_file_pixels(mapping, to_floating, to_reference):
    return lambda points: apply_matrix(to_reference, mapping(apply_matrix(np.linalg.inv(to_floating), points)))


def opencv_sift(case, inverted):
    (reference, reference_mask, to_reference), (floating, floating_mask, to_floating) = (
        green(case.reference),
        green(case.floating),
    )
    sift, clahe = cv2.SIFT_create(contrastThreshold=0.01), cv2.createCLAHE(3, (8, 8))
    to, to_features = sift.detectAndCompute(clahe.apply(reference), reference_mask)
    of, of_features = sift.detectAndCompute(clahe.apply(255 - floating if inverted else floating), floating_mask)
    good = [
        best
        for best, second in cv2.BFMatcher().knnMatch(of_features, to_features, k=2)
        if best.distance < 0.85 * second.distance
    ]
    points = np.array([(of[match.queryIdx].pt, to[match.trainIdx].pt) for match in good])
    matrix = cv2.findHomography(points[:, 0], points[:, 1], cv2.USAC_MAGSAC, 3)[0]
    return in_file_pixels(ra.Transform.from_matrix(matrix), to_floating, to_reference)


def simpleitk(case, _):
    (reference, reference_mask, to_reference), (floating, floating_mask, to_floating) = (
        green(case.reference),
        green(case.floating),
    )
    fixed, moving = (sitk.GetImageFromArray(pixels.astype(np.float32)) for pixels in (floating, reference))
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(50)
    method.SetMetricFixedMask(sitk.GetImageFromArray(floating_mask))
    method.SetMetricMovingMask(sitk.GetImageFromArray(reference_mask))
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.2, 1)
    method.SetOptimizerAsRegularStepGradientDescent(2, 1e-3, 200)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([8, 4, 2, 1])
    method.SetSmoothingSigmasPerLevel([4, 2, 1, 0])
    method.SetInitialTransform(
        sitk.CenteredTransformInitializer(
            fixed, moving, sitk.AffineTransform(2), sitk.CenteredTransformInitializerFilter.GEOMETRY
        )
    )
    found = method.Execute(fixed, moving)
    return in_file_pixels(
        lambda points: [found.TransformPoint(point) for point in points.tolist()], to_floating, to_reference
    )


def run_elastix(kinds, floating, reference, floating_mask, reference_mask, **options):
    """The mapping from the floating pixels to the reference's."""
    parameters = itk.ParameterObject.New()
    for kind in kinds:
        stage = parameters.GetDefaultParameterMap(kind, 4, max(floating.shape) / SPLINE_CELLS)
        for name, value in ({"WriteResultImage": "false"} | options).items():
            stage[name] = [value]
        parameters.AddParameterMap(stage)
    method = itk.ElastixRegistrationMethod.New(
        *(itk.image_from_array(pixels.astype(np.float32)) for pixels in (floating, reference))
    )
    method.SetFixedMask(itk.image_from_array(floating_mask))
    method.SetMovingMask(itk.image_from_array(reference_mask))
    method.SetParameterObject(parameters)
    method.SetLogToConsole(False)
    method.Update()
    found = method.ConvertToItkTransform(method.GetCombinationTransform())
    return lambda points: np.array([tuple(found.TransformPoint(point)) for point in points.tolist()])


def elastix(case, _):
    (reference, reference_mask, to_reference), (floating, floating_mask, to_floating) = (
        green(case.reference),
        green(case.floating),
    )
    images = floating, reference, floating_mask, reference_mask
    found = run_elastix(("translation", "affine"), *images, AutomaticTransformInitialization="true")
    return in_file_pixels(found, to_floating, to_reference)


def elastix_spline(case, pose):
    """A B-spline on top of a global pose, on the same flattened values that our own stages compare."""
    (reference, reference_mask, to_reference), (floating, floating_mask, to_floating) = (
        green(case.reference),
        green(case.floating),
    )
    grids = floating.shape, np.linalg.inv(to_reference), to_floating
    moved = warp_plane(np.where(reference_mask, reference, np.nan).astype(np.float32), pose, *grids)
    both = floating_mask & np.isfinite(moved)
    planes = (flatten(np.where(both, plane, np.nan).astype(np.float32), 0.7, 6) for plane in (floating, moved))
    found = run_elastix(["bspline"], *(np.nan_to_num(plane, nan=128) for plane in planes), both, both)
    return lambda points: pose(in_file_pixels(found, to_floating, to_floating)(points))


def attempt(tool, case, option):
    started, errors, spent = time.perf_counter(), np.full(len(case.floating_points), np.inf), None
    with contextlib.suppress(Exception):  # a peer that gives up has missed the pair
        mapping = tool(case, option)
        spent, errors = time.perf_counter() - started, case.errors(mapping)
    return errors, spent or time.perf_counter() - started


def accuracy(_):
    for name in COMPARED_SETS:
        cases = list(labelled(name))
        for tool in (retinalign, retinalysis, opencv_sift, simpleitk, elastix):
            polarities = (False, True) if tool in (retinalysis, opencv_sift) and name != "fire-p" else (False,)
            errors = [min((attempt(tool, case, each)[0] for each in polarities), key=np.median) for case in cases]
            aligned = sum(np.median(each) <= case.tolerance for case, each in zip(cases, errors, strict=True))
            auc = fire_auc(np.array([each.mean() for each in errors]))
            note(f"{name}, {tool.__name__}: aligned {aligned} of {len(cases)}, AUC", auc)


def rested_time(tool, case):
    """A tool's idle threads spin for a while after it has finished, and would slow the next one."""
    time.sleep(0.3)
    return attempt(tool, case, False)[1]


def speed(count):
    for name, target in SPEED_TARGETS.items():
        cases, tools = list(labelled(name))[:count], (retinalign, retinalysis)
        times = [[rested_time(tool, case) for tool in tools] for case in cases[:1] + cases]
        ours, theirs = np.median(times[1:], axis=0)
        check(
            f"{name}: {ours:.2f} s against retinalysis-registration's {theirs:.2f} s", theirs / ours, "≥", target, "×"
        )
    strangers = (seconds(lambda pair=pair: ra.register(*pair)) for pair in different_eyes(9, seed=1))
    check("Deciding that two images are of different eyes", statistics.median(strangers), "≤", 0.6, "s")


def local_stage(count):
    for name in ("fundus-slo", "fire-p", "wide-field"):
        rows = []
        for case in list(labelled(name))[:count]:
            pair = prepare_pair(case.reference, case.floating, ra.Settings())
            start = ra.register(*pair, local=False)
            stage = LocalStage(Overlap(*pair, start.transform), start.objective.estimator)
            ours = attempt(lambda *_, stage=stage: stage.run(lambda _: None).pose, case, None)
            theirs = attempt(elastix_spline, case, start.transform)
            rows.append([case.errors(start.transform).mean(), ours[0].mean(), theirs[0].mean(), ours[1], theirs[1]])
        errors, times = np.mean(rows, axis=0)[:3], np.median(rows, axis=0)[3:]
        note(f"{name}: mean error of the global pose", errors[0], "px")
        for tool, error, spent in zip(("our local stage", "elastix's B-spline"), errors[1:], times, strict=True):
            note(f"{name}: after {tool}, in {spent:.2f} s", error, "px")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, local_stage, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--pairs", type=int, help="how many of each set to time; by default all")
    options = parser.parse_args()
    describe_machine("retinalysis-registration", "itk-elastix", "SimpleITK", "opencv-python-headless")
    for name in [options.only] if options.only else parts:
        parts[name](options.pairs)
    finish()
