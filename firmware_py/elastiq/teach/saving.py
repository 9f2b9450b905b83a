"""Saving where the robot is, in its file and in the running service."""

from collections.abc import Collection, Sequence

from elastiq.calibrate.editor import Changes, RobotEditor, file_number
from elastiq.client import Client
from elastiq.errors import InputError
from elastiq.gcode.modes import SYSTEMS
from elastiq.gcode.reports import WIRE_PER_SI, decode_start


class Saver:
    """Each method returns what to tell the user. Names are matched in any letter case, as G-code does."""

    def __init__(self, client: Client, editor: RobotEditor) -> None:
        self._client, self._editor = client, editor

    def has_pose(self, name: str) -> bool:
        if name.casefold() == "park":
            raise InputError(
                "park is where the robot rests unpowered, and `elastiq calibrate` sets it. Use another name."
            )
        return _as_spelt(name, self._editor.robot.poses) in self._editor.robot.poses

    def save_pose(self, name: str, with_plain_servos: bool) -> str:
        """A gripper is left out unless asked for, so that going to a pose does not drop what it holds."""
        info, joints, robot = self._client.info(), self._client.wait().joints, self._editor.robot
        name = _as_spelt(name, robot.poses)
        changes: Changes = {("poses", name, robot.joint_names[joint]): None for joint in robot.poses.get(name, ())}
        for (joint, value), unit in zip(joints.items(), info.units, strict=True):
            if with_plain_servos or not info.limbs or joint not in info.plain_servos:
                changes["poses", name, joint] = file_number(value * WIRE_PER_SI[unit])
        return f"Saved. A job goes there with $POSE={name}{self._save(changes)}"

    def frame_code(self, name: str, limb: int) -> tuple[str, bool]:
        """The code that a frame of this name gets, and whether that replaces one."""
        frames, offsets = self._editor.robot.frames, decode_start(self._client.ask("$START", "START")).work_offsets
        taken = {SYSTEMS[number - 1] for (owner, number), offset in offsets.items() if owner == limb and any(offset)}
        code = name.upper() if name.upper() in SYSTEMS else frames.get(_as_spelt(name, frames))
        code = code or next((code for code in SYSTEMS if code not in {*taken, *frames.values()}), None)
        if code is None:
            raise InputError("all six frames are in use. Give the name of one to replace, or G54 to G59.")
        return code, code in taken

    def save_frame(self, name: str, code: str, points: Sequence[Sequence[float]], limb: str) -> str:
        name = _as_spelt(name, self._editor.robot.frames)
        changes: Changes = {} if name.upper() == code else {("frames", name, "code"): code}
        self._editor.draft(changes)  # a name that will not do must not cost the frame that is there
        origin, on_x, in_plane = points
        notes = self._client.set_frame(SYSTEMS.index(code) + 1, origin, on_x, in_plane, limb)
        use = f"$USE={name} or {code}{self._save(changes)}" if changes else code
        default = " It is also the frame of a job that names none." if code == SYSTEMS[0] else ""
        other = [] if default else [f"A job that names no frame runs in {SYSTEMS[0]}, not in this one."]
        return "\n".join([*notes, f"Saved.{default} A job runs in it after {use}", *other])

    def _save(self, changes: Changes) -> str:
        editor, client = self._editor, self._client
        editor.save(editor.draft(changes))
        if (theirs := client.info().file) != str(editor.path.absolute()):
            return f"\nThe service reads {theirs}. Copy this file there, then send $RELOAD."
        client.reload_names()
        return ""


def _as_spelt(name: str, known: Collection[str]) -> str:
    return next((each for each in known if each.casefold() == name.casefold()), name)
