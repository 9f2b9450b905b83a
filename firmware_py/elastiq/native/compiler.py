"""From a module's entry points to machine code that needs only CPython and the C library."""

import importlib
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba

from elastiq.native.kernels import ENTRIES, OPTIONS, Entry
from elastiq.native.lowering import INTRINSICS, declaration, numba_type
from elastiq.native.target import target_machine
from elastiq.native.wrappers import Exports

# Division by zero gives infinity, as in NumPy. With no reference counting, a kernel that allocates fails to compile.
_RULES = {"error_model": "numpy", "_nrt": False}


def compile_module(module: str) -> bytes:
    """An object file with the symbols that `wrappers` describes."""
    importlib.import_module(module)
    llvm.add_symbol("python_objects", 1)  # Numba loads what it compiles, though nothing here runs it
    machine, exports, kernels = target_machine(), Exports(), _Kernels()
    for entry in ENTRIES[module].values():
        exports.add(entry, kernels.add_entry(entry))
    library = llvm.parse_assembly(str(exports.module))
    library.triple, library.data_layout = machine.triple, str(machine.target_data)
    for part in kernels.parts:
        library.link_in(llvm.parse_assembly(part))
    for symbol in (*library.functions, *library.global_variables):
        if not symbol.is_declaration and symbol.name not in exports.names:
            symbol.linkage = "internal"
    _optimise(library, machine)
    if missing := [each.name for each in library.functions if each.name.startswith(("numba_", "NRT_"))]:
        raise TypeError(f"A kernel of {module} needs Numba at run time, for {', '.join(missing)}. Write that part out.")
    return bytes(machine.emit_object(library))


def _optimise(library: Any, machine: Any) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False  # packing a few doubles costs more than it saves
    for _ in range(2):  # the first round removes Numba's status codes, which hide loops from the second
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(library, passes)


class _Kernels:
    """Each kernel is compiled alone, and only declares those that it calls.

    Left to itself, Numba copies every callee into each of its callers, however indirect, and keeps all the copies.
    """

    def __init__(self) -> None:
        self.parts: list[str] = []  # each kernel's LLVM code
        self._declared = dict(INTRINSICS)

    def add_entry(self, entry: Entry[..., Any]) -> str:
        """Returns its symbol, which C can call."""
        signature = numba_type(entry.returns)(*map(numba_type, entry.parameters.values()))
        compiled = numba.cfunc(signature, **_RULES | OPTIONS[entry.function])(self._with_callees(entry.function))
        self.parts.append(compiled.inspect_llvm())
        return str(compiled.native_name)

    def _with_callees(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A copy of a kernel whose globals name Numba's versions of the kernels that it calls."""
        names = dict(function.__globals__)
        for name in function.__code__.co_names:
            value = names.get(name)
            callee = value.function if isinstance(value, Entry) else value
            if isinstance(callee, FunctionType) and (callee in OPTIONS or callee in INTRINSICS):
                if callee not in self._declared:
                    self._declared[callee] = self._add_callee(callee)
                names[name] = self._declared[callee]
        return FunctionType(function.__code__, names)

    def _add_callee(self, function: Callable[..., Any]) -> Any:
        """Compiled for the types in its annotations."""
        annotations = inspect.get_annotations(function)
        parameters = tuple(numba_type(annotation) for name, annotation in annotations.items() if name != "return")
        options = _RULES | OPTIONS[function] | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        compiled = numba.njit([parameters], **options)(self._with_callees(function))
        self.parts.append(compiled.inspect_llvm(parameters))
        return declaration(function, compiled.overloads[parameters])
