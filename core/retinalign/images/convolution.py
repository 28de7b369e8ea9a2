"""The 3×3 convolutions of a network, with half the products of a plain sum.

This is Winograd's F(4, 3) down the columns: six input rows are mixed into six others, each of those is convolved with
three taps along its length, and the results are mixed into four output rows.
"""

from collections.abc import Sequence

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import helper, kernel
from retinalign.lanes import LANES, at_least, filled, load, rounded_up, store
from retinalign.work import CORES, checkpoint, spread

_ROWS, _MIXES, _OUTPUTS_AT_ONCE = 4, 6, 4
_THREADED_PRODUCTS = 60_000_000
# Rows are laid end to end up to about this length: short ones would waste lanes, and long ones the cache.
_RUN = 192
# The mixes multiply two polynomials through their values at 0, ±1, ±2 and infinity. This one is for a column of taps.
_MIX_TAPS = np.array([(6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)]) / 24


class Convolution:
    """`taps` are (outputs, inputs, 9), and lie `gap` pixels apart. Outputs of zero are added, up to a multiple of 4."""

    def __init__(self, taps: Array, biases: Array, gap: int, is_rectified: bool) -> None:
        spare = -len(biases) % _OUTPUTS_AT_ONCE
        grouped = np.pad(taps, ((0, spare), (0, 0), (0, 0))).reshape(-1, _OUTPUTS_AT_ONCE, taps.shape[1], 3, 3)
        self._taps = np.einsum("my,goiyx->mgixo", _MIX_TAPS, grouped).astype(np.float32, "C")
        self._biases = np.pad(biases, (0, spare)).astype(np.float32)
        self.gap, self._floor = gap, np.float32(0 if is_rectified else -np.inf)

    def __call__(self, planes: Array, rows: range) -> Array:
        """Of planes with zeros around these rows. What the outputs hold beyond them, or in the border, is undefined."""
        outputs = np.empty((len(self._biases), *planes.shape[1:]), np.float32)
        firsts = rows.start + np.flatnonzero(np.arange(len(rows)) % (_ROWS * self.gap) < self.gap)
        parts = CORES if self._taps.size * planes[0].size > _THREADED_PRODUCTS else 1
        pitch = planes.shape[2]
        together = max(1, _RUN // pitch)

        def fill(part: int) -> None:
            some, length = firsts[len(firsts) * part // parts : len(firsts) * (part + 1) // parts], together * pitch
            length = rounded_up(length) + LANES
            mixed = np.zeros((_MIXES, len(planes), length + LANES), np.float32)
            sums = np.empty((_MIXES, len(outputs), length), np.float32)
            _convolve(planes, self._taps, self._biases, self.gap, self._floor, some, together, mixed, sums, outputs)

        spread(fill, range(parts))
        return outputs


def convolved(planes: Array, layers: Sequence[Convolution]) -> Array:
    """(C, H, W) planes after each layer in turn. Beyond their edges they count as zero."""
    border, (height, width) = max(layer.gap for layer in layers), planes.shape[1:]
    rows, columns = range(border, border + height), slice(border, border + width)
    sides = rounded_up(height, _ROWS * border) + 2 * border, max(width, LANES) + 2 * border
    given, planes = planes, np.zeros((len(planes), *sides), np.float32)
    planes[:, border : rows.stop, columns] = given
    for layer in layers:
        checkpoint()
        planes = layer(planes, rows)
        planes[:, :border] = planes[:, rows.stop :] = planes[..., :border] = planes[..., columns.stop :] = 0
    return planes[:, border : rows.stop, columns]


@helper
def _six_rows(values: Array, start: int, stride: int) -> tuple[Array, ...]:
    a, b, c = load(values, start), load(values, start + stride), load(values, start + 2 * stride)
    start += 3 * stride
    return a, b, c, load(values, start), load(values, start + stride), load(values, start + 2 * stride)


@helper
def _mix_inputs(planes: Array, start: int, stride: int, width: int, mixed: Array, place: int) -> None:
    step = mixed[0].size
    for left in range(0, width, LANES):
        x = min(left, width - LANES)
        a, b, c, d, e, f = _six_rows(planes, start + x, stride)
        even, odd, near, far = e - 4.0 * c, d - 4.0 * b, e - c, d - b
        store(mixed, place + x, e + 4.0 * a - 5.0 * c)
        store(mixed, place + x + step, even + odd)
        store(mixed, place + x + 2 * step, even - odd)
        store(mixed, place + x + 3 * step, near + 2.0 * far)
        store(mixed, place + x + 4 * step, near - 2.0 * far)
        store(mixed, place + x + 5 * step, f + 4.0 * b - 5.0 * d)


@helper
def _mix_outputs(
    sums: Array, start: int, bias: np.float32, floor: np.float32, width: int, outputs: Array, place: int, step: int
) -> None:
    for left in range(0, width, LANES):
        x = min(left, width - LANES)
        a, b, c, d, e, f = _six_rows(sums, start + x, sums[0].size)
        even, odd, far_even, far_odd = filled(bias) + b + c, filled(bias) + b - c, d + e, d - e
        store(outputs, place + x, at_least(a + even + far_even, floor))
        store(outputs, place + x + step, at_least(odd + 2.0 * far_odd, floor))
        store(outputs, place + x + 2 * step, at_least(even + 4.0 * far_even, floor))
        store(outputs, place + x + 3 * step, at_least(f + odd + 8.0 * far_odd, floor))


@helper
def _along_rows(mixed: Array, weights: Array, gap: int, length: int, sums: Array) -> None:
    """`weights` are flat, in the order outputs / 4, inputs, 3, 4: four outputs share each load."""
    stride, step, u64 = mixed.shape[1], sums.shape[1], np.uint64
    for x in range(0, length, LANES):
        tap = u64(0)
        for output in range(0, len(sums), _OUTPUTS_AT_ONCE):
            a = b = c = d = filled(np.float32(0))
            for source in range(len(mixed)):
                for across in range(3):
                    values = load(mixed, source * stride + x + gap * across)
                    a = a + weights[tap] * values
                    b = b + weights[tap + u64(1)] * values
                    c = c + weights[tap + u64(2)] * values
                    d = d + weights[tap + u64(3)] * values
                    tap += u64(4)
            place = output * step + x + gap
            store(sums, place, a)
            store(sums, place + step, b)
            store(sums, place + 2 * step, c)
            store(sums, place + 3 * step, d)


@kernel
def _convolve(
    planes: Array, taps: Array, biases: Array, gap: int, floor: np.float32,
    firsts: Array, together: int, mixed: Array, sums: Array, outputs: Array,
) -> None:  # fmt: skip
    """The four rows, `gap` apart, from each of `firsts` on."""
    height, pitch = planes.shape[1:]
    for begin in range(0, len(firsts), together):
        some = firsts[begin : begin + together]
        for index in range(len(some)):
            for plane in range(len(planes)):
                start, place = (plane * height + some[index] - gap) * pitch, plane * mixed.shape[2] + index * pitch
                _mix_inputs(planes, start, gap * pitch, pitch, mixed, place)
        for mix in range(_MIXES):
            _along_rows(mixed[mix], taps[mix].ravel(), gap, len(some) * pitch - 2 * gap, sums[mix])
        for index in range(len(some)):
            for plane in range(len(outputs)):
                start, place = plane * sums.shape[2] + index * pitch, (plane * height + some[index]) * pitch
                _mix_outputs(sums, start, biases[plane], floor, pitch, outputs, place, gap * pitch)
