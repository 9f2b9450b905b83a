"""Building, caching and loading, on a copy of the package with two small kernels of its own."""

import contextlib
import os
import pty
import py_compile
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import elastiq
from tests.support import sized

CALLEE = """
from elastiq.native import kernel
@kernel()
def factor() -> float:
    return {}
"""
HALF = """
@kernel()
def half(whole: float) -> float:
    return whole / 2
"""
CALLER = """
from elastiq.callee import factor
from elastiq.native import Table, entry
@entry()
def scaled(values: Table[float], index: int) -> float:
    return factor() * values[index]
"""
PROGRAM = """
import logging, sys, numpy
from elastiq.caller import scaled
logging.basicConfig(level="INFO")
{before}
print(scaled(numpy.ones(9)[:4], {index}), *(name for name in ("numba", "llvmlite") if name in sys.modules))
"""
needs_linker = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("ld"), reason="there is no linker")


class Copy:
    def __init__(self, folder):
        self.folder, self.cache, source = folder, folder / "cache", Path(elastiq.__file__).parent
        shutil.copytree(source / "native", folder / "elastiq" / "native")
        for name in "__init__.py", "arrays.py", "files.py", "digests.py", "errors.py":
            shutil.copy(source / name, folder / "elastiq")
        (folder / "elastiq" / "caller.py").write_text(CALLER)
        self.edit(2.0)

    def edit(self, factor):
        (self.folder / "elastiq" / "callee.py").write_text(CALLEE.format(factor))

    def start(self, index=0, before="", stderr=subprocess.PIPE, **environment):
        command = [sys.executable, "-Bc", PROGRAM.format(index=index, before=before)]
        environment = os.environ | {"ELASTIQ_CACHE_DIR": str(self.cache), "ELASTIQ_KERNELS": ""} | environment
        return subprocess.Popen(
            command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
        )

    def run(self, **options):
        return outcome(self.start(**options))


def outcome(process):
    """The answer and the compilers that were imported, and whether anything was compiled."""
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output.strip(), "Compiling elastiq.caller" in errors


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


@pytest.fixture(scope="module")
def first_cache(tmp_path_factory):
    first = Copy(tmp_path_factory.mktemp("first"))
    assert first.run()[1]
    return first.cache


@pytest.fixture
def built(copy, first_cache):
    """A copy whose library is in its cache."""
    shutil.copytree(first_cache, copy.cache)
    return copy


@needs_linker
def test_a_library_is_built_once_and_again_after_an_edit_to_a_callee(built):
    assert built.run() == ("2.0", False)
    built.edit(3.0)
    assert built.run() == ("3.0", True)


def test_an_edit_that_pythons_own_bytecode_misses_is_compiled(copy):
    """Python trusts bytecode while its source keeps its size and the second in which it was written."""
    callee = copy.folder / "elastiq" / "callee.py"
    py_compile.compile(callee, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    before = callee.stat()
    copy.edit(3.0)
    os.utime(callee, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert copy.run()[0].startswith("3.0")


@needs_linker
@pytest.mark.parametrize("damage", sized(["empty", "cut", "zeroed"], ["zeroed"]))
def test_a_damaged_library_is_rebuilt(built, damage):
    for path in built.cache.rglob("*.*o"):
        data = path.read_bytes()
        path.write_bytes({"empty": b"", "cut": data[:500], "zeroed": data[:64] + bytes(600) + data[664:]}[damage])
    output, errors = built.start().communicate()
    assert output.strip() == "2.0" and errors.count(".o is damaged") == errors.count(".so is damaged") == 1
    assert built.run() == ("2.0", False)


@needs_linker
def test_a_library_for_other_sources_or_another_cpu_is_not_used_even_under_the_right_name(built):
    assert built.run(NUMBA_CPU_NAME="generic") == ("2.0", True)
    stale = {path.suffix: path.read_bytes() for path in built.cache.rglob("*.*o")}
    built.edit(3.0)
    built.run()
    for path in built.cache.rglob("*.*o"):
        path.write_bytes(stale[path.suffix])
    assert built.run() == ("3.0", True)


@needs_linker
def test_with_no_linker_llvm_loads_the_code_until_there_is_one(copy):
    assert [copy.run(PATH=""), copy.run(PATH="")] == [("2.0 llvmlite", True), ("2.0 llvmlite", False)]
    assert copy.run() == ("2.0", False)


@needs_linker
def test_an_embedded_interpreter_compiles_for_itself(copy):
    assert copy.run(before="sys.executable = ''") == ("2.0 numba llvmlite", True)
    assert copy.run() == ("2.0", False)


def test_of_two_processes_that_start_together_one_builds(copy):
    answers, compiled = zip(*map(outcome, [copy.start(), copy.start()]), strict=True)
    assert [answer.split()[0] for answer in answers] == ["2.0", "2.0"]
    assert sum(compiled) == 1


def test_a_cache_folder_that_cannot_be_made_costs_time_and_a_warning(copy):
    copy.cache.touch()
    output, errors = copy.start(before="logging.getLogger().setLevel('WARNING')").communicate()
    assert output.startswith("2.0")
    assert errors.count("Set ELASTIQ_CACHE_DIR") == 1


def test_a_terminal_is_told_of_compiling(copy):
    ours, theirs = pty.openpty()
    copy.start(before="logging.disable()", stderr=theirs).communicate()
    os.write(theirs, b".")
    assert os.read(ours, 1000).startswith(b"Compiling elastiq.caller")
    os.close(ours), os.close(theirs)


def test_that_it_is_done_once_is_said_once(copy):
    (copy.folder / "elastiq" / "other.py").write_text(CALLER)
    errors = copy.start(before="from elastiq import other; other.scaled.compiled").communicate()[1]
    assert (errors.count("Compiling elastiq."), errors.count("done once")) == (2, 1)


def test_the_compiler_ends_with_a_parent_that_is_killed(copy):
    os.mkfifo(meeting := copy.folder / "meeting")
    with (copy.folder / "elastiq" / "callee.py").open("a") as callee:
        callee.write("import os, sys\nif 'numba' in sys.modules: open('meeting').read()\n")
    with copy.start(TMPDIR=str(copy.folder)) as parent, meeting.open("w"):  # which holds the compiler for ever
        [compiler] = psutil.Process(parent.pid).children()
        parent.kill()
        with contextlib.suppress(psutil.NoSuchProcess):
            for _ in range(3000):
                if compiler.status() == psutil.STATUS_ZOMBIE:
                    break
                time.sleep(0.01)
            assert compiler.status() == psutil.STATUS_ZOMBIE
    assert not list(copy.folder.glob("elastiq-*"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux links")
@pytest.mark.parametrize(
    ("script", "mend"),
    [(None, "apt install binutils"), ("echo unknown format >&2; exit 1", "ld failed (unknown format)")],
)
def test_the_want_of_a_working_linker_is_explained(built, script, mend):
    for library in built.cache.rglob("*.so"):
        library.unlink()
    if script:
        (linker := built.folder / "ld").write_text(f"#!/bin/sh\n{script}")
        linker.chmod(0o755)
    before = "from elastiq.native import memory_warning; scaled.compiled; print(memory_warning())"
    assert mend in built.run(before=before, PATH=str(built.folder))[0]


@pytest.mark.parametrize("call", ["half((1.0, 2.0))", *sized(["half(1.0, 2.0)"], [])])
def test_a_call_that_does_not_fit_a_kernel_does_not_compile(copy, call):
    copy.edit(call + HALF)
    errors = copy.start().communicate()[1]
    assert "Compiling elastiq.caller failed" in errors and call in errors


def test_kernels_pass_arguments_by_name_and_convert_numbers(copy):
    copy.edit("half(whole=5)" + HALF)
    assert copy.run()[0].split()[0] == "2.5"


def test_sources_that_change_under_a_running_program_are_not_mixed_with_it(copy):
    before = f"open('elastiq/callee.py', 'w').write({CALLEE.format(3.0)!r})"
    assert "Start it again" in copy.start(before=before).communicate()[1]


def test_a_kernel_that_allocates_does_not_compile(copy):
    copy.edit("float(len([1.0, 2.0]))")
    assert "Compiling elastiq.caller failed" in copy.start().communicate()[1]


def test_checked_kernels_stop_at_an_index_outside_a_table(copy):
    assert copy.run(index=3, ELASTIQ_KERNELS="checked")[0].startswith("2.0")
    for index in 4, -1:
        output, errors = copy.start(index=index, ELASTIQ_KERNELS="checked").communicate()
        assert not output and "an index is out of range" in errors and "scaled" in errors


def test_kernels_run_as_plain_python_when_asked(copy):
    assert copy.run(ELASTIQ_KERNELS="python") == ("2.0", False)
    assert "set it to native, checked or python" in copy.start(ELASTIQ_KERNELS="fast").communicate()[1]
