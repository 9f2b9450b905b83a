"""How Elastiq compiles: one set of floating-point rules, and a disk cache that is never stale and heals itself."""

import contextlib
import functools
import hashlib
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from elastiq.files import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math flag but "nnan" and "ninf": the checks rely on NaN and infinity surviving.
_RULES = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCE_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from (elastiq[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile a function that Python calls, and cache it on disk. `options` go to `numba.njit`."""

    def decorate(function: Function) -> Function:
        dispatcher = numba.njit(**_RULES | options)(function)
        if dispatcher is not function:  # the same object when NUMBA_DISABLE_JIT is set
            dispatcher._cache = _LazyCache(function)
        return cast(Function, dispatcher)

    return decorate


def step(**options: Any) -> Callable[[Function], Function]:
    """Compile a function that only kernels call. It has no Python entry point, which shortens compilation."""

    def decorate(function: Function) -> Function:
        return cast(Function, numba.njit(**_RULES | {"no_cpython_wrapper": True} | options)(function))

    return decorate


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Damaged machine code can unpickle, and then crash or compute nonsense. Pickle ignores what follows its end."""

    def _dump(self, value: Any) -> bytes:
        data: bytes = super()._dump(value)
        return data + zlib.crc32(data).to_bytes(4)

    def _load_data(self, name: str) -> Any:
        data = Path(self._data_path(name)).read_bytes()
        if zlib.crc32(data[:-4]).to_bytes(4) != data[-4:]:
            raise ValueError(f"{name} is damaged")
        return super()._load_data(name)


class _LazyCache:
    """Numba's cache, in a folder named by a hash of all the source that the kernel can reach.

    Numba alone looks at the kernel's own file, so an edit to a callee elsewhere would leave old code running.
    A damaged entry is compiled again, and a folder that cannot be written only costs time.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @property
    def cache_path(self) -> str:
        return str(cache_folder() / "kernels" / source_hash(self._function.__module__))

    @functools.cached_property
    def _disk(self) -> Any:
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, self.cache_path
        try:
            Path(self.cache_path).mkdir(parents=True, exist_ok=True)  # or Numba would fall back to an unhashed folder
            disk = FunctionCache(self._function)
            disk._cache_file.__class__ = _CheckedFiles
            return disk
        finally:
            numba.config.CACHE_DIR = users_folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own `load_overload` first imports and registers its whole compiler: 0.2 s and over 10 MB, and SciPy
        # too if that is installed. Finished code needs only the runtime.
        rtsys.initialize(context)
        try:
            return self._disk._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            self._disk.save_overload(signature, compiled)

    def flush(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            self._disk.flush()


@functools.cache
def source_hash(module: str) -> str:
    """A hash of a module and of every Elastiq module that it imports at its top level, however indirectly."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name] = _source(name)
            for home, members in _IMPORT.findall(sources[name]):
                waiting.append(home.decode())
                if not _source(home.decode()):  # a package, whose members are modules
                    waiting += [f"{home.decode()}.{member}" for member in re.findall(r"\w+", members.decode())]
    return hashlib.blake2b(b"".join(sources[name] for name in sorted(sources)), digest_size=8).hexdigest()


@functools.cache
def _source(module: str) -> bytes:
    path = _SOURCE_ROOT / f"{module.replace('.', '/')}.py"
    return path.read_bytes() if path.exists() else b""
