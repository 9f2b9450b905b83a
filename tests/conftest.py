"""What every run of the tests needs: signals that act, one thread for BLAS and, in parallel, kernels built first."""

import compileall
import gc
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import elastiq
from tests.support import QUICK, kernel_modules

_MOST_WORKERS = 8
_WORKER_BYTES = 2**30  # with its browser or compiler

# Each of these goes to one worker whole, as any other file does: it shares a browser, or fitted models.
_BROWSER = ("tests/view/test_page.py", "tests/view/test_legged_page.py", "tests/view/test_links.py")
_TOGETHER = (_BROWSER, ("tests/ik/polynomial/",))

# What waits for the clock starts first, and then what computes for long, so that short tests fill the end of the run.
_FIRST = (
    *_BROWSER,
    "tests/service/test_processes.py",
    "tests/campaign/",  # while its worker is small, since it forks thousands of times
    "tests/demo/",
    "tests/drawing/",
    "tests/service/test_stock_senders.py",
    "tests/ik/polynomial/",
    "tests/native/",
    "tests/animation/test_files.py",
    "tests/walking/test_service.py",
    "tests/programs/test_teach.py",
    "tests/network/",
    "tests/calibrate/",
    "tests/service/test_links.py",
    "tests/cli/",
    "tests/hosts/",
    "tests/pad/",
    "tests/bench/",
    "tests/view/",
    "tests/walking/",
    "tests/service/",
    "tests/client/",
    "tests/collision/",
    "tests/senders/",
)

sys.dont_write_bytecode = False  # or each worker would rewrite every test's assertions on every run

# A background job ignores Ctrl-C and Ctrl-\, and one under nohup a hang-up. The programs that tests signal would
# inherit that, but they inherit no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in signal.SIGHUP, signal.SIGQUIT:
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle threads spin, on cores that other tests need


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, since some tests wait for a real service to move."""
    return max(1, min(3 * os.cpu_count(), _MOST_WORKERS, psutil.virtual_memory().available // _WORKER_BYTES))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return next((paths[0] for paths in _TOGETHER if nodeid.startswith(paths)), super()._split_scope(nodeid))

    config.option.loadscopereorder = False
    return Scheduling(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if QUICK:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    items.sort(key=lambda item: next((i for i, path in enumerate(_FIRST) if item.nodeid.startswith(path)), len(_FIRST)))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    if hasattr(session.config, "workerinput"):
        return
    # Hundreds of processes import the package, and under PYTHONDONTWRITEBYTECODE each would compile it.
    compileall.compile_dir(elastiq.__path__[0], quiet=2)
    if workers := session.config.getoption("numprocesses", None):
        with ThreadPoolExecutor(min(workers, os.cpu_count())) as pool:
            list(pool.map(_build, filter(_is_missing, kernel_modules())))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported lives to the end, so the collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def _is_missing(module):
    from elastiq.files import cache_folder
    from elastiq.native.library import path_of

    return not path_of(cache_folder() / "kernels", module, ".o").exists()


def _build(module):
    """A failure is left for the tests that need the module to report."""
    code = f"from elastiq.native.library import load; load({module!r})"
    subprocess.run([sys.executable, "-c", code], stdout=subprocess.DEVNULL)
