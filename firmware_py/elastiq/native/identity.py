"""All that a library depends on: its sources, this CPU, and the versions of what built it."""

import functools
import importlib.util
import os
import re
import sys
from pathlib import Path

import numpy as np

from elastiq.digests import digest
from elastiq.errors import InputError

MODE = os.environ.get("ELASTIQ_KERNELS") or "native"
if MODE not in ("native", "checked", "python"):
    raise InputError(f"ELASTIQ_KERNELS is '{MODE}'. Unset it, or set it to native, checked or python.")

_NATIVE = Path(__file__).parent
_ROOT = str(_NATIVE.parents[1])
_IMPORT = re.compile(rb"\nfrom (elastiq(?!\.native)[\w.]*) import (\([^)]*\)|.*)")
_CPU_FACT = re.compile(rb"^(?:model name|flags|Features|CPU implementer|CPU part)\s*:.*", re.MULTILINE)


@functools.cache
def source_hash(module: str) -> str:
    """A hash of a module, of every Elastiq module that it imports at its top level however indirectly, and of `native`.

    Each file is read once in a process's life, so the hash stays that of the code which is running.
    """
    found, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += _scan(name)[1]
    return digest(_own_sources(), *(_scan(name)[0] for name in sorted(found))).hex()


@functools.cache
def library_key(module: str) -> str:
    return digest(source_hash(module).encode(), MODE.encode(), _machine()).hex()


@functools.cache
def _scan(module: str) -> tuple[bytes, list[str]]:
    """A module's digest, and what it imports. A member taken from a package may be a module, or no file at all."""
    path = _stem(module) + ("/__init__.py" if _is_package(module) else ".py")
    if not module.startswith("elastiq"):
        path = sys.modules[module].__file__ or ""
    if not (source := _read(path)):
        return b"", []
    imports = []
    for home, members in _IMPORT.findall(b"\n" + source):
        imports.append(home := home.decode())
        if _is_package(home):
            imports += [f"{home}.{member}" for member in re.findall(r"\w+", members.decode())]
    return digest(source), imports


def _stem(module: str) -> str:
    """Paths are plain text here: for a hundred files, `pathlib` takes longer than reading and hashing them."""
    return f"{_ROOT}/{module.replace('.', '/')}"


@functools.cache
def _is_package(module: str) -> bool:
    return os.path.isdir(_stem(module))  # noqa: PTH112


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()
    except (FileNotFoundError, NotADirectoryError):
        return b""


@functools.cache
def _own_sources() -> bytes:
    return digest(*(_read(str(path)) for path in sorted(_NATIVE.iterdir()) if path.suffix == ".py"))


@functools.cache
def _machine() -> bytes:
    simd = np.show_config(mode="dicts").get("SIMD Extensions")  # all that tells CPUs apart where there is no /proc
    chosen_cpu = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    facts = repr((sys.platform, sys.version, np.__version__, simd, chosen_cpu)).encode()
    return digest(facts, _version_file("numba"), _version_file("llvmlite"), *_cpu_facts())


def _version_file(package: str) -> bytes:
    """Importing the package to ask would cost 60 MB, and `importlib.metadata` a third of NumPy's import time."""
    spec = importlib.util.find_spec(package)
    return _read(str(Path(spec.origin).with_name("_version.py"))) if spec and spec.origin else b""


def _cpu_facts() -> list[bytes]:
    try:
        with Path("/proc/cpuinfo").open("rb") as file:
            return sorted(set(_CPU_FACT.findall(file.read(8192).partition(b"\n\n")[0])))
    except OSError:
        return []
