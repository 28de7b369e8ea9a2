"""Whole registrations beside other tools, from the two paths. It needs the benchmark group and RETINALIGN_DATA.

A peer is tried in both polarities of the floating image where that can matter, and is credited with whichever run is
nearer the ground truth, and with the time of that run alone.
"""

import contextlib
import statistics
import sys
import time

import cv2
import itk
import numpy as np
import SimpleITK as sitk
from datasets import labelled
from reporting import check, describe_machine, finish
from rtnls_registration import Registration, open_image

import retinalign as ra
from retinalign.geometry.matrices import apply_matrix, resize_matrix
from retinalign.study.summary import fire_auc

WORKING_SIZE = 640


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


def elastix(case, _):
    (reference, reference_mask, to_reference), (floating, floating_mask, to_floating) = (
        green(case.reference),
        green(case.floating),
    )
    parameters = itk.ParameterObject.New()
    for kind in ("translation", "affine"):
        stage = parameters.GetDefaultParameterMap(kind)
        stage["AutomaticTransformInitialization"], stage["WriteResultImage"] = ["true"], ["false"]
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
    return in_file_pixels(
        lambda points: [tuple(found.TransformPoint(point)) for point in points.tolist()], to_floating, to_reference
    )


def attempt(tool, case, inverted):
    started, errors, spent = time.perf_counter(), np.full(len(case.floating_points), np.inf), None
    with contextlib.suppress(Exception):  # a peer that gives up has missed the pair
        mapping = tool(case, inverted)
        spent, errors = time.perf_counter() - started, case.errors(mapping)
    return errors, spent or time.perf_counter() - started


def main(names):
    describe_machine("retinalysis-registration", "itk-elastix", "SimpleITK", "opencv-python-headless")
    for name in names:
        cases, medians = list(labelled(name)), {}
        for tool in (retinalign, retinalysis, opencv_sift, simpleitk, elastix):
            attempt(tool, cases[0], False)
            polarities = (False, True) if tool in (retinalysis, opencv_sift) and name != "fire-p" else (False,)
            outcomes = [
                min((attempt(tool, case, inverted) for inverted in polarities), key=lambda each: np.median(each[0]))
                for case in cases
            ]
            aligned = sum(
                np.median(errors) <= case.tolerance for case, (errors, _) in zip(cases, outcomes, strict=True)
            )
            auc, medians[tool] = (
                fire_auc(np.array([errors.mean() for errors, _ in outcomes])),
                statistics.median(spent for _, spent in outcomes),
            )
            print(
                f"{name:17} {tool.__name__:12} aligned {aligned:2} of {len(cases)}, AUC "
                f"{auc:.3f}, median {medians[tool]:.2f} s",
                flush=True,
            )
        check(f"{name}: faster than retinalysis-registration", medians[retinalysis] / medians[retinalign], "≥", 5, "×")
    finish()


if __name__ == "__main__":
    main(sys.argv[1:] or ["fundus-slo", "fundus-angiogram", "fire-p"])
