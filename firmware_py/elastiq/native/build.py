"""Building a library: a child process compiles it, so that the caller never holds Numba, and `ld` links it."""

import contextlib
import itertools
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from elastiq.errors import ElastiqError
from elastiq.native.identity import library_key
from elastiq.native.library import Symbols, path_of, read_sealed, warn_if_damaged, write_sealed

# Numba need not optimise each kernel, since the whole library is optimised once. That halves the time.
_CHILD_SETTINGS = {"NUMBA_OPT": "0", "NUMBA_LOOP_VECTORIZE": "0", "NUMBA_DISABLE_JIT": "0", "OPENBLAS_NUM_THREADS": "1"}
_CHILD = str(Path(__file__).with_name("child.py"))
_compiled_so_far = itertools.count()


def machine_code(folder: Path, module: str) -> bytes:
    """A module's object file: the one in `folder`, or a new one, which is left there."""
    path = path_of(folder, module, ".o")
    if (code := read_sealed(path)) is None:
        warn_if_damaged(path)
        _tell(f"Compiling {module}" + ("." if next(_compiled_so_far) else " for this machine. This is done once."))
        code = _compile(module)
        with contextlib.suppress(ElastiqError):  # a full disk only costs time
            write_sealed(path, code)
    return code


def link(code: bytes, path: Path) -> str | None:
    """Leave a shared library at `path`. Returns what prevents that, and its mend, if anything does."""
    if read_sealed(path) is not None:
        return None
    if not (linker := shutil.which("ld")):
        return "there is no linker. Install one, with `sudo apt install binutils`"
    warn_if_damaged(path)
    try:
        with tempfile.TemporaryDirectory(prefix="elastiq-") as name:
            draft, linked = Path(name) / "kernels.o", Path(name) / "kernels.so"
            draft.write_bytes(code)
            command = [linker, "-shared", "-Bsymbolic", "-z", "noexecstack", "-o", str(linked), str(draft)]
            if (done := subprocess.run(command, capture_output=True)).returncode:
                said = " ".join(done.stderr.decode(errors="replace").split())[:200]
                return f"{linker} failed ({said}). Put the `ld` of this machine's binutils first on the PATH"
            write_sealed(path, linked.read_bytes())
    except (OSError, ElastiqError) as error:
        return f"they could not be linked ({str(error).rstrip('.')}). Check {linker}, and that the disk has room"
    return None


def open_object(code: bytes) -> Symbols:
    """Load machine code with LLVM's own linker. That takes 40 MB more than a shared library, but no Numba."""
    import llvmlite.binding as llvm

    from elastiq.native.target import target_machine

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(), use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return lambda name: int(engine.get_global_value_address(name))


def _compile(module: str) -> bytes:
    if not Path(sys.executable or "").name.lower().startswith("python") or getattr(sys, "frozen", False):
        from elastiq.native.compiler import compile_module  # embedded in another program, there is no child to start

        return compile_module(module)
    command = [sys.executable, "-P", _CHILD, module, *map(str, sys.path)]
    theirs, ours = os.pipe()  # the child ends when this closes
    try:
        child = subprocess.run(command, env=os.environ | _CHILD_SETTINGS, stdin=theirs, capture_output=True)
    finally:
        os.close(theirs)
        os.close(ours)
    if child.returncode:
        reason = child.stderr.decode(errors="replace") or "The compiler was killed. It needs 200 MB of free memory."
        raise ElastiqError(f"Compiling {module} failed. {reason}")
    _, key, code = child.stdout.partition(library_key(module).encode())
    if not key:
        raise ElastiqError(f"Elastiq or Numba changed on disk after this program loaded {module}. Start it again.")
    return code


def _tell(message: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(message, file=sys.stderr, flush=True)
    else:
        logging.getLogger("elastiq").info(message)
