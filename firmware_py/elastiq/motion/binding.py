"""Calling a kernel on every tick with the same arrays."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numba

Result = TypeVar("Result")


def bind(kernel: Callable[..., Result], *arguments: Any, then: tuple[Any, ...] = ()) -> Callable[..., Result]:
    """The kernel with its leading arguments fixed. `then` has a number like each one that will follow them.

    Numba works out the arguments' types on every call, which costs more than a tick's kernels do. Here it does so once.
    """
    if isinstance(kernel, numba.core.dispatcher.Dispatcher):  # a plain function when NUMBA_DISABLE_JIT is set
        kernel = kernel.compile(tuple(map(numba.typeof, arguments + then)))
    return functools.partial(kernel, *arguments)
