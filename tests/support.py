"""Inputs and measurements that several tests share."""

import struct

import numpy as np
import PIL.Image
import PIL.ImageDraw
import pydicom
from scipy import ndimage

from retinalign.display.overlay import Scene
from retinalign.display.placed import Placed
from retinalign.geometry.mapping import Mapping
from retinalign.geometry.matrices import corners_of
from retinalign.model.project import Project


def miss(found, truth, shape=(384, 384)):
    """The largest distance between two transforms over the middle of the floating image."""
    corners = corners_of(shape)
    points = corners.mean(axis=0) + 0.6 * (corners - corners.mean(axis=0))
    return np.linalg.norm(found(points) - truth(points), axis=1).max()


class Wobble(Mapping):
    home = (192.0, 192.0)

    def forward(self, points):
        return points + np.outer(np.sin(points[:, 1] / 45), (8, 0))


def lattice(shape=(384, 384), margin=20, step=8):
    return np.mgrid[margin : shape[1] - margin : step, margin : shape[0] - margin : step].reshape(2, -1).T.astype(float)


def distances(found, truth, points):
    return np.hypot(*(found(points) - truth(points)).T)


def drawn_on(pixels, centre, radius, ink="lime", width=2):
    """An ETDRS grid, as a viewer draws it."""
    picture, (x, y) = PIL.Image.fromarray(pixels).convert("RGB"), centre
    pen = PIL.ImageDraw.Draw(picture)
    for share in (1 / 6, 1 / 2, 1):
        pen.circle((x, y), share * radius, outline=ink, width=width)
    for dx, dy in 0.707 * radius * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]):
        pen.line((x + dx / 6, y + dy / 6, x + dx, y + dy), ink, width)
    return np.asarray(picture)


def striped(pixels, seed):
    """Each row and each column has a gain of its own, as on a poor sensor."""
    random = np.random.default_rng(seed)
    down, across = (ndimage.gaussian_filter1d(random.normal(0, 0.25, side), 1.2) for side in pixels.shape[:2])
    return (pixels.T * (1 + down + across[:, None])).T.clip(0, 255).astype(np.uint8)


def hairy(pixels, seed):
    """Soft, dark curves from the top and the bottom, as of hairs on the optics. They are no steeper than vessels."""
    random, (height, width), along = np.random.default_rng(seed), pixels.shape[:2], np.linspace(0, 0.6, 20)
    hairs = PIL.Image.new("L", (width, height))
    for number in range(40):
        xs, ys = np.polyval(random.normal((0, 0, 0.5), (0.6, 0.3, 0.3)), along), abs(number % 2 - along)
        PIL.ImageDraw.Draw(hairs).line([*zip(width * xs, height * ys, strict=True)], 255, max(2, width // 200))
    shade = ndimage.gaussian_filter(np.asarray(hairs) / 255, width / 300)
    return (pixels.T * (1 - 0.4 * shade.T)).T.astype(np.uint8)


def fogged(pixels, columns):
    foggy = pixels.copy()
    noise = np.random.default_rng(0).normal(0, 3, pixels.shape)
    foggy[:, columns] = np.clip(ndimage.gaussian_filter(pixels.astype(float), 30) + noise, 0, 255)[:, columns]
    return foggy


def texture(seed, shape=(48, 56), sigma=2.0):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), sigma)
    return np.rint((smooth - smooth.min()) / np.ptp(smooth) * 255).astype(np.uint8)


def vol_bytes(pixels, spacing=(0.011, 0.012), eye=b"OD", patient=b"TESTPATIENT"):
    header = bytearray(2048)
    header[:11] = b"HSF-OCT-103"
    struct.pack_into("<iidd", header, 48, pixels.shape[1], pixels.shape[0], *spacing)
    header[84:86] = eye
    header[140 : 140 + len(patient)] = patient
    return bytes(header) + pixels.tobytes()


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=8, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
    dataset.PatientName = dataset.PatientID = "TESTPATIENT"
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)


def write_compressed_dicom(path, pixels, syntax, stream, photometric="MONOCHROME2", bits=8, **tags):
    write_dicom(path, pixels, photometric.replace("_422", "").replace("YBR_RCT", "RGB"), bits, **tags)
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation = syntax, photometric
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(stream)])
    dataset.save_as(path)


def scene_of(reference, floating=None, pose=None, layer=None):
    return Scene((Placed(reference), *[Placed(floating, pose)] * bool(floating)), ((layer, pose),) * bool(layer))


def project_of(*pairs):
    return Project().with_new_pairs(pairs)
