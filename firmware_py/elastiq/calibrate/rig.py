"""The robot's boards and its stop switch, opened for calibration."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from elastiq.hardware.bank import ServoBank
from elastiq.hardware.buses import open_buses
from elastiq.robot.model import Robot


@dataclass(frozen=True)
class Rig:
    bank: ServoBank
    stop_pressed: Callable[[], bool] | None


@contextmanager
def open_rig(robot: Robot, simulate: bool, channels: Sequence[tuple[str, int]] | None = None) -> Iterator[Rig]:
    """Every output is off on the way in and on the way out. `channels` are by default the robot's servos."""
    channels = channels or [(servo.board, servo.channel) for servo in robot.servos]
    with ExitStack() as opened:
        buses = open_buses(simulate)
        bank = ServoBank(robot.boards, channels, buses, gpio_chip=robot.safety.gpio_chip)
        opened.callback(bank.close)
        opened.callback(bank.release, parked=False)  # a mark of being at park survives if nothing was driven since
        if robot.safety.stop_gpio is None:
            yield Rig(bank, None)
        else:
            switch = opened.enter_context(closing(buses.stop_input(robot.safety.gpio_chip, robot.safety.stop_gpio)))
            yield Rig(bank, lambda: switch.pressed)
