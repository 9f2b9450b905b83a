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
from tests.support import kernel_modules

_MOST_WORKERS = 8
_WORKER_BYTES = 2**30  # with its browser or compiler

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
    return max(1, min(2 * os.cpu_count(), _MOST_WORKERS, psutil.virtual_memory().available // _WORKER_BYTES))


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
