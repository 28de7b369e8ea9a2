"""Bilinear resampling of one float32 plane, the inner loop of every comparison."""

import functools

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel
from retinalign.geometry.lattice import lattice
from retinalign.geometry.mapping import Mapping, Point, compose
from retinalign.geometry.transform import IDENTITY, Transform, substitution
from retinalign.lazy import cached_property

_SAME = np.eye(3)
_NO_NODES = np.empty((2, 0, 0), np.float32)
# A mapping that is no polynomial is evaluated at every few pixels, between which it is as good as straight.
_LATTICE_STEP = 4


class PlaneWarp:
    """Samples `source` on a new grid; NaN outside.

    The matrix `to_image` leads from that grid to the mapping's source, and `from_image` from its target to `source`.
    """

    def __init__(
        self, source: Array, mapping: Mapping, shape: tuple[int, ...], from_image: Array, to_image: Array
    ) -> None:
        self.mapping, self._shape = mapping, shape
        self._source = neighbour_pairs(source), source.shape[0], source.shape[1]
        self._linear = from_image[:2, :2]
        if isinstance(mapping, Transform):
            to_terms = _substitution(to_image.astype(float).tobytes())
            self._coefficients, self._nodes = from_image @ mapping.coefficients @ to_terms, _NO_NODES
        else:
            places = lattice(compose(to_image, mapping, from_image), (shape[0], shape[1]), _LATTICE_STEP)
            self._coefficients = IDENTITY.coefficients
            self._nodes = np.ascontiguousarray(np.moveaxis(places, 2, 0), np.float32)

    def __call__(self, shift: Point | None = None) -> Array:
        """`shift` follows the mapping, in its target's pixels: that is quicker than making another warp."""
        coefficients, nodes, width = self._coefficients, self._nodes, self._shape[1]
        if shift is not None and nodes.size:
            nodes = nodes + np.dot(self._linear, shift).astype(np.float32)[:, None, None]
        elif shift is not None:
            coefficients = coefficients + np.dot(self._per_shift, shift)
        warped = np.empty(self._shape, np.float32)
        scratch = np.empty((3, width + _LATTICE_STEP), np.float32), np.empty((2, width), np.uint64)
        _warp(*self._source, coefficients, nodes, warped, *scratch)
        return warped

    @cached_property
    def _per_shift(self) -> Array:
        """How the coefficients change with each of a shift's x and y."""
        return np.asarray(np.einsum("ra,t->rta", np.vstack([self._linear, (0, 0)]), self._coefficients[2]))


def warp_plane(
    source: Array, mapping: Mapping, shape: tuple[int, ...], from_image: Array = _SAME, to_image: Array = _SAME
) -> Array:
    return PlaneWarp(source, mapping, shape, from_image, to_image)()


@functools.lru_cache(maxsize=64)
def _substitution(matrix: bytes) -> Array:
    return substitution(np.frombuffer(matrix).reshape(3, 3))


def neighbour_pairs(plane: Array) -> Array:
    """Each float32 pixel with its right-hand neighbour, as one 64-bit word: half as many scattered reads."""
    return np.ndarray(plane.size - 1, np.uint64, plane, strides=4)


@kernel
def _warp(
    pairs: Array, height: int, width: int, c: Array, nodes: Array, warped: Array, scratch: Array, words: Array
) -> None:
    # Short loops for each row, so that all but one vectorise around the scattered reads.
    index, across, down = scratch[0].view(np.uint32), scratch[1], scratch[2]
    top_words, bottom_words = words[0], words[1]
    tops, bottoms = top_words.view(np.float32), bottom_words.view(np.float32)
    f32, i32 = np.float32, np.int32
    last_x, last_y, slack, zero = f32(width - 1), f32(height - 1), f32(1e-3), f32(0)
    stride = np.uint64(width)
    for y in range(warped.shape[0]):
        if nodes.size:
            band, share = y // _LATTICE_STEP, f32(y % _LATTICE_STEP / _LATTICE_STEP)
            for axis in range(2):
                above, below, out = nodes[axis, band], nodes[axis, band + 1], scratch[1 + axis]
                for node in range(len(above) - 1):
                    left = above[node] + share * (below[node] - above[node])
                    right = above[node + 1] + share * (below[node + 1] - above[node + 1])
                    for k in range(_LATTICE_STEP):
                        out[_LATTICE_STEP * node + k] = left + (right - left) * f32(k / _LATTICE_STEP)
        else:
            u0, v0 = (
                f32(c[0, 0] + y * (c[0, 2] + y * (c[0, 5] + y * c[0, 9]))),
                f32(c[1, 0] + y * (c[1, 2] + y * (c[1, 5] + y * c[1, 9]))),
            )
            u1, v1 = f32(c[0, 1] + y * (c[0, 4] + y * c[0, 8])), f32(c[1, 1] + y * (c[1, 4] + y * c[1, 8]))
            u2, v2 = f32(c[0, 3] + y * c[0, 7]), f32(c[1, 3] + y * c[1, 7])
            u3, v3 = f32(c[0, 6]), f32(c[1, 6])
            w0, w1 = f32(c[2, 0] + y * c[2, 2]), f32(c[2, 1])
            for x in range(warped.shape[1]):
                t = f32(i32(x))
                perspective = f32(1) / (w0 + t * w1)
                across[x] = (u0 + t * (u1 + t * (u2 + t * u3))) * perspective
                down[x] = (v0 + t * (v1 + t * (v2 + t * v3))) * perspective
        for x in range(warped.shape[1]):
            u, v = across[x], down[x]
            inside = (u >= -slack) & (u <= last_x + slack) & (v >= -slack) & (v <= last_y + slack)
            column = i32(u if u < last_x else last_x - f32(1)) if inside else i32(0)
            row = i32(v if v < last_y else last_y - f32(1)) if inside else i32(0)
            index[x] = i32(i32(row * i32(width)) + column)
            across[x] = u - f32(column) if inside else f32(np.nan)
            down[x] = v - f32(row) if inside else zero
        for x in range(warped.shape[1]):
            at = np.uint64(index[x])
            top_words[x], bottom_words[x] = pairs[at], pairs[at + stride]
        out = warped[y]
        for x in range(warped.shape[1]):
            top = tops[2 * x] + across[x] * (tops[2 * x + 1] - tops[2 * x])
            bottom = bottoms[2 * x] + across[x] * (bottoms[2 * x + 1] - bottoms[2 * x])
            out[x] = top + down[x] * (bottom - top)
