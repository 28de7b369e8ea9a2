"""Three small simulated visits of one eye, whose lesion grows, with the truth of where each lies."""

import imageio.v3 as iio
import numpy as np

import retinalign as ra
from retinalign.images.simulation import simulate_pair, view_transform
from retinalign.lazy import cached_property
from support import texture

SIZE, LESION = 384, (790, 760)
NAMES = [f"1002_OS_faf_{day}.png" for day in ("2024-03-04", "2025-01-13", "2026-02-09")]


class Visits:
    """`truths` lead to the sample photograph, in which `LESION` is."""

    def __init__(self):
        self.truths = [view_transform(*each, 24, SIZE) for each in (((330, 40), 1), ((400, -30), -3), ((290, 90), 4))]
        self.pixels = [self.view(index, *each) for index, each in enumerate(((1.0, 30), (0.7, 45), (1.1, 60)))]
        self.stranger = texture(5, (SIZE, SIZE), 3)

    def view(self, index, exposure, radius):
        truth = self.truths[index]
        places = truth(np.stack(np.meshgrid(np.arange(SIZE), np.arange(SIZE)), axis=-1))
        lesion = np.clip((radius - np.linalg.norm(places - LESION, axis=-1)) / 4, 0, 1)
        pixels = simulate_pair(truth, size=SIZE, seed=index, speckle=0.07).slo.pixels
        return np.clip(pixels * exposure * (1 - 0.7 * lesion), 0, 255).astype(np.uint8)

    @cached_property
    def eye(self):
        return ra.align_eye(self.pixels)

    def between(self, source, target):
        return self.truths[source].then(self.truths[target].inverted())

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, pixels in zip(NAMES, self.pixels, strict=True):
            iio.imwrite(folder / name, pixels)
        return [folder / name for name in NAMES]
