"""What a user's function computes with, as a value that is the same in every process.

A pickle will not do: it holds an importable function by its name alone, and a set in any order.
"""

import hashlib
import sys
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType


def fingerprint(value: object, within: tuple[int, ...] = ()) -> object:
    """It covers the whole file of what is imported, and all that a script's or a notebook's function names."""
    if id(value) in within:
        return "itself"
    inner = partial(fingerprint, within=(*within, id(value)))
    if isinstance(value, str | bytes | int | float | None):
        return value
    if isinstance(value, set | frozenset):
        return sorted(repr(inner(each)) for each in value)
    if isinstance(value, tuple | list | dict):
        return [*map(inner, value.items() if isinstance(value, dict) else value)]
    if isinstance(value, partial):
        return inner((value.func, value.args, value.keywords))
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, inner(value.co_consts)
    if isinstance(value, ModuleType):
        return value.__name__, _source_digest(value.__name__)
    source = _source_digest(getattr(value, "__module__", ""))
    if isinstance(value, FunctionType):
        named = {} if source else {name: value.__globals__.get(name) for name in _names(value.__code__)}
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return source, inner((value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, named))
    import cloudpickle

    return source, hashlib.sha256(cloudpickle.dumps(value)).hexdigest()


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))]


def _source_digest(module: str) -> str:
    """Empty for the script itself, whose other lines may change freely."""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return hashlib.sha256(file.read_bytes()).hexdigest() if module != "__main__" and file.is_file() else ""
