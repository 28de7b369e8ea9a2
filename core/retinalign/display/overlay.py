"""The overlay modes. The window, exports and reports all draw through `Scene.render`."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import OPAQUE, Canvas, Look, field_only, whole_frame
from retinalign.display.layers import Layer, agreement_picture
from retinalign.display.picture import Picture, Viewport, mix, packed, unpacked
from retinalign.errors import SettingsError
from retinalign.geometry.transform import Transform
from retinalign.images.prepared import PreparedImage
from retinalign.work import checkpoint, spread

_LINE = packed(255, 255, 255)
_BAND_ROWS = 128


@dataclass(frozen=True)
class Style:
    """`amount` is the mode's one slider, 0 to 1. `pointer` is in shares of the view. `phase` flips while flickering."""

    mode: str = "blend"
    amount: float = 0.5
    pointer: tuple[float, float] = (0.5, 0.5)
    phase: bool = False
    reference_look: Look = field(default_factory=Look)
    floating_look: Look = field(default_factory=Look)
    field_only: bool = False

    @property
    def panes(self) -> int:
        return 2 if self.mode == "side-by-side" else 1


@dataclass(frozen=True, eq=False)
class Scene:
    """Two images under a pose, drawn in the reference's frame. Without a pose, only the reference shows.

    `cache` keeps the last view of each picture, so that a slider only mixes again; pass it on to the next scene.
    """

    reference: Canvas
    floating: Canvas | None = None
    pose: Transform | None = None
    layer: Layer | None = None
    cache: dict[str, tuple[object, object]] = field(default_factory=dict)

    def render(self, viewport: Viewport, style: Style) -> Array:
        """The view as (H, W, 4) bytes. Its alpha is 0 outside the images, where its colour is black."""
        if style.mode not in MODES:
            raise SettingsError(f"There is no overlay mode called {style.mode!r}: choose from {', '.join(MODES)}.")
        checkpoint()
        if self.floating is None or self.pose is None:
            return unpacked(_Drawing(self, self.reference, viewport, style).fundus)
        return unpacked(MODES[style.mode].draw(_Drawing(self, self.floating, viewport, style)))

    def render_whole(self, style: Style, longest: int | None = None) -> Array:
        """RGB of the reference's whole frame, at its full resolution unless `longest` is given."""
        view = Viewport.whole(self.reference.shape, longest)
        view = dataclasses.replace(view, width=view.width * style.panes)
        whole = np.empty((view.height, view.width, 3), np.uint8)

        def fill(top: int) -> None:
            band = range(top, min(top + _BAND_ROWS, view.height))
            frame = self.render(dataclasses.replace(view, band=band), style)
            for channel in range(3):  # several times faster than copying three bytes at a time
                whole[top : band.stop, :, channel] = frame[..., channel]

        # In bands, since a mode holds several frames at once. The first goes alone, and makes what all of them share.
        fill(0)
        spread(fill, range(_BAND_ROWS, view.height, _BAND_ROWS))
        return whole


def overlay_image(
    reference: PreparedImage,
    floating: PreparedImage,
    pose: Transform,
    mode: str = "checkerboard",
    longest: int | None = None,
) -> Array:
    """An RGB overlay of the two fields of view, at the reference's full resolution unless `longest` is given."""
    canvases = (Canvas(image, full_detail=longest is None) for image in (reference, floating))
    scene = Scene(next(canvases), next(canvases), pose)
    return scene.render_whole(Style(mode, field_only=True), longest)


@dataclass(frozen=True)
class _Drawing:
    scene: Scene
    floating: Canvas
    viewport: Viewport
    style: Style

    def remembered(self, slot: str, key: object, make: Callable[[], object]) -> object:
        known, value = self.scene.cache.get(slot, (None, None))
        if known != key:
            value = make()
            self.scene.cache[slot] = key, value
        return value

    def sampled(self, slot: str, picture: Picture, pose: Transform | None, *steps: Callable[[Array], Array]) -> Array:
        def sample() -> Array:
            frame = picture.sample(self.viewport, None if pose is None else pose.inverse)
            for step in steps:
                frame = step(frame)
            return frame

        return np.asarray(self.remembered(slot, (picture, pose, steps, self.looks, self.viewport), sample))

    def moved(self, picture: Picture) -> Array:
        return self.sampled("over", picture, self.scene.pose)

    @property
    def looks(self) -> tuple[Look, Look]:
        return self.style.reference_look, self.style.floating_look

    @property
    def fundus(self) -> Array:
        extent = field_only if self.style.field_only else whole_frame
        return self.sampled("under", self.scene.reference.picture, None, self.looks[0].applied, extent)

    @property
    def slo(self) -> Array:
        return self.sampled("over", self.floating.picture, self.scene.pose, self.looks[1].applied, field_only)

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
    return drawing.slo_where(columns ^ ((ys + view.y / view.step - view.height / 2) // tile % 2 == 0))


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
    view, pose = Viewport.whole(drawing.scene.reference.shape, 320), drawing.scene.pose
    frames = drawing.scene.reference.detail.sample(view), drawing.floating.detail.sample(view, pose and pose.inverse)
    first, second = (unpacked(frame)[np.minimum(*frames) >= OPAQUE, 0] - 128.0 for frame in frames)
    return bool(first @ second < 0)


def _green_magenta(drawing: _Drawing) -> Array:
    fundus, slo = drawing.sampled("under", drawing.scene.reference.detail, None), drawing.moved(drawing.floating.detail)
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
    return np.hstack([half.fundus, mix(np.zeros_like(half.slo), half.slo, 1)])


def _agreement(drawing: _Drawing) -> Array:
    scene, pose = drawing.scene, drawing.scene.pose
    assert pose is not None
    key = (scene.reference, drawing.floating, pose)
    marks = drawing.remembered(
        "votes", key, lambda: agreement_picture(scene.reference.prepared, drawing.floating.prepared, pose)
    )
    assert isinstance(marks, Picture)
    return mix(mix(drawing.fundus, drawing.slo, drawing.style.amount), drawing.sampled("marks", marks, pose), 1)


def _layer(drawing: _Drawing) -> Array:
    layer = drawing.scene.layer
    return drawing.fundus if layer is None else mix(drawing.fundus, drawing.moved(layer.picture), drawing.style.amount)


@dataclass(frozen=True)
class Mode:
    """`amount` names the mode's slider, if it has one."""

    label: str
    summary: str
    amount: str
    draw: Callable[[_Drawing], Array]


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
    "layer": Mode(
        "Layer", "A topography map or a segmentation of the SLO, carried onto the fundus.", "Opacity", _layer
    ),
}
