"""Which of two images is the fundus photograph."""

from retinalign.images.prepared import PreparedImage


def looks_swapped(fundus: PreparedImage, slo: PreparedImage) -> bool:
    """Whether the second is the likelier photograph: in natural colour first of all, then with a round field."""
    return _likeness(slo) > _likeness(fundus)


def _likeness(image: PreparedImage) -> tuple[bool, bool]:
    is_round = not image.field[[0, 0, -1, -1], [0, -1, 0, -1]].any()
    return image.has_natural_colour, is_round
