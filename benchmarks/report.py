"""Saving a benchmark's figures beside the machine and the versions that gave them."""

import importlib.metadata
import json
import platform
from pathlib import Path

import llvmlite.binding
import psutil


def save(name, figures, packages=()):
    report = {
        "machine": f"{platform.machine()}, {llvmlite.binding.get_host_cpu_name()}, {psutil.cpu_count()} cores",
        "versions": {"python": platform.python_version()}
        | {package: importlib.metadata.version(package) for package in ("numba", "numpy", *packages)},
        "figures": json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}")),
    }
    (Path(__file__).parent / "results" / f"{name}.json").write_text(json.dumps(report, indent=1) + "\n")
