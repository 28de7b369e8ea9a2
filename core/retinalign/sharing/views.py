"""A view as a picture or an animation: no text of the images, no label and no date."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.display.footer import with_caption, with_colour_bars, with_verdict
from retinalign.display.overlay import Scene, Style
from retinalign.display.picture import Viewport
from retinalign.display.sketch import Sketch, moved, with_sketch
from retinalign.eyes.cards import Card
from retinalign.eyes.change import CHANGE_KEY
from retinalign.geometry.matrices import apply_matrix, resize_matrix
from retinalign.measuring.chart import Chart, Shown
from retinalign.measuring.drawing import whole_sketch, without_drafts
from retinalign.measuring.scan_lines import ShownScan, b_scan_bars, b_scan_sketch, scan_bytes
from retinalign.work import spread

_MAX_SHEET_SIZE, _MIN_PICTURE_SIZE = 12_000, 900
_CLOSE_UP_MARGIN = 1.7
MAX_FRAME_SIZE = 1200
FLICKER_SECONDS, VISIT_SECONDS = 0.45, 0.8
# A B-scan is drawn this many times as deep as it is, as OCT devices show it.
B_SCAN_STRETCH = 1.5


@dataclass(frozen=True)
class Shot:
    """One picture of a view. Without `part` it has the whole field."""

    card: Card
    style: Style
    part: Viewport | None = None

    def viewport(self, longest: int, *, at_most: bool = False) -> Viewport:
        """That many pixels long; with `at_most`, as fine as the finest image if that is fewer."""
        assert self.card.scene is not None and self.card.bounds is not None
        view = self.part or Viewport.around(self.card.bounds)
        view = view if self.part else dataclasses.replace(view, width=view.width * self.style.panes)
        side = view.step * max(view.width, view.height)
        finest = max(side / min(image.scale for image in self.card.scene.images), _MIN_PICTURE_SIZE)
        step = side / (min(longest, finest) if at_most else longest)
        width, height = (max(2, round(each * view.step / step)) for each in (view.width, view.height))
        return Viewport(view.x, view.y, step, width - width % self.style.panes, height)


def close_ups(chart: Chart, cards: Sequence[Card], style: Style) -> list[Shot]:
    """Of aligned images, all around everything that is outlined on them."""
    images = [card.indices[0] for card in cards]
    outlines = (each for each in chart.marks if each.mark.kind == "outline" and each.image in images)
    if not (rings := [chart.aligned.to_frame[image](ring) for image, mark in outlines for ring in mark.rings]):
        return []
    low, high = np.nanmin(points := np.concatenate(rings), axis=0), np.nanmax(points, axis=0)
    (x, y), side = ((low + high) / 2).tolist(), _CLOSE_UP_MARGIN * float((high - low).max())
    return [Shot(card, style, Viewport(x, y, side / 1000, 1000, 1000)) for card in cards]


def overlays_on(scene: Scene, chart: Chart, shown: Shown, style: Style, scan: ShownScan | None) -> Scene:
    """With the layers, marks and scan lines that the window draws."""
    layers = tuple((each.layer, mapping) for each, mapping in chart.layers_in(shown))
    sketch = whole_sketch(without_drafts(chart), shown, with_layers=style.shows_layers)
    return dataclasses.replace(scene, layers=layers, sketch=(*(scan.on_view(chart, shown) if scan else ()), *sketch))


def shared_scene(chart: Chart, shot: Shot, scan: ShownScan | None) -> Scene:
    assert shot.card.scene is not None
    described = (chart.eye.images[index] for index in shot.card.indices)
    images = tuple(
        dataclasses.replace(placed.corrected(image.corrections).shared(), look=image.look)
        for placed, image in zip(shot.card.scene.images, described, strict=True)
    )
    scene = dataclasses.replace(shot.card.scene, images=images, cache={})
    return overlays_on(scene, chart, shot.card.captioned, shot.style, scan)


def view_picture(chart: Chart, shots: Sequence[Shot], columns: int, scan: ShownScan | None = None) -> Array:
    """RGB of the panes at the images' own resolution, each with its caption, verdict and scale bar."""
    columns = min(columns, len(shots))
    sizes = (shot.viewport(_MAX_SHEET_SIZE // columns, at_most=True) for shot in shots)
    longest = max(max(view.width, view.height) for view in sizes)
    tiles = [_tile(chart, shot, shot.viewport(longest), scan) for shot in shots]
    height, width = (max(tile.shape[axis] for tile in tiles) + 2 for axis in (0, 1))
    sheet = np.zeros((math.ceil(len(tiles) / columns) * height - 2, columns * width - 2, 3), np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // columns * height, index % columns * width
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
    return with_b_scan(sheet, scan, width - 2)


def with_b_scan(picture: Array, scan: ShownScan | None, width: int) -> Array:
    """Below the picture, in the middle."""
    if scan is None:
        return picture
    below = with_caption(b_scan_picture(scan, width, width / Style().screen_width), scan.caption)
    spare = picture.shape[1] - width
    return np.vstack([picture, np.pad(below, ((0, 0), (spare // 2, spare - spare // 2), (0, 0)))])


def b_scan_picture(shown: ShownScan, width: int, magnification: float) -> Array:
    import PIL.Image

    pixels, (across, down) = scan_bytes(shown.scan), shown.scan.spacing_mm
    height = min(
        max(round(width * B_SCAN_STRETCH * len(pixels) * down / (pixels.shape[1] * across)), width // 6), width
    )
    picture = PIL.Image.fromarray(pixels).resize((width, height), PIL.Image.Resampling.BICUBIC).convert("RGB")
    to_picture = resize_matrix(pixels.shape, (height, width))
    own = b_scan_sketch(shown, len(pixels))
    spacing = across / to_picture[0, 0], down / to_picture[1, 1]
    sketch: Sketch = (
        *moved(own, lambda points: apply_matrix(to_picture, points)),
        *b_scan_bars(spacing, (12 * magnification, height - 10 * magnification), height / 4),
    )
    return with_sketch(np.asarray(picture), sketch, magnification)


def animation_frames(chart: Chart, shots: Sequence[Shot]) -> list[Array]:
    """All with the field of the first."""
    view = shots[0].viewport(MAX_FRAME_SIZE, at_most=True)
    return spread(lambda shot: _tile(chart, shot, view, None), shots)


def _tile(chart: Chart, shot: Shot, view: Viewport, scan: ShownScan | None) -> Array:
    card, scene = shot.card, shared_scene(chart, shot, scan)
    picture = with_caption(scene.render_rgb(view, shot.style), card.caption(chart.eye, anonymous=True))
    if scene.change is not None:
        picture = with_caption(picture, f"Since image {card.indices[0] + 1}: {CHANGE_KEY}", below=True)
    picture, mm = with_colour_bars(picture, scene.legends(shot.style)), chart.mm_per_pixel(card.captioned)
    return with_verdict(picture, card.assessment, mm and mm * view.step, scene.hides_retina)
