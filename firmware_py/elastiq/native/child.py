"""The compiler's process. It writes a module's key and then its machine code to standard output."""

import gc
import os
import sys
import threading
from typing import Any, cast


def main(module: str) -> None:
    # Out of reach of a stray print, and of Windows, where a library that loads waits for any reader of standard input.
    lifeline, output = os.dup(0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()
    sys.modules["scipy"] = cast(Any, None)  # Numba would import it, for routines that no kernel may call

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
