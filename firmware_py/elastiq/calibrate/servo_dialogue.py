"""The conversation that calibrates one servo."""

import math
from collections.abc import Callable

import numpy as np

from elastiq.calibrate.editor import Changes, Draft, RobotEditor, file_number, new_points, pose_changes
from elastiq.calibrate.marks import (
    Mark,
    Points,
    degrees_per_us,
    measured_points,
    points_from_marks,
    points_from_twin,
    require_consistent,
)
from elastiq.calibrate.nudge import NUDGE_HELP, Nudger
from elastiq.calibrate.progress import Notes
from elastiq.calibrate.quantity import quantity_for
from elastiq.calibrate.terminal import ask, confirm, number
from elastiq.errors import InputError
from elastiq.robot.model import Robot, Servo

MOST_BACKLASH_DEG = 10.0
LEAST_WIDENING = 0.05  # degrees or millimetres; less is rounding
USUAL_US_PER_DEG = (4.0, 25.0)  # from a 360-degree servo to a 60-degree one
SUSPECT_SHIFT_DEG = 40.0  # a horn is a tooth or two off; a protractor's own zero is 90 degrees off

HELP = f"""\
  Move it:   {NUDGE_HELP}.
  A number   records the angle that you measure now. Two are needed, far apart; more follow a servo's curve.
  end        records a safe end here, short of any stop or buzzing. Without it, the outermost angles are the ends.
  park       records that the joint rests here when unpowered (optional).
  backlash   measures the play in its gears (optional).
  undo       forgets the last angle or end.
  done       saves, takes the servo slowly to its park angle, and lets it go."""


class ServoDialogue:
    """`calibrated` names the servos whose points can be trusted. `keep` is called whenever `notes` change."""

    def __init__(
        self,
        editor: RobotEditor,
        index: int,
        nudger: Nudger,
        notes: Notes,
        keep: Callable[[], None],
        calibrated: set[str],
    ) -> None:
        self._editor, self._index, self._nudger, self._notes, self._keep = editor, index, nudger, notes, keep
        self._robot, self._servo = editor.robot, editor.robot.servos[index]
        self._quantity = quantity_for(self._robot, index)
        self._trusted = [servo for servo in self._robot.servos if servo.name in calibrated]
        self._twin = next((twin for twin in _twins(self._robot, index) if twin in self._trusted), None)

    def run(self) -> Draft:
        """Talk until there are good points."""
        print(self._quantity.instructions)
        if self._twin is not None:
            print(f"One angle and `done` will do: the gain and the travel then come from {self._twin.name}.")
        if self._notes.marks:
            print(f"Kept from last time: {', '.join(map(self._describe, self._notes.marks))}.")
        while True:
            answer = ask(f"{self._servo.name} at {self._nudger.pulse_us:.0f} us")
            try:
                if not self._nudger.obey(answer) and (draft := self._act(answer)):
                    return draft
            except InputError as error:
                print(error)
            self._keep()

    def _act(self, answer: str) -> Draft | None:
        if (value := number(answer)) is not None:
            self._refuse_a_pulse(value)
            self._mark(value * self._quantity.weight)
        elif answer == "end":
            self._mark(None)
        elif answer == "undo" and self._notes.marks:
            print(f"Forgot {self._describe(self._notes.marks.pop())}.")
        elif answer == "park":
            self._notes.park_us = self._nudger.pulse_us
            print("It will park here.")
        elif answer == "backlash":
            self._measure_backlash()
        elif answer == "done":
            return self._finish()
        else:
            print(HELP)
        return None

    def _refuse_a_pulse(self, value: float) -> None:
        """At the prompt before this one, and in `elastiq servo`, a number is a pulse."""
        furthest = max(map(abs, self._servo.degrees)) / abs(self._quantity.weight)
        if value >= max(self._nudger.range_us[0], 2 * furthest):
            raise InputError(
                f"{value:g} looks like a pulse. Here a number is what you measure, in {self._quantity.unit}; "
                "move the servo with + or -."
            )

    def _describe(self, mark: Mark) -> str:
        if mark.degrees is None:
            return f"a safe end at {mark.pulse_us:.0f} us"
        return f"{mark.degrees / self._quantity.weight + 0.0:g} {self._quantity.unit} at {mark.pulse_us:.0f} us"

    def _mark(self, degrees: float | None) -> None:
        mark = Mark(self._nudger.pulse_us, degrees, self._nudger.heading)
        marks = [
            old for old in self._notes.marks if (old.pulse_us, old.degrees is None) != (mark.pulse_us, degrees is None)
        ]
        require_consistent([*marks, mark])
        self._notes.marks = [*marks, mark]
        print(f"Recorded {self._describe(mark)}.")

    def _measure_backlash(self) -> None:
        nudger, marks = self._nudger, self._notes.marks
        step_deg = abs(degrees_per_us(marks, self._servo)) * nudger.count_us
        low, high = (nudger.nearest_count(pick(mark.pulse_us for mark in marks)) for pick in (min, max))
        top = (low + high) // 2
        most_steps = min(int(MOST_BACKLASH_DEG / step_deg), top - low)
        print("The servo now takes up its play one way, then steps back. Watch the link's far end, not the horn.")
        nudger.glide(top - most_steps)
        nudger.glide(top)
        for idle_steps in range(most_steps):
            nudger.glide(nudger.count - 1)
            if confirm("Has the link moved back?"):
                self._notes.backlash_deg = idle_steps * step_deg
                print(f"Its backlash is {self._notes.backlash_deg:.1f} degrees at the servo.")
                return
        print("That is too much play to make up for. Tighten the horn and the linkage, and try again.")

    def _finish(self) -> Draft | None:
        servo, notes, measured = self._servo, self._notes, measured_points(self._notes.marks)
        backlash_deg = servo.backlash_deg if notes.backlash_deg is None else notes.backlash_deg
        if len(measured) == 1 and self._twin is not None:
            points = self._points_from_twin(self._twin)
        else:
            points = points_from_marks(notes.marks, servo, backlash_deg)
        us_per_deg = (points[-1][1] - points[0][1]) / (points[-1][0] - points[0][0])
        degrees, pulses_us = zip(*points, strict=True)
        if not servo.plain and (doubt := self._doubt(min(degrees), max(degrees), us_per_deg)):
            print(doubt)
            if not confirm("Are the angles right?"):
                print("`undo` forgets the last one.")
                return None
        changes = new_points(servo, degrees, pulses_us)
        if servo.nominal:
            changes["servos", servo.name, "nominal"] = False
        if backlash_deg != servo.backlash_deg:
            changes["servos", servo.name, "backlash_deg"] = file_number(backlash_deg)
        if notes.park_us is not None:
            changes |= self._park_at(float(np.interp(notes.park_us, pulses_us, degrees)))
        widened, remarks = self._ranges_for(degrees[0], degrees[-1])
        draft = self._editor.draft(changes | widened)
        if draft.mended_poses:
            print(*draft.mended_poses, sep="\n")
            if not confirm("Accept that? If not, record a wider end or correct an angle"):
                return None
        low, high = sorted(end / self._quantity.weight for end in (degrees[0], degrees[-1]))
        turned = (us_per_deg > 0) != (servo.pulses_us[-1] > servo.pulses_us[0])
        print(
            f"{servo.name} goes from {low:.1f} to {high:.1f} {self._quantity.unit}"
            f"{', and turns the other way than the file had it' if turned else ''}."
        )
        for remark in remarks:
            print(remark)
        return draft

    def _doubt(self, low_deg: float, high_deg: float, us_per_deg: float) -> str | None:
        """Why the angles may have been misread."""
        if not USUAL_US_PER_DEG[0] <= abs(us_per_deg) <= USUAL_US_PER_DEG[1]:
            return f"That is {abs(us_per_deg):.1f} us a degree, where most servos take about 10."
        shifts_deg = low_deg - self._servo.degrees[0], high_deg - self._servo.degrees[-1]
        if min(shifts_deg) > SUSPECT_SHIFT_DEG or max(shifts_deg) < -SUSPECT_SHIFT_DEG:
            return (
                "Both ends are far to one side of the file's. Count from the joint's own 0, not the protractor's.\n"
                + self._quantity.instructions
            )
        return None

    def _ranges_for(self, first_deg: float, last_deg: float) -> tuple[Changes, list[str]]:
        """Widen the range of a joint that the servo has been seen to take further; and what to say of the ranges."""
        robot, row = self._robot, self._robot.coupling[self._index]
        names = [robot.joint_names[column] for column in np.flatnonzero(row)]
        joints = [joint for joint in robot.tree.joints if joint.name in names]
        changes: Changes = {}
        remarks = []
        for joint in joints:
            column = robot.joint_names.index(joint.name)
            scale, unit = robot.joint_scale[column], robot.joint_unit(column)
            lower, upper = scale * joint.lower, scale * joint.upper
            was = f"{lower:.1f} to {upper:.1f} {unit}"
            if len(names) > 1:  # a linkage's travel says nothing of one joint's
                if math.isfinite(upper - lower):
                    remarks.append(f"Joint {joint.name} keeps its range of {was}. To change that, edit the file.")
                continue
            low, high = sorted(end * scale / row[column] for end in (first_deg, last_deg))
            if low < lower - LEAST_WIDENING or high > upper + LEAST_WIDENING:
                ends = min(low, lower), max(high, upper)
                changes["joints", joint.name, "range"] = [file_number(end) for end in ends]
                remarks.append(f"The range of joint {joint.name} widens from {was}, to {ends[0]:.1f} to {ends[1]:.1f}.")
        return changes, remarks

    def _points_from_twin(self, twin: Servo) -> Points:
        marks = self._notes.marks
        mark = next(mark for mark in marks if mark.degrees is not None)
        proven_us = [pulse_us for servo in self._trusted for pulse_us in servo.pulses_us]
        shorter_us = [end.pulse_us for end in marks if end.degrees is None and end.pulse_us <= mark.pulse_us]
        longer_us = [end.pulse_us for end in marks if end.degrees is None and end.pulse_us > mark.pulse_us]
        rising = confirm("Does + make that angle grow?") == (self._quantity.weight > 0)
        return points_from_twin(mark, rising, twin, (min(shorter_us or proven_us), max(longer_us or proven_us)))

    def _park_at(self, degrees: float) -> Changes:
        robot = self._robot
        servo_deg = robot.coupling @ robot.park
        servo_deg[self._index] = degrees
        return pose_changes(robot, "park", robot.park, np.linalg.pinv(robot.coupling) @ servo_deg)


def _twins(robot: Robot, index: int) -> list[Servo]:
    """The servos that do the same job on other limbs."""
    roles = [
        next((np.round(row[limb.columns], 6).tolist() for limb in robot.limbs if row[limb.columns].any()), None)
        for row in robot.coupling
    ]
    mine = robot.coupling[index] != 0
    return [
        servo
        for servo, role, row in zip(robot.servos, roles, robot.coupling, strict=True)
        if role is not None and role == roles[index] and not row[mine].any()
    ]
