"""What Windows refuses and other systems forgive: certain names, long paths, and replacing a file that is open."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath

IS_WINDOWS = os.name == "nt"
_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*]')
# A device's name stays one whatever suffix follows it.
_DEVICE = re.compile(r"^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³])(?= *(\.|$))", re.IGNORECASE)
_MAX_NAME_LENGTH = 80
# Windows' error codes: a sharing or a lock violation, and a name that overflows its buffer.
_IN_USE, _OVERFLOW = (32, 33), (206, 234)
# A folder must leave room for a name of 12 characters within the 260.
_MAX_FOLDER_LENGTH = 247


def file_names(labels: Iterable[str]) -> list[str]:
    """The user's labels, as far as every system allows them in a file's name, and all different."""
    names: dict[str, str] = {}
    for label in labels:
        plain = _DEVICE.sub(r"\1_", _FORBIDDEN.sub("_", label)[:_MAX_NAME_LENGTH].strip(" .")) or "image"
        numbered = (f"{plain}-{number}" if number > 1 else plain for number in range(1, len(names) + 2))
        name = next(each for each in numbered if each.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())


def refused_name(path: PurePath) -> str | None:
    """A part of the path that this system would refuse, or take for a device or for a stream in another file."""
    parts = path.parts[bool(path.anchor) :] if IS_WINDOWS else ()
    return next((part for part in parts if _FORBIDDEN.search(part) or _DEVICE.match(part)), None)


def is_too_long(path: PurePath) -> bool:
    """Whether Windows may call it missing only for its length, as it does unless long paths are switched on."""
    return IS_WINDOWS and len(os.path.abspath(path)) > _MAX_FOLDER_LENGTH  # noqa: PTH100 - as Windows counts, without ".."


def cause_of(error: OSError, path: PurePath) -> str:
    """The end of a sentence about a file that could not be read or written."""
    if (code := getattr(error, "winerror", None)) in _IN_USE:
        return "it is open in another program, so close it there and try again"
    if (isinstance(error, FileNotFoundError) or code in _OVERFLOW) and is_too_long(path):
        return "its path may be too long for Windows (260 characters), so use a folder with a shorter one"
    return str(error.strerror)
