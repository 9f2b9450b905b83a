"""Teaching Numba the types of `layout`, through its extension interface."""

import contextlib
import ctypes
import functools
import inspect
import operator
from typing import Any

from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core.typing.templates import AttributeTemplate

from elastiq.native import kernels
from elastiq.native.identity import MODE
from elastiq.native.layout import Kind, StructType, c_type, dtype_of, form_of
from elastiq.native.wrappers import NEW_ARRAY, POINTER, WORD, abort, array_or_none, at


class StructPointer(types.Type):  # type: ignore[misc]
    def __init__(self, struct: StructType) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__qualname__}")


class TableView(types.Type):  # type: ignore[misc]
    """A `Table` (an address and a length) or, with two dimensions, `Rows` (an address, a length and a width)."""

    def __init__(self, item: Any, dimensions: int) -> None:
        self.item, self.dimensions = item, dimensions
        super().__init__(f"{'Rows' if dimensions == 2 else 'Table'}[{numba_type(item)}]")


@functools.cache
def numba_type(annotation: Any) -> Any:
    if annotation is None or annotation == NEW_ARRAY:
        return types.none if annotation is None else types.voidptr
    kind, of, _ = form_of(annotation)
    if kind is Kind.NUMBER:
        return from_dtype(dtype_of(of))
    if kind is Kind.TUPLE:
        return types.Tuple([numba_type(item) for item in of])
    if kind is Kind.FUNCTION:
        return types.ExternalFunctionPointer(numba_type(of[1])(*map(numba_type, of[0])), get_pointer=id)
    if kind in (Kind.STRUCT, Kind.REF):
        return StructPointer(of)
    return TableView(of, 2 if kind is Kind.ROWS else 1)


extending.register_model(StructPointer)(extending.models.OpaqueModel)
extending.typeof_impl.register(StructType)(lambda struct, _: types.TypeRef(StructPointer(struct)))


@extending.register_model(TableView)
class _TableModel(extending.models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view: TableView) -> None:
        members = [("address", types.voidptr), ("length", types.int64), ("width", types.int64)]
        super().__init__(manager, view, members[: 1 + view.dimensions])


def _table(builder: Any, address: Any, length: Any) -> Any:
    empty = ir.LiteralStructType([POINTER, WORD])(ir.Undefined)
    return builder.insert_value(builder.insert_value(empty, address, 0), length, 1)


def _load(context: Any, builder: Any, annotation: Any, address: Any) -> Any:
    """The value of the field or item at an address."""
    kind, _, mark = form_of(annotation)
    if kind is Kind.STRUCT:
        return address
    if kind is Kind.TABLE_IN_PLACE:
        return _table(builder, address, WORD(mark))
    stored = context.get_data_type(numba_type(annotation))
    return context.unpack_value(builder, numba_type(annotation), builder.bitcast(address, stored.as_pointer()))


def _store(context: Any, builder: Any, annotation: Any, address: Any, value: Any, given: Any) -> None:
    if form_of(annotation).kind in (Kind.STRUCT, Kind.TABLE_IN_PLACE):
        raise TypeError(f"A kernel cannot assign a whole {annotation}. Copy its fields or items.")
    wanted = numba_type(annotation)
    pointer = builder.bitcast(address, context.get_data_type(wanted).as_pointer())
    context.pack_value(builder, wanted, context.cast(builder, value, given, wanted), pointer)


@extending.infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = StructPointer

    def generic_resolve(self, pointer: StructPointer, name: str) -> Any:
        field = pointer.struct.fields.get(name)
        return field and numba_type(field.annotation)


@extending.infer_getattr
class _ShapeType(AttributeTemplate):  # type: ignore[misc]
    key = TableView

    def resolve_shape(self, view: TableView) -> Any:
        return types.UniTuple(types.int64, view.dimensions)


def _get_field(context: Any, builder: Any, pointer: StructPointer, address: Any, name: str) -> Any:
    annotation, offset = pointer.struct.fields[name]
    return _load(context, builder, annotation, at(builder, address, offset))


def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    annotation, offset = signature.args[0].struct.fields[name]
    _store(context, builder, annotation, at(builder, values[0], offset), values[1], signature.args[1])


def _get_shape(context: Any, builder: Any, view: TableView, value: Any) -> Any:
    sizes = [builder.extract_value(value, 1 + axis) for axis in range(view.dimensions)]
    return context.make_tuple(builder, types.UniTuple(types.int64, view.dimensions), sizes)


def _require(builder: Any, comparison: str, index: Any, length: Any) -> None:
    """Unsigned, so that a negative index fails too. The message holds the kernel's name, as the linker spells it."""
    if MODE == "checked":
        with builder.if_then(builder.not_(builder.icmp_unsigned(comparison, index, length)), likely=False):
            abort(builder, f"an index is out of range in the kernel {builder.function.name.partition('B2v')[0]}")


def _item_address(builder: Any, view: TableView, value: Any, index: Any) -> Any:
    if view.dimensions == 2:
        index = builder.mul(index, builder.extract_value(value, 2))
    item = ir.ArrayType(ir.IntType(8), ctypes.sizeof(c_type(view.item)))
    first = builder.bitcast(builder.extract_value(value, 0), item.as_pointer())
    return builder.bitcast(builder.gep(first, [index], inbounds=True), POINTER)


def _checked_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.int64)
    _require(builder, "<", index, builder.extract_value(values[0], 1))
    return _item_address(builder, signature.args[0], values[0], index)


def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    view, address = signature.args[0], _checked_address(context, builder, signature, values)
    if view.dimensions == 2:
        return _table(builder, address, builder.extract_value(values[0], 2))
    return _load(context, builder, view.item, address)


def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _checked_address(context, builder, signature, values)
    _store(context, builder, signature.args[0].item, address, values[2], signature.args[2])
    return context.get_dummy_value()


def _get_slice(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    bounds, length = context.make_helper(builder, signature.args[1], values[1]), builder.extract_value(values[0], 1)
    stop = builder.select(builder.icmp_signed("==", bounds.stop, WORD(2**63 - 1)), length, bounds.stop)  # left out
    _require(builder, "<=", stop, length)
    _require(builder, "<=", bounds.start, stop)
    moved = builder.insert_value(values[0], _item_address(builder, signature.args[0], values[0], bounds.start), 0)
    return builder.insert_value(moved, builder.sub(stop, bounds.start), 1)


def _type_item(view: Any, index: Any) -> Any:
    if isinstance(view, TableView) and isinstance(index, types.Integer):
        return TableView(view.item, 1) if view.dimensions == 2 else numba_type(view.item)
    return view if isinstance(view, TableView) and isinstance(index, types.SliceType) and not index.has_step else None


def _type_assignment(view: Any, index: Any, item: Any) -> Any:
    fits = isinstance(view, TableView) and view.dimensions == 1 and isinstance(index, types.Integer)
    return types.none if fits else None


extending.type_callable(operator.getitem)(lambda _: _type_item)
extending.type_callable(operator.setitem)(lambda _: _type_assignment)
extending.type_callable(len)(lambda _: lambda view: types.int64 if isinstance(view, TableView) else None)
extending.lower_getattr_generic(StructPointer)(_get_field)
extending.lower_setattr_generic(StructPointer)(_set_field)
extending.lower_getattr(TableView, "shape")(_get_shape)
extending.lower_builtin(operator.getitem, TableView, types.Integer)(_get_item)
extending.lower_builtin(operator.getitem, TableView, types.SliceType)(_get_slice)
extending.lower_builtin(operator.setitem, TableView, types.Integer, types.Any)(_set_item)
extending.lower_builtin(len, TableView)(lambda _, builder, __, values: builder.extract_value(values[0], 1))


def declaration(kernel: Any, compiled: Any) -> Any:
    """What stands for a kernel in its callers: a call to its symbol, with none of its code."""
    signature, descriptor, parameters = compiled.signature, compiled.fndesc, inspect.signature(kernel)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.call_internal(builder, descriptor, signature, values)

    def type_call(typing: Any, *arguments: Any, **keywords: Any) -> Any:
        with contextlib.suppress(TypeError):  # for None, Numba names the caller's line
            pairs = zip(parameters.bind(*arguments, **keywords).args, signature.args, strict=True)
            if all(typing.can_convert(given, wanted) for given, wanted in pairs):
                return signature, lower
        return None

    first = inspect.Parameter("_", inspect.Parameter.POSITIONAL_ONLY)
    type_call.__name__ = type_call.__qualname__ = kernel.__name__  # for error messages
    type_call.__dict__["__signature__"] = inspect.Signature([first, *parameters.parameters.values()])
    return extending.intrinsic(type_call)


def _scratch(_: Any, struct: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.ArrayType(ir.DoubleType(), -(-ctypes.sizeof(struct.instance_type.struct) // 8))
        with builder.goto_entry_block():
            return builder.bitcast(builder.alloca(words), POINTER)

    return struct.instance_type(struct), lower


def _new_array(_: Any, values: Any, wanted: Any) -> Any:
    signature = types.voidptr(TableView(float, 1), types.boolean)
    return signature, lambda context, builder, signature, arguments: array_or_none(builder, *arguments)


def _prefetch(_: Any, table: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flag = ir.IntType(32)
        hint = builder.module.declare_intrinsic(
            "llvm.prefetch", [POINTER], ir.FunctionType(ir.VoidType(), [POINTER, *[flag] * 3])
        )
        size = WORD(ctypes.sizeof(c_type(table.item)))
        address = builder.gep(builder.extract_value(values[0], 0), [builder.mul(values[1], size)])
        builder.call(hint, [address, flag(0), flag(3), flag(1)])  # to read, into the nearest cache, as data
        return context.get_dummy_value()

    return types.none(table, types.int64), lower


INTRINSICS: dict[Any, Any] = {
    kernels.scratch: extending.intrinsic(_scratch),
    kernels.prefetch: extending.intrinsic(_prefetch),
    kernels.new_array: extending.intrinsic(_new_array),
}
