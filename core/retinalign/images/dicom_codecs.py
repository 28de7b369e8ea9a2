"""A decoding plug-in for pydicom that uses imagecodecs, which has every JPEG family and releases the GIL."""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, get_decoder

from retinalign.arrays import Array

SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_END_OF_IMAGE = b"\xff\xd9"
_ZEROED = bytes(256)
_TAIL_BYTES, _MAX_PADDING = 64, 4096


def decoder_for(syntax: uid.UID) -> Decoder:
    """One of our own, so that pydicom's stay as the host program has them."""
    if syntax not in SYNTAXES:
        return get_decoder(syntax)
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return decoder


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(stream: bytes, runner: Any) -> bytearray:
    if runner.transfer_syntax in uid.JPEGTransferSyntaxes:
        pixels = _jpeg(stream, runner.samples_per_pixel)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(stream)
    else:
        pixels = imagecodecs.jpeg2k_decode(stream)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # the codec has undone these
            runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    runner.set_option("planar_configuration", 0)
    return bytearray(pixels.tobytes())


def _jpeg(stream: bytes, samples: int) -> Array:
    """The components as they are stored: pydicom converts the colours."""
    space = "RGB" if samples == 3 else None

    def decoded(data: bytes) -> Array:
        return imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)

    if _END_OF_IMAGE not in stream[-_MAX_PADDING:]:
        raise EOFError
    pixels = decoded(stream)
    # A zeroed stretch decodes without complaint, but to too many pixels, so that the end of the data is never used.
    if _ZEROED in (scan := stream[: stream.rfind(_END_OF_IMAGE)].rstrip(b"\0")[:-_TAIL_BYTES]):
        shortened = decoded(scan.rstrip(b"\xff") + _END_OF_IMAGE)
        if (shortened == pixels).all():
            raise ValueError("The data goes on after the last pixel.")
    return pixels
