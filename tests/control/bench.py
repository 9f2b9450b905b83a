"""The gantry, with no boards. These tests take no fixtures and milliseconds each, as tests/mutants.py needs."""

import atexit
import contextlib
import functools
import shutil
import tempfile
from pathlib import Path

import pytest

from elastiq.motion.moves import JointMove, Refused
from tests.service.wire import GANTRY, Bench


@functools.cache
def _gantry(safety):
    atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp()))
    (path := folder / "gantry.toml").write_text(f"{GANTRY.read_text()}{safety}\n")
    (folder / "programs").mkdir()
    (folder / "programs/there.gcode").write_text("G0 X10\nG4 S0.2\nG0 X20\n")
    return path


def off(safety="", **options):
    bench = Bench(_gantry(safety), **options)
    return bench, bench.controller


def idle(safety="", **options):
    bench, controller = off(safety, **options)
    controller.enable()
    bench.settle()
    return bench, controller


def to(x_mm, seconds=0.0):
    return JointMove({0: x_mm / 1000}, seconds)


def moving(how="move", safety="", **options):
    """On its way to X90, for the job `controller.jobs.driver`."""
    bench, controller = idle(safety, **options)
    assert controller.take_turn(controller.jobs.add())
    if how == "stream":
        controller.stream(joints={0: 0.09})
    else:
        controller.submit(to(90), jog=how == "jog")
    bench.tick(5)
    return bench, controller


def comes_to_rest(bench):
    """Where, along X."""
    bench.tick(40)
    assert (bench.path[-1] == bench.path[-3]).all()
    return at_mm(bench, 0)


def at_mm(bench, axis):
    return round(bench.joints[axis], 3)


@contextlib.contextmanager
def refused(kind, words=""):
    with pytest.raises(Refused, match=words or None) as raised:
        yield
    assert raised.value.kind is kind


def while_planning(controller, interruption):
    """Interrupt the next plan, as the thread that listens can."""
    pending = [interruption]

    class Lock:
        def release(self):
            lock.release()
            while pending:
                with lock:
                    pending.pop()()

        def acquire(self):
            lock.acquire()

    lock, controller.lock = controller.lock, Lock()
