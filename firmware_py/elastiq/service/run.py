"""The service's life: open the boards, load the kernels, fork the loop, serve until told to stop, park, release."""

import contextlib
import faulthandler
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from elastiq.control.controller import Controller
from elastiq.control.inputs import open_inputs
from elastiq.control.virtual import warm_up
from elastiq.errors import ElastiqError
from elastiq.hardware.bank import BusFault, ServoBank
from elastiq.hardware.buses import open_buses
from elastiq.hardware.imu import Imu
from elastiq.motion.pace import smoothing_warning
from elastiq.motion.planner import Planner
from elastiq.native import memory_warning
from elastiq.realtime import mailbox as words
from elastiq.realtime.battery import Gauge
from elastiq.realtime.machine import Machine
from elastiq.realtime.outputs import open_bank
from elastiq.realtime.process import Observer, run_loop
from elastiq.realtime.states import State
from elastiq.realtime.switches import open_lines
from elastiq.robot.model import Robot
from elastiq.robot.surroundings import floor_warning
from elastiq.service.logs import logging_off_the_links
from elastiq.service.notify import Notifier
from elastiq.service.processes import Child, open_descriptors
from elastiq.service.state_folder import open_store
from elastiq.service.watchdog import HUNG_S, Watchdog
from elastiq.transports.links import Links

log = logging.getLogger(__name__)

SWITCH_INTERVAL_S = 0.001  # how long planning may keep the GIL from the thread that listens for a stop
PARK_TIMEOUT_S = 25.0  # inside the unit's TimeoutStopSec
CHILD_TIMEOUT_S = 3.0
WATCH_INTERVAL_S = 0.1
COMPLAINT_INTERVAL_S = 10.0


class Service:
    """Built, it is ready; `run` then serves until `stop`. `observers` are called in the loop's process."""

    def __init__(
        self,
        robot: Robot,
        *,
        simulate: bool,
        open_links: Callable[[Controller], Links] = Links,
        state: Path | None = None,
        trace: Path | None = None,
        bank: ServoBank | None = None,
        physics: bool = False,
        slope_deg: float = 0.0,
    ) -> None:
        with contextlib.ExitStack() as opened:
            buses = open_buses(simulate)
            self.bank = opened.enter_context(contextlib.closing(bank or open_bank(robot, buses)))
            if not simulate:
                robot.require_calibrated()
            lines = opened.enter_context(contextlib.closing(open_lines(robot, buses)))
            stop_pressed = None
            if robot.safety.stop_gpio is not None:
                stop_input = buses.stop_input(robot.safety.gpio_chip, robot.safety.stop_gpio)
                opened.callback(stop_input.close)
                stop_pressed = lambda: stop_input.pressed  # noqa: E731
            self._world = None
            if physics:
                from elastiq.physics.loading import open_world

                self._world = open_world(robot, buses, self.bank.period_s, slope_deg)
            imu = Imu(robot.imu, buses) if robot.imu and (physics or not simulate) else None
            gauge = None if robot.battery is None else Gauge(robot.battery, buses)
            planner = Planner(robot)
            warm_up(robot, planner)
            self._loop_needs = open_descriptors()
            store = opened.enter_context(open_store(robot, state, simulate))
            self.machine = Machine(
                robot,
                self.bank,
                planner.scene.lookout,
                stop_pressed,
                not store.parked,
                lines,
                planner.stance,
                imu,
                gauge,
            )
            inputs = opened.enter_context(open_inputs(robot, buses))
            self.controller = Controller(robot, planner, self.machine, time.monotonic, store, simulate, inputs)
            self.controller.simulated_pose = None if self._world is None else self._world.shared_pose
            self.links = opened.enter_context(contextlib.closing(open_links(self.controller)))
            self._notifier = opened.enter_context(contextlib.closing(Notifier()))
            self._trace = None
            if trace:
                from elastiq.service.trace import open_trace

                self._trace = opened.enter_context(open_trace(trace, robot, keep_earlier=True))
            self._opened = opened.pop_all()
        self._children: list[Child] = []
        self._stopping = self._insisting = False
        self._watchdog, self._missed_ticks = Watchdog(), 0
        self._watch_at = self._complain_at = 0.0

    @property
    def loop_pid(self) -> int:
        """Once it runs."""
        return self._children[0].pid

    def stop(self, insist: bool = False) -> None:
        """Safe in a signal handler. To insist when already stopping gives up parking, and releases at once."""
        self._insisting |= insist and self._stopping
        self._stopping = True

    def run(
        self, on_ready: Callable[[], None] = lambda: None, observers: Sequence[Observer] = (), real_time: bool = True
    ) -> None:
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        gc.freeze()
        with self._opened:
            self._start_children(list(observers), real_time)
            parked = crashed = False
            try:
                with logging_off_the_links(), self.links.listening_while_planning():
                    self._announce(on_ready)
                    self._serve()
                    if not (parked := self._wind_down()):
                        log.warning("the servos were not released at park; put the robot there by hand")
                    self.controller.store.note_clean_end()
            except BaseException:
                crashed = True
                self.controller.reset()
                raise
            finally:
                self._end_children()
                if not (crashed and self.controller.robot.safety.hold_through_crash):
                    self.bank.release(parked)  # the loop has ended, so this process may use the bus
                elif not self.bank.end_continuous():
                    self.bank.release(parked=False)

    def _start_children(self, observers: list[Observer], real_time: bool) -> None:
        needed, parent = self._loop_needs, os.getpid()
        if (world := self._world) is not None:
            observers = [*observers, lambda *_: world.advance()]
        if self._trace is not None:
            from elastiq.service.trace import TracePipe

            pipe = TracePipe(self._trace, self.machine, self.bank)
            self._children.append(Child(pipe.write_out, open_descriptors() - {2, pipe.reader, self._trace.fileno()}))
            needed, observers = needed | {pipe.writer}, [*observers, pipe.record]
        loop = Child(lambda: run_loop(self.machine, parent, observers, real_time), open_descriptors() - needed)
        self._children.insert(0, loop)
        self.bank.hand_over()
        if self._trace is not None:
            os.close(pipe.reader)
            os.close(pipe.writer)

    def _announce(self, on_ready: Callable[[], None]) -> None:
        controller = self.controller
        controller.on_alarm = lambda alarm: log.warning("alarm %d: %s", alarm.code, alarm.reason)
        if controller.alarm:
            controller.on_alarm(controller.alarm)
        smoothing = smoothing_warning(controller.robot, controller.period_s)
        for warning in filter(None, [smoothing, floor_warning(controller.robot), memory_warning()]):
            log.warning("%s", warning)
        while not (controller.loop.words[words.TICKS] or self._stopping):
            self._watch_loop()
            time.sleep(0.0002)
        if not (controller.simulated or controller.loop.words[words.REAL_TIME]):
            log.info("the loop has no real-time priority; the systemd unit grants it")
        self._notifier.send("READY=1")
        on_ready()

    def _serve(self) -> None:
        while not self._stopping:
            self.links.serve()
            self._watch_loop()

    def _watch_loop(self) -> None:
        """systemd hears that the service is alive only while this process runs and the loop's ticks end."""
        now, word = time.monotonic(), self.controller.loop.words
        if now < self._watch_at:
            return
        self._watch_at = now + WATCH_INTERVAL_S
        if ending := self._children[0].ended():
            raise ElastiqError(f"the service stopped because its loop ended with {ending}")
        if self._children[1:] and (ending := self._children[1].ended()):
            log.error("the trace ends here: its process ended with %s", ending)
            del self._children[1]
        if self._watchdog.look(word[words.TICKS], now):
            self._notifier.send("WATCHDOG=1")
        elif self._watchdog.hung:
            self._children[0].kill()
            raise ElastiqError(f"the service stopped because its loop had not run for {HUNG_S:g} s")
        if word[words.MISSED_TICKS] != self._missed_ticks and now >= self._complain_at:
            self._missed_ticks, self._complain_at = word[words.MISSED_TICKS], now + COMPLAINT_INTERVAL_S
            log.warning("ticks are coming late; %d missed so far", self._missed_ticks)

    def _wind_down(self) -> bool:
        """No line runs, but a stop is still obeyed. True if the servos were released at park."""
        self._notifier.send("STOPPING=1")
        controller, loop = self.controller, self.controller.loop
        if (program := controller.progress) is not None:
            log.info("the program %s was cut short at line %d: the service is stopping", program.name, program.line)

        def listen_until(done: Callable[[], bool], timeout_s: float, step: Callable[[], None] = lambda: None) -> None:
            give_up_at = time.monotonic() + timeout_s
            while not done() and time.monotonic() < give_up_at:
                step()
                self.links.listen(controller.period_s / 2)
                self._watch_loop()

        def off() -> bool:
            return loop.at_rest and loop.state in (State.OFF, State.FAULT)

        listen_until(lambda: off() or self._insisting, PARK_TIMEOUT_S, controller.wind_down)
        controller.release()
        listen_until(off, CHILD_TIMEOUT_S)
        return loop.state is State.OFF and not loop.snapshot.away_from_park

    def _end_children(self) -> None:
        """The loop first, once it has braked. The trace's process then finds its pipe closed."""
        self.controller.loop.words[words.QUIT] = 1
        for child in self._children:
            give_up_at = time.monotonic() + CHILD_TIMEOUT_S
            while not child.ended() and time.monotonic() < give_up_at:
                time.sleep(0.002)
            child.kill()


def serve(
    service: Service, on_ready: Callable[[], None], observers: Sequence[Observer] = (), real_time: bool = True
) -> None:
    """Run a service as the process's one job."""
    faulthandler.enable()  # a missed watchdog sends SIGABRT, and this logs where each thread was
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in signal.SIGTERM, signal.SIGINT, *([] if under_nohup else [signal.SIGHUP]):
        signal.signal(number, lambda received, _: service.stop(insist=received == signal.SIGINT))
    try:
        service.run(on_ready, observers, real_time)
    except BusFault as fault:
        raise ElastiqError(f"the servos may still be powered, so cut their supply: {fault}") from None
