"""The overlay modes: how each makes a frame of a scene."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from retinalign.arrays import Array
from retinalign.display.canvas import OPAQUE, Canvas, field_only, whole_frame
from retinalign.display.errors import ErrorPictures, agreement_picture, error_pictures
from retinalign.display.picture import Picture, Viewport, blend, mix, pack_rgba, unpack_rgba
from retinalign.display.placed import Placed
from retinalign.registration.verdict import Survey, survey_of

if TYPE_CHECKING:
    from retinalign.display.overlay import Scene, Style

T = TypeVar("T")

_HATCH_PERIOD = 11
_LINE = pack_rgba(255, 255, 255)


@dataclass(frozen=True)
class Drawing:
    scene: "Scene"
    viewport: Viewport
    style: "Style"

    def cached(self, slot: str, key: object, make: Callable[[], T]) -> T:
        known, value = self.scene.cache.get(slot, (None, None))
        if known != key:
            value = make()
            self.scene.cache[slot] = key, value
        return cast(T, value)

    @property
    def floating(self) -> Canvas:
        return self.scene.images[1].canvas

    def sampled(self, slot: str, picture: Picture, index: int = 1) -> Array:
        """A picture that lies on the floating image, or on another."""
        image = self.scene.images[index]
        return self.cached(slot, (picture, image.to_frame, self.viewport), lambda: image.sample(picture, self.viewport))

    def moved(self, picture: Picture) -> Array:
        return self.sampled("over", picture)

    def reference(self, extent: Callable[[Array], Array]) -> Array:
        image = self.scene.images[0]
        return self.cached("under", (image, extent, self.viewport), lambda: extent(image.shown(self.viewport)))

    @property
    def fundus(self) -> Array:
        return self.reference(field_only)

    @property
    def slo(self) -> Array:
        image = self.scene.images[1]
        return self.cached("over", (image, self.viewport), lambda: image.shown(self.viewport))

    def under_layers(self, frame: Array, opacity: float) -> Array:
        for index, (layer, mapping) in enumerate(self.scene.layers):
            if opacity and layer.picture is not None:
                sample = partial(layer.picture.sample, self.viewport, mapping.inverse)
                colours = self.cached(f"layer {index}", (layer, mapping, self.viewport), sample)
                # Over a hidden patch it lies on black: at full strength there, it would look like a hot spot.
                frame = mix(np.where(colours & OPAQUE, frame | OPAQUE, frame), colours, opacity)
        return frame

    def toned(self, images: Sequence[Placed]) -> Array:
        """Blended by their tones."""
        view = self.viewport

        def parts() -> Iterator[tuple[int, Array, Array]]:
            for image in images:
                (left, top), (right, bottom) = view.from_image(np.reshape(image.bounds, (2, 2)))
                columns = range(max(math.floor(left), 0), min(math.ceil(right), view.width))
                if columns and top < view.rows.stop and bottom > view.rows.start:
                    part = view.cropped(columns)
                    half = part.halved()  # tones are smooth
                    plain = np.broadcast_to(pack_rgba(128, 128, 128), (half.height, half.width))
                    yield columns.start, image.shown(part), image.tone.sample(half) if image.tone else plain.copy()

        return blend(parts(), (len(view.rows), view.width))

    @property
    def survey(self) -> Survey:
        scene, pose = self.scene, self.scene.pose
        assert pose is not None
        images = scene.reference.prepared, self.floating.prepared
        return scene.survey or self.cached("survey", (*images, pose), lambda: survey_of(*images, pose))

    @property
    def errors(self) -> ErrorPictures:
        scene, pose, survey = self.scene, self.scene.pose, self.survey
        assert pose is not None
        images = scene.reference.prepared, self.floating.prepared
        return self.cached(
            "errors", (*images, pose, survey), lambda: error_pictures(*images, pose, survey, scene.mm_per_pixel)
        )

    def hatched(self, frame: Array) -> Array:
        """With slanting stripes, light beside dark, where the pose is not verified."""
        view, unverified = self.viewport, self.sampled("unverified", self.errors.unverified) >= 1 << 31
        if not unverified.any():
            return frame
        period = max(_HATCH_PERIOD, min(view.width, view.height) // 60)
        diagonals = np.arange(view.rows.start, view.rows.stop + view.width - 1) + round((view.x + view.y) / view.step)
        colours = np.array([pack_rgba(255, 255, 255), pack_rgba(0, 0, 0), *[0] * (_HATCH_PERIOD - 2)], np.uint32)
        stripes = sliding_window_view(colours[diagonals % period * _HATCH_PERIOD // period], view.width)
        return mix(frame, stripes * unverified, 0.5)

    def slo_where(self, shown: Array, line: Array | None = None) -> Array:
        frame = mix(self.fundus, self.slo * shown, 1)
        if line is not None:
            np.copyto(frame, _LINE, where=line)
        return frame

    @property
    def pixels(self) -> tuple[Array, Array]:
        """The x of each column and the y of each row, ready to broadcast."""
        return np.arange(self.viewport.width)[None], np.array(self.viewport.rows)[:, None]


def _checkerboard(drawing: Drawing) -> Array:
    view, (xs, ys) = drawing.viewport, drawing.pixels
    # Tiles keep their size on the screen, and stay with the image while it is panned.
    tile = max(2.0, min(view.width, view.height) / 8 * 4 ** (2 * drawing.style.amount - 1))
    columns = (xs + view.x / view.step - view.width / 2) // tile % 2 == 0
    of_slo = columns ^ ((ys + view.y / view.step - view.height / 2) // tile % 2 == 0)
    return mix(drawing.slo_where(of_slo), drawing.slo * ~of_slo, 0)  # beyond the fundus, every tile is the SLO's


def _swipe(drawing: Drawing) -> Array:
    xs, edge = drawing.pixels[0], round(drawing.style.amount * drawing.viewport.width)
    return drawing.slo_where(xs > edge, xs == edge)


def _lens(drawing: Drawing) -> Array:
    view, (xs, ys), (x, y) = drawing.viewport, drawing.pixels, drawing.style.pointer
    radius = min(view.width, view.height) * (0.04 + 0.3 * drawing.style.amount)
    across = np.abs(xs - x * view.width).astype(np.float32)
    inner, outer = (
        np.sqrt(np.maximum(r * r - (ys - y * view.height) ** 2, 0)).astype(np.float32) for r in (radius, radius + 1.5)
    )
    inside = across < inner
    return drawing.slo_where(inside, (across < outer) & ~inside)


def _have_opposite_vessels(drawing: Drawing) -> bool:
    view = Viewport.around(drawing.scene.images[0].bounds, 320)
    frames = [image.sample(image.canvas.detail, view) for image in drawing.scene.images[:2]]
    first, second = (unpack_rgba(frame)[np.minimum(*frames) >= OPAQUE, 0] - 128.0 for frame in frames)
    return bool(first @ second < 0)


def _green_magenta(drawing: Drawing) -> Array:
    fundus, slo = drawing.sampled("under", drawing.scene.reference.detail, 0), drawing.moved(drawing.floating.detail)
    # An angiogram's vessels are bright, and would never turn grey over a photograph's dark ones.
    key = (drawing.scene.reference, drawing.floating, drawing.scene.pose)
    if drawing.cached("opposite", key, lambda: _have_opposite_vessels(drawing)):
        slo = np.where(slo >= OPAQUE, slo ^ pack_rgba(255, 255, 255, 0), 0)
    green = pack_rgba(0, 255, 0)
    coloured = np.where((fundus >= OPAQUE) & (slo >= OPAQUE), fundus & ~green | slo & green, np.maximum(fundus, slo))
    return mix(np.zeros_like(coloured), coloured, 1)


def _side_by_side(drawing: Drawing) -> Array:
    view = drawing.viewport
    half = dataclasses.replace(drawing, viewport=dataclasses.replace(view, width=max(1, view.width // 2)))
    return np.hstack([half.fundus, field_only(half.slo)])


def _agreement(drawing: Drawing) -> Array:
    survey = drawing.survey
    marks = drawing.cached("votes", survey, lambda: agreement_picture(survey, drawing.floating.shape))
    blend = mix(drawing.fundus, drawing.slo, drawing.style.amount)
    return mix(blend, drawing.sampled("marks", marks), 1)


def _error(drawing: Drawing) -> Array:
    colours = drawing.sampled("marks", drawing.errors.radii)
    return mix(mix(drawing.fundus, drawing.slo, 0.5), colours, drawing.style.amount)


def _visit(drawing: Drawing) -> Array:
    """The second image at the brightness of the first, under what has changed. It flickers with the first."""
    scene = drawing.scene
    frame = drawing.toned(scene.images[:1] if drawing.style.phase else scene.images[-1:])
    return frame if scene.change is None else mix(frame, scene.change.sample(drawing.viewport), drawing.style.amount)


# The views of an eye that are no overlay of two images.
EYE_MODES: dict[str, Callable[[Drawing], Array]] = {
    "pane": lambda drawing: drawing.reference(whole_frame),
    "visit": _visit,
    "montage": lambda drawing: drawing.toned(drawing.scene.images),
}


@dataclass(frozen=True)
class Mode:
    """`amount` names the mode's slider, if it has one."""

    label: str
    summary: str
    amount: str
    draw: Callable[[Drawing], Array]

    def summary_of(self, reference: str, floating: str) -> str:
        """With other names for the two images."""
        return self.summary.replace("fundus", reference).replace("SLO", floating)


MODES = {
    "blend": Mode("Blend", "The SLO laid over the fundus.", "Opacity", lambda d: mix(d.fundus, d.slo, d.style.amount)),
    "checkerboard": Mode("Checker", "Alternate tiles: vessels should run on unbroken.", "Tile size", _checkerboard),
    "swipe": Mode("Swipe", "The fundus to the left of a line, the SLO to its right.", "Position", _swipe),
    "lens": Mode("Lens", "The SLO in a circle under the pointer.", "Lens size", _lens),
    "flicker": Mode(
        "Flicker",
        "The two in turn: any misalignment shows as movement.",
        "Speed",
        lambda d: mix(d.fundus, d.slo, 1) if d.style.phase else d.fundus,
    ),
    "green-magenta": Mode(
        "Colour", "The SLO in green, the fundus in magenta: vessels that line up turn grey.", "", _green_magenta
    ),
    "edges": Mode(
        "Edges",
        "The outlines of the SLO's vessels on the fundus.",
        "Strength",
        lambda d: mix(d.fundus, d.moved(d.floating.edges), 0.5 + d.style.amount / 2),
    ),
    "fusion": Mode(
        "Fusion",
        "The colour of the fundus with the detail of the SLO.",
        "Detail",
        lambda d: mix(d.fundus, d.moved(d.floating.detail), d.style.amount, multiply=True),
    ),
    "side-by-side": Mode("Side by side", "Both in the fundus frame, with a linked cursor.", "", _side_by_side),
    "agreement": Mode(
        "Agreement", "Dots: vessels line up. Crosses: they do not. No mark: too few to tell.", "Opacity", _agreement
    ),
    "error": Mode("Error", "How far off the alignment may be. Hatched: not verified.", "Opacity", _error),
    "layer": Mode(
        "Layer",
        "The maps, masks and points of either image, on the fundus.",
        "Opacity",
        lambda d: d.under_layers(d.fundus, d.style.amount),
    ),
}
