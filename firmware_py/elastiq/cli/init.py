"""`elastiq init`: write a first robot file."""

import re
from pathlib import Path
from typing import Annotated

import typer

from elastiq.errors import InputError


def command(
    file: Annotated[Path, typer.Argument(help="The robot file to write.")] = Path("robot.toml"),
    preset: Annotated[
        str | None, typer.Option(help="Copy a preset: arm6, braccio, eezybotarm, hexapod, leg, mearm or spotmicro.")
    ] = None,
    urdf: Annotated[Path | None, typer.Option(help="Take the joints from this URDF or xacro file.")] = None,
    tip: Annotated[
        list[str] | None, typer.Option(metavar="LINK", help="With --urdf: the link that a limb steers. Repeatable.")
    ] = None,
    lengths: Annotated[
        str | None,
        typer.Option(help="An arm's shoulder height, then each link from axis to axis, in mm: 70,120,120,90."),
    ] = None,
    goal: Annotated[str | None, typer.Option(help="What a target fixes: position, pitch, axis or pose.")] = None,
) -> None:
    """Write a commented robot file from a preset, a URDF, or lengths measured with a ruler."""
    from elastiq.calibrate import link_tables, scaffold
    from elastiq.calibrate.tips import gripper_joints
    from elastiq.files import read_text, write_atomically
    from elastiq.robot.checks import require_known
    from elastiq.robot.load import MAX_FILE_BYTES, parse_robot
    from elastiq.robot.presets import preset_paths
    from elastiq.robot.reach import how_low, idle_last_joint
    from elastiq.robot.surroundings import floor_warning

    presets = preset_paths()
    if [preset, urdf, lengths].count(None) != 2:
        raise InputError(
            "Say where to start, with one of --preset NAME, --urdf FILE or --lengths 70,120,120,90. "
            f"The presets are {', '.join(presets)}."
        )
    if (tip and urdf is None) or (goal and preset):
        raise InputError("--tip goes with --urdf, and --goal with --urdf or --lengths. Leave it out.")
    if file.exists():
        raise InputError(f"{file} exists, and may hold a calibration. Choose another name, or delete it first.")
    if preset is not None:
        require_known("--preset", preset.lower(), presets, "preset")
        text = read_text(presets[preset.lower()], MAX_FILE_BYTES)
    elif urdf is not None:
        text = scaffold.from_urdf(file, urdf, tip or (), goal)
    else:
        text = scaffold.from_lengths(file, _numbers(lengths or ""), goal)
    robot = parse_robot(text, file)
    grippers = gripper_joints(robot.tree)
    write_atomically(file, text.encode())
    print(f"Wrote {file}. Wire the servos like this, or change their channels in the file:")
    for servo in robot.servos:
        print(f"  board {robot.boards[servo.board].address:#x}, channel {servo.channel:2}: {servo.name}")
    if lengths is not None:
        print("If it has a gripper too, remove the # signs from [servos.gripper] and the three lines below that.")
    for limb in robot.limbs:
        if steered := [name for name in grippers if name in limb.chain.joint_names]:
            print(f"{steered[0]} looks like a gripper, and will open as {limb.name} moves. Give a --tip before it.")
        if idle := idle_last_joint(limb):
            print(idle)
        if not limb.planted:
            print(how_low(robot, limb))
    in_limbs = {name for limb in robot.limbs for name in limb.chain.joint_names}
    for name in grippers:
        if name in robot.joint_names and name not in in_limbs:
            print(f"{name} is taken for a gripper, and moves only when told. If it steers the tip, use --tip.")
    if warning := floor_warning(robot):
        print(f"{warning}.")
    if urdf is not None:
        print(link_tables.shapes_note(text, len(robot.shapes)))
    print(f"Check its lengths with a ruler. Try it with `elastiq demo {file}`, then run `elastiq calibrate {file}`.")


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in re.split(r"\s*[,;]\s*|\s+", text.strip())]
    except ValueError:
        raise InputError(f"--lengths {text!r} is not a list of numbers. Write it like 70,120,120.5,90.") from None
