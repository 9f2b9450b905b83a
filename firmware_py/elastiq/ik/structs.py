"""C-like structs for kernels, declared as annotated classes.

A NumPy array costs a kernel a nine-word descriptor and a reference count at every call, which is as much as a small
chain's arithmetic. A struct is one pointer, its fields lie at fixed offsets, and tuples load straight into registers:

    class Body(Struct):
        origin: Vector                            # float, int, or a tuple of floats
        weights: Annotated[Table[float], 64]      # 64 items, stored in place
        contacts: Table[Contact]                  # a pointer to items stored elsewhere

Python fills one with `Packed`. A kernel reaches it with `view`, or makes one on its stack with `scratch`.
As in C, nothing checks an index.
"""

import functools
import operator
from collections.abc import Callable
from typing import Annotated, Any, Protocol, TypeVar, cast, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core import cgutils
from numba.core.typing import templates
from numpy.typing import NDArray

from elastiq.arrays import Floats

Item = TypeVar("Item")
KERNELS_ONLY = "only kernels can call this"


class _StructClass(type):
    """Lets Numba recognise a struct's class when a kernel names it."""


class Struct(metaclass=_StructClass):
    pass


class Table(Protocol[Item]):
    def __getitem__(self, index: int) -> Item: ...
    def __setitem__(self, index: int, item: Item) -> None: ...


def _origin(annotation: Any) -> Any:
    return get_origin(annotation)


@functools.cache
def layout(annotation: Any) -> np.dtype[Any]:
    """The NumPy type with the same bytes as a struct, or as one of its fields."""
    origin, arguments = _origin(annotation), get_args(annotation)
    if origin is Annotated:
        return np.dtype((layout(get_args(arguments[0])[0]), (arguments[1],)))
    if origin is Table:
        return np.dtype(np.uintp)
    if origin is tuple:
        return np.dtype((layout(arguments[0]), (len(arguments),)))
    if isinstance(annotation, _StructClass):
        return np.dtype([(name, layout(field)) for name, field in annotation.__annotations__.items()], align=True)
    return cast("np.dtype[Any]", np.dtype(annotation))


class Packed:
    """A struct that Python has filled, and the tables that it points to. Kernels take its `memory`.

    A table of structs is given as a list of tuples, in the order of the fields. Fields left out are zero.
    """

    def __init__(self, struct: type[Struct], **fields: Any) -> None:
        self._struct, self.fields = struct, fields
        self.memory: Floats = np.zeros(layout(struct).itemsize // 8)
        record = self.memory.view(layout(struct))
        for name, value in fields.items():
            if _origin(annotation := struct.__annotations__[name]) is Table:
                fields[name] = table = np.ascontiguousarray(value, layout(get_args(annotation)[0]))
                value = table.ctypes.data
            record[name] = value

    def table(self, name: str) -> NDArray[Any]:
        return cast(NDArray[Any], self.fields[name])

    def but(self, **changes: Any) -> "Packed":
        """A changed copy. Nothing is changed in place, so that other threads may go on using the original."""
        return Packed(self._struct, **self.fields | changes)


class Pointer(types.Type):  # type: ignore[misc]
    """Numba's type for a struct and, as in C, for a table of them."""

    def __init__(self, struct: _StructClass) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__name__}*")


def _numba_type(annotation: Any) -> Any:
    origin, arguments = _origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _numba_type(arguments[0])
    if origin is Table:
        item = _numba_type(arguments[0])
        return item if isinstance(item, Pointer) else types.CPointer(item)
    if origin is tuple:
        return types.UniTuple(_numba_type(arguments[0]), len(arguments))
    return Pointer(annotation) if isinstance(annotation, _StructClass) else from_dtype(np.dtype(annotation))


extending.register_model(Pointer)(extending.models.OpaqueModel)
extending.unbox(Pointer)(lambda _, address, __: extending.NativeValue(address))  # a Python object, seen as a struct
extending.box(Pointer)(lambda _, address, __: address)
extending.typeof_impl.register(_StructClass)(lambda struct, _: types.TypeRef(Pointer(struct)))


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):  # type: ignore[misc]
    key = Pointer

    def generic_resolve(self, pointer: Pointer, name: str) -> Any:
        annotation = pointer.struct.__annotations__.get(name)
        return annotation and _numba_type(annotation)


@templates.infer_global(operator.getitem)
class _ItemType(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        return arguments[0](arguments[0], types.intp) if isinstance(arguments[0], Pointer) else None


def _field_address(builder: Any, pointer: Pointer, address: Any, name: str, target: Any) -> Any:
    offset = cast(Any, layout(pointer.struct).fields)[name][1]
    return builder.bitcast(builder.gep(address, [cgutils.intp_t(offset)], inbounds=True), target)


def _get_field(context: Any, builder: Any, pointer: Pointer, address: Any, name: str) -> Any:
    annotation = pointer.struct.__annotations__[name]
    value_type = context.get_value_type(_numba_type(annotation))
    if _origin(annotation) is Annotated or isinstance(annotation, _StructClass):
        return _field_address(builder, pointer, address, name, value_type)
    return builder.load(_field_address(builder, pointer, address, name, value_type.as_pointer()))


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    pointer, given = signature.args
    value = context.cast(builder, arguments[1], given, _numba_type(pointer.struct.__annotations__[name]))
    builder.store(value, _field_address(builder, pointer, arguments[0], name, value.type.as_pointer()))


def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    size = cgutils.intp_t(layout(signature.args[0].struct).itemsize)
    return builder.gep(arguments[0], [builder.mul(arguments[1], size)], inbounds=True)


extending.lower_getattr_generic(Pointer)(_get_field)
extending.lower_setattr_generic(Pointer)(_set_field)
extending.lower_builtin(operator.getitem, Pointer, types.intp)(_get_item)


def _view(_: Any, struct: Any, memory: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = arguments[1]
        if isinstance(memory, types.Array):
            address = context.make_array(memory)(context, builder, address).data
        return builder.bitcast(address, cgutils.voidptr_t)

    return struct.instance_type(struct, memory), lower


def _scratch(_: Any, struct: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = ir.ArrayType(ir.DoubleType(), layout(struct.instance_type.struct).itemsize // 8)
        with builder.goto_entry_block():
            return builder.bitcast(builder.alloca(words), cgutils.voidptr_t)

    return struct.instance_type(struct), lower


def in_kernels(definition: Callable[..., Any]) -> Callable[[Item], Item]:
    """Replace a function, which only gives its types and its meaning, with a Numba intrinsic."""
    return lambda _: extending.intrinsic(definition)


@in_kernels(_view)
def view(struct: type[Item], memory: Floats | Table[float]) -> Item:
    """The struct that lies in an array (`Packed.memory`) or at the start of a table."""
    raise TypeError(KERNELS_ONLY)


@in_kernels(_scratch)
def scratch(struct: type[Item]) -> Item:
    """An uninitialised struct on the calling function's stack. It is gone when that function returns."""
    raise TypeError(KERNELS_ONLY)
