"""The compiler's process: `child.py MODULE PATH...` writes a module's key and machine code to standard output."""

import gc
import os
import sys
import threading
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType
from typing import Any, cast


class FromSource(SourceFileLoader):
    """Imports Elastiq from the text that the key hashes. Bytecode would miss a same-size edit within its second."""

    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name.partition(".")[0] == "elastiq" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def main(module: str) -> None:
    # Out of reach of a stray print, and of Windows, where a library that loads waits for any reader of standard input.
    lifeline, output = os.dup(0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()
    sys.modules["scipy"] = cast(Any, None)  # Numba would import it, for routines that no kernel may call
    sys.meta_path.insert(0, FromSource)

    from elastiq.native.compiler import compile_module
    from elastiq.native.identity import library_key

    gc.freeze()
    with output:
        code = compile_module(module)
        output.write(library_key(module).encode() + code)
    os._exit(0)  # taking LLVM apart only costs time


def _end_with_parent(lifeline: int) -> None:
    """Nothing is ever written to this pipe. It closes when the parent ends, even by SIGKILL."""
    os.read(lifeline, 1)
    os._exit(1)


if __name__ == "__main__":
    sys.path[:] = sys.argv[2:]
    main(sys.argv[1])
