"""A first robot file's `[links]`: capsules round a URDF's collision geometry, so that the robot needs no meshes."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path

from elastiq.calibrate.close_links import CloseLinks
from elastiq.collision.fitting import Piece
from elastiq.collision.meshes import fit_pieces
from elastiq.robot.checks import MAX_ENTRIES
from elastiq.robot.geometry import MM_PER_M
from elastiq.robot.model import Robot
from elastiq.robot.schema import MAX_ALLOWED

NO_SHAPE = "# No capsules for "


def link_tables(urdf: Path, robot: Robot) -> str:
    """A link whose geometry cannot be read stays a rod, and a comment says why."""
    failures: dict[str, str] = {}
    shapes, seen, text = fit_pieces(urdf, failures.__setitem__), set[str](), ""
    for link in list(shapes):
        if "*" in link or link.casefold() in seen or len(seen) == MAX_ENTRIES:
            failures[link] = (
                f"a robot file takes {MAX_ENTRIES} links, whose names have no * and differ by more than case."
            )
            del shapes[link]
        else:
            seen.add(link.casefold())
    if shapes:
        close = CloseLinks(robot, shapes)
        close.tighten()
        text = _allow_table(close.allowed())
        text += "\n# Capsules that contain the URDF's collision geometry, each in its link's frame."
        text += "".join(itertools.starmap(_link_table, close.pieces.items()))
    notes = "".join(f"{NO_SHAPE}{link!r}: {''.join(filter(str.isprintable, why))}\n" for link, why in failures.items())
    return text + "\n" * bool(notes) + notes


def _link_table(link: str, pieces: list[Piece]) -> str:
    text = f"\n[links.{json.dumps(link, ensure_ascii=False)}]\ncapsules = [\n"
    for capsule, _ in pieces:
        start, end = ([round(MM_PER_M * x, 3) + 0.0 for x in point] for point in (capsule.start, capsule.end))
        text += f"  {{ start_mm = {start}, end_mm = {end}, radius_mm = {MM_PER_M * capsule.radius:g} }},\n"
    return text + "]\n"


def _allow_table(pairs: Iterable[tuple[str, str]]) -> str:
    rows = "".join(f"  {json.dumps(pair, ensure_ascii=False)},\n" for pair in itertools.islice(pairs, MAX_ALLOWED))
    heading = "# A gripper's jaws, and capsules that meet where the real solids never do. link:2 is a second capsule."
    return f"\n[collision]\n{heading}\nallow = [\n{rows}]\n" if rows else ""


def shapes_note(text: str, fitted: int) -> str:
    """What `init` says of a file's links."""
    missing = [line.removeprefix(NO_SHAPE) for line in text.splitlines() if line.startswith(NO_SHAPE)]
    note = f"Links with capsules round their collision geometry: {fitted}. Any other is a rod of link_radius_mm."
    return note + (f"\nThe geometry of {len(missing)} could not be read. For {missing[0]}" if missing else "")
