"""Loading a module's library from the cache, and building it when there is none that can be trusted.

A cached file ends with a digest of its contents and its key, so one that is damaged, stale or from another machine is
never run. Files appear whole or not at all, wherever the power stops.
"""

import contextlib
import ctypes
import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from elastiq.digests import DIGEST_BYTES, digest
from elastiq.errors import ElastiqError
from elastiq.files import cache_folder, write_atomically
from elastiq.native.identity import library_key
from elastiq.native.once import PREPARING

Symbols = Callable[[str], int]  # gives the address of a name

_LOADED: dict[str, Symbols] = {}
_OBSTACLES: list[str] = []  # why libraries were loaded by LLVM, and the mends


def load(module: str) -> Symbols:
    with PREPARING:
        if module not in _LOADED:
            _LOADED[module] = _open_shared(cache_folder() / "kernels", module) or _build_and_open(module)
        return _LOADED[module]


def memory_warning() -> str | None:
    """What to tell the owner if this process holds LLVM only for want of a shared library."""
    if not _OBSTACLES:
        return None
    return f"LLVM is loading the kernels, which takes 40 MB more, because {_OBSTACLES[0]}, and start again"


def path_of(folder: Path, module: str, suffix: str) -> Path:
    return folder / f"{module}-{library_key(module)}{suffix}"


def read_sealed(path: Path) -> bytes | None:
    """A cached file's contents, if they are whole and were made for that name."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    contents = data[:-DIGEST_BYTES]
    return contents if digest(path.name.encode(), contents) == data[-DIGEST_BYTES:] else None


def write_sealed(path: Path, contents: bytes) -> None:
    write_atomically(path, contents + digest(path.name.encode(), contents))  # loaders ignore what follows the end


def warn_if_damaged(path: Path) -> None:
    """Of a file that is about to be made. Damage may be the first sign of a failing card."""
    if os.access(path, os.R_OK) and read_sealed(path) is None:
        logging.getLogger("elastiq").warning(f"{path} is damaged, so it is made again.")


@functools.cache
def warn_of_unwritable(cache: Path) -> None:
    """Once in a process."""
    logging.getLogger("elastiq").warning(
        f"Cannot write to {cache}, so every process compiles and fits its solvers again, which is slow. "
        "Set ELASTIQ_CACHE_DIR to a folder that can be written."
    )


def _open_shared(folder: Path, module: str) -> Symbols | None:
    path = path_of(folder, module, ".so")
    if read_sealed(path) is None:
        return None
    try:
        library = ctypes.CDLL(str(path.absolute()))
    except OSError:  # as from a file system mounted noexec
        return None
    return lambda name: ctypes.addressof(ctypes.c_char.in_dll(library, name))


def _build_and_open(module: str) -> Symbols:
    from elastiq.native.build import link, machine_code, open_object

    with _writable_folder() as folder, _one_builder(path_of(folder, module, ".lock")):
        code = machine_code(folder, module)
        if sys.platform == "linux":
            obstacle = link(code, path_of(folder, module, ".so"))
            if symbols := _open_shared(folder, module):
                return symbols
            _OBSTACLES.append(obstacle or f"libraries in {folder} cannot be run. Set ELASTIQ_CACHE_DIR to another disk")
        return open_object(code)


@contextlib.contextmanager
def _writable_folder() -> Iterator[Path]:
    """The cache or, if that cannot be written, a temporary folder, which only costs time."""
    import tempfile

    folder = cache_folder() / "kernels"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        yield folder
        return
    try:
        temporary = tempfile.TemporaryDirectory(prefix="elastiq-", ignore_cleanup_errors=True)
    except OSError:
        raise ElastiqError(f"Cannot keep compiled kernels in {folder}. Set ELASTIQ_CACHE_DIR to a folder.") from None
    warn_of_unwritable(cache_folder())
    with temporary as name:
        yield Path(name)


@contextlib.contextmanager
def _one_builder(path: Path) -> Iterator[None]:
    """Spares a second process the same work. Two builders would do no harm, so a lock that fails is done without."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                fcntl.lockf(stack.enter_context(path.open("ab")), fcntl.LOCK_EX)  # a child would inherit an flock
        yield
