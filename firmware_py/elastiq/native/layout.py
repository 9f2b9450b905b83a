"""The one data layout: C structs, declared as annotated classes, which Python and kernels read and write alike.

    class Limb(Struct):
        reach_m: float                            # float, int or bool
        origin: tuple[float, float, float]
        tip: Frame                                # another struct, in place
        q: Annotated[Table[float], 64]            # 64 items, in place
        contacts: Table[Contact]                  # items stored elsewhere: a pointer and a length
        weights: Rows[float]                      # a matrix stored elsewhere
        problem: Ref[Problem]                     # a struct stored elsewhere
        step: Callable[[Problem, float], bool]    # an entry point, of any library

A NumPy array would cost a kernel a nine-word descriptor and a reference count at every call, which is as much as a
small chain's arithmetic. A struct is one pointer, and its tuples load straight into registers.
"""

import ctypes
import enum
import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, NoReturn, Protocol, Self, TypeVar, get_args, get_origin
from typing import overload as _overload

import numpy as np

Item = TypeVar("Item")


class Table(Protocol[Item]):
    """Items side by side. To Python it is a NumPy array. In a kernel, no index or slice may be negative."""

    def __len__(self) -> int: ...
    def __array__(self) -> np.ndarray[Any, Any]: ...
    @_overload
    def __getitem__(self, index: int, /) -> Item: ...
    @_overload
    def __getitem__(self, index: slice, /) -> "Table[Item]": ...
    def __setitem__(self, index: int, item: Item, /) -> None: ...


class Rows(Protocol[Item]):
    """A matrix in C order. To Python it is a NumPy array. `rows[i]` is a table."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __array__(self) -> np.ndarray[Any, Any]: ...
    @_overload
    def __getitem__(self, index: int, /) -> Table[Item]: ...
    @_overload
    def __getitem__(self, index: slice, /) -> "Rows[Item]": ...


class Shapes:
    """Marks an entry point's table as a small array of one of these shapes, with any strides. It arrives flattened."""

    def __init__(self, *shapes: tuple[int, ...]) -> None:
        self.shapes = shapes


Ref = Annotated[Item, "stored elsewhere"]
Out = Annotated[Item, "written to"]  # an entry point refuses a read-only array for it


class Kind(enum.Enum):
    NUMBER = enum.auto()
    TUPLE = enum.auto()
    STRUCT = enum.auto()
    REF = enum.auto()
    TABLE = enum.auto()
    TABLE_IN_PLACE = enum.auto()
    ROWS = enum.auto()
    FUNCTION = enum.auto()


class Form(NamedTuple):
    """What an annotation means."""

    kind: Kind
    of: Any  # the number's type, the struct, the items' annotation, or a tuple's or function's annotations
    mark: Any = None  # a length in place, `Shapes`, what `Out` adds, or `list` for an argument given as one


@functools.cache
def form_of(annotation: Any) -> Form:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        inner, mark = form_of(arguments[0]), arguments[1]
        kind = Kind.REF if inner.kind is Kind.STRUCT else Kind.TABLE_IN_PLACE if isinstance(mark, int) else inner.kind
        return Form(kind, inner.of, mark)
    if origin is Table or origin is Rows:
        return Form(Kind.TABLE if origin is Table else Kind.ROWS, arguments[0])
    if origin is list:
        return Form(Kind.TABLE, arguments[0], list)
    if origin is tuple or origin is Callable:
        return Form(Kind.TUPLE if origin is tuple else Kind.FUNCTION, arguments)
    if isinstance(annotation, StructType):
        return Form(Kind.STRUCT, annotation)
    if annotation in _NUMBERS:
        return Form(Kind.NUMBER, annotation)
    raise TypeError(f"Kernels have no type {annotation!r}. See elastiq/native/layout.py for those that they have.")


_NUMBERS = {
    float: ctypes.c_double,
    int: ctypes.c_int64,
    bool: ctypes.c_bool,
    np.float32: ctypes.c_float,
    np.int8: ctypes.c_int8,
}
_POINTER_WORDS = {Kind.REF: 1, Kind.FUNCTION: 1, Kind.TABLE: 2, Kind.ROWS: 3}  # an address, then the shape


def c_type(annotation: Any) -> Any:
    kind, of, mark = form_of(annotation)
    if kind in _POINTER_WORDS:
        return ctypes.c_uint64 * _POINTER_WORDS[kind]
    if kind is Kind.TUPLE:
        (item,) = set(of)
        return c_type(item) * len(of)
    if kind is Kind.TABLE_IN_PLACE:
        return c_type(of) * mark
    return of if kind is Kind.STRUCT else _NUMBERS[of]


@functools.cache
def dtype_of(annotation: Any) -> np.dtype[Any]:
    """The NumPy type with the same bytes as a struct or a number."""
    dtype: np.dtype[Any] = np.dtype(c_type(annotation))
    return dtype


def with_fields(table: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Lets plain Python read a table of structs as a kernel does."""
    return table.view(np.recarray) if table.dtype.names else table


class Field(NamedTuple):
    annotation: Any
    offset: int


class _Pointer:
    """Sets a field that points elsewhere. The struct keeps the object alive, and reading the field gives it back."""

    def __init__(self, name: str, form: Form, words: Any) -> None:
        self._name, self._form, self._words = name, form, words

    def __set__(self, struct: "Struct", value: Any) -> None:
        kind, of, _ = self._form
        if kind is Kind.FUNCTION:
            words = (value.address_as(*of),)
        elif kind is Kind.REF:
            if not isinstance(value, of):
                raise TypeError(f"{type(struct).__name__}.{self._name} must be a {of.__name__}; got {value!r}.")
            words = (ctypes.addressof(value),)
        else:
            if isinstance(value, list) and value and isinstance(value[0], Struct):
                vars(struct)[f"{self._name} owners"] = value  # the copies point to what these keep alive
                value = np.frombuffer(bytearray().join(map(bytes, value)), dtype_of(of))
            value = np.ascontiguousarray(value, dtype_of(of))
            if value.ndim != _POINTER_WORDS[kind] - 1:
                raise TypeError(f"{type(struct).__name__}.{self._name} cannot have the shape {value.shape}.")
            words = (value.ctypes.data, *value.shape)
            value = with_fields(value)
        self._words.__set__(struct, words)
        vars(struct)[self._name] = value


def _in_place(form: Form, items: Any) -> property:
    """ctypes' arrays, made to behave as in a kernel: a tuple is a copy, and a table is a view."""

    def read(struct: "Struct") -> Any:
        array = items.__get__(struct)
        if form.kind is Kind.TUPLE:
            return tuple(array)
        return array if isinstance(form.of, StructType) else np.frombuffer(array, dtype_of(form.of))

    return property(read, lambda struct, values: items.__set__(struct, tuple(values)))


if TYPE_CHECKING:
    from _ctypes import _PyCStructType as _StructureType
else:
    _StructureType = type(ctypes.Structure)


class StructType(_StructureType):
    """Lays a struct out from its annotations."""

    def __init__(cls, *arguments: Any) -> None:
        super().__init__(*arguments)
        annotations = inspect.get_annotations(cls)
        if annotations:
            cls._fields_ = [(name, c_type(annotation)) for name, annotation in annotations.items()]
        cls.fields = {name: Field(annotation, getattr(cls, name).offset) for name, annotation in annotations.items()}
        for name, annotation in annotations.items():
            form = form_of(annotation)
            if form.kind in _POINTER_WORDS:
                setattr(cls, name, _Pointer(name, form, getattr(cls, name)))
            elif form.kind in (Kind.TUPLE, Kind.TABLE_IN_PLACE):
                setattr(cls, name, _in_place(form, getattr(cls, name)))


class Struct(ctypes.Structure, metaclass=StructType):
    """Fields left out are zero, and tables empty.

    A table shares the memory of a C-ordered array of its own type, and copies anything else. A table of structs may be
    given as a list of them, or of tuples in the order of their fields.
    """

    def __init__(self, **fields: Any) -> None:
        vars(self).update(_empty_tables(type(self)))
        self._fill(fields)

    def replace(self, **changes: Any) -> Self:
        """A changed copy, which shares the other tables. Other threads may go on using the original."""
        copy = type(self).from_buffer_copy(self)
        vars(copy).update(vars(self))
        copy._fill(changes)
        return copy

    def _fill(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            if name not in type(self).fields:
                raise TypeError(f"{type(self).__name__} has no field '{name}'.")
            if isinstance(value, Struct):
                vars(self)[f"{name} owners"] = value
            setattr(self, name, value)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"A {type(self).__name__} may hold addresses, so it cannot be copied or pickled. Use `replace`."
        )


@functools.cache
def _empty_tables(struct: type[Struct]) -> dict[str, np.ndarray[Any, Any]]:
    """What Python reads where a kernel finds a length of zero."""
    forms = {name: form_of(field.annotation) for name, field in struct.fields.items()}
    return {
        name: with_fields(np.empty((0,) * (_POINTER_WORDS[kind] - 1), dtype_of(of)))
        for name, (kind, of, _) in forms.items()
        if kind in (Kind.TABLE, Kind.ROWS)
    }
