"""The kernel cache, on a copy of the package with two small kernels of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import elastiq

CALLEE = "from elastiq.jit import step\n@step()\ndef factor():\n    return {}\n"
CALLER = "from elastiq.callee import factor\nfrom elastiq.jit import kernel\n@kernel()\ndef scaled(x):\n    return factor() * x\n"  # noqa: E501
PROGRAM = "from elastiq.caller import scaled; print(scaled(1), sum(scaled.stats.cache_hits.values()))"


@pytest.fixture
def run(tmp_path):
    """Returns the kernel's answer, and whether it came from the cache."""
    (tmp_path / "elastiq").mkdir()
    for name in "__init__.py", "jit.py", "files.py", "errors.py":
        shutil.copy(Path(elastiq.__file__).with_name(name), tmp_path / "elastiq")
    (tmp_path / "elastiq" / "caller.py").write_text(CALLER)

    def run(factor, cache=tmp_path / "cache"):
        (tmp_path / "elastiq" / "callee.py").write_text(CALLEE.format(factor))
        environment = os.environ | {"ELASTIQ_CACHE_DIR": str(cache)}
        output = subprocess.check_output([sys.executable, "-Bc", PROGRAM], cwd=tmp_path, env=environment)
        return tuple(map(int, output.split()))

    return run


def test_an_edit_to_a_callee_in_another_file_is_compiled(run):
    assert [run(2), run(2), run(3)] == [(2, 0), (2, 1), (3, 0)]


@pytest.mark.parametrize("damage", ["empty index", "cut code", "zeroed middle"])
def test_a_damaged_cache_heals(run, tmp_path, damage):
    run(2)
    (path,) = tmp_path.rglob("*.nbi" if damage == "empty index" else "*.nbc")
    data = path.read_bytes()
    damaged = {"empty index": b"", "cut code": data[:500], "zeroed middle": data[:200] + bytes(600) + data[800:]}
    path.write_bytes(damaged[damage])
    assert [run(2), run(2)] == [(2, 0), (2, 1)]


def test_a_cache_folder_that_cannot_be_made_only_costs_time(run, tmp_path):
    (tmp_path / "file").touch()
    assert run(2, tmp_path / "file" / "cache") == (2, 0)
