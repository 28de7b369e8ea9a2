"""Versioned JSON: validating what is read, and writing it so that a person can read it."""

import functools
import json
import re
from typing import Any, TypeVar, cast

from retinalign.errors import InputError

T = TypeVar("T")

_NUMBER_LIST = re.compile(rb"\[\n[-+\d.e,\s]+\]")


@functools.cache
def _adapter(kind: Any) -> Any:
    import pydantic

    # Inside a list, plain dataclasses take the adapter's configuration.
    config = pydantic.ConfigDict(allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64")
    return pydantic.TypeAdapter(list[kind], config=config)


def to_json(value: object, *, readable: bool = False) -> bytes:
    text: bytes = _adapter(cast(Any, type(value))).dump_json([value], indent=1 if readable else None)[1:-1]
    if not readable:
        return text
    return _NUMBER_LIST.sub(lambda match: b"[" + b" ".join(match[0][1:-1].split()) + b"]", text).replace(b"\n ", b"\n")[
        1:
    ]


def from_json(kind: type[T], data: bytes) -> T:
    value: T = _adapter(cast(Any, kind)).validate_json(b"[" + data + b"]")[0]
    return value


def read_document(kind: type[T], name: str, data: bytes, format_name: str, newest: int) -> T:
    """Parse a file whose "format" and "version" say what it is."""
    import pydantic

    noun = format_name.removeprefix("retinalign-")
    try:
        text = data.decode("utf-8-sig")
        header = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{name} is damaged, or is not a Retinalign {noun}: it is not valid JSON.") from None
    if not isinstance(header, dict) or header.get("format") != format_name:
        raise InputError(f"{name} is not a Retinalign {noun}.")
    version = header.get("version")
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{name} is from a newer Retinalign (format {version}; this one reads {newest}): update to open it."
        )
    try:
        return from_json(kind, text.encode())
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"][1:]) or "its top level"
        raise InputError(
            f"{name} is damaged at {place}: {first['msg'].removeprefix('Value error, ').rstrip('.')}."
        ) from None
