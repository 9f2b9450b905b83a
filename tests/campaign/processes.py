"""The service's two processes, on emulated chips in files. Each stands still until the test tells it to take a step."""

import contextlib
import ctypes
import gc
import os
import signal
import socket
import struct
import tty

from elastiq.control.controller import Controller
from elastiq.control.inputs import open_inputs
from elastiq.hardware.buses import EmulatedBuses
from elastiq.realtime.machine import Machine
from elastiq.realtime.outputs import open_bank
from elastiq.realtime.process import run_loop
from elastiq.realtime.switches import open_lines
from elastiq.service.processes import Child, open_descriptors
from elastiq.service.state_folder import open_store
from elastiq.transports.links import Links

_ORDER = struct.Struct("di?")  # the time; how often to read the links; whether a plan is to outlast this step
_PR_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def in_lockstep():
    """Orphans come to this process to be reaped. Only one process runs at a time, which is quickest on one core."""
    libc, cores = ctypes.CDLL(None), os.sched_getaffinity(0)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.sched_setaffinity(0, {libc.sched_getcpu()})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class Service:
    """`serial` is "pty", or "uart" for a terminal whose far end, `uart`, is the test's."""

    def __init__(self, robot, planner, folder, serial, now):
        self.socket_path, self.uart, self._device = folder / "socket", None, None
        if serial == "uart":
            self.uart, self._device = os.openpty()
            tty.setraw(self._device)
            serial = os.ttyname(self._device)
        (self._planner, planner_end), (self._loop, loop_end) = socket.socketpair(), socket.socketpair()
        ours = {self._planner.fileno(), self._loop.fileno(), self.uart, self._device} - {None}
        with planner_end, loop_end:
            steps = _Steps(planner_end, now), _Steps(loop_end, now)
            self._child = Child(lambda: _run_planner(robot, planner, folder, serial, *steps), ours)
        pid, _, self.pty_path = self._planner.recv(256).decode().partition(" ")
        assert pid, "the service did not start"
        self._loop_pid, self.planning = int(pid), False

    def serve(self, now, reads, slowly):
        self._planner.send(_ORDER.pack(now, reads, slowly))
        answer = self._planner.recv(1)
        assert answer, "the planner's process crashed"
        self.planning = answer == b"p"

    def tick(self, now):
        """False if the loop's process has ended instead."""
        self._loop.send(_ORDER.pack(now, 0, False))
        return bool(self._loop.recv(1))

    def kill_planner(self):
        self._child.kill()

    def kill_loop(self):
        os.kill(self._loop_pid, signal.SIGKILL)

    def close(self):
        """Returns the loop's exit status."""
        self.kill_planner()
        self.kill_loop()
        for descriptor in {self._planner.detach(), self._loop.detach(), self.uart, self._device} - {None}:
            os.close(descriptor)
        return os.waitstatus_to_exitcode(os.waitpid(self._loop_pid, 0)[1])


class _Steps:
    """A process's clock, and its line to the test."""

    def __init__(self, connection, now):
        self.connection, self.now, self.reads, self.slowly = connection, now, 0, False

    def clock(self):
        return self.now

    def wait(self, answer=b"."):
        self.connection.send(answer)
        if not (order := self.connection.recv(_ORDER.size)):
            os._exit(0)
        self.now, self.reads, self.slowly = _ORDER.unpack(order)


class _SlowPlanning:
    """In place of the controller's lock, which is free during a plan. It does the listening thread's work."""

    def __init__(self, links, steps):
        self._links, self._steps = links, steps

    def release(self):
        steps, listen = self._steps, self._steps.slowly
        while listen:
            for _ in range(steps.reads):
                self._links.listen(0.0)
            if listen := steps.slowly:
                self._links._flush(steps.now)
                steps.wait(b"p")

    def acquire(self):
        pass


def _run_planner(robot, planner, folder, serial, steps, loop_steps):
    gc.disable()  # it would copy every page of the test's process
    bank = open_bank(robot, buses := EmulatedBuses(folder / "chips"))
    loop_needs, pid = open_descriptors() - {steps.connection.fileno()}, os.getpid()
    with open_store(robot, folder / "state", simulated=True) as store, open_inputs(robot, buses) as inputs:
        machine = Machine(
            robot, bank, planner.scene.lookout, away_from_park=not store.parked, lines=open_lines(robot, buses)
        )
        controller = Controller(robot, planner, machine, steps.clock, store, True, inputs)
        links = Links(controller, serial, folder / "socket")
        controller.lock = _SlowPlanning(links, steps)

        def loop():
            loop_steps.wait(b"")
            run_loop(machine, pid, [], False, loop_steps.clock, lambda _: loop_steps.wait())

        child = Child(loop, open_descriptors() - loop_needs)
        loop_steps.connection.close()
        steps.wait(f"{child.pid} {links.serial_path}".encode())
        while True:
            for _ in range(steps.reads):
                links.serve(0.0)
            steps.wait()
