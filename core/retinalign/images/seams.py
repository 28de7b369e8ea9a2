"""Finding the straight lines along which an image breaks off, as a scan does where the eye moved."""

import numpy as np

from retinalign.arrays import Array
from retinalign.compiled import kernel

_COLUMNS, _MIN_COLUMNS = 256, 48
# Compression leaves faint breaks at regular rows, so a seam must stand out from nearly all the others.
_USUAL_PERCENTILE, _MIN_EXCESS = 95, 0.25


def seam_rows(values: Array) -> Array:
    """The y of each place between two rows where most columns change more than they do just above and below."""
    some = np.ascontiguousarray(values[:, :: max(1, values.shape[1] // _COLUMNS)])
    counts, breaks = np.zeros((2, max(len(some) - 7, 0)), np.int64)
    _count_breaks(some, counts, breaks)
    rows = np.flatnonzero(counts >= _MIN_COLUMNS)
    if not len(rows):
        return np.zeros(0)
    shares = breaks[rows] / counts[rows]
    return np.asarray(rows[shares > np.percentile(shares, _USUAL_PERCENTILE) + _MIN_EXCESS] + 3.5)


@kernel
def _count_breaks(values: Array, counts: Array, breaks: Array) -> None:
    """For each eight rows: the columns that can be judged, and those whose middle step is above the outer four."""
    for y in range(len(counts)):
        a, b, c, d = values[y], values[y + 1], values[y + 2], values[y + 3]
        e, f, g, h = values[y + 4], values[y + 5], values[y + 6], values[y + 7]
        judged = broken = 0
        for x in range(len(a)):
            step, total = abs(e[x] - d[x]), a[x] + b[x] + c[x] + f[x] + g[x] + h[x]
            judged += total == total
            is_above = (step > abs(b[x] - a[x])) & (step > abs(c[x] - b[x]))
            broken += is_above & (step > abs(g[x] - f[x])) & (step > abs(h[x] - g[x]))
        counts[y], breaks[y] = judged, broken
