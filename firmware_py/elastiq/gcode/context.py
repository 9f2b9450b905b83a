"""What one link's commands share: its modes, its notes for the user, and its way into the controller's queue."""

from elastiq.control.controller import Controller
from elastiq.gcode.modal import Modes
from elastiq.gcode.modes import Coordinates
from elastiq.gcode.steps import Steps, turn_when
from elastiq.gcode.tools import ToolCodes
from elastiq.motion.moves import JointMove, Move, PoseMove
from elastiq.realtime.states import State


class Context:
    def __init__(self, controller: Controller) -> None:
        self.controller, self.coordinates = controller, Coordinates(controller)
        self.modes = Modes(default_feed_m_s=(controller.robot.gcode.default_feed_mm_min or 0) / 60_000)
        self.tools = ToolCodes(controller, self.coordinates, self.submit, self.tell)
        self.notes: list[str] = []  # for the caller to pass on and clear
        self.last_move: Move | None = None  # the last one asked for, accepted or not
        self.jogs_to_edge = False  # a relative jog that is too long is cut short, not refused
        self.begin_job()

    def begin_job(self) -> None:
        self._told: set[str] = set()
        self.has_tool = False  # the job has named one with T
        self.knows_frame = False  # the job has named its frame, or has been told which it has
        self.tools.begin_job()

    def tell(self, note: str) -> None:
        """Each note is given once a job."""
        if note not in self._told:
            self._told.add(note)
            self.notes.append(note)

    def submit(self, move: Move) -> Steps:
        yield from turn_when(self.has_room)
        self.last_move = move
        self.controller.submit(move)

    def go(self, move: PoseMove | JointMove) -> Steps:
        yield from self.tools.leave_path(self.modes)
        yield from self.submit(move)

    def enable(self, confirmed: bool) -> Steps:
        yield from turn_when(self.accepts_stream)  # a release that is under way must end first
        self.controller.enable(confirmed)

    def has_room(self) -> bool:
        return self.accepts_jog() and self.controller.loop.state is not State.JOGGING

    def accepts_jog(self) -> bool:
        return self.controller.accepts_moves and not self.controller.has_enough_queued

    def accepts_stream(self) -> bool:
        return self.controller.accepts_stream

    def at_rest(self) -> bool:
        return self.controller.loop.at_rest
