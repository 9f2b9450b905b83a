"""No process of a running command holds the compiler, whether or not the libraries had been built."""

import shutil
import subprocess
import sys

import psutil
import pytest

from elastiq.client import Client
from elastiq.errors import ElastiqError
from elastiq.files import cache_folder
from elastiq.native.library import path_of
from elastiq.service.spawn import simulated_service
from tests.support import kernel_modules

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("ld"), reason="there is no linker")


@pytest.mark.parametrize(
    "command", [["check", "braccio", "job.gcode"], ["solve", "leg", "100", "-50", "-700"]], ids=str
)
def test_a_command_imports_no_compiler(command, tmp_path):
    (tmp_path / "job.gcode").write_text("M17\n$POSE=ready\nG91\nG1 Z10 F3000\n")
    line = [sys.executable, "-X", "importtime", "-m", "elastiq", *command]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "elastiq.native.library" in done.stderr
    assert not {"numba", "llvmlite"} & set(done.stderr.split())


def test_the_service_has_loaded_every_library_when_it_is_ready_and_no_compiler():
    def libraries():
        planner = psutil.Process(spawned.process.pid)
        return {each.path for process in (planner, *planner.children()) for each in process.memory_maps()}

    with simulated_service("braccio") as spawned, Client(spawned.serial) as client:
        at_first = {path for path in libraries() if "/kernels/" in path}
        client.enable()
        client.pose("ready")
        x, y, z = client.wait().tips["arm"][:3]
        client.line((x, y, z + 0.01), 0.1)
        client.wait()
        client.stream((x, y, z))
        client.wait()
        with pytest.raises(ElastiqError, match="out of reach"):
            client.line((1.0, 1.0, 1.0), 0.1)
        assert at_first and at_first == {path for path in libraries() if "/kernels/" in path}
        assert not [path for path in libraries() if "llvmlite" in path or "numba" in path]


def test_a_service_with_no_linker_says_what_that_costs_and_how_to_mend_it(tmp_path, monkeypatch, capfd):
    with simulated_service("leg"):
        pass
    assert "LLVM" not in capfd.readouterr().err
    (tmp_path / "kernels").mkdir()
    for module in kernel_modules():
        if (code := path_of(cache_folder() / "kernels", module, ".o")).exists():
            shutil.copy(code, tmp_path / "kernels")
    monkeypatch.setenv("ELASTIQ_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    with simulated_service("leg"):
        pass
    assert capfd.readouterr().err.count("40 MB more, because there is no linker. Install one, with `sudo apt") == 1


@pytest.mark.slow
def test_the_largest_library_compiles_in_what_a_small_pi_can_spare(tmp_path, monkeypatch):
    monkeypatch.setenv("ELASTIQ_CACHE_DIR", str(tmp_path))
    program = """import resource
from elastiq.native.library import load
load("elastiq.ik.search.entries")
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    peak_kb = int(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)
    assert 100 < peak_kb / 1024 < 300  # with its parent, 350 MB
