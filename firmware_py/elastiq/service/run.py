"""The service's life: open the boards, compile, serve until told to stop, park, release."""

import contextlib
import faulthandler
import gc
import logging
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from elastiq.errors import ElastiqError
from elastiq.hardware.bank import BusFault, ServoBank
from elastiq.hardware.buses import open_buses
from elastiq.hardware.pins import StopInput
from elastiq.robot.model import Robot
from elastiq.service.controller import Controller
from elastiq.service.links import Links
from elastiq.service.logs import logging_off_the_loop
from elastiq.service.loop import Loop, take_real_time_priority
from elastiq.service.notify import Notifier
from elastiq.service.outputs import open_bank
from elastiq.service.states import State
from elastiq.service.trace import Trace

log = logging.getLogger(__name__)

SWITCH_INTERVAL_S = 0.0002  # how long a busy link may keep the GIL from the loop; the default is 5 ms
PARK_TIMEOUT_S = 25.0  # inside the unit's TimeoutStopSec
SIGNAL_POLL_S = 1.0
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Service:
    """Built, it is ready; `run` then serves until `stop`. `on_tick(now)` is called on the loop after each tick."""

    def __init__(
        self,
        robot: Robot,
        *,
        simulate: bool,
        serial: str | None = None,
        socket: Path | None = None,
        baud: int = 115200,
        trace: Path | None = None,
        on_tick: Callable[[float], None] | None = None,
        bank: ServoBank | None = None,
    ) -> None:
        with contextlib.ExitStack() as opened:
            self.bank = opened.enter_context(contextlib.closing(bank or open_bank(robot, open_buses(simulate))))
            if not simulate:
                robot.require_calibrated()
            stop_pressed = None
            if robot.safety.stop_gpio is not None and not simulate:
                stop_input = StopInput(robot.safety.gpio_chip, robot.safety.stop_gpio)
                opened.callback(stop_input.close)
                stop_pressed = lambda: stop_input.pressed  # noqa: E731
            self.controller = Controller(robot, self.bank, simulated=simulate, stop_pressed=stop_pressed)
            self.controller.warm_up()
            self.links = Links(self.controller, serial, socket, baud)
            opened.callback(self.links.close)
            self._observers = [] if on_tick is None else [on_tick]
            if trace is not None:
                recorder = opened.enter_context(contextlib.closing(Trace(trace, self.controller, self.bank)))
                self._observers.append(recorder.record)
            self._notifier = opened.enter_context(contextlib.closing(Notifier()))
            self._opened = opened.pop_all()
        self.loop = Loop(self._tick, self.controller.period_s, lambda: self._notifier.send("WATCHDOG=1"))
        self._stops: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self._stopping = False

    def stop(self, insist: bool = False) -> None:
        """Safe in a signal handler. To insist when already stopping gives up parking, and releases at once."""
        if insist or not self._stopping:
            self._stopping = True
            self._stops.put(None)

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        gc.freeze()  # or a full collection would walk all of Numba's objects in mid-move
        threading.excepthook = self._thread_died
        ticker = threading.Thread(target=self._run_loop, name="loop", daemon=True)
        with self._opened:
            ticker.start()
            self.links.start()
            self._notifier.send("READY=1")
            on_ready()
            crash = self._wait_for_stop()
            self._notifier.send("STOPPING=1")
            self.links.close()
            if ticker.is_alive():
                crash = self._wind_down() or crash
                self.loop.stop()
                ticker.join()
            if crash is None or not self.controller.robot.safety.hold_through_crash:
                self._release()
        if crash is not None:
            raise ElastiqError(f"the service stopped on an internal fault, which the log shows: {crash!r}")

    def _wait_for_stop(self) -> BaseException | None:
        while True:  # a signal that lands on another thread does not wake this one, where its handler must run
            with contextlib.suppress(queue.Empty):
                return self._stops.get(timeout=SIGNAL_POLL_S)

    def _thread_died(self, death: threading.ExceptHookArgs) -> None:
        log.critical("a thread of the service died", exc_info=death.exc_value)
        self._stops.put(death.exc_value)

    def _run_loop(self) -> None:
        if not take_real_time_priority() and not self.controller.simulated:
            log.info("the loop has no real-time priority; the systemd unit grants it")
        self.loop.run()

    def _tick(self, now: float) -> None:
        self.controller.tick(now)
        for observe in self._observers:
            observe(now)

    def _wind_down(self) -> BaseException | None:
        give_up_at = time.monotonic() + PARK_TIMEOUT_S
        while self.controller.state not in (State.OFF, State.FAULT) and time.monotonic() < give_up_at:
            self.controller.wind_down()
            with contextlib.suppress(queue.Empty):
                return self._stops.get(timeout=self.controller.period_s)
        return None

    def _release(self) -> None:
        """The loop has ended, so this thread may use the bus."""
        self.controller.release()
        self.bank.release(parked=not self.controller.left_away_from_park)
        for observe in self._observers:
            observe(time.monotonic())


def serve(service: Service, on_ready: Callable[[], None]) -> None:
    """Run a service as the process's one job."""
    faulthandler.enable()  # a missed watchdog sends SIGABRT, and this logs where each thread was
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in STOP_SIGNALS if under_nohup else (*STOP_SIGNALS, signal.SIGHUP):
        signal.signal(number, lambda received, _: service.stop(insist=received == signal.SIGINT))
    with logging_off_the_loop():
        try:
            service.run(on_ready)
        except BusFault as fault:
            raise ElastiqError(f"the servos may still be powered, so cut their supply: {fault}") from None
