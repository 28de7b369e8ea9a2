"""The search for the right basin: orientation fields, correlated over every shift at each scale and angle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.geometry.matrices import apply_matrix, resize_matrix, similarity_matrix
from retinalign.geometry.transform import IDENTITY, Transform
from retinalign.geometry.warp import warp_plane
from retinalign.images.features import orientation_field, without_trend
from retinalign.images.filters import blur, shrink
from retinalign.images.prepared import PreparedImage
from retinalign.work import checkpoint, spread

_LEAST_OVERLAP = 0.15
_DISTINCT = 0.04
_PEAKS_PER_MAP = 2
_PEAK_RADIUS = 4
_MIRROR = np.diag([-1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Sweep:
    """What one pass tries: each ratio of field widths, at each angle added to each turn, plain or mirrored.

    A turn costs the transform of the wider field and an angle that of the narrower, so a full circle is cheapest
    as a few of each. The narrower field is `span` px across when the two are equal.
    """

    ratios: Sequence[float]
    angles: Sequence[float]
    turns: Sequence[float] = (0,)
    mirrors: Sequence[bool] = (False,)
    span: float = 56
    keep: int = 8


@dataclass(frozen=True, eq=False)
class _Layers:
    """The two parts of an orientation field, its energy and its mask, on a grid with pixels half the search's."""

    planes: Array
    from_image: Array


class _Field:
    """One image's orientation field, ready to be sampled at any scale and angle."""

    def __init__(self, image: PreparedImage) -> None:
        self.image = image
        self.low, self.high = image.points.min(axis=0), image.points.max(axis=0)
        self.centre = (self.low + self.high) / 2
        self._square = image.to_square[:2, :2]
        self._layers: dict[int, _Layers] = {}

    def level(self, pixel_size: float) -> int:
        return round(2 * math.log2(pixel_size / self.image.finest))

    def prepare(self, level: int) -> None:
        if level in self._layers:
            return
        # The field is computed before shrinking, so that thin vessels survive.
        pixel_size = self.image.finest * 2 ** (level / 2)
        plane = self.image.plane(pixel_size / 4)
        field, mask = orientation_field(plane.values, max(0.8, 0.2 * pixel_size / plane.pixel_size))
        factor = max(1.0, pixel_size / 2 / plane.pixel_size)
        shape = (max(2, round(mask.shape[0] / factor)), max(2, round(mask.shape[1] / factor)))
        fineness = pixel_size / plane.pixel_size / factor
        planes = np.empty((4, *shape), np.float32)
        planes[:2] = [blur(shrink(part, shape), 0.37 * fineness) for part in field]
        planes[3] = shrink(mask, shape)
        without_trend(planes[:2], planes[3], 5 * fineness)
        planes[2] = blur(planes[0] ** 2 + planes[1] ** 2, 2 * fineness)
        self._layers[level] = _Layers(planes, np.linalg.inv(plane.to_image @ resize_matrix(shape, mask.shape)))

    def extent(self, pixel_size: float, angles: Sequence[float]) -> int:
        """The side of a square, in search pixels, that holds the field at each of these angles."""
        turns = np.exp(1j * np.radians(angles))[:, None] * ((self.image.points - self.centre) @ self._square @ (1, 1j))
        return math.ceil(float(2 * max(np.abs(turns.real).max(), np.abs(turns.imag).max()) / pixel_size)) + 1

    def grid(self, pixel_size: float, side: int, angle: float, mirrored: bool = False) -> Array:
        """From a square of search pixels to the image."""
        turned = similarity_matrix(pixel_size, angle) @ (_MIRROR if mirrored else np.eye(3))
        return np.asarray(
            similarity_matrix(target=self.centre)
            @ self.image.from_square
            @ turned
            @ similarity_matrix(source=((side - 1) / 2,) * 2)
        )

    def sample(self, pixel_size: float, side: int, grids: Array, parts: slice) -> Array:
        """(number of grids, number of parts, side, side), 0 outside."""
        layers = self._layers[self.level(pixel_size)]
        sampled = np.array(
            [
                [warp_plane(part, IDENTITY, (side, side), to_layers) for part in layers.planes[parts]]
                for to_layers in layers.from_image @ grids
            ]
        )
        sampled[np.isnan(sampled)] = 0
        return sampled

    def oriented(self, pixel_size: float, side: int, grids: Array) -> Array:
        """The field on each grid. Its values are doubled directions, so they turn twice as fast as the grid."""
        x_axes = grids[:, :2, 0] @ self._square @ (1, 1j) / pixel_size
        turn, handedness = x_axes.conj() ** 2, np.sign(np.linalg.det(grids))
        mix = np.array([[turn.real, -turn.imag], [handedness * turn.imag, handedness * turn.real]], np.float32)
        sampled = self.sample(pixel_size, side, grids, slice(2))
        return (mix.transpose(2, 0, 1) @ sampled.reshape(len(grids), 2, -1)).reshape(sampled.shape)


class Search:
    """Keeps both images' fields between passes."""

    def __init__(self, reference: PreparedImage, floating: PreparedImage) -> None:
        self._reference, self._floating = _Field(reference), _Field(floating)

    def run(self, sweep: Sweep) -> list[Transform]:
        """The best distinct poses of a sweep, best first."""
        needed = {
            (field, field.level(size)): None
            for ratio in sweep.ratios
            for field, size in self._scaled(ratio, sweep.span)
        }
        spread(lambda need: need[0].prepare(need[1]), sorted(needed, key=lambda need: need[1]))
        peaks = [peak for found in spread(lambda ratio: self._correlate(ratio, sweep), sweep.ratios) for peak in found]
        probes, least = self._floating.image.points[::40], _DISTINCT * self._reference.image.diameter
        kept: list[Transform] = []
        places = np.empty((0, *probes.shape))
        for _, matrix in sorted(peaks, key=lambda peak: -peak[0]):
            place = apply_matrix(matrix, probes)
            if (np.linalg.norm(places - place, axis=2).mean(axis=1) > least).all():
                kept.append(Transform.from_matrix(matrix))
                places = np.concatenate([places, place[None]])
                if len(kept) == sweep.keep:
                    break
        return kept

    def _scaled(self, ratio: float, span: float) -> list[tuple[_Field, float]]:
        """The wider field and then the narrower, each with the size of a search pixel in its own pixels."""
        fields = (self._reference, self._floating) if ratio <= 1 else (self._floating, self._reference)
        share = min(ratio, 1 / ratio)
        narrow_span = span * share**0.35
        spans = (narrow_span / share, narrow_span)
        return [(field, field.image.diameter / across) for field, across in zip(fields, spans, strict=True)]

    def _correlate(self, ratio: float, sweep: Sweep) -> list[tuple[float, Array]]:
        from scipy import fft

        (wide, wide_pixel), (narrow, narrow_pixel) = self._scaled(ratio, sweep.span)
        wide_side, narrow_side = wide.extent(wide_pixel, sweep.turns), narrow.extent(narrow_pixel, sweep.angles)
        # With less than full padding, only overlaps too small to count wrap around.
        size = fft.next_fast_len(wide_side + round(0.7 * narrow_side), real=True)
        last_shift = (size + wide_side - narrow_side) // 2

        def spectra(planes: Array) -> Array:
            return fft.fft(fft.rfft(planes, size, axis=-1), size, axis=-2)

        narrow_grids = np.array([narrow.grid(narrow_pixel, narrow_side, angle) for angle in sweep.angles])
        from_narrow = np.linalg.inv(narrow_grids)
        narrow_fields = spectra(narrow.oriented(narrow_pixel, narrow_side, narrow_grids)).conj()
        # Energies and masks are smooth, so their mean over a few of the angles serves for all.
        some = narrow_grids[len(narrow_grids) // 6 :: max(1, len(narrow_grids) // 3)]
        narrow_support = narrow.sample(narrow_pixel, narrow_side, some, slice(2, 4)).mean(axis=0)
        least_overlap, support = _LEAST_OVERLAP * narrow_support[1].sum(), spectra(narrow_support).conj()
        found = []
        for mirrored in sweep.mirrors:
            for turn in sweep.turns:
                checkpoint()
                grid = wide.grid(wide_pixel, wide_side, turn, mirrored)[None]
                product = narrow_fields * spectra(wide.oriented(wide_pixel, wide_side, grid))
                maps = fft.irfft2(product[:, 0] + product[:, 1], (size, size), overwrite_x=True)
                wide_support = spectra(wide.sample(wide_pixel, wide_side, grid, slice(2, 4))[0])
                energy, overlap = fft.irfft2(wide_support * support, (size, size), overwrite_x=True)
                weight = (overlap > least_overlap) / np.sqrt(np.maximum(energy, 1e-3 * energy.max() + 1e-20))
                peaks = np.zeros((len(maps), _PEAKS_PER_MAP, 3))
                _find_peaks(maps, weight, peaks)
                for flat in np.argsort(-peaks[..., 0], axis=None)[:4]:
                    score, *shift = peaks.reshape(-1, 3)[flat]
                    offset = [value - size if value > last_shift else value for value in shift]
                    to_wide = grid[0] @ similarity_matrix(target=offset) @ from_narrow[flat // _PEAKS_PER_MAP]
                    if score > 0:
                        found.append((score, to_wide if ratio <= 1 else np.linalg.inv(to_wide)))
        return found


@kernel
def _find_peaks(maps: Array, weight: Array, peaks: Array) -> None:
    """The highest separate peaks of each weighted map, as (height in standard deviations, x, y)."""
    size, weights, allowed = weight.shape[0], weight.ravel(), 1
    for i in range(len(weights)):
        allowed += weights[i] > 0
    for index in range(len(maps)):
        scores, power = maps[index].ravel(), np.float32(1e-30)
        for i in range(len(scores)):
            scores[i] *= weights[i]
            power += scores[i] * scores[i]
        # Positive floats order like their bits, and a maximum of integers vectorises.
        bits = scores.view(np.int32)
        for peak in range(peaks.shape[1]):
            highest, at = np.int32(0), 0
            for start in range(0, len(bits), size):
                row, row_highest = bits[start : start + size], np.int32(0)
                for i in range(len(row)):
                    row_highest = max(row_highest, row[i])
                if row_highest > highest:
                    highest, at = row_highest, start
            while highest > 0 and bits[at] != highest:
                at += 1
            y, x = at // size, at % size
            peaks[index, peak, 0] = scores[at] / math.sqrt(power / allowed)
            peaks[index, peak, 1], peaks[index, peak, 2] = x, y
            for near_y in range(y - _PEAK_RADIUS, y + _PEAK_RADIUS + 1):
                for near_x in range(x - _PEAK_RADIUS, x + _PEAK_RADIUS + 1):
                    scores[near_y % size * size + near_x % size] = 0
