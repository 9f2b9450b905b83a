"""The border between Python and the solver's kernel.

Numba's dispatcher, and checking an array's type and shape in Python, would each cost as much as a sweep. So the kernel
is called at its compiled entry point with bare Python objects, and reads their array headers itself.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from elastiq.ik.structs import KERNELS_ONLY, Item, Pointer, Struct, Table, in_kernels
from elastiq.jit import step

ANY_ORDER, C_ORDER = 0x100, 0x101  # NumPy's flags; both ask for aligned items
WRITABLE = C_ORDER | 0x400
_NUMPY_DOUBLE = 12


class ArrayHeader(Struct):
    """The start of NumPy's PyArrayObject, which its binary interface fixes."""

    references: int
    python_type: int
    data: Table[float]
    dimensions: np.int32
    shape: Table[int]
    strides: Table[int]  # in bytes
    base: int
    item_type: int
    flags: np.int32


def entry_point(kernel: Callable[..., Any], arguments: int) -> Callable[..., Any]:
    """Compile or load a kernel that takes any Python objects as `ArrayHeader`s. Returns it with no dispatcher."""
    return cast(Callable[..., Any], cast(Any, kernel).compile((Pointer(ArrayHeader),) * arguments))


@step(forceinline=True)
def dimensions_of(candidate: ArrayHeader, reference: ArrayHeader, order: int) -> int:
    """How many dimensions `candidate` has if it is a plain array of `reference`'s items in that order, or else 0.

    `candidate` may be any object: nothing past its type is read unless that type is an array's.
    """
    if candidate.python_type != reference.python_type or candidate.item_type != reference.item_type:
        return 0
    return int(candidate.dimensions) if candidate.flags & order == order else 0


@step(forceinline=True)
def in_c_order(array: ArrayHeader, spare: Table[float]) -> Table[float]:
    """The items of a vector or matrix: where they lie or, for a slice such as `pose[:3, 3]`, gathered in `spare`."""
    if array.flags & C_ORDER == C_ORDER:
        return array.data
    last = int(array.dimensions) - 1
    for row in range(array.shape[0] if last else 1):
        for column in range(array.shape[last]):
            offset = row * array.strides[0] + column * array.strides[last]
            spare[row * array.shape[last] + column] = array.data[offset >> 3]
    return spare


def _python_call(returns: Any, emit: Callable[..., Any]) -> Callable[[Item], Item]:
    """An intrinsic of one argument. `emit` takes Numba's wrapper of CPython's C interface, and that argument."""

    def define(_: Any, argument: Any) -> Any:
        return returns(argument), lambda context, builder, _, values: emit(context.get_python_api(builder), values[0])

    return in_kernels(define)


_OBJECT = Pointer(ArrayHeader)


@_python_call(types.boolean, lambda api, candidate: api.builder.icmp_unsigned("==", candidate, api.borrow_none()))
def is_none(candidate: ArrayHeader) -> bool:
    raise TypeError(KERNELS_ONLY)


@_python_call(types.int64, lambda api, number: api.long_as_longlong(number))
def integer_of(number: ArrayHeader) -> int:
    raise TypeError(KERNELS_ONLY)


@_python_call(_OBJECT, lambda api, number: api.long_from_longlong(number))
def new_integer(number: int) -> ArrayHeader:
    raise TypeError(KERNELS_ONLY)


@_python_call(types.none, lambda api, thread: api.restore_thread(api.builder.inttoptr(thread, cgutils.voidptr_t)))
def take_gil(thread: int) -> None:
    """Undo `release_gil`, given what it returned."""
    raise TypeError(KERNELS_ONLY)


def _release_gil(_: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.get_python_api(builder).save_thread(), cgutils.intp_t)

    return types.intp(), lower


@in_kernels(_release_gil)
def release_gil() -> int:
    """Let other threads run. Short work keeps the lock, since getting it back from a busy thread takes milliseconds."""
    raise TypeError(KERNELS_ONLY)


@in_kernels(lambda _: (_OBJECT(), lambda context, builder, *_: context.get_python_api(builder).make_none()))
def new_none() -> ArrayHeader:
    raise TypeError(KERNELS_ONLY)


def _new_array(_: Any, values: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32, null = cgutils.int32_t, cgutils.voidptr_t(None)
        # PyArray_New by Numba's helper: dimensions, shape, strides, data, type number, item size.
        call = [int32(1), cgutils.alloca_once_value(builder, arguments[1]), null, null, int32(_NUMPY_DOUBLE), int32(8)]
        helper = ir.FunctionType(cgutils.voidptr_t, [argument.type for argument in call])
        array = builder.call(cgutils.get_or_insert_function(builder.module, helper, "numba_ndarray_new"), call)
        with cgutils.if_likely(builder, cgutils.is_not_null(builder, array)):  # null raises the MemoryError
            cgutils.memcpy(
                builder, context.get_getattr(_OBJECT, "data")(context, builder, _OBJECT, array, "data"), *arguments
            )
        return array

    return _OBJECT(values, types.intp), lower


@in_kernels(_new_array)
def new_array(values: Table[float], count: int) -> ArrayHeader:
    """A NumPy array with a copy of the values, in a third of the time that `numpy.empty` takes from Python."""
    raise TypeError(KERNELS_ONLY)


def _skip(_: Any, table: Any, count: Any) -> Any:
    return table(table, types.intp), lambda context, builder, signature, values: builder.gep(values[0], [values[1]])


@in_kernels(_skip)
def skip(table: Table[Any], count: int) -> Table[Any]:
    """The table of numbers that begins `count` items further on."""
    raise TypeError(KERNELS_ONLY)
