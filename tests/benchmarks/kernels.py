"""One evaluation of the measure, and a whole surface, beside ITK and OpenCV. It needs the benchmark group."""

import functools
import os

import cv2
import itk
import numpy as np
from datasets import data_folder
from reporting import check, describe_machine, finish, note, seconds

import retinalign as ra
from retinalign.geometry.matrices import similarity_matrix
from retinalign.scoring.direct import plain_objective
from retinalign.work import CORES, spread

SIDE, BINS = 260, 64
TARGETS = {"fixed:64": 20, "kde:17": 4, "bspline:64": 4, "knn:16": 4, "np-windows:64": 3, "isocontour:64": 3}


def inputs():
    """A part of the sample photograph, and the middle of its simulated SLO, at a turned, sub-pixel pose."""
    pair = ra.sample_pair()
    reference = np.ascontiguousarray(pair.fundus.pixels[400:900, 60:560, 1])
    return reference, pair.slo.pixels[62:322, 62:322].copy(), similarity_matrix(1, 2, (0, 0), (104.3, 105.6))


def mattes(reference, floating, matrix):
    itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(1)
    fixed, moving = (itk.image_from_array(pixels.astype(np.float32)) for pixels in (floating, reference))
    transform = itk.AffineTransform[itk.D, 2].New()
    transform.SetMatrix(itk.matrix_from_array(matrix[:2, :2].copy()))
    transform.SetTranslation(matrix[:2, 2].tolist())
    metric = itk.MattesMutualInformationImageToImageMetricv4[type(fixed), type(moving)].New()
    metric.SetFixedImage(fixed)
    metric.SetMovingImage(moving)
    metric.SetMovingTransform(transform)
    metric.SetNumberOfHistogramBins(BINS)
    metric.SetMaximumNumberOfWorkUnits(1)
    metric.Initialize()
    return metric


def opencv_surface(reference, floating, matrix, offsets):
    """Rows are spread over the cores, which suits so small an image better than OpenCV's own threads."""

    def entropy(counts):
        shares = counts[counts > 0] / SIDE**2
        return -float(shares @ np.log2(shares))

    def cell(dx, dy):
        moved = matrix[:2] + np.array([[0, 0, dx], [0, 0, dy]])
        warped = cv2.warpAffine(reference, moved, (SIDE, SIDE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        joint = cv2.calcHist([warped, floating], [0, 1], None, [BINS, BINS], [0, 256, 0, 256])
        return entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1)) - entropy(joint)

    cv2.setNumThreads(1)
    return np.array(spread(lambda dy: [cell(dx, dy) for dx in offsets], offsets))


def main():
    describe_machine("itk", "opencv-python-headless")
    reference, floating, matrix = inputs()
    pose, metric = ra.Transform.from_matrix(matrix), mattes(reference, floating, matrix)
    for name, target in TARGETS.items():
        objective = plain_objective(reference, floating, pose, name, "mi")
        theirs, ours = seconds(metric.GetValue, 60), seconds(lambda objective=objective: objective(pose), 200)
        check(
            f"{name}: {1000 * ours:.2f} ms against ITK's Mattes at {1000 * theirs:.2f} ms",
            theirs / ours,
            "≥",
            target,
            "×",
        )
    if os.environ.get("RETINALIGN_DATA"):  # the triangles' cost follows the speckle, so a real SLO is timed too
        real = [ra.load_image(data_folder() / "fundus-slo" / f"jrcA_{kind}.jpg").pixels for kind in ("cf", "ir")]
        pair = real[0][..., 1].copy(), np.atleast_3d(real[1])[80:340, 80:340, 0].copy()
        for name in ("np-windows:64", "isocontour:64"):
            ours = seconds(functools.partial(plain_objective(*pair, pose, name, "mi"), pose), 100)
            check(
                f"{name} on a real pair: {1000 * ours:.2f} ms",
                seconds(mattes(*pair, matrix).GetValue, 60) / ours,
                "≥",
                TARGETS[name],
                "×",
            )
    for label, offsets in (("whole-pixel", np.arange(-20.0, 21)), ("fractional", np.linspace(-14, 14, 41))):

        def ours(offsets=offsets):
            return ra.similarity_surface(reference, floating, pose, dx=offsets, dy=offsets, estimator=f"fixed:{BINS}")

        def theirs(offsets=offsets):
            return opencv_surface(reference, floating, matrix, offsets)

        times = seconds(ours, 9), seconds(theirs, 9)
        what = (
            f"41×41 surface, {label} steps, {CORES} cores: {1000 * times[0]:.0f} ms "
            f"against OpenCV's {1000 * times[1]:.0f} ms"
        )
        check(what, times[1] / times[0], "≥", 2, "×")
        note("  correlation of the two surfaces", np.corrcoef(ours().ravel(), theirs().ravel())[0, 1])
    if os.environ.get("RETINALIGN_DATA"):
        slices = [
            data_folder() / "brain" / f"Brain{name}.png" for name in ("T1SliceBorder20", "ProtonDensitySliceR10X13Y17")
        ]
        check(
            "A `rajwade` run on a brain slice", seconds(lambda: ra.register(*slices, preset="rajwade"), 3), "≤", 5, "s"
        )
    finish()


if __name__ == "__main__":
    main()
