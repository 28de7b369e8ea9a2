"""What a file's folders and name say of its image, and of the eye that it belongs to."""

import datetime
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from retinalign.images.headers import plausible_date
from retinalign.images.image import Laterality
from retinalign.images.modality import MODALITY_WORDS, modality_named, words_of

_SIDES: dict[str, Laterality] = {
    **dict.fromkeys(("od", "r", "re", "right"), "R"),
    **dict.fromkeys(("os", "l", "le", "left"), "L"),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR, _TIME = r"((?:19|20)\d\d)", r"(?:[T_ -]?\d\d[-.]?\d\d[-.]?\d\d)?"
_DATES = re.compile(
    rf"(?P<born>(?:dob|born)[-_ ]?)?(?<!\d)(?:{_YEAR}[-_.]?(\d\d)[-_.]?(\d\d)|(\d\d?)[-_.](\d\d?)[-_.]{_YEAR}"
    rf"|(\d\d?)[-_. ]?({'|'.join(_MONTHS)})[a-z]*[-_. ]?{_YEAR}){_TIME}(?!\d)",
    re.IGNORECASE,
)
# Words that tell an eye's images apart, and not one eye from another.
_IMAGE_WORDS = re.compile(
    r"(visit|frame|followup|fu)\d*|(field|month|week|year|day)\d+|[vfmt]\d\d?|baseline|early|late|img|images?|scan|copy"
    r"|mac|macula|disc|disk|onh|nasal|temporal|superior|inferior|central|reference|floating|marked|eye"
)
_NUMBERED_KIND = re.compile(r"\b(visit|field|month|week|year|day|frame) (\d\d?)\b", re.IGNORECASE)
_SIDE_AFTER_DIGIT = re.compile(r"(?<=\d)(?=O[DS]\b)")
_MODALITY_WORDS = set().union(*MODALITY_WORDS.values())


@dataclass(frozen=True)
class Naming:
    """`words` may tell one eye from another. `lead` are those of them that come before the name's side or kind."""

    words: tuple[str, ...]
    lead: tuple[str, ...]
    modality: str
    side: Laterality | None
    date: datetime.date | None


def read_naming(parts: Sequence[str]) -> Naming:
    """`parts` are the folders, and last the file's name without its suffix."""
    *folders, name = map(_undated_words, parts)
    words = [word for part in (*folders, name) for word in part]
    sides = [side for word in sorted(words, key=len) if (side := _side(word))]
    dates = [date for part in parts for match in _DATES.finditer(part) if not match["born"] and (date := _date(match))]
    own = _identifying_words(name)
    # A last small number counts the images of an eye, if what is before it has a number or a folder of its own.
    if (
        own
        and own[-1] == name[-1]
        and re.fullmatch(r"\d\d?", own[-1])
        and (folders or re.search(r"\d", "".join(own[:-1])))
    ):
        own = own[:-1]
    # A folder that is named after a side holds one eye, and one named after a year holds one visit.
    sided = max((at for at, part in enumerate(folders) if len(part) == 1 and _side(part[0])), default=0)
    years = [part for part in folders if own and re.fullmatch(_YEAR, " ".join(part))]
    above = [word for part in folders[: sided or None] if part not in years for word in _identifying_words(part)]
    cut = next((at for at, word in enumerate(name) if _side(word) or word.casefold() in _MODALITY_WORDS), None)
    kept, lead = (
        (above, above)
        if sided
        else (above + own, above + (own if cut is None else _identifying_words(name[: cut + 1])))
    )
    return Naming(
        tuple(kept), tuple(lead), modality_named(words), sides[-1] if sides else None, dates[-1] if dates else None
    )


def shared_name(labels: Iterable[str]) -> str:
    """The words with which all the labels begin."""
    return " ".join(os.path.commonprefix([words_of(label) for label in labels]))  # noqa: RUF071 - of words, not paths


def _side(word: str) -> Laterality | None:
    return None if word in ("Le", "Re") else _SIDES.get(word.casefold())  # those two are surnames


def _identifying_words(words: Sequence[str]) -> list[str]:
    """A first word such as M01 is a subject, and not a month, if a side follows it."""
    is_subject = len(words) > 1 and _side(words[1]) and re.fullmatch(r"[FMT]\d\d", words[0])
    return [
        word
        for at, word in enumerate(words)
        if (is_subject and not at)
        or not (_side(word) or word.casefold() in _MODALITY_WORDS or _IMAGE_WORDS.fullmatch(word.casefold()))
    ]


def _undated_words(part: str) -> list[str]:
    undated = _DATES.sub(lambda match: " " if match[5] or _date(match) else match[0], part)
    return words_of(_NUMBERED_KIND.sub(r"\1\2", _SIDE_AFTER_DIGIT.sub(" ", " ".join(words_of(undated)))))


def _date(match: re.Match[str]) -> datetime.date | None:
    """None for one such as 03-04-2020, which may be in March or in April. With dots, the day comes first."""
    _, year, month, day, first, second, late_year, named_day, month_name, named_year = match.groups()
    if year:
        return plausible_date(year + month + day)
    if month_name:
        return plausible_date(f"{named_year}{_MONTHS.index(month_name.lower()) + 1:02}{named_day:0>2}")
    orders = [(second, first)] + [(first, second)] * (f"{first}.{second}" not in match[0])
    readings = {plausible_date(f"{late_year}{month:0>2}{day:0>2}") for month, day in orders} - {None}
    return readings.pop() if len(readings) == 1 else None
