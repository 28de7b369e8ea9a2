"""Finding captions that are burnt in over the retina. They name patients, and two alike would match each other."""

import numpy as np

from retinalign.arrays import Array
from retinalign.images.filters import blur

_CONTRAST = 30
_WHITE, _BLACK = 180, 80
_LEAST_HEIGHT = 5
_LEAST_LETTERS = 5
_MOST_MARKS = 1500


def find_captions(grey: Array) -> list[tuple[int, int, int, int]]:
    """The top, bottom, left and right of each line of near-white or near-black letters on a 0-255 plane."""
    white, black = grey >= _WHITE, grey <= _BLACK
    contrast = grey - blur(grey, 6)
    boxes = _lines(white & (contrast > _CONTRAST)) + _lines(black & (contrast < -_CONTRAST))
    # Descenders, punctuation and a faint first or last letter lie beyond the marks that were found.
    return [
        (max(0, top - pad), bottom + pad, max(0, left - 3 * pad), right + 3 * pad)
        for top, bottom, left, right in boxes
        for pad in [(bottom - top) // 2 + 1]
    ]


def _lines(strokes: Array) -> list[tuple[int, int, int, int]]:
    """Marks of like height that stand next to each other on one baseline, as nothing on a retina does."""
    from scipy import ndimage
    from scipy.sparse.csgraph import connected_components

    rows = np.flatnonzero(strokes.any(axis=1))
    if len(rows) < _LEAST_HEIGHT:
        return []
    found = ndimage.find_objects(ndimage.label(strokes[rows[0] : rows[-1] + 1], np.ones((3, 3)))[0])
    marks = np.array([(down.start + rows[0], down.stop + rows[0], across.start, across.stop) for down, across in found])
    heights = marks[:, 1] - marks[:, 0]
    marks = marks[
        (heights >= _LEAST_HEIGHT) & (heights <= len(strokes) / 12) & (marks[:, 3] - marks[:, 2] <= 4 * heights)
    ]
    if not _LEAST_LETTERS <= len(marks) <= _MOST_MARKS:
        return []
    top, bottom, left, right = marks.T[..., None]
    taller = np.maximum(bottom - top, (bottom - top).T)
    level = (np.abs(bottom - bottom.T) <= taller // 12) & (np.abs(top - top.T) <= 0.35 * taller)
    labels = connected_components(level & (np.maximum(left, left.T) - np.minimum(right, right.T) <= 2 * taller))[1]
    lines = [marks[labels == label] for label in np.flatnonzero(np.bincount(labels) >= _LEAST_LETTERS)]
    return [_whole_line(strokes, line) for line in lines]


def _whole_line(strokes: Array, marks: Array) -> tuple[int, int, int, int]:
    """Take in the rest of the line, whose letters may have run together or broken up."""
    top, bottom = int(marks[:, 0].min()), int(marks[:, 1].max())
    inked = np.flatnonzero(strokes[top:bottom].sum(axis=0) >= 2)
    runs = np.split(inked, np.flatnonzero(np.diff(inked) > 3 * (bottom - top)) + 1)
    left, right = int(marks[:, 2].min()), int(marks[:, 3].max())
    ends = [int(end) for run in runs if len(run) and run[0] < right and run[-1] >= left for end in run[[0, -1]]]
    return top, bottom, min([left, *ends]), max([right, *ends])
