"""The kinds of retinal image, and the words by which files and headers name them."""

import re
from collections.abc import Iterable

from retinalign.images.prepared import PreparedImage

COLOUR, GREY = "Colour", "Greyscale"
# These do not specify how an image was taken.
UNSPECIFIED_MODALITIES = ("", GREY, "SLO")
MODALITY_WORDS = {
    COLOUR: {"cf", "cfp", "fp", "colour", "color", "photo", "fundus"},
    "Infrared": {"ir", "nir", "infrared", "irr"},
    "Autofluorescence": {"af", "faf", "baf", "autofluorescence"},
    "Angiogram": {"fa", "ffa", "slofa", "angio", "angiogram", "fluorescein"},
    "ICG angiogram": {"icg", "icga"},
    "Red-free": {"rf", "redfree"},
    "SLO": {"slo", "cslo", "hrt"},
    GREY: set(),
}


def are_alike(first: str, second: str) -> bool:
    """Whether two images may have been taken in the same way."""
    kinds = {first, second} - {""}
    return len(kinds if COLOUR in kinds else kinds - set(UNSPECIFIED_MODALITIES)) < 2


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def modality_named(words: Iterable[str]) -> str:
    """Empty if they name none. "Fundus autofluorescence" is no photograph, and "SLO IR" is infrared."""
    said = {word.casefold() for word in words}
    named = [modality for modality, own in MODALITY_WORDS.items() if own & said]
    return next((each for each in named if each not in (COLOUR, "SLO")), named[-1] if named else "")


def modality_of(image: PreparedImage) -> str:
    """By its file's name, or else by its colours."""
    named = modality_named(words_of(image.image.path.stem)) if image.image.path else ""
    return named or (COLOUR if image.has_natural_colour else GREY)
