"""Kernels: Python that Numba compiles once, into native libraries that later processes load without it."""

from elastiq.native.identity import source_hash
from elastiq.native.kernels import Entry, entry, kernel, new_array, prefetch, scratch
from elastiq.native.layout import Out, Ref, Rows, Shapes, Struct, Table, dtype_of
from elastiq.native.library import memory_warning

__all__ = [
    "Entry",
    "Out",
    "Ref",
    "Rows",
    "Shapes",
    "Struct",
    "Table",
    "dtype_of",
    "entry",
    "kernel",
    "memory_warning",
    "new_array",
    "prefetch",
    "scratch",
    "source_hash",
]
