"""Work that is done once, on first use: importing a module, loading a library, or fitting a solver.

A fork waits for it. A child has only the thread that forked, so whatever locks another held would stay held for ever.
"""

import logging  # noqa: F401  It locks itself for a fork too. Imported first, it does so after the work, which may log.
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

PREPARING = threading.RLock()
# For an import inside a function, since Python locks each module while it loads. Calls that are made on every frame
# take this one, so it is never held through a compile, and nothing is prepared under it.
IMPORTING = threading.RLock()
if hasattr(os, "register_at_fork"):
    for _lock in IMPORTING, PREPARING:  # a fork takes them in reverse, which is the order in which they nest
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class once(Generic[Value]):
    """`functools.cached_property` under `PREPARING`. Python 3.11's has a lock of its own, which a fork can strand."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, owner: Any, _: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        with PREPARING:
            if self._make.__name__ not in vars(owner):
                vars(owner)[self._make.__name__] = self._make(owner)
        value: Value = vars(owner)[self._make.__name__]
        return value
