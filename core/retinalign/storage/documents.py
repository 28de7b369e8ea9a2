"""Versioned JSON: validating what is read, and writing it so that a person can read it."""

import functools
import json
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from retinalign.errors import InputError, RetinalignError
from retinalign.storage.migration import from_version_1

T = TypeVar("T")
R = TypeVar("R")

_NUMBER_LIST = re.compile(rb"\[\n[-+\d.e,\s]+\]")


@functools.cache
def _adapter(kind: Any) -> Any:
    import pydantic

    # Inside a list, plain dataclasses take the adapter's configuration.
    config = pydantic.ConfigDict(allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64")
    return pydantic.TypeAdapter(list[kind], config=config)


def to_json(stored: object, *, readable: bool = False) -> bytes:
    text: bytes = _adapter(cast(Any, type(stored))).dump_json([stored], indent=1 if readable else None)[1:-1]
    if not readable:
        return text
    return _NUMBER_LIST.sub(lambda match: b"[" + b" ".join(match[0][1:-1].split()) + b"]", text).replace(b"\n ", b"\n")[
        1:
    ]


def read_document(kind: type[T], name: str, data: bytes, convert: Callable[[T], R]) -> R:
    """Parse a file of any version whose "format" is that of `kind`, and make the program's values from it."""
    import pydantic

    format_name, newest = cast(Any, kind).format, cast(Any, kind).version
    noun = format_name.removeprefix("retinalign-")
    try:
        text = data.decode("utf-8-sig")
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{name} is damaged, or is not a Retinalign {noun}: it is not valid JSON.") from None
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise InputError(f"{name} is not a Retinalign {noun}.")
    version = document.get("version")
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{name} is from a newer Retinalign (format {version}; this one reads {newest}): update to open it."
        )
    if version == 1:
        try:
            from_version_1(document)
        except (KeyError, TypeError, AttributeError, ValueError):
            raise InputError(f"{name} is damaged: a run or an annotation in it is incomplete.") from None
        text = json.dumps(document)
    try:
        return convert(_adapter(cast(Any, kind)).validate_json(f"[{text}]")[0])
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"][1:]) or "its top level"
        raise InputError(f"{name} is damaged at {place}: {first['msg'].rstrip('.')}.") from None
    except (RetinalignError, ValueError) as error:
        raise InputError(f"{name} is damaged. {error}") from None
