"""Carrying images, maps and points through a result, and writing them out."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from retinalign.arrays import Array
from retinalign.display.figures import Figure
from retinalign.display.overlay import Scene, Style
from retinalign.display.plotting import draw_figure
from retinalign.display.report import pair_report
from retinalign.errors import InputError, OutputError, UncheckedError, Withheld
from retinalign.geometry.lattice import every_pixel
from retinalign.geometry.matrices import apply_matrix, centre_of, resize_matrix
from retinalign.geometry.resampling import resample
from retinalign.images.filters import shape_within, stretched
from retinalign.images.hiding import Hiding, text_of_map
from retinalign.images.image import Image
from retinalign.images.prepared import PreparedImage
from retinalign.reading import PathLike
from retinalign.registration.result import Result, Run
from retinalign.storage.arrays_on_disk import array_bytes, picture_bytes, read_layer
from retinalign.storage.itk_files import itk_bytes, itk_suffix
from retinalign.storage.point_files import find_points
from retinalign.storage.result_file import result_bytes
from retinalign.storage.tables import TABLE_SUFFIXES, read_text
from retinalign.storage.writing import csv_bytes, remove_files, require_free, write_files
from retinalign.work import spread

_RESULT_FILES = (
    "result.json",
    "registered.tif",
    "registered-mask.png",
    "overlay.png",
    "error-map.tif",
    "error-map.png",
    "transform.tfm",
    "transform.mha",
)
CHECK_ADVICE = "Then export again with --checked, or in Python checked=True."
_KEEP_ADVICE = "To write all of it, add --keep-every-pixel, or in Python keep_every_pixel=True."
_ASPECT_TOLERANCE = 0.02
# The error varies slowly, so more pixels would only take time.
_ERROR_MAP_SIZE, _ERROR_PICTURE_SIZE = 2048, 1000
# Between these few pixels the mapping is as good as straight. The radii are not, so this many span the SLO at any size.
_PLACES_STEP, _RADII_ACROSS = 8, 400


def require_same_frame(image: Image, shape: tuple[int, int], role: str) -> None:
    """A companion map may have any resolution, but must cover the frame of its image."""
    if abs(image.shape[1] * shape[0] / (image.shape[0] * shape[1]) - 1) > _ASPECT_TOLERANCE:
        sizes = (
            f"{image.shape[1]} × {image.shape[0]} px, which is not the shape of the {role} ({shape[1]} × {shape[0]} px)"
        )
        raise InputError(f"{image.name} is {sizes}.")


def warp_image(
    run: Run | Result, image: Image | Array | PathLike, *, inverse: bool = False, nearest: bool = False
) -> tuple[Array, Array]:
    """Resample the SLO, or a map of its frame, into the frame of the fundus.

    Parameters
    ----------
    run : Run or Result
    image : Image, array or path
        It covers the SLO's frame, at any resolution.
    inverse : bool
        Carry an image of the fundus's frame into the SLO's instead.
    nearest : bool
        Take the nearest pixel, which keeps the labels of a segmentation.

    Returns
    -------
    pixels : array
        Of the height and width of the new frame, at the image's own depth.
    valid : bool array
        Where `pixels` has a value.

    Examples
    --------
    >>> pixels, valid = ra.warp_image(result, "slo.png")
    """
    run = run.run if isinstance(run, Result) else run
    if not isinstance(image, Image):
        image = read_layer(image, labels=nearest) if isinstance(image, str | os.PathLike) else Image(np.asarray(image))
    source, target = (run.reference, run.floating) if inverse else (run.floating, run.reference)
    require_same_frame(image, source.shape, "fundus" if inverse else "SLO")
    mapping, to_grid = run.transform if inverse else run.transform.inverse, resize_matrix(source.shape, image.shape)
    return resample(
        image.pixels,
        lambda points: apply_matrix(to_grid, mapping(points)),
        target.shape,
        nearest=nearest,
        opaque=image.opaque,
    )


def mask_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}-mask.png")


def require_checked(*hidings: Hiding, advice: str) -> None:
    for hiding in hidings:
        if hiding.is_doubtful:
            raise UncheckedError(
                f"{hiding.image.name} says that text is burnt into it, and none was found: no picture of it is "
                f"written until you have looked at it. {advice}"
            )


def blanked(hiding: Hiding) -> Image:
    """The image, transparent wherever something is hidden."""
    image, shown = hiding.image, hiding.shown > 127
    return dataclasses.replace(
        image, opaque=shown if image.opaque is None else stretched(shown, image.shape) & image.opaque
    )


def warped_files(
    run: Run, image: Image, path: Path, *, inverse: bool = False, nearest: bool = False
) -> dict[Path, bytes]:
    """A warped image with the spacing of its new frame and the verdict, and its validity mask."""
    pixels, valid = warp_image(run, image, inverse=inverse, nearest=nearest)
    spacing, mm = (run.floating if inverse else run.reference).spacing_mm, run.mm_per_reference_pixel
    if spacing is None and mm is not None and not run.failed:
        mm *= run.transform.scale_at(centre_of(run.floating.shape)) if inverse else 1
        spacing = (mm, mm)
    return {
        path: array_bytes(pixels, path.suffix, spacing, f"Retinalign verdict: {run.assessment.verdict}"),
        mask_path(path): array_bytes(valid, ".png"),
    }


def warp_file(
    run: Run | Result,
    source: PathLike,
    out: PathLike,
    *,
    inverse: bool = False,
    nearest: bool = False,
    frame: int | None = None,
    keep_every_pixel: bool = False,
    overwrite: bool = False,
    inputs: Iterable[Path | None] = (),
) -> list[Path]:
    """Carry an image, a map or a table of x, y points from one file to another.

    Parameters
    ----------
    run : Run or Result
    source, out : path
        The file in the SLO's frame, and the one to write in the fundus's. Points are written as CSV, with their error.
    inverse, nearest : bool
        As in `warp_image`.
    frame : int, optional
        Counted from 0, for a source of several frames.
    keep_every_pixel : bool
        Without it, text in a picture is blank, and so is the surround of the run's own image.
    overwrite, inputs
        As in `export_result`.

    Returns
    -------
    list of Path
        The files that were written. An image has its mask beside it.
    """
    run = run.run if isinstance(run, Result) else run
    source, out, inputs = Path(source), Path(out), [Path(source), *inputs]
    require_free([out], overwrite=overwrite, inputs=inputs)
    is_table = source.suffix.lower() in TABLE_SUFFIXES
    if is_table and (found := find_points(source.name, read_text(source), "reference" if inverse else "floating")):
        if out.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise OutputError(f"Points are written as CSV: {out.name} should end in .csv.")
        moved = run.transform.inverse(found.points) if inverse else run.transform(found.points)
        radii, mm = run.error_at(moved if inverse else found.points), run.mm_per_reference_pixel
        errors = {"error_px": radii} | ({"error_um": 1000 * mm * radii} if mm else {})
        files = {out: found.moved_to(moved, {name: each.round(2) for name, each in errors.items()})}
    else:
        own = run.reference if inverse else run.floating
        image = read_layer(source, labels=nearest, frame=frame, covers=own.shape)
        if is_table and image.shape[1] == 2:
            raise InputError(f"{source.name} has two columns and no header: if they are points, call them x and y.")
        is_own = image.file_sha256 == own.sha256
        hiding = PreparedImage(image).hiding if is_own else text_of_map(image, labels=nearest)
        if hiding is not None and not keep_every_pixel:
            require_checked(hiding, advice=_KEEP_ADVICE)
            if hiding.captions:
                warnings.warn(f"Text in {image.name} is blanked. {_KEEP_ADVICE}", Withheld, stacklevel=2)
            image = blanked(hiding)
        files = warped_files(run, image, out, inverse=inverse, nearest=nearest)
    return write_files(files, overwrite=overwrite, inputs=inputs)


def error_map_bytes(result: Result, suffix: str, scene: Scene | None = None) -> bytes:
    """Over the fundus's frame: a picture as PNG, or else the radii in fundus pixels, NaN beyond the SLO's frame."""
    shape = result.run.reference.shape
    if suffix.lower() == ".png":
        picture = (scene or Scene.of(result)).export(result.run.assessment, Style("error"), longest=_ERROR_PICTURE_SIZE)
        return picture_bytes(picture, suffix)
    reduced, (height, width) = shape_within(shape, _ERROR_MAP_SIZE), result.run.floating.shape
    to_floating = result.transform.inverted().after(resize_matrix(reduced, shape))
    xs, ys = every_pixel(lambda points: to_floating(points).astype(np.float32), reduced, step=_PLACES_STEP)
    inside = (xs >= -0.5) & (xs < width - 0.5) & (ys >= -0.5) & (ys < height - 0.5)
    radii = np.where(inside, np.float32(np.inf), np.float32(np.nan))
    if inside.any() and not result.run.failed:
        (top, bottom), (left, right) = (np.flatnonzero(inside.any(axis))[[0, -1]].tolist() for axis in (1, 0))
        box = radii[top : bottom + 1, left : right + 1]
        found = every_pixel(
            lambda points: result.error_at(to_floating(np.add(points, (left, top))))[..., None].astype(np.float32),
            (len(box), box.shape[1]),
            step=1 + min(box.shape) // _RADII_ACROSS,
        )
        np.copyto(box, found[0], where=np.isinf(box))
    return array_bytes(radii, suffix)


def result_paths(folder: Path, report: bool) -> list[Path]:
    """What `export_result` may replace. A report counts if one is asked for, or if it is an earlier result's."""
    with_report = report or os.path.exists(folder / "result.json")  # noqa: PTH110 - Path.exists raises on a closed folder
    return [folder / name for name in (*_RESULT_FILES, *["report.pdf"] * with_report)]


def export_result(
    result: Result,
    folder: PathLike,
    *,
    overlay: str = "checkerboard",
    report: bool = False,
    keep_every_pixel: bool = False,
    keep_failed: bool = False,
    checked: bool = False,
    overwrite: bool = False,
    inputs: Iterable[Path | None] = (),
) -> list[Path]:
    """Write the result JSON, the registered SLO with its mask, an overlay, the error map and the ITK transform.

    Parameters
    ----------
    result : Result
    folder : path
        It is made if need be.
    overlay : str
        The overlay's mode, such as "checkerboard" or "blend".
    report : bool
        Add a PDF report.
    keep_every_pixel : bool
        Without it, the registered SLO is blank under text and outside its field.
    keep_failed : bool
        Without it, a failed result has no registered SLO.
    checked : bool
        Whether you have looked at the images. Without it, a header that announces text which is not found gives a
        warning, and no picture is written.
    overwrite : bool
        Whether existing files may be replaced.
    inputs : iterable of Path
        More files that must never be replaced, beside those that were read.

    Returns
    -------
    list of Path
        The files that were written.

    Examples
    --------
    >>> ra.export_result(result, "exported", report=True)
    """
    run, folder = result.run, Path(folder)
    inputs = (result.reference.image.path, result.floating.image.path, *inputs)
    affected = result_paths(folder, report)
    require_free(affected, overwrite=overwrite, inputs=inputs)
    files: dict[Path, bytes] = {}
    jobs: dict[str, Callable[[], bytes]] = {
        "result.json": lambda: result_bytes(run),
        f"transform{itk_suffix(run)}": lambda: itk_bytes(run, itk_suffix(run)),
        "error-map.tif": lambda: error_map_bytes(result, ".tif"),
    }
    try:
        images = () if checked else (result.reference.hiding, result.floating.hiding)
        require_checked(*images, advice=CHECK_ADVICE)
    except UncheckedError as error:
        warnings.warn(str(error), Withheld, stacklevel=2)
    else:
        # One large image after the other, each on all cores: side by side they would double the peak of memory.
        if keep_failed or not run.failed:
            slo = result.floating.image if keep_every_pixel else blanked(result.floating.hiding)
            files |= warped_files(run, slo, folder / "registered.tif")
        scene = Scene.of(result).shared()
        picture = scene.export(run.assessment, Style(overlay))
        jobs = {"overlay.png": lambda: picture_bytes(picture, ".png")} | jobs
        jobs["error-map.png"] = lambda: error_map_bytes(result, ".png", scene)
        if report:
            jobs["report.pdf"] = lambda: pair_report(result)
    files |= dict(spread(lambda name: (folder / name, jobs[name]()), jobs))
    files = {path: files[path] for path in affected if path in files}
    earlier = [path for path in affected if path.exists()]
    written = write_files(files, overwrite=overwrite, inputs=inputs)
    # An earlier result's transform or report would now pass for this one's.
    remove_files(path for path in earlier if path not in files and folder / "result.json" in earlier)
    return written


def figure_bytes(figure: Figure, suffix: str, width_mm: float | None = None) -> bytes:
    """A plot as PNG, SVG or PDF on a light background, or its numbers as CSV."""
    kind = suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf", "csv"):
        raise OutputError(
            f"A plot cannot be saved as {suffix or 'a file without a suffix'}: use .png, .svg, .pdf or .csv."
        )
    return (
        csv_bytes(figure.table())
        if kind == "csv"
        else draw_figure(figure, kind, dpi=600 if width_mm else 300, width_mm=width_mm)
    )
