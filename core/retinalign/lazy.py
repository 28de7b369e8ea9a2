"""A `cached_property` that lets threads work on different objects at once.

Python 3.11's has one lock for all the objects of a class, and later ones have none, so two threads do the work twice.
"""

import functools
import os
import threading
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property"]

_locks: dict[tuple[int, str], Any] = {}
if hasattr(os, "register_at_fork"):  # a forked process has none of the threads that hold them
    os.register_at_fork(after_in_child=_locks.clear)

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            known, key = vars(instance), (id(instance), self.attrname)
            try:
                with _locks.setdefault(key, threading.RLock()):
                    if self.attrname not in known:
                        known[self.attrname] = self.func(instance)
                    return known[self.attrname]
            finally:
                _locks.pop(key, None)
