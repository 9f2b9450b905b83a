"""Declaring kernels. Their annotations are their types: see `layout`. They allocate nothing and raise nothing."""

import ctypes
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numpy as np

from elastiq.arrays import Floats
from elastiq.native.identity import MODE, source_hash
from elastiq.native.layout import Kind, Struct, Table, dtype_of, form_of, with_fields
from elastiq.native.library import load
from elastiq.native.once import once

Function = TypeVar("Function", bound=Callable[..., Any])
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
AnyStruct = TypeVar("AnyStruct", bound=Struct)

# Floating-point shortcuts, as LLVM names them. None drops NaN or infinity: the checks rely on those surviving.
FAST = frozenset({"nsz", "arcp", "contract", "afn", "reassoc"})

OPTIONS: dict[Callable[..., Any], dict[str, Any]] = {}  # each kernel's, for Numba
ENTRIES: defaultdict[str, dict[str, "Entry[..., Any]"]] = defaultdict(dict)  # by module, then by name

_METH_FASTCALL = 0x80
_PYARRAY_NEW = 93  # its place in NumPy's table of C functions


def kernel(inline: bool = False, fastmath: frozenset[str] = FAST) -> Callable[[Function], Function]:
    """Let other kernels call a function. Called from Python, it is still plain Python."""

    def declare(function: Function) -> Function:
        OPTIONS[function] = {"forceinline": inline, "fastmath": set(fastmath) or False}
        return function

    return declare


def entry(
    nogil_rows: int | None = None, fastmath: frozenset[str] = FAST
) -> Callable[[Callable[Parameters, Result]], "Entry[Parameters, Result]"]:
    """Make a kernel that Python can call too. The entry points of a module form one library.

    Other threads run meanwhile if its first array has `nogil_rows` rows or more. Short work should keep the GIL, since
    getting it back from a busy thread takes milliseconds.
    """
    return lambda function: Entry(kernel(fastmath=fastmath)(function), nogil_rows)


def scratch(struct: type[AnyStruct]) -> AnyStruct:
    """An uninitialised struct on the calling kernel's stack. It is gone when that kernel returns."""
    return struct()


def prefetch(table: Table[Any], index: int) -> None:
    """Begin to bring an item into the cache, without waiting for it. The index may be out of range."""


def new_array(values: Table[float], wanted: bool) -> Floats | None:
    """What an entry point returns to give Python a copy of `values`, or None. It takes a third of `numpy.empty`."""
    return np.array(values) if wanted else None


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class Entry(Generic[Parameters, Result]):
    """An entry point. Its library is loaded, and built if need be, on first use.

    Arguments go by position. An array or struct of the wrong type, order or rank raises `TypeError`; their lengths are
    the kernel's to check. A short `list` of numbers, or of tuples of them, arrives as a table.
    """

    def __init__(self, function: Callable[Parameters, Result], nogil_rows: int | None) -> None:
        self.function, self.nogil_rows = function, nogil_rows
        self.module, self.name = function.__module__, function.__name__
        self.parameters = inspect.get_annotations(function)
        self.returns = self.parameters.pop("return")
        source_hash(self.module)  # now, while the files on disk are those that were imported
        ENTRIES[self.module][self.name] = self

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        return self.compiled(*arguments, **keywords)

    def bind(self, *arguments: Any) -> Callable[..., Result]:
        """The compiled function with its leading arguments fixed. No Python runs in a call to it."""
        return functools.partial(self.compiled, *arguments)

    @once
    def compiled(self) -> Callable[Parameters, Result]:
        """A built-in function, as a C extension would give."""
        if MODE == "python":
            return lambda *arguments, **_: cast(Any, self.function)(
                *(with_fields(each) if isinstance(each, np.ndarray) else each for each in arguments)
            )
        address_of = load(self.module)
        forms = [form_of(annotation) for annotation in self.parameters.values()]
        self._types = [dtype_of(of) if kind in (Kind.TABLE, Kind.ROWS) else of for kind, of, _ in forms]
        _store(address_of(f"{self.name}_types"), [id(each) for each in self._types])
        _store(address_of("python_objects"), [id(None), id(TypeError), id(np.ndarray), _numpy_function(_PYARRAY_NEW)])
        definition = _MethodDefinition(self.name.encode(), address_of(f"{self.name}_from_python"), _METH_FASTCALL)
        new = _c_api("PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        return cast(Callable[Parameters, Result], new(ctypes.byref(definition), definition, None))

    def address_as(self, parameters: list[Any], returns: Any) -> int:
        """Its address, for a field of this `Callable` type. A parameter declared as `Struct` stands for any struct."""
        own = [form_of(annotation)[:2] for annotation in self.parameters.values()]
        wanted = [form_of(annotation)[:2] for annotation in parameters]
        fits = len(own) == len(wanted) and all(
            given == asked or (asked[1] is Struct and given[0] is Kind.STRUCT)
            for given, asked in zip(own, wanted, strict=True)
        )
        if not fits or returns != self.returns:
            raise TypeError(f"{self.name} does not take {parameters} and return {returns}.")
        return 0 if MODE == "python" else load(self.module)(f"{self.name}_from_kernels")


def _store(address: int, pointers: list[int]) -> None:
    table = (ctypes.c_void_p * len(pointers))(*pointers)
    ctypes.memmove(address, table, ctypes.sizeof(table))


@functools.cache  # each call would make a class
def _c_api(name: str, *types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


@functools.cache
def _numpy_function(index: int) -> int:
    """From the table that every C extension of NumPy reads, whose order its binary interface fixes."""
    unwrap = _c_api("PyCapsule_GetPointer", ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    return int(unwrap(cast(Any, np)._core._multiarray_umath._ARRAY_API, None)[index])
