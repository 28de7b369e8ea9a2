"""The overlay modes. The window, exports and reports all draw through `Scene.render`."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar, cast

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import OPAQUE, Canvas, Look, field_only, whole_frame
from retinalign.display.errors import ErrorPictures, agreement_picture, describe_place, error_pictures
from retinalign.display.footer import with_colour_bars, with_verdict
from retinalign.display.layers import ColourScale, Layer
from retinalign.display.picture import Picture, Viewport, blend, mix, packed, unpacked
from retinalign.display.placed import Bounds, Placed, Sheet
from retinalign.display.sketch import Sketch, moved, with_sketch
from retinalign.errors import SettingsError
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.placement import Placement
from retinalign.registration.result import Result, reference_spacing
from retinalign.registration.verdict import Assessment, Survey, Verdict, survey_of
from retinalign.work import checkpoint, spread

T = TypeVar("T")

_HATCH_PERIOD = 11
_LINE = packed(255, 255, 255)
_BAND_ROWS = 128
_LONGEST_EXPORT = 16_000


@dataclass(frozen=True)
class Style:
    """`amount` is the mode's one slider, 0 to 1. `pointer` is in shares of the view. `phase` flips while flickering.

    `hatched` marks, in any mode, where a surveyed pose is not verified. `layer_opacity` shows the layers in any mode.
    An export draws lines and text as if the picture were `screen_width` pixels wide.
    """

    mode: str = "blend"
    amount: float = 0.5
    pointer: tuple[float, float] = (0.5, 0.5)
    phase: bool = False
    hatched: bool = False
    layer_opacity: float = 0.0
    screen_width: float = 800

    @property
    def shows_layers(self) -> bool:
        return self.mode == "layer" or self.layer_opacity > 0

    @property
    def panes(self) -> int:
        return 2 if self.mode == "side-by-side" else 1


@dataclass(frozen=True, eq=False)
class Scene:
    """Images placed in one frame. The overlay modes show the first two: the reference, and the floating image.

    Each of `layers` comes with its mapping to the frame. `survey` is of the first two images as they are placed; a mode
    that needs one makes it otherwise. `change` lies on the frame, and so does `sketch`, which only exports draw.
    `cache` keeps the last view of each picture, so that a slider only mixes again; pass it on to the next scene.
    """

    images: tuple[Placed, ...]
    layers: tuple[tuple[Layer, Mapping], ...] = ()
    survey: Survey | None = None
    change: Sheet | None = None
    sketch: Sketch = ()
    cache: dict[str, tuple[object, object]] = field(default_factory=dict)

    @classmethod
    def of(cls, result: Result, *, full_detail: bool = True) -> "Scene":
        reference, floating = (Canvas(image, full_detail=full_detail) for image in (result.reference, result.floating))
        return cls((Placed(reference), Placed(floating, result.transform)), survey=result.run.assessment.survey)

    @property
    def reference(self) -> Canvas:
        return self.images[0].canvas

    @property
    def floating(self) -> Canvas | None:
        return self.images[1].canvas if len(self.images) > 1 else None

    @cached_property
    def pose(self) -> Mapping | None:
        """From the floating image to the reference."""
        first, second = self.images[0].to_frame, self.images[1].to_frame if len(self.images) > 1 else None
        return second if first is None or second is None else second.then(first.inverted())

    def with_looks(self, looks: Sequence[Look]) -> "Scene":
        images = (dataclasses.replace(image, look=look) for image, look in zip(self.images, looks, strict=False))
        return self if (changed := tuple(images)) == self.images else dataclasses.replace(self, images=changed)

    def with_layers(self, layers: Iterable[tuple[Layer, Mapping]]) -> "Scene":
        return self if (given := tuple(layers)) == self.layers else dataclasses.replace(self, layers=given)

    @property
    def mm_per_pixel(self) -> float | None:
        fundus, slo = (canvas.prepared.image.facts for canvas in (self.reference, self.floating or self.reference))
        return reference_spacing(fundus, slo, self.pose)

    def error_text(self, point: Point) -> str:
        """What the survey says of a point of the frame."""
        if self.floating is None or self.pose is None or self.survey is None:
            return ""
        x, y = self.images[0].from_frame(np.array(point)).tolist()
        images = self.reference.prepared, self.floating.prepared
        return describe_place(*images, self.pose, self.survey, self.mm_per_pixel, (x, y))

    def legends(self, style: Style) -> list[ColourScale]:
        """The colour bars that explain a view. Quick once it has been drawn."""
        if style.mode == "error" and self.floating is not None and self.pose is not None:
            return [_Drawing(self, Viewport.whole((1, 1)), style).errors.scale]
        return [each.scale for each, _ in self.layers if each.scale and style.shows_layers]

    def bounds(self, trusted: Mapping | None) -> Bounds:
        """Of both images under a pose, or without one of the reference alone."""
        if trusted is not None and self.floating is not None:
            return Placement(trusted, self.floating.shape).bounds_with(self.reference.shape)
        return 0, 0, self.reference.shape[1], self.reference.shape[0]

    @property
    def hides_retina(self) -> bool:
        return any(each.canvas.prepared.hiding.hides_retina for each in self.images)

    def shared(self) -> "Scene":
        """Without what may name a patient."""
        return dataclasses.replace(self, images=tuple(image.shared() for image in self.images), cache={})

    def export(
        self, assessment: Assessment, style: Style, viewport: Viewport | None = None, longest: int | None = None
    ) -> Array:
        """RGB for sharing, of a view or else of the whole, above its verdict, scale bar and any colour bar."""
        scene, trusted = self.shared(), None if assessment.verdict == Verdict.FAILED else self.pose
        if viewport is None:
            whole = Viewport.around(self.bounds(trusted))
            longest = longest or min(max(whole.width, whole.height), _LONGEST_EXPORT)
            viewport = Viewport.around(self.bounds(trusted), longest)
            viewport = dataclasses.replace(viewport, width=viewport.width * style.panes)
        picture = with_colour_bars(scene.render_rgb(viewport, style), scene.legends(style))
        mm = self.mm_per_column(trusted)
        return with_verdict(picture, assessment, mm and mm * viewport.step, self.hides_retina)

    def mm_per_column(self, trusted: Mapping | None) -> float | None:
        """The width of a reference pixel, for a scale bar. None if the reference is too wide to have one scale."""
        fundus, slo = (canvas.prepared.image for canvas in (self.reference, self.floating or self.reference))
        mm = fundus.spacing_mm[0] if fundus.spacing_mm else reference_spacing(fundus.facts, slo.facts, trusted)
        return None if mm is None or fundus.facts.is_wide_at(fundus.spacing_mm or (mm, mm)) else mm

    def render(self, viewport: Viewport, style: Style) -> Array:
        """The view as (H, W, 4) bytes. Its alpha is 0 outside the images, where its colour is black."""
        if style.mode not in MODES and style.mode not in _EYE_MODES:
            raise SettingsError(f"There is no overlay mode called {style.mode!r}: choose from {', '.join(MODES)}.")
        checkpoint()
        drawing = _Drawing(self, viewport, style)
        if style.mode in MODES and self.pose is None:
            return unpacked(drawing.reference(whole_frame))
        frame = _EYE_MODES[style.mode](drawing) if style.mode in _EYE_MODES else MODES[style.mode].draw(drawing)
        frame = drawing.under_layers(frame, style.layer_opacity) if style.panes == 1 else frame
        is_hatched = style.mode == "error" or (style.hatched and self.survey is not None and style.panes == 1)
        return unpacked(drawing.hatched(frame) if is_hatched else frame)

    def render_whole(self, style: Style, longest: int | None = None) -> Array:
        """RGB of the reference's whole frame, at its full resolution unless `longest` is given."""
        view = Viewport.whole(self.reference.shape, longest)
        return self.render_rgb(dataclasses.replace(view, width=view.width * style.panes), style)

    def render_rgb(self, view: Viewport, style: Style) -> Array:
        whole = np.empty((view.height, view.width, 3), np.uint8)

        def fill(top: int) -> None:
            band = range(top, min(top + _BAND_ROWS, view.height))
            frame = self.render(dataclasses.replace(view, band=band), style)
            for channel in range(3):  # several times faster than copying three bytes at a time
                whole[top : band.stop, :, channel] = frame[..., channel]

        # In bands, since a mode holds several frames at once. The first goes alone, and makes what all of them share.
        fill(0)
        spread(fill, range(_BAND_ROWS, view.height, _BAND_ROWS))
        if not self.sketch:
            return whole
        pane = dataclasses.replace(view, width=view.width // style.panes)
        sketch, parts = moved(self.sketch, pane.from_image), np.array_split(whole, style.panes, axis=1)
        return np.hstack([with_sketch(part, sketch, pane.width / style.screen_width) for part in parts])


def thumbnail(canvas: Canvas, longest: int) -> Array:
    return Scene((Placed(Canvas(canvas.prepared, full_detail=False)),)).render_whole(Style(), longest)


@dataclass(frozen=True)
class _Drawing:
    scene: Scene
    viewport: Viewport
    style: Style

    def remembered(self, slot: str, key: object, make: Callable[[], T]) -> T:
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
        return self.remembered(
            slot, (picture, image.to_frame, self.viewport), lambda: image.sample(picture, self.viewport)
        )

    def moved(self, picture: Picture) -> Array:
        return self.sampled("over", picture)

    def reference(self, extent: Callable[[Array], Array]) -> Array:
        image = self.scene.images[0]
        return self.remembered("under", (image, extent, self.viewport), lambda: extent(image.shown(self.viewport)))

    @property
    def fundus(self) -> Array:
        return self.reference(field_only)

    @property
    def slo(self) -> Array:
        image = self.scene.images[1]
        return self.remembered("over", (image, self.viewport), lambda: image.shown(self.viewport))

    def under_layers(self, frame: Array, opacity: float) -> Array:
        for index, (layer, mapping) in enumerate(self.scene.layers):
            if opacity and layer.picture is not None:
                sample = partial(layer.picture.sample, self.viewport, mapping.inverse)
                frame = mix(frame, self.remembered(f"layer {index}", (layer, mapping, self.viewport), sample), opacity)
        return frame

    def toned(self, images: Sequence[Placed]) -> Array:
        """Blended by their tones."""
        view = self.viewport
        (left, top), (right, bottom) = view.to_image(np.array([(0, view.rows.start), (view.width, view.rows.stop)]))
        within = (
            each
            for each in images
            if each.bounds[0] < right and each.bounds[1] < bottom and each.bounds[2] > left and each.bounds[3] > top
        )
        plain = np.broadcast_to(packed(128, 128, 128), (len(view.rows), view.width))
        return blend(
            ((each.shown(view), each.tone.sample(view) if each.tone else plain) for each in within), plain.shape
        )

    @property
    def survey(self) -> Survey:
        scene, pose = self.scene, self.scene.pose
        assert pose is not None
        images = scene.reference.prepared, self.floating.prepared
        return scene.survey or self.remembered("survey", (*images, pose), lambda: survey_of(*images, pose))

    @property
    def errors(self) -> ErrorPictures:
        scene, pose, survey = self.scene, self.scene.pose, self.survey
        assert pose is not None
        images = scene.reference.prepared, self.floating.prepared
        return self.remembered(
            "errors", (*images, pose, survey), lambda: error_pictures(*images, pose, survey, scene.mm_per_pixel)
        )

    def hatched(self, frame: Array) -> Array:
        """With slanting stripes, light beside dark, where the pose is not verified."""
        view, (xs, ys) = self.viewport, self.pixels
        period = max(_HATCH_PERIOD, min(view.width, view.height) // 60)
        phase = (xs + round((view.x + view.y) / view.step) + ys) % period * _HATCH_PERIOD // period
        stripes = np.array([packed(255, 255, 255), packed(0, 0, 0), *[0] * (_HATCH_PERIOD - 2)], np.uint32)[phase]
        return mix(frame, stripes * (self.sampled("unverified", self.errors.unverified) >= 1 << 31), 0.5)

    def slo_where(self, shown: Array, line: Array | None = None) -> Array:
        frame = mix(self.fundus, self.slo * shown, 1)
        if line is not None:
            np.copyto(frame, _LINE, where=line)
        return frame

    @property
    def pixels(self) -> tuple[Array, Array]:
        """The x of each column and the y of each row, ready to broadcast."""
        return np.arange(self.viewport.width)[None], np.array(self.viewport.rows)[:, None]


def _checkerboard(drawing: _Drawing) -> Array:
    view, (xs, ys) = drawing.viewport, drawing.pixels
    # Tiles keep their size on the screen, and stay with the image while it is panned.
    tile = max(2.0, min(view.width, view.height) / 8 * 4 ** (2 * drawing.style.amount - 1))
    columns = (xs + view.x / view.step - view.width / 2) // tile % 2 == 0
    of_slo = columns ^ ((ys + view.y / view.step - view.height / 2) // tile % 2 == 0)
    return mix(drawing.slo_where(of_slo), drawing.slo * ~of_slo, 0)  # beyond the fundus, every tile is the SLO's


def _swipe(drawing: _Drawing) -> Array:
    xs, edge = drawing.pixels[0], round(drawing.style.amount * drawing.viewport.width)
    return drawing.slo_where(xs > edge, xs == edge)


def _lens(drawing: _Drawing) -> Array:
    view, (xs, ys), (x, y) = drawing.viewport, drawing.pixels, drawing.style.pointer
    radius = min(view.width, view.height) * (0.04 + 0.3 * drawing.style.amount)
    across = np.abs(xs - x * view.width).astype(np.float32)
    inner, outer = (
        np.sqrt(np.maximum(r * r - (ys - y * view.height) ** 2, 0)).astype(np.float32) for r in (radius, radius + 1.5)
    )
    inside = across < inner
    return drawing.slo_where(inside, (across < outer) & ~inside)


def _have_opposite_vessels(drawing: _Drawing) -> bool:
    view = Viewport.around(drawing.scene.images[0].bounds, 320)
    frames = [image.sample(image.canvas.detail, view) for image in drawing.scene.images[:2]]
    first, second = (unpacked(frame)[np.minimum(*frames) >= OPAQUE, 0] - 128.0 for frame in frames)
    return bool(first @ second < 0)


def _green_magenta(drawing: _Drawing) -> Array:
    fundus, slo = drawing.sampled("under", drawing.scene.reference.detail, 0), drawing.moved(drawing.floating.detail)
    # An angiogram's vessels are bright, and would never turn grey over a photograph's dark ones.
    key = (drawing.scene.reference, drawing.floating, drawing.scene.pose)
    if drawing.remembered("opposite", key, lambda: _have_opposite_vessels(drawing)):
        slo = np.where(slo >= OPAQUE, slo ^ packed(255, 255, 255, 0), 0)
    green = packed(0, 255, 0)
    coloured = np.where((fundus >= OPAQUE) & (slo >= OPAQUE), fundus & ~green | slo & green, np.maximum(fundus, slo))
    return mix(np.zeros_like(coloured), coloured, 1)


def _side_by_side(drawing: _Drawing) -> Array:
    view = drawing.viewport
    half = dataclasses.replace(drawing, viewport=dataclasses.replace(view, width=max(1, view.width // 2)))
    return np.hstack([half.fundus, field_only(half.slo)])


def _agreement(drawing: _Drawing) -> Array:
    survey = drawing.survey
    marks = drawing.remembered("votes", survey, lambda: agreement_picture(survey, drawing.floating.shape))
    blend = mix(drawing.fundus, drawing.slo, drawing.style.amount)
    return mix(blend, drawing.sampled("marks", marks), 1)


def _error(drawing: _Drawing) -> Array:
    colours = drawing.sampled("marks", drawing.errors.radii)
    return mix(mix(drawing.fundus, drawing.slo, 0.5), colours, drawing.style.amount)


def _visit(drawing: _Drawing) -> Array:
    """The second image at the brightness of the first, under what has changed. It flickers with the first."""
    scene = drawing.scene
    frame = drawing.toned(scene.images[:1] if drawing.style.phase else scene.images[-1:])
    return frame if scene.change is None else mix(frame, scene.change.sample(drawing.viewport), drawing.style.amount)


# The views of an eye that are no overlay of two images.
_EYE_MODES: dict[str, Callable[[_Drawing], Array]] = {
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
    draw: Callable[[_Drawing], Array]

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
