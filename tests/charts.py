"""Eyes whose alignment and scale are known exactly, without a registration."""

import dataclasses
import datetime

import numpy as np

from retinalign.measuring.editing import new_mark, with_mark
from retinalign.model.eye import Eye, Pair
from retinalign.model.image import EyeImage, ImageLink
from visits import NAMES

DATES = [datetime.date.fromisoformat(name[12:-4]) for name in NAMES]
YEARS = np.array([(date - DATES[0]).days / 365.25 for date in DATES])


def with_spacing(runs, spacings):
    """As if the images with these indices had stated those scales."""

    def stated(facts, index):
        return dataclasses.replace(facts, spacing_mm=spacings.get(index))

    return {
        ends: dataclasses.replace(run, reference=stated(run.reference, ends[0]), floating=stated(run.floating, ends[1]))
        for ends, run in runs.items()
    }


def eye_of(paths, runs, dates=DATES, modalities=("Autofluorescence",) * 3):
    described = zip(map(ImageLink, map(str, paths)), modalities, dates, strict=False)
    images = tuple(EyeImage(link, f"Zebulon {date}", kind, "R", date) for link, kind, date in described)
    pairs = tuple(Pair(str(ends), *(images[end].link for end in ends), (run,)) for ends, run in runs.items())
    return Eye(name="Zebulon", images=images, pairs=pairs)


def marked(chart, image, kind, points, **changes):
    placed = new_mark(chart, image, kind, (tuple(map(tuple, np.asarray(points, float).tolist())),))
    return chart.updated(with_mark(chart.eye, placed._replace(mark=dataclasses.replace(placed.mark, **changes))))


def square(middle, side):
    return np.add(middle, side / 2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]))
