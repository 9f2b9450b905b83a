"""The border between Python and the solver's kernel.

Numba's dispatcher, and checking an array's type and shape in Python, would each cost as much as a sweep. So the kernel
is called at its compiled entry point with bare Python objects, and reads their array headers itself.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.core import cgutils

from elastiq.ik.structs import Pointer, Struct, Table, in_kernels
from elastiq.jit import step

_C_ORDER_AND_ALIGNED = 0x101


class ArrayHeader(Struct):
    """The start of NumPy's PyArrayObject, which its binary interface fixes."""

    references: int
    python_type: int
    data: Table[float]
    dimensions: np.int32
    shape: Table[int]
    strides: int
    base: int
    item_type: int
    flags: np.int32


def entry_point(kernel: Callable[..., int], arguments: int) -> Callable[..., int]:
    """Compile or load a kernel that takes any Python objects as `ArrayHeader`s, and return it without its dispatcher."""
    return cast(Callable[..., int], cast(Any, kernel).compile((Pointer(ArrayHeader),) * arguments))


@step(forceinline=True)
def dimensions_of(candidate: ArrayHeader, reference: ArrayHeader) -> int:
    """How many dimensions `candidate` has if it is a plain array in C order with `reference`'s items, or else 0.

    `candidate` may be any object: nothing past its type is read unless that type is an array's.
    """
    if candidate.python_type != reference.python_type or candidate.item_type != reference.item_type:
        return 0
    return int(candidate.dimensions) if candidate.flags & _C_ORDER_AND_ALIGNED == _C_ORDER_AND_ALIGNED else 0


def _is_none(_: Any, candidate: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        none = context.get_python_api(builder).borrow_none()
        return builder.icmp_unsigned("==", builder.bitcast(arguments[0], none.type), none)

    return types.boolean(candidate), lower


def _integer_of(_: Any, number: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_python_api(builder).long_as_longlong(arguments[0])

    return types.int64(number), lower


def _skip(_: Any, table: Any, count: Any) -> Any:
    return table(table, types.intp), lambda context, builder, signature, values: builder.gep(values[0], [values[1]])


def _release_gil(_: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.get_python_api(builder).save_thread(), cgutils.intp_t)

    return types.intp(), lower


def _take_gil(_: Any, thread: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.get_python_api(builder).restore_thread(builder.inttoptr(arguments[0], cgutils.voidptr_t))

    return types.none(types.intp), lower


@in_kernels(_is_none)
def is_none(candidate: object) -> bool:
    raise TypeError("only kernels can call this")


@in_kernels(_integer_of)
def integer_of(number: object) -> int:
    raise TypeError("only kernels can call this")


@in_kernels(_skip)
def skip(table: Table[Any], count: int) -> Table[Any]:
    """The table of numbers that begins `count` items further on."""
    raise TypeError("only kernels can call this")


@in_kernels(_release_gil)
def release_gil() -> int:
    """Let other threads run. Short work keeps the lock, since getting it back from a busy thread takes milliseconds."""
    raise TypeError("only kernels can call this")


@in_kernels(_take_gil)
def take_gil(thread: int) -> None:
    """Undo `release_gil`, given what it returned."""
    raise TypeError("only kernels can call this")
