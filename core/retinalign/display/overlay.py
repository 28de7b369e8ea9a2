"""Images placed in one frame. The window, exports and reports all draw through `Scene.render`."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import Canvas, Look, whole_frame
from retinalign.display.errors import describe_place
from retinalign.display.footer import with_colour_bars, with_verdict
from retinalign.display.layers import ColourScale, Layer
from retinalign.display.modes import EYE_MODES, MODES, Drawing
from retinalign.display.picture import Viewport, unpack_rgba
from retinalign.display.placed import Bounds, Placed, Sheet
from retinalign.display.sketch import Sketch, moved, with_sketch
from retinalign.errors import SettingsError
from retinalign.geometry.mapping import Mapping, Point
from retinalign.geometry.placement import Placement
from retinalign.lazy import cached_property
from retinalign.registration.result import Result, reference_spacing
from retinalign.registration.verdict import Assessment, Survey, Verdict
from retinalign.work import checkpoint, spread

_BAND_ROWS = 128
_MAX_EXPORT_SIZE = 16_000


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
            return [Drawing(self, Viewport.whole((1, 1)), style).errors.scale]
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
            longest = longest or min(max(whole.width, whole.height), _MAX_EXPORT_SIZE)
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
        if style.mode not in MODES and style.mode not in EYE_MODES:
            raise SettingsError(f"There is no overlay mode called {style.mode!r}: choose from {', '.join(MODES)}.")
        checkpoint()
        drawing = Drawing(self, viewport, style)
        if style.mode in MODES and self.pose is None:
            return unpack_rgba(drawing.reference(whole_frame))
        frame = EYE_MODES[style.mode](drawing) if style.mode in EYE_MODES else MODES[style.mode].draw(drawing)
        frame = drawing.under_layers(frame, style.layer_opacity) if style.panes == 1 else frame
        is_hatched = style.mode == "error" or (style.hatched and self.survey is not None and style.panes == 1)
        return unpack_rgba(drawing.hatched(frame) if is_hatched else frame)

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

        # In bands, since a mode holds several frames at once. The first runs alone, to fill the shared cache.
        fill(0)
        spread(fill, range(_BAND_ROWS, view.height, _BAND_ROWS))
        if not self.sketch:
            return whole
        pane = dataclasses.replace(view, width=view.width // style.panes)
        sketch, parts = moved(self.sketch, pane.from_image), np.array_split(whole, style.panes, axis=1)
        return np.hstack([with_sketch(part, sketch, pane.width / style.screen_width) for part in parts])


def thumbnail(canvas: Canvas, longest: int) -> Array:
    return Scene((Placed(Canvas(canvas.prepared, full_detail=False)),)).render_whole(Style(), longest)
