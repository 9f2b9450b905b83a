"""The answers to a host's questions."""

import math

from elastiq import __version__
from elastiq.control.controller import Controller
from elastiq.control.jobs import Alarm, Job
from elastiq.control.mover import MOVES_AHEAD
from elastiq.control.status import Status as RobotStatus
from elastiq.gcode.blocks import AXES
from elastiq.gcode.interpreter import Interpreter
from elastiq.gcode.modes import NO_OFFSET, SYSTEMS
from elastiq.gcode.prompts import CAPABILITIES
from elastiq.gcode.replies import decimals, message
from elastiq.gcode.reports import (
    GaitInfo,
    RobotInfo,
    Start,
    Status,
    encode_gait,
    encode_info,
    encode_start,
    encode_status,
    to_wire,
)
from elastiq.gcode.text import escape_name
from elastiq.realtime.states import Cause, State
from elastiq.robot.model import Robot

GRBL_BUFFER_BYTES, LIMBS_A_BUFFER = 128, 3

_HELP = (
    "[HLP:$$ $# $G $I $J=line $MOVE=joint:value $POSE=name $TRACK=joint:value $WALK=speeds $GAIT=name "
    "$KEYS=joints $KEY=time:values $PLAY $SPIN=servo:percent $LETGO=servo $TAKEUP=servo:angle "
    "$JOG=joint:step $OUT=output:state $PEN $FRAME=points $USE=frame $RUN=program $PROGRAMS $RELOAD $START "
    "$DEFAULTS $WATCH $BYE $SLP $C $X $H ~ ! ? ctrl-x]"
)


def describe(controller: Controller) -> RobotInfo:
    robot = controller.robot
    return RobotInfo(
        name=robot.name,
        file=str(robot.path.absolute()),
        simulated=controller.simulated,
        limbs=tuple(limb.name for limb in robot.limbs),
        goals=tuple(limb.goal for limb in robot.limbs),
        joints=robot.joint_names,
        units=tuple(map(robot.joint_unit, range(len(robot.joint_names)))),
        plain_servos=tuple(servo.name for servo in robot.servos if servo.plain),
        poses=tuple(robot.poses),
    )


def grbl_status(interpreter: Interpreter, job: Job, unread_bytes: int) -> str:
    controller, modes, count = interpreter.controller, interpreter.modes, _axis_count(interpreter)
    status, alarm = controller.status(), controller.alarm or job.ended
    if alarm and alarm.code is Cause.REFUSED_LINE and not status.at_rest:
        alarm = None  # the moves before it are still running, and a sender's Stop does nothing in an alarm
    tip = _tip(status, modes.limb)
    origin = interpreter.coordinates.offset(modes.limb, modes.system)
    if interpreter.coordinates.sheet(modes.limb, modes.system):  # senders subtract it, and know of no rotation
        work = interpreter.coordinates.work_position(modes.limb, modes.system, tip)
        origin = [base - value for base, value in zip(tip, work, strict=True)]
    fields = [
        _state(interpreter, status, alarm),
        f"MPos:{decimals(to_wire(tip[:count]))}",
        f"Bf:{controller.free_moves},{max(_buffer_bytes(controller.robot) - unread_bytes, 0)}",
        f"FS:{status.speed_m_s * 60_000:.0f},0",
        f"WCO:{decimals(to_wire(origin[:count]))}",
        f"Ov:{controller.override_percent},100,100",
    ]
    if tools := controller.robot.tools:  # as Grbl shows a spindle
        states = controller.tools.states(status.joints, status.tips, not status.at_rest)
        fields += ["A:S"] * any(states[tool.name] for tool in tools)
    return f"<{'|'.join(fields)}{'' if status.enabled else '|Servos:off'}>"


def full_status(interpreter: Interpreter, job: Job, info: RobotInfo, stops_heard: tuple[int, ...]) -> str:
    controller = interpreter.controller
    status, alarm, progress = controller.status(), controller.alarm_for(job), controller.progress
    report = Status(
        state=_state(interpreter, status, alarm),
        activity=_activity(status),
        enabled=status.enabled,
        at_rest=status.at_rest,
        alarm=alarm.reason if alarm else None,
        alarm_code=alarm.code if alarm else 0,
        joints=dict(zip(info.joints, status.joints.tolist(), strict=True)),
        tips=dict(zip(info.limbs, status.tips, strict=True)),
        speed_m_s=status.speed_m_s,
        override_percent=controller.override_percent,
        stops=controller.loop.epoch,
        lines_waiting=job.waiting,
        segments_queued=controller.loop.queued_segments,
        stops_heard=stops_heard,
        program=progress.name if progress else None,
        program_line=progress.line if progress else 0,
        program_left_s=progress.left_s if progress else None,
        inputs_on=tuple(name for name, on in controller.inputs.on.items() if on),
        played_s=controller.playback.played_s if controller.playback else None,
        outputs=controller.tools.states(status.joints, status.tips, not status.at_rest),
        speeds={name: percent / 100 for name, percent in controller.spins.percents().items()},
        let_go=tuple(controller.robot.servos[index].name for index in controller.loose.servos if status.enabled),
        battery_v=None if controller.battery is None else controller.battery.volts,
    )
    if (body := controller.legs.body()) is not None:
        report = report._replace(body=body.xyz + body.rpy)
    if (pace := controller.legs.pace()) is not None:
        report = report._replace(**pace._asdict())
    if controller.simulated_pose is not None:
        report = report._replace(simulated_pose=tuple(controller.simulated_pose.tolist()))
    return encode_status(report, info)


def answer(name: str, interpreter: Interpreter, job: Job, info: RobotInfo, printer_host: bool) -> list[str]:
    """The lines that come before the `ok` of a command without arguments."""
    controller = interpreter.controller
    match name:
        case "$":
            return [_HELP]
        case "$$":
            return _settings(controller.robot)
        case "$#":
            return _offsets(interpreter)
        case "$G":
            return [_modes(interpreter)]
        case "$I":  # gSender looks for "grbl" in any case, and others take "Grbl" for a restart
            version = f"[VER:1.1h.20190830:Elastiq {__version__} grbl-compatible]"
            lines = [version, f"[OPT:,{MOVES_AHEAD},{_buffer_bytes(controller.robot)}]"]
            alarm = controller.alarm or job.ended
            return [*lines, encode_info(info), *([message(alarm.reason)] if alarm else [])]
        case "$RELOAD":
            return [encode_info(info)]
        case "$GAIT":
            gait, gaits = controller.legs.walking.gait(), tuple(controller.legs.walking.stance.patterns)
            return [encode_gait(GaitInfo(gait.name, gaits, gait.top_velocity))]
        case "$START":
            return [_start(controller)]
        case "M114":
            return _position(interpreter, printer_host)
        case "M115":
            machine = f"MACHINE_TYPE:{escape_name(info.name)} EXTRUDER_COUNT:0"
            firmware = f"FIRMWARE_NAME:Elastiq {__version__} PROTOCOL_VERSION:1.0 {machine}"
            return [firmware, "Cap:EMERGENCY_PARSER:1", *CAPABILITIES]
    return []


def _buffer_bytes(robot: Robot) -> int:
    """Far more is taken, but senders fill what they are offered. A line that names every limb must still fit."""
    return GRBL_BUFFER_BYTES * max(math.ceil(len(robot.limbs) / LIMBS_A_BUFFER), 1)


def _settings(robot: Robot) -> list[str]:
    """Only those that mean something here: report fields, corner tolerance, units, limits, homing, laser and travel.

    `$20=1` would promise a box with a corner at the origin, and senders would aim a held jog key at its sides.
    """
    travel_mm = 2000 * max((limb.chain.reach_m for limb in robot.limbs), default=0.0)
    settings = ["$10=3", f"$11={robot.motion.corner_tolerance_mm:.3f}", "$13=0", "$20=0", "$21=0", "$22=1", "$32=0"]
    return settings + [f"${number}={travel_mm:.3f}" for number in (130, 131, 132)]


def _state(interpreter: Interpreter, status: RobotStatus, alarm: Alarm | None) -> str:
    return "Check" if interpreter.dry_run else "Alarm" if alarm else _activity(status)


def _activity(status: RobotStatus) -> str:
    if status.held:
        return "Hold:1" if status.braking else "Hold:0"
    return (
        "Idle"
        if status.at_rest
        else "Jog"
        if status.state in (State.JOGGING, State.STREAMING, State.WALKING)
        else "Run"
    )


def _axis_count(interpreter: Interpreter) -> int:
    limbs = interpreter.controller.robot.limbs
    return 6 if limbs and limbs[interpreter.modes.limb].goal != "position" else 3


def _tip(status: RobotStatus, limb: int) -> tuple[float, ...]:
    """Senders need a position, even from a robot with no limb."""
    return status.tips[limb] if status.tips else NO_OFFSET


def _offsets(interpreter: Interpreter) -> list[str]:
    coordinates, limb, count = interpreter.coordinates, interpreter.modes.limb, _axis_count(interpreter)
    rows = {name: coordinates.work_offset(limb, name) for name in SYSTEMS}
    rows["G92"] = coordinates.shifts.get(limb, NO_OFFSET)
    return [
        *(f"[{name}:{decimals(to_wire(row[:count]))}]" for name, row in rows.items()),
        *(f"[FRAME:{name},{decimals(list(map(math.degrees, row[6:])))}]" for name, row in rows.items() if row[6:]),
        "[TLO:0.000]",
        f"[PRB:{decimals(NO_OFFSET[:count])}:0]",  # some senders take this line for the end of the list
    ]


def _start(controller: Controller) -> str:
    point, enabled = controller.legs.footing.derived(controller.queue_end()).point, controller.is_enabled
    away, offsets = controller.loop.snapshot.away_from_park, controller.store.work_offsets
    geometry = controller.robot.geometry_sum
    start = Start(tuple(point.tolist()), enabled, away, controller.override_percent, offsets, geometry)
    return encode_start(start._replace(lift=controller.tools.lift_at(controller.queue_end())))


def _modes(interpreter: Interpreter) -> str:
    modes, spindle = interpreter.modes, interpreter.tools.spindle_code or "M5"
    codes = f"{modes.motion} {modes.system} {modes.plane} {modes.units} {modes.distance} G94 {spindle} M9 T{modes.tool}"
    centres = " G90.1" if modes.centres == "G90.1" else ""
    limb = f" L{modes.limb + 1}" if len(interpreter.controller.robot.limbs) > 1 else ""
    return f"[GC:{codes} F{round(modes.feed_m_s * 60_000, 3):.10g} S{modes.spindle_speed:.10g}{centres}{limb}]"


def _position(interpreter: Interpreter, printer_host: bool) -> list[str]:
    modes, robot, status = interpreter.modes, interpreter.controller.robot, interpreter.controller.status()
    tip = to_wire(interpreter.coordinates.work_position(modes.limb, modes.system, _tip(status, modes.limb)))
    joints = zip(robot.joint_names, status.joints * robot.joint_scale, strict=True)
    words = [f"{axis}:{value:z.3f}" for axis, value in zip(AXES[: _axis_count(interpreter)], tip, strict=False)]
    if printer_host:  # with no E after Z, OctoPrint's Pause waits ten seconds for another report
        words.insert(3, "E:0.000")
    return [
        " ".join(words),
        f"[JOINTS:{','.join(f'{escape_name(name)}={value:z.3f}' for name, value in joints)}]",
    ]
