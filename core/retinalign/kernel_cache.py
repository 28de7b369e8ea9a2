"""Where compiled kernels are kept: in one folder for each user and version, which may be damaged or read-only."""

import contextlib
import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import platformdirs
from numba.core import caching
from numba.core.runtime.nrt import rtsys

# Importing the second registers its instructions with numba.
from retinalign import lanes, lanes_compiled
from retinalign.version import __version__


@functools.cache
def _digest_of(module: Any) -> str:
    return hashlib.sha256("".join(map(inspect.getsource, (module, lanes, lanes_compiled))).encode()).hexdigest()


class _Locator:
    """A source file's hash names its folder, so no build can load another's kernels."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._line = function.__code__.co_firstlineno
        self._digest = _digest_of(inspect.getmodule(function) or function)

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        home = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("Retinalign", appauthor=False)
        return str(Path(home, f"kernels-{__version__}", self._digest[:16]))

    def ensure_cache_path(self) -> None:
        # numba's own test, a temporary file, is tried for ever in a read-only folder on Windows.
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return str(self._line)


class _Results(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar[list[type]] = [_Locator]  # type: ignore[assignment,misc]


_FunctionCache: Any = caching.FunctionCache


def cache_of(function: Callable[..., Any]) -> Any:
    return _KernelCache(function)


class _KernelCache(_FunctionCache):  # type: ignore[misc]
    _impl_class = _Results

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba would first import its whole compiler, for a third of a second. A stored kernel needs none of it.
            rtsys.initialize(target_context)
            stored = self._load_overload(sig, target_context)
            # Two processes that compile a kernel for different types at once can give both the same file.
            return stored if stored is not None and stored.signature.args == tuple(sig) else None
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # the kernel works all the same, and is compiled again next time
            super().save_overload(sig, data)
