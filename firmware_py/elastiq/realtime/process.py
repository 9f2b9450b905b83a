"""The life of the loop's process."""

import gc
import os
import time
from collections.abc import Callable, Sequence

from elastiq.realtime import mailbox as words
from elastiq.realtime.loop import Loop, lock_memory, take_real_time_priority
from elastiq.realtime.machine import Machine
from elastiq.realtime.states import Cause, State

Observer = Callable[[float, float], None]  # called after each tick, with its time and its lateness


def run_loop(
    machine: Machine,
    planner_pid: int,
    observers: Sequence[Observer],
    real_time: bool,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    """Tick until told to quit. If the planner's process dies, brake, and end with the servos holding."""
    word = machine.mailbox.words

    def tick(now: float) -> None:
        quitting, orphaned = word[words.QUIT], os.getppid() != planner_pid
        if orphaned and machine.state is not State.STOPPING:
            machine.halt(Cause.STALLED, "the planner's process has died")
        machine.tick(now)
        for observe in observers:
            observe(now, loop.lateness_s)
        word[words.TICKS] += 1
        word[words.MISSED_TICKS] = loop.missed_ticks
        if (
            (quitting or orphaned)
            and machine.state is not State.STOPPING
            and not (orphaned and machine.continuous.pulsing)
        ):
            loop.stop()

    gc.disable()  # a tick makes no cycles, and a collection would copy the pages that it shares with the planner
    word[words.REAL_TIME] = real_time and take_real_time_priority()
    if word[words.REAL_TIME]:
        lock_memory()
    loop = Loop(tick, machine.period_s, clock, sleep)
    loop.run()
