"""Writing an eye: its images in the common frame, a montage and a report."""

import math
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from retinalign.arrays import Array
from retinalign.display.footer import VERDICT_MARKS, with_verdict
from retinalign.display.overlay import Scene, Style
from retinalign.display.picture import Viewport
from retinalign.display.placed import Placed, bounds_of
from retinalign.display.plotting import encoded, sheet
from retinalign.display.report import A4, made_by
from retinalign.errors import UncheckedError, Withheld
from retinalign.eyes.aligned import AlignedEye
from retinalign.file_systems import file_names
from retinalign.geometry.resampling import resample
from retinalign.model.eye import Eye
from retinalign.model.image import SIDE_LABELS, EyeImage
from retinalign.reading import PathLike
from retinalign.registration.verdict import Assessment, Verdict
from retinalign.storage.arrays_on_disk import array_bytes, picture_bytes
from retinalign.storage.exports import CHECK_ADVICE, blanked, mask_path, require_checked
from retinalign.storage.writing import (
    csv_bytes,
    explained,
    remove_files,
    require_free,
    require_replaceable,
    write_files,
)

_MARK = "Retinalign verdict in its eye:"


def eye_paths(folder: Path, images: Sequence[EyeImage]) -> list[Path]:
    """What `export_eye` may replace: its three summaries, and then each image with its mask."""
    aligned = [folder / "images" / f"{name}.tif" for name in file_names(image.label for image in images)]
    summaries = [folder / name for name in ("images.csv", "montage.png", "report.pdf")]
    return summaries + [each for path in aligned for each in (path, mask_path(path))]


def export_eye(
    eye: AlignedEye,
    images: Sequence[EyeImage],
    folder: PathLike,
    *,
    problems: Sequence[str] = (),
    keep_every_pixel: bool = False,
    checked: bool = False,
    overwrite: bool = False,
    inputs: Iterable[Path | None] = (),
) -> list[Path]:
    """`images` describe the eye's. `problems` says, for each, why it cannot be read, or is empty if it can."""
    table, montage, report, *affected = paths = eye_paths(Path(folder), images)
    inputs = [*inputs, *(image.link.file for image in images)]
    require_free(paths, overwrite=overwrite, inputs=inputs)
    # What an earlier export left, in another frame, would pass for this one's.
    ours = [path for path in Path(folder).glob("images/*.tif") if overwrite and path not in inputs and _is_ours(path)]
    require_replaceable(earlier := [*ours, *map(mask_path, ours)])
    reasons = [problem or reason for problem, reason in zip(problems or [""] * eye.count, eye.reasons, strict=True)]
    rows = [
        (index + 1, image.label, image.modality, SIDE_LABELS[image.laterality], str(verdict), reason)
        for index, (image, verdict, reason) in enumerate(zip(images, eye.verdicts, reasons, strict=True))
    ]
    header = ("image", "label", "modality", "side", "verdict", "reason")
    written = write_files({table: csv_bytes([header, *rows])}, overwrite=True)
    placed = _shareable(eye, images, checked)
    view = eye.whole_view(list(placed.values())) if placed else Viewport.whole((1, 1))
    mm = eye.mm_per_pixel and eye.mm_per_pixel * view.step
    for index, each in placed.items():
        image = each.canvas.prepared.image if keep_every_pixel else blanked(each.canvas.prepared.hiding)
        pixels, valid = resample(
            image.pixels,
            lambda points, each=each: each.from_frame(view.to_image(points)),  # type: ignore[misc]
            (view.height, view.width),
            opaque=image.opaque,
        )
        tiff = array_bytes(pixels, ".tif", (mm, mm) if mm else None, f"{_MARK} {eye.verdicts[index]}")
        files = {affected[2 * index]: tiff, affected[2 * index + 1]: array_bytes(valid, ".png")}
        written += write_files(files, overwrite=True)
    alike = [index for index in eye.most_alike([image.modality for image in images]) if index in placed]
    if alike := Eye(images=tuple(images)).largest_visit(alike):
        scene, assessment = eye.montage_scene([placed[index] for index in alike]), eye.worst(alike)
        picture = _montage(scene, eye.whole_view(scene.images), assessment, eye.mm_per_pixel)
        small = _montage(scene, Viewport.around(bounds_of(scene.images), 1200), assessment, eye.mm_per_pixel)
        files = {montage: picture_bytes(picture, ".png"), report: _report(eye, images, placed, small)}
        written += write_files(files, overwrite=True)
    # Where case does not count, an earlier name may be that of a file just written.
    stale = filter(Path.exists, {*paths, *earlier} - set(written))
    remove_files(path for path in stale if not any(map(path.samefile, written)))
    return written


def _is_ours(path: Path) -> bool:
    with explained(path, "read"), path.open("rb") as stream:
        return _MARK.encode() in stream.read(4096)


def _shareable(eye: AlignedEye, images: Sequence[EyeImage], checked: bool) -> dict[int, Placed]:
    found = {}
    for index in eye.aligned:
        placed = eye.placed(index, images[index].look).corrected(images[index].corrections)
        try:
            require_checked(*[placed.canvas.prepared.hiding] * (not checked), advice=CHECK_ADVICE)
        except UncheckedError as error:
            warnings.warn(str(error), Withheld, stacklevel=3)
        else:
            found[index] = placed.shared()
    return found


def _montage(scene: Scene, view: Viewport, assessment: Assessment, mm_per_pixel: float | None) -> Array:
    picture = scene.render_rgb(view, Style("montage"))
    return with_verdict(picture, assessment, mm_per_pixel and mm_per_pixel * view.step, scene.hides_retina)


def _report(eye: AlignedEye, images: Sequence[EyeImage], placed: dict[int, Placed], montage: Array) -> bytes:
    view, described = Viewport.around(bounds_of(list(placed.values())), 500), Eye(images=tuple(images))
    columns = max(3, math.ceil(math.sqrt(2 * len(images))))
    with sheet(A4) as page:
        page.get_layout_engine().set(rect=(0.06, 0.05, 0.88, 0.87))
        page.suptitle("The images of one eye, in one frame", x=0.06, y=0.955, ha="left", size=16, weight="bold")
        top, bottom = page.subfigures(2, height_ratios=(1, 1.1))
        (area := top.add_subplot()).imshow(montage, interpolation="none")
        area.set_axis_off()
        for index, assessment in enumerate(eye.linkage.assessments):
            area = bottom.add_subplot(
                math.ceil(len(images) / columns), columns, index + 1, box_aspect=view.height / view.width
            )
            title = "Not aligned" if assessment.verdict == Verdict.FAILED else assessment.title
            lines = [
                *textwrap.wrap(described.anonymous_description(index), 34),
                f"{VERDICT_MARKS[assessment.verdict]} {title}",
            ]
            area.set(xticks=[], yticks=[], frame_on=False)
            area.set_xlabel("\n".join(lines), size=min(8, 30 / columns))
            if index in placed:
                area.imshow(Scene((placed[index],)).render_rgb(view, Style("pane")), interpolation="none")
        page.text(0.06, 0.03, made_by(), size=8, color="#555555")
        return encoded(page, "pdf", 200)
