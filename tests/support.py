"""Inputs and measurements that several tests share."""

import struct

import numpy as np
import pydicom
from scipy import ndimage

from retinalign.geometry.matrices import corners_of


def miss(found, truth, shape=(384, 384)):
    """The largest distance between two transforms over the middle of the floating image."""
    corners = corners_of(shape)
    points = corners.mean(axis=0) + 0.6 * (corners - corners.mean(axis=0))
    return np.linalg.norm(found(points) - truth(points), axis=1).max()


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
