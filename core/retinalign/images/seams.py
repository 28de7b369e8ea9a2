"""Finding the straight lines along which an image breaks off, as a scan does where the eye moved."""

import numpy as np

from retinalign.arrays import Array

_COLUMNS, _MIN_COLUMNS = 256, 48
# Compression leaves faint breaks at regular rows, so a seam must stand out from nearly all the others.
_USUAL_PERCENTILE, _MIN_EXCESS = 95, 0.25


def seam_rows(values: Array) -> Array:
    """The y of each place between two rows where most columns change more than they do just above and below."""
    steps = np.abs(np.diff(values[:, :: max(1, values.shape[1] // _COLUMNS)].copy("K"), axis=0))
    around = np.maximum(np.maximum(steps[:-6], steps[1:-5]), np.maximum(steps[5:-1], steps[6:]))
    counts = np.count_nonzero(np.isfinite(around), axis=1)
    rows = np.flatnonzero(counts >= _MIN_COLUMNS)
    if not len(rows):
        return np.zeros(0)
    shares = np.count_nonzero(steps[3:-3] > around, axis=1)[rows] / counts[rows]
    return np.asarray(rows[shares > np.percentile(shares, _USUAL_PERCENTILE) + _MIN_EXCESS] + 3.5)
