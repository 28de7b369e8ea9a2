"""The search for the right basin: orientation fields, correlated over every shift at each scale and angle."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.geometry.matrices import apply_matrix
from retinalign.geometry.transform import Transform
from retinalign.images.prepared import PreparedImage
from retinalign.lanes import LANES, filled, load, store
from retinalign.registration.fourier import fast_size, transposed_spectra
from retinalign.registration.search_field import SearchField
from retinalign.work import checkpoint, spread

_MIN_OVERLAP = 0.15
# Poses are distinct if they place the field this share of its width apart.
_DISTINCT_SHARE = 0.04
_PEAKS_PER_MAP, _PEAKS_PER_TURN = 2, 4
_PEAK_RADIUS = 4
# In standard deviations. The highest peaks between different eyes stay under 9.
_OUTSTANDING_SCORE = 9.5
_RATIOS_PER_BATCH = 4
# A narrower field gets fewer pixels, by this power of the ratio, so that the wider one's transform stays affordable.
_SPAN_POWER = 0.35
# With less than full padding, only overlaps too small to count wrap around.
_PADDING = 0.7


@dataclass(frozen=True)
class Sweep:
    """What one pass tries: each ratio of field widths, at each angle added to each turn, plain or mirrored.

    A turn costs the transform of the wider field and an angle that of the narrower, so a full circle is cheapest
    as a few of each. The narrower field is `span` px across when the two are equal. The likeliest ratio comes first.
    """

    ratios: Sequence[float]
    angles: Sequence[float]
    turns: Sequence[float] = (0,)
    mirrors: Sequence[bool] = (False,)
    span: float = 56
    keep: int = 8


class _Peak(NamedTuple):
    score: float
    ratio: float
    matrix: Array


class Search:
    """Keeps both images' fields between passes."""

    def __init__(self, reference: PreparedImage, floating: PreparedImage) -> None:
        self._reference, self._floating = SearchField(reference), SearchField(floating)
        self.has_outstanding_peak = False

    def run(self, sweep: Sweep) -> Iterator[list[Transform]]:
        """An outstanding pose as soon as there is one, and at the end the sweep's other best poses, best first."""
        peaks: list[_Peak] = []
        offered: list[_Peak] = []
        in_order = sorted(sweep.ratios)
        for end in range(_RATIOS_PER_BATCH, len(sweep.ratios) + _RATIOS_PER_BATCH, _RATIOS_PER_BATCH):
            peaks += self._peaks(sweep.ratios[end - _RATIOS_PER_BATCH : end], sweep)
            peaks.sort(key=lambda peak: -peak.score)
            if peaks and peaks[0].score >= _OUTSTANDING_SCORE and not offered:
                self.has_outstanding_peak = True
                # A neighbouring ratio may be better still.
                place = in_order.index(peaks[0].ratio)
                if set(in_order[max(place - 1, 0) : place + 2]) <= set(sweep.ratios[:end]):
                    offered.append(peaks[0])
                    yield [Transform.from_matrix(peaks[0].matrix)]
        best = itertools.islice(self._distinct(peaks), sweep.keep)
        yield [Transform.from_matrix(peak.matrix) for peak in best if not any(peak is each for each in offered)]

    def _distinct(self, peaks: list[_Peak]) -> Iterator[_Peak]:
        probes, apart = self._floating.image.points[::40], _DISTINCT_SHARE * self._reference.image.diameter
        places = np.empty((0, *probes.shape))
        for peak in peaks:
            place = apply_matrix(peak.matrix, probes)
            if (np.linalg.norm(places - place, axis=2).mean(axis=1) > apart).all():
                places = np.concatenate([places, place[None]])
                yield peak

    def _peaks(self, ratios: Sequence[float], sweep: Sweep) -> list[_Peak]:
        scaled = [each for ratio in ratios for each in self._scaled(ratio, sweep.span)]
        spread(
            lambda field: field.prepare([size for each, size in scaled if each is field]),
            (self._reference, self._floating),
        )
        return [peak for found in spread(lambda ratio: self._correlate(ratio, sweep), ratios) for peak in found]

    def _scaled(self, ratio: float, span: float) -> list[tuple[SearchField, float]]:
        """The wider field and then the narrower, each with the size of a search pixel in its own pixels."""
        fields = (self._reference, self._floating) if ratio <= 1 else (self._floating, self._reference)
        share = min(ratio, 1 / ratio)
        narrow_span = span * share**_SPAN_POWER
        spans = (narrow_span / share, narrow_span)
        return [(field, field.image.diameter / across) for field, across in zip(fields, spans, strict=True)]

    def _correlate(self, ratio: float, sweep: Sweep) -> list[_Peak]:
        (wide, wide_pixel), (narrow, narrow_pixel) = self._scaled(ratio, sweep.span)
        wide_side, narrow_side = wide.extent(wide_pixel, sweep.turns), narrow.extent(narrow_pixel, sweep.angles)
        size = fast_size(max(wide_side + round(_PADDING * narrow_side), narrow_side))  # a strip can be the longer
        last_shift = (size + wide_side - narrow_side) // 2
        narrow_grids = narrow.grids(narrow_pixel, narrow_side, sweep.angles)
        sampled = narrow.sample(narrow_pixel, narrow_side, narrow_grids)
        # Energies and masks are smooth, so their mean over the angles serves for all.
        support = sampled[:, 2:].mean(axis=0)
        min_overlap = _MIN_OVERLAP * support[1].sum()
        narrow_spectra = transposed_spectra(_in_pairs(sampled[:, :2], support) / np.float32(size**2), size)
        products = np.empty((len(narrow_spectra) // 2, 2, size, size), np.float32)
        wide_planes = np.zeros((4, 2, wide_side, wide_side), np.float32)
        from_narrow, found = np.linalg.inv(narrow_grids), []
        for grid in np.concatenate([wide.grids(wide_pixel, wide_side, sweep.turns, each) for each in sweep.mirrors]):
            checkpoint()
            wide_planes[:, 0] = wide.sample(wide_pixel, wide_side, grid[None])[0]
            _multiply(transposed_spectra(wide_planes, size), narrow_spectra, products)
            maps = transposed_spectra(products, size).reshape(-1, size, size)
            energy, overlap = maps[-2:]
            weight = (overlap > min_overlap) / np.sqrt(np.maximum(energy, 1e-3 * energy.max() + 1e-20))
            peaks = np.zeros((len(narrow_grids), _PEAKS_PER_MAP, 3))
            _find_peaks(maps[: len(peaks)], weight, peaks)
            best = np.argsort(-peaks[..., 0], axis=None)[:_PEAKS_PER_TURN]
            scores, shifts = np.hsplit(peaks.reshape(-1, 3)[best], [1])
            moved = from_narrow[best // _PEAKS_PER_MAP]
            moved[:, :2, 2] += shifts - size * (shifts > last_shift)
            matrices = grid @ moved if ratio <= 1 else np.linalg.inv(grid @ moved)
            found += [
                _Peak(score, ratio, each) for (score,), each in zip(scores.tolist(), matrices, strict=True) if score > 0
            ]
        return found


def _in_pairs(fields: Array, support: Array) -> Array:
    """Complex planes that carry two angles each, for each part of the field in turn; and last the energy and the mask.

    One transform then gives two correlations, as its real and its imaginary part.
    """
    planes = np.zeros((-(-len(fields) // 2) + 1, 2, 2, *fields.shape[2:]), np.float32)
    planes[:-1, :, 0], planes[: len(fields) // 2, :, 1] = fields[::2], fields[1::2]
    planes[-1, 0, 0], planes[-1, 1, 1] = support
    return planes.reshape(-1, *planes.shape[2:])


@kernel
def _multiply(wide: Array, narrow: Array, products: Array) -> None:
    """The conjugate spectra of the correlations, which a forward transform turns into the correlations themselves."""
    area = products[0, 0].size
    for index in range(len(products)):
        first = 2 if index == len(products) - 1 else 0
        for start in range(0, area, LANES):
            at, real, imaginary = min(start, area - LANES), filled(np.float32(0)), filled(np.float32(0))
            for part in range(2):
                here, there = 2 * (first + part) * area + at, 2 * (2 * index + part) * area + at
                a, b, c, d = load(wide, here), load(wide, here + area), load(narrow, there), load(narrow, there + area)
                real, imaginary = real + a * c + b * d, imaginary + a * d - b * c
            store(products, 2 * index * area + at, real)
            store(products, (2 * index + 1) * area + at, imaginary)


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
