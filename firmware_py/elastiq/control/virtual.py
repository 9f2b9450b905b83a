"""The controller and the loop in one thread, on a clock that moves only when it is told to."""

import contextlib

import numpy as np

from elastiq.arrays import Floats
from elastiq.control.controller import Controller
from elastiq.control.store import Store
from elastiq.hardware.bank import ServoBank
from elastiq.hardware.imu import Imu
from elastiq.motion import curves, keyframes, sliding, spare
from elastiq.motion.moves import JointMove, Move, Refused, Target
from elastiq.motion.planner import Planner
from elastiq.motion.trajectory import BODY_COLUMNS
from elastiq.realtime.machine import Machine
from elastiq.realtime.states import State
from elastiq.robot.model import Robot

FAST_FORWARD_TICKS = 4096


class VirtualController(Controller):
    """With no `bank` it drives nothing. With a `point` it starts out enabled, there."""

    def __init__(
        self,
        robot: Robot,
        planner: Planner | None = None,
        bank: ServoBank | None = None,
        point: Floats | None = None,
        simulated: bool = False,
        away_from_park: bool = False,
        imu: Imu | None = None,
    ) -> None:
        planner = planner or Planner(robot)
        self.machine = Machine(
            robot, bank, planner.scene.lookout, away_from_park=away_from_park, stance=planner.stance, imu=imu
        )
        if point is not None:
            self.machine.stand_at(point)
        self.now = self._ticked_s = 0.0
        super().__init__(robot, planner, self.machine, lambda: self.now, Store(robot), simulated)
        self.tick()

    @classmethod
    def after(cls, other: Controller) -> "VirtualController":
        """One that starts where another's queue ends, with its work offsets."""
        point = other.legs.footing.derived(other.queue_end()).point if other.loop.state is not State.OFF else None
        copy = cls(other.robot, other.planner, point=point, simulated=other.simulated)
        copy.store.work_offsets = other.store.work_offsets
        copy.tools.adopt_lift(other.tools.lift_at(other.queue_end()), copy.queue_end())
        copy.loose.set(other.loose.servos)
        if other.legs.pace():
            copy.legs.walking.gait_name = other.legs.walking.gait_name
        return copy

    @property
    def has_enough_queued(self) -> bool:
        """No host is waiting to stop it, and a long queue runs in fewer calls."""
        return False

    def poll(self) -> None:
        """It has no timeouts, having no host to lose and no time to idle in."""
        self._take_news()
        self.legs.carry_body_on()

    def submit(self, move: Move, jog: bool = False) -> None:
        super().submit(move, jog)
        if not self.loop.free_segments:  # no tick has come to empty the mailbox
            self.machine.run_ahead(0)
            self.poll()

    def tick(self) -> None:
        self.now, self._ticked_s = self.now + self.period_s, self._ticked_s + self.period_s
        self.machine.tick(self._ticked_s)
        self.poll()

    def fast_forward(self) -> Floats:
        """Skip to the next thing that happens, and return the joints on each tick. A dwell has no ticks."""
        points = np.empty((0, len(self.planner.park)))
        if self.loop.held:
            self.resume()  # nobody else will
        elif self.loop.at_rest and not self.tools.is_settled:
            self.tick()
        elif self.loop.at_rest:
            self.now = max(self.now, self.busy_until)
        elif self.machine.has_mail:
            self.machine.run_ahead(0)
        elif len(points := self.machine.run_ahead(FAST_FORWARD_TICKS)):
            self.now += len(points) * self.period_s
        else:
            self.tick()
            points = self.machine.trajectory.point[None].copy()
        self.poll()
        return points[:, :-BODY_COLUMNS]


def warm_up(robot: Robot, planner: Planner) -> None:
    """Load every kernel by rehearsing, so that none is first needed in mid-move."""
    for walker in planner.walkers:
        walker.solver.warm_up()
    planner.detours.router.warm_up()
    keyframes.warm_up()
    sliding.warm_up(robot, planner)
    curves.turn_between.bind()
    spare.warm_up(planner.walkers)
    rehearsal = VirtualController(robot, planner, point=planner.park)
    rehearsal.submit(JointMove({}))
    rehearsal.tick()
    rehearsal.stream(joints={0: robot.park[0]})
    with contextlib.suppress(Refused):  # a polynomial alone may not reach park
        for index, tip in enumerate(rehearsal.queue_end().tips):
            rehearsal.stream([Target(index, tip.xyz)])
    rehearsal.tick()
    rehearsal.status()
    if planner.stance:
        rehearsal.legs.walking.warm_up()
