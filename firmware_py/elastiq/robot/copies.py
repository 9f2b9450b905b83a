"""Legs written once: a name with `*` in it stands for one entry for each of `[copies]`."""

from collections.abc import Mapping
from typing import Any

from elastiq.robot.checks import MAX_ENTRIES, BadKey, Raw, read_keys, read_tables
from elastiq.robot.schema import (
    ZERO,
    CapsuleTable,
    CopyTable,
    JointTable,
    LimbTable,
    LimitTable,
    LinkTable,
    ServoTable,
    Table,
)

MAX_COPIED_BYTES = 4 * 2**20
_REPEATABLE: dict[str, type[Table]] = {
    "joints": JointTable,
    "limbs": LimbTable,
    "links": LinkTable,
    "servos": ServoTable,
    "limits": LimitTable,
}


def expand_copies(sections: Mapping[str, dict[str, Raw]], has_urdf: bool) -> dict[str, dict[str, Raw]]:
    """The sections with every `*` written out. An entry under a copy's full name amends that copy, key by key."""
    copies = read_tables(CopyTable, "copies", sections["copies"])
    for section in ("copies", "boards", "obstacles", "poses"):
        for name in sections[section]:
            if "*" in name:
                raise BadKey(f"{section}.{name}", f"{section} are not copied. Take the * out of the name.")
    if has_urdf:
        for name, copy in copies.items():
            if (copy.xyz_mm, copy.rpy_deg) != (ZERO, ZERO):
                raise BadKey(f"copies.{name}", "the URDF already places this limb. Remove xyz_mm and rpy_deg.")
    _require_modest(sections)
    expanded = dict(sections)
    for section, kind in _REPEATABLE.items():
        tables = {name: read_keys(kind, f"{section}.{name}", table) for name, table in sections[section].items()}
        expanded[section] = _expand_section(section, tables, copies, has_urdf)
    expanded["poses"] = {name: _expand_pose(name, pose, copies) for name, pose in sections["poses"].items()}
    return expanded


def _require_modest(sections: Mapping[str, dict[str, Raw]]) -> None:
    entries = [entry for section in _REPEATABLE for entry in sections[section].items() if "*" in entry[0]]
    repeated = repr([entries, [joint for pose in sections["poses"].values() for joint in pose if "*" in joint]])
    stars = repeated.count("*")
    if sum(len(repeated) + stars * len(name) for name in sections["copies"]) > MAX_COPIED_BYTES:
        raise BadKey("copies", f"written out, they pass the limit of {MAX_COPIED_BYTES / 2**20:g} MB. Remove some.")


def _expand_section(
    section: str, tables: dict[str, Raw], copies: dict[str, CopyTable], has_urdf: bool
) -> dict[str, Raw]:
    patterns = {name: table for name, table in tables.items() if "*" in name}
    if patterns and not copies:
        raise BadKey(f"{section}.{next(iter(patterns))}", "a * needs copies to stand for. Add [copies.NAME] tables.")
    if len(patterns) * len(copies) > MAX_ENTRIES:
        raise BadKey(section, f"the copies make more than the limit of {MAX_ENTRIES} entries. Remove some.")
    result: dict[str, Raw] = {}
    for copy_name, copy in copies.items():
        for pattern, table in patterns.items():
            table = _fill(table, copy_name)
            if copy.mirror:
                table = _mirror(table)
            if section == "servos":
                table = _wire(table, copy)
            if section == "joints" and not has_urdf and "parent" not in table:
                table["parent"] = mount = f"{copy_name}_mount"
                result[mount] = {"kind": "fixed", "xyz_mm": copy.xyz_mm, "rpy_deg": copy.rpy_deg}
            if (name := pattern.replace("*", copy_name)) in result:
                raise BadKey(f"{section}.{pattern}", f'this makes a second "{name}". Rename it or the copy.')
            result[name] = table
    for name, table in tables.items():
        if name not in patterns:
            result[name] = result.get(name, {}) | table
    return result


def _expand_pose(name: str, pose: Raw, copies: dict[str, CopyTable]) -> Raw:
    if len(pose) > MAX_ENTRIES:
        raise BadKey(f"poses.{name}", f"more than the limit of {MAX_ENTRIES} joints. Remove some.")
    copied = {joint.replace("*", copy): value for joint, value in pose.items() if "*" in joint for copy in copies}
    return copied | {joint: value for joint, value in pose.items() if "*" not in joint or not copies}


def _fill(value: Any, copy_name: str) -> Any:
    if isinstance(value, dict):
        return {_fill(key, copy_name): _fill(item, copy_name) for key, item in value.items()}
    return value.replace("*", copy_name) if isinstance(value, str) else value


def _mirror(table: Raw) -> Raw:
    """Reflect y, so that the same joint values give the mirror image. The mirror image of a servo turns backwards."""
    position, rotation = (1, -1, 1), (-1, 1, -1)
    signs = {
        "xyz_mm": position,
        "tool_xyz_mm": position,
        "start_mm": position,
        "end_mm": position,
        "centre_mm": position,
        "rpy_deg": rotation,
        "tool_rpy_deg": rotation,
        "axis": position if table.get("kind") == "prismatic" else rotation,
    }
    mirrored = dict(table)
    for key in signs.keys() & table.keys():
        mirrored[key] = tuple(sign * value + 0.0 for sign, value in zip(signs[key], table[key], strict=True))
    if "capsules" in table:
        mirrored["capsules"] = [_mirror(read_keys(CapsuleTable, "links.*.capsules", raw)) for raw in table["capsules"]]
    if "points" in table:
        pulses_us = [pulse_us for _, pulse_us in table["points"]]
        mirrored["points"] = [(angle, min(pulses_us) + max(pulses_us) - us) for angle, us in table["points"]]
    return mirrored


def _wire(servo: Raw, copy: CopyTable) -> Raw:
    if "channel" in servo:
        servo["channel"] += copy.first_channel
    if copy.board is not None:
        servo["board"] = copy.board
    return servo
