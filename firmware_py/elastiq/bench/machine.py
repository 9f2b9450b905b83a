"""The machine that figures come from, and a process's memory."""

import contextlib
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

import psutil

from elastiq import __version__
from elastiq.bench.results import Machine, Memory
from elastiq.native.identity import MODE

MB = 2**20


def describe_machine(packages: Iterable[str] = (), root: Path = Path("/")) -> Machine:
    """`packages` are more whose versions matter. `root` holds /proc."""
    from importlib.metadata import version

    from elastiq.native.target import cpu_name

    return Machine(
        board=_board(root),
        system=f"{platform.system()} {platform.machine()}",
        cores=os.cpu_count() or 1,
        memory_mb=psutil.virtual_memory().total // MB,
        backend="Python, not compiled" if MODE == "python" else f"Numba, compiled for {cpu_name()}",
        versions={"elastiq": __version__, "python": platform.python_version()}
        | {package: version(package) for package in ("numba", "numpy", *packages)},
    )


def _board(root: Path) -> str:
    """A Raspberry Pi names itself in its device tree; a PC is known by its processor."""
    with contextlib.suppress(OSError):
        return (root / "proc/device-tree/model").read_text().rstrip("\0")
    return _proc_field(root / "proc/cpuinfo", "model name") or platform.machine()


def rss_mb(pid: int | None = None) -> float:
    return psutil.Process(pid).memory_info().rss / MB


def measure_memory(first_rss_mb: float, pid: int | None = None) -> Memory:
    """Of this process, or another."""
    process = psutil.Process(pid)
    now = process.memory_full_info()
    rss, pss = now.rss / MB, now.pss / MB if hasattr(now, "pss") else None
    return Memory(rss, now.uss / MB, max(peak_mb(process.pid), rss), rss - first_rss_mb, pss=pss)


def peak_mb(pid: int) -> float:
    """0 where the system does not say. psutil has no peak, and getrusage's starts from the parent process's."""
    return int((_proc_field(Path(f"/proc/{pid}/status"), "VmHWM") or "0 kB").split()[0]) / 1024


def _proc_field(path: Path, name: str) -> str | None:
    found = re.search(rf"^{name}\s*:\s*(.+)", path.read_text(), re.MULTILINE) if path.exists() else None
    return found[1] if found else None
