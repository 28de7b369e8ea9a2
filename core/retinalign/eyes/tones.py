"""Matching the brightness of images in one frame, and how much each counts where they overlap."""

from collections.abc import Sequence

import numpy as np

from retinalign.arrays import Array
from retinalign.display.canvas import rgba
from retinalign.display.picture import DARK_LEVEL, Picture, Viewport, gain_bytes, unpack_rgba
from retinalign.display.placed import Placed, Sheet, bounds_of
from retinalign.images.filters import blur_inside
from retinalign.work import spread

_SIZE = 400
# Shares of a field's width: the blur that leaves only the lighting, and the band along its edge in which it fades.
_LIGHTING, _FEATHER = 0.03, 0.25
# Weights are raised to this power for the detail, so that two images mix only near the line between them.
_SHARPNESS = 3


def montage_tones(images: Sequence[Placed]) -> list[Sheet]:
    """For each image, its gain in each colour and its weight, all over the frame.

    The lighting is blended over the whole of each overlap and the detail over little of it, so there is no seam
    and no doubled vessel.
    """
    from scipy import ndimage

    view = Viewport.around(bounds_of(images), _SIZE)
    logs, masks = zip(*spread(lambda image: _log_colours(image, view), images), strict=True)
    widths = [np.sqrt(max(mask.sum(), 1)) for mask in masks]
    depths = np.array([ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1] for mask in masks])
    weights = np.minimum(depths / (_FEATHER * np.array(widths))[:, None, None], 1 + depths / _SIZE) ** 1.5
    lightings = np.array([_lighting(*each) for each in zip(logs, masks, widths, strict=True)])
    exposures = _exposures(lightings, weights)[:, None, None]
    common = ((lightings + exposures) * weights[..., None]).sum(axis=0) / (weights.sum(axis=0)[..., None] + 1e-9)
    shares = (weights / (weights.max(axis=0) + 1e-9)) ** _SHARPNESS

    def tone(index: int) -> Sheet:
        # Blurred again, since the weights change abruptly where two rims nearly meet.
        gains = _lighting(common - lightings[index], masks[index], widths[index] / 2)
        nearest = tuple(ndimage.distance_transform_edt(~masks[index], return_distances=False, return_indices=True))
        return _sheet(gains[nearest], 1 + 254 * shares[index], view)

    return spread(tone, range(len(images)))


def tone_like(image: Placed, model: Placed) -> Sheet:
    """One gain for all colours that gives an image the other's brightness. A lesion is too small to sway it."""
    view = Viewport.around(bounds_of([image, model]), _SIZE)
    (own, inside), (wanted, also) = (_log_colours(each, view) for each in (image, model))
    gain = np.median((wanted - own)[inside & also][:, :2].mean(axis=1)) if (inside & also).any() else 0.0
    return _sheet(np.broadcast_to(gain, own.shape), np.full(inside.shape, 255), view)


def _log_colours(image: Placed, view: Viewport) -> tuple[Array, Array]:
    pixels = unpack_rgba(image.sample(image.canvas.picture, view))
    return np.log(pixels[..., :3] + np.float32(DARK_LEVEL)), pixels[..., 3] == 255


def _lighting(logs: Array, mask: Array, width: float) -> Array:
    inside = mask.astype(np.float32)
    return np.dstack([blur_inside(plane * inside, inside, _LIGHTING * width) for plane in np.moveaxis(logs, 2, 0)])


def _exposures(lightings: Array, weights: Array) -> Array:
    """The offset of each image, in each colour, that best reconciles all overlaps. The offsets sum to zero."""
    count, flat = len(weights), weights.reshape(len(weights), -1)
    shared = flat @ flat.T
    sums = np.einsum("ipc,jp->ijc", lightings.reshape(count, -1, 3) * flat[..., None], flat, optimize=True)
    laplacian = np.diag(shared.sum(axis=1)) - shared + 1e-3 * np.eye(count)
    return np.asarray(np.linalg.solve(laplacian, (sums.transpose(1, 0, 2) - sums).sum(axis=1)))


def _sheet(log_gains: Array, weights: Array, view: Viewport) -> Sheet:
    pixels = rgba(gain_bytes(log_gains), weights.astype(np.uint8))
    return Sheet(Picture(pixels, (view.height, view.width)), view)
