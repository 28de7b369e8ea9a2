"""Matching the vessels afresh under a finished mapping, to learn where they line up and where they do not.

A close look tells whether each place holds. A far look finds parts that belong somewhere else. Lengths are in floating
pixels, and a plane has one value for each corner of the close look's `grid`.
"""

import math
from collections.abc import Iterator

import numpy as np

from retinalign.arrays import Array
from retinalign.geometry.lattice import every_pixel
from retinalign.geometry.mapping import compose
from retinalign.geometry.smoothing import Displacements
from retinalign.geometry.transform import IDENTITY
from retinalign.images.features import continuation
from retinalign.images.prepared import PreparedImage
from retinalign.lazy import cached_property
from retinalign.registration.blocks import MIN_ENERGY, Blocks, Peaks, find_peaks
from retinalign.registration.comparison import MIN_EVIDENCE, VESSEL_EDGES, Comparison, Overlap
from retinalign.registration.consensus import consensus_peaks
from retinalign.registration.matches import Matches
from retinalign.registration.precision import NEAREST_PEAK, measured_offsets
from retinalign.registration.strays import stray_distances
from retinalign.work import spread

_BLOCK = 24
_CLOSE_SIZE, _CLOSE_REACH = 450, 3
_FAR_SIZES, _FAR_REACH = (128, 190), 0.13
# One block can match by chance. A place holds if the blocks around it reach one of these on average: the first
# with their edges, or the second with their ridges.
_HOLDING_CORRELATIONS, _HOLDING_SIGMA = (0.2, 0.25), 0.8
# Where images are aligned, their correlation is at least the clarity of their vessels. This much less is dissent.
_DISSENTING_SHORTFALL, _DISSENT_SIGMA, _MAX_EXCESS = 0.03, 1.5, 0.05
# A block shows no vessel up to the first clarity, and surely one from the second.
_VESSEL_CLARITY = (0.08, 0.2)
# Around a block of this mean clarity there is a trace of one.
_FAINT_CLARITY = 0.025
_UNMATCHED_DENSITY, _UNMATCHED_SIGMA = 0.23, 2.5
# A small part counts as unmatched from this dissent on, which correctly aligned pairs hardly ever reach.
_UNMATCHED_DISSENT = 0.4
# A part belongs elsewhere if this many neighbouring blocks match this well there, and this much better than here.
_FAR_BLOCKS, _FAR_CORRELATION, _FAR_GAIN = 6, 0.35, 0.2
# A part beyond a seam is adrift if it has this many blocks, and less than this share of them hold.
_PART_BLOCKS, _ANCHORING_SHARE = 6, 0.25
# A side without a match is adrift if its blocks with vessels are this share of all. Correct pairs seldom have half.
_LOOSE_SIDE_VESSELS = 0.012
# A band beside a seam is judged from this many grid pixels on, and matches with this share of the whole's correlation.
_MIN_BAND_PIXELS, _BAND_SHARE = 1000, 0.4


class Inspection:
    def __init__(self, overlap: Overlap) -> None:
        self.overlap = overlap
        (self._close, self._close_peaks), (self._far, self._far_peaks) = spread(
            lambda look: look(overlap), (_look_closely, _look_far)
        )
        self.grid, self.pixel_size = self._close.lattice, self._close.comparison.pixel_size
        self.step = self.pixel_size * _BLOCK / 2
        self._present = self._close.plane(np.ones(len(self._close))) > 0

    @cached_property
    def shared(self) -> Array:
        """The plane of places that lie in both fields."""
        overlap, points = self.overlap, self.grid.samples(1).reshape(-1, 2)
        shared = overlap.floating.covers(points) & overlap.reference.covers(overlap.pose(points))
        return np.asarray(shared.reshape(self._present.shape))

    @cached_property
    def holds(self) -> Array:
        """The plane of places where the vessels line up, by their edges or by their ridges."""
        close, comparison = self._close, self._close.comparison
        (first,), (second,) = comparison.floating.ridges, comparison.reference.ridges
        by_ridges = close.sums(first * second) / np.sqrt(close.sums(first**2) * close.sums(second**2) + MIN_ENERGY)
        by_edges = close.correlations[:, _CLOSE_REACH, _CLOSE_REACH]
        # Capped, so that one strong block does not vouch for its neighbours.
        supports = (
            _blurred(close.plane(np.minimum(here, 2 * level) - level), _HOLDING_SIGMA)
            for here, level in zip((by_edges, by_ridges), _HOLDING_CORRELATIONS, strict=True)
        )
        return np.asarray((np.maximum(*supports) > 0) & self._present)

    @cached_property
    def nearest_matches(self) -> tuple[Array, tuple[Array, ...]]:
        """The plane of steps to the nearest place that holds, and the planes of that place's row and column."""
        from scipy import ndimage

        steps, nearest = ndimage.distance_transform_edt(~self.holds, return_indices=True)
        return steps if self.holds.any() else np.full(steps.shape, float(max(steps.shape))), tuple(nearest)

    @cached_property
    def dissent(self) -> Array:
        """A plane that reaches 1 where both images show clear vessels that have no match within reach."""
        shortfall = np.maximum(np.minimum(*self._clarities) - np.maximum(self._close_peaks.heights, 0), -_MAX_EXCESS)
        return (
            np.maximum(_blurred(self._close.plane(shortfall) * ~self.holds, _DISSENT_SIGMA), 0) / _DISSENTING_SHORTFALL
        )

    @cached_property
    def elsewhere(self) -> Array:
        """The plane of distances to where a part matches far better; 0 where there is no such place."""
        from scipy import ndimage

        far, peaks, near = self._far, self._far_peaks, slice(self._far.reach - 1, self._far.reach + 2)
        gains = peaks.heights - far.correlations[:, near, near].max(axis=(1, 2))
        parts = ndimage.label(far.plane((gains > _FAR_GAIN) & (peaks.heights > _FAR_CORRELATION)))[0]
        is_large = (np.bincount(parts.ravel()) >= _FAR_BLOCKS)[parts] & (parts > 0)
        distances = far.plane(np.hypot(*(far.moved(peaks.offsets) - far.centres).T)) * is_large
        places = far.lattice.in_cells(self.grid.samples(1)).T[::-1]
        large = ndimage.map_coordinates(distances, places, order=1, mode="nearest").T * ~self.holds
        if not self.overlap.has_evidence(MIN_EVIDENCE):  # where nothing is in place, no part can have strayed
            return np.asarray(large)
        close = self._close
        has_vessels = _blurred(close.plane(np.minimum(*self._clarities)), 1) > _FAINT_CLARITY
        small = stray_distances(close, ~close.at_blocks(self.holds), close.at_blocks(has_vessels))
        return np.asarray(np.maximum(large, close.plane(small)))

    @cached_property
    def unmatched(self) -> Array:
        """The plane of parts in which each image shows many vessels or clear ones, and none of them line up."""
        from scipy import ndimage

        apart = ~ndimage.binary_dilation(self.holds, iterations=2)
        density = np.minimum(*(_blurred(each * apart, _UNMATCHED_SIGMA) for each in self._vessels))
        # What adjoins such a part, well away from any match, is as likely to belong with it.
        around = (density > _UNMATCHED_DENSITY / 4) & ~self.holds | apart & self._present
        large = ndimage.binary_propagation(around & (density > _UNMATCHED_DENSITY), mask=around)
        return np.asarray(large | (self.dissent > _UNMATCHED_DISSENT) & ~self.holds)

    @cached_property
    def adrift(self) -> Array:
        """The plane of places that a seam or a gap cuts off from the matches, or beyond them: they may be anywhere."""
        from scipy import ndimage

        overlap, points, present = self.overlap, self.grid.samples(1), self._present
        pieces, count = ndimage.label(self.shared)
        adrift = self._holds_nowhere(pieces, present & (pieces > 0)) & (count > 1)
        adrift |= self._loose_sides()
        for image, places, scale in (
            (overlap.floating, points, 1),
            (overlap.reference, overlap.pose(points), overlap.scale),
        ):
            for axis, seams in enumerate(image.seams):
                is_clear = (np.abs(places[..., axis, None] - seams) > self.step * scale).all(axis=2)
                adrift |= self._holds_nowhere(np.digitize(places[..., axis], seams), present & is_clear) & (
                    len(seams) > 0
                )
                for middle in self._loose_bands(image, axis, self.step * scale):
                    adrift |= np.abs(places[..., axis] - middle) <= self.step * scale
        return adrift

    def _loose_sides(self) -> Array:
        """The plane of whole rows or columns beyond the outermost match, where either image shows vessels in them.

        The eye can jump too far for any search, and leave no sharp seam.
        """
        loose, counted = np.zeros_like(self._present), self._present & self.shared
        for lines, held in zip(np.indices(loose.shape), np.nonzero(self.holds & counted), strict=True):
            for side in (lines < held.min(), lines > held.max()) if len(held) else ():
                if max(each[side & counted].sum() for each in self._vessels) > _LOOSE_SIDE_VESSELS * counted.sum():
                    loose |= side
        return loose

    def _loose_bands(self, image: PreparedImage, axis: int, width: float) -> Iterator[float]:
        """The middles of the bands beside seams whose own pixels do not match.

        Blocks reach across a thin strip that a seam cuts off, and hold by what lies beyond it.
        """
        comparison, seams = self._close.comparison, image.seams[axis]
        if not len(seams):
            return
        to_image = compose(comparison.to_floating, IDENTITY if image is self.overlap.floating else self.overlap.pose)
        places, usual = every_pixel(to_image, comparison.shape)[axis], comparison.correlation(comparison.both)
        for seam in seams.tolist():
            middles = (seam - width / 2, seam + width / 2)
            bands = [comparison.both * (np.abs(places - middle) < width / 2) for middle in middles]
            if min(map(np.count_nonzero, bands)) > _MIN_BAND_PIXELS:
                scores = [comparison.correlation(band) for band in bands]
                if min(scores) < _BAND_SHARE * usual:
                    yield middles[np.argmin(scores)]

    def _holds_nowhere(self, parts: Array, counted: Array) -> Array:
        blocks, held = (np.bincount(parts[each], minlength=parts.max() + 1) for each in (counted, counted & self.holds))
        return np.asarray(((blocks >= _PART_BLOCKS) & (held < _ANCHORING_SHARE * blocks))[parts])

    @property
    def clear_share(self) -> float:
        """Of the blocks, those with clear vessels, in the image that has fewer."""
        return min(np.count_nonzero(each > _VESSEL_CLARITY[1]) for each in self._clarities) / max(len(self._close), 1)

    @property
    def residuals(self) -> Displacements:
        """The offsets that remain. Both looks count unless they are on about the same grid."""
        far = measured_offsets(self._far, self._far_peaks)
        if self._far.comparison.pixel_size < math.sqrt(2) * self.pixel_size:
            return far
        return far.joined(measured_offsets(self._close, self._close_peaks))

    @cached_property
    def matches(self) -> Matches:
        close, peaks = self._close, self._close_peaks
        offsets = np.dstack([close.plane(part) for part in (close.moved(peaks.offsets) - close.centres).T])
        against = ((self.dissent >= 1) | (self.elsewhere > self.step / 2) | self.unmatched) & self._present
        return Matches.of(self.grid, offsets, close.plane(peaks.heights), np.where(self.holds, 1, -1 * against))

    @cached_property
    def _vessels(self) -> list[Array]:
        """For each image, the plane of how surely a block shows a vessel, from 0 to 1."""
        return [self._close.plane(np.interp(each, _VESSEL_CLARITY, (0, 1))) for each in self._clarities]

    @cached_property
    def _clarities(self) -> list[Array]:
        """For each image and each block, how well its edges continue, on the scale of a correlation."""
        comparison, sums = self._close.comparison, self._close.sums
        return spread(
            lambda field: (
                sums(continuation(field) * comparison.both)
                / (sums(np.einsum("kyx,kyx,yx->yx", field, field, comparison.both)) + 1e-9)
            ),
            (comparison.reference.field, comparison.floating.field),
        )


def _look_closely(overlap: Overlap) -> tuple[Blocks, Peaks]:
    # On a grid finer than their long side, oblong pixels draw noise out into streaks that pass for vessels.
    aspect = max(
        max(each.image.pixel_aspect, 1 / each.image.pixel_aspect) for each in (overlap.reference, overlap.floating)
    )
    size = int(np.clip(overlap.resolution / aspect, _FAR_SIZES[0], _CLOSE_SIZE))
    blocks = Blocks(Comparison(overlap, size, VESSEL_EDGES), _BLOCK, _CLOSE_REACH)
    spread(lambda side: side.ridges, (blocks.comparison.floating, blocks.comparison.reference))  # made side by side
    return blocks, find_peaks(blocks.correlations, NEAREST_PEAK)


def _look_far(overlap: Overlap) -> tuple[Blocks, Peaks]:
    size = int(np.clip(overlap.resolution / 1.5, *_FAR_SIZES))
    blocks = Blocks(Comparison(overlap, size, VESSEL_EDGES), _BLOCK, round(_FAR_REACH * size))
    return blocks, consensus_peaks(blocks)


def _blurred(plane: Array, sigma: float) -> Array:
    from scipy import ndimage

    return ndimage.gaussian_filter(plane, sigma, mode="constant")
