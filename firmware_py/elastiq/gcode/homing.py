"""G28 and G30 with axis words: only those axes go to park, and the tip rises before it travels.

A mill's home is at the top of Z, so its files say `G28 G91 Z0` to get clear of the work. Park may be anywhere, so here
Z on its own only ever rises.
"""

from collections.abc import Collection, Sequence

from elastiq.gcode.blocks import Block
from elastiq.gcode.context import Context
from elastiq.gcode.modal import Modes
from elastiq.gcode.modes import only_words, some_angles
from elastiq.gcode.rejection import Code, Rejected
from elastiq.gcode.steps import Steps, turn_when
from elastiq.motion.moves import Angles, JointMove, Line, Move, PoseMove, Refused, Target
from elastiq.motion.planner import Planner, Waypoint
from elastiq.motion.travel import AT_FULL_SPEED_M_S

X, Y, Z, A = range(4)
LEVEL_M = 1e-6
RISE_SHARES = (1.0, 0.75, 0.5, 0.25, 0.1)  # far out, an arm cannot reach as high as its park


def go_home(context: Context, block: Block, modes: Modes) -> Steps:
    yield from context.tools.leave_path(modes)
    if not (words := only_words(block)):
        yield from context.submit(PoseMove("park"))
        return
    if block.codes["action"] == "G30" and modes.distance == "G90" and (words.get(0) or words.get(1)):
        readings = "a way home on LinuxCNC, but a place to probe on Marlin"
        raise Rejected(Code.UNSUPPORTED, f"G30 with X or Y is {readings}; go there with G0, then send G28")
    yield from turn_when(context.has_room)
    (named,) = context.coordinates.targets(block, modes)
    way = WayHome(context.controller.planner, context.controller.queue_end(), named.limb)
    if any(words.values()):  # printers' files name an axis by a 0, which is no place to go
        context.controller.aside(lambda: way.pass_through(named))
    context.controller.aside(lambda: way.home(words))
    for move in way.moves:
        yield from context.submit(move)
    if way.note:
        context.tell(way.note)


class WayHome:
    """Plans every leg before any is queued, so that a refused line moves nothing."""

    def __init__(self, planner: Planner, start: Waypoint, limb: int) -> None:
        self._planner, self._end, self._limb = planner, start, limb
        self._parked = planner.waypoint(planner.park)
        self._park = self._parked.tips[limb].xyz
        self.moves: list[Move] = []
        self.note = ""

    def pass_through(self, target: Target) -> None:
        if target.xyz[Z] < self._here[Z] - LEVEL_M:
            readings = "LinuxCNC would go down to this point on the way home, but Marlin would not"
            raise Rejected(Code.UNSUPPORTED, f"{readings}; go there with G0 first, or write G91 and Z0")
        self._add_first([Line((target,), AT_FULL_SPEED_M_S)])

    def home(self, axes: Collection[int]) -> None:
        if Z in axes and (rise_m := self._park[Z] - self._here[Z]) > LEVEL_M:
            x, y, z = self._here
            rises: list[Move] = [self._line_to((x, y, z + share * rise_m)) for share in RISE_SHARES]
            if self._add_first([*rises, JointMove({})]):  # the last stays where it is
                self.note = "the tip cannot rise to park's height from here, so G28 lifts it only as far as it can"
        level = [self._park[axis] if axis in axes and axis != Z else value for axis, value in enumerate(self._here)]
        angles = self._planner.angles(self._limb, self._parked, with_roll=A in axes)
        rpy = some_angles(self._park + angles, axes) if max(axes) > Z else None
        ways: list[Move] = [self._line_to(level, rpy)]
        if X in axes and Y in axes and (Z in axes or level[Z] <= self._park[Z] + LEVEL_M):
            ways.append(PoseMove("park"))  # a folded arm may have no level way in
        if rpy or tuple(level) != self._here:
            self._add_first(ways)
        if all(axis in axes for axis in (X, Y, Z)):
            self._add_first([PoseMove("park")])

    @property
    def _here(self) -> tuple[float, ...]:
        return self._end.tips[self._limb].xyz

    def _line_to(self, xyz: Sequence[float], rpy: Angles | None = None) -> Line:
        return Line((Target(self._limb, (xyz[0], xyz[1], xyz[2]), rpy),), AT_FULL_SPEED_M_S)

    def _add_first(self, ways: Sequence[Move]) -> int:
        """Take the first way that the robot can go, and return its index."""
        refusals = []
        for index, move in enumerate(ways):
            try:
                self._end = self._planner.plan(move, self._end).end
            except Refused as refusal:
                refusals.append(refusal)
            else:
                self.moves.append(move)
                return index
        raise Refused(refusals[0].kind, f"{refusals[0]}; G28 with no axis words goes to park by any path")
