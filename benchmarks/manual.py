"""Rewrite the figures of the README and the manual from the saved results: `python -m benchmarks.manual`."""

import re
from pathlib import Path

from benchmarks.cells import NOT_MEASURED, machine
from benchmarks.headlines import headlines
from benchmarks.method_tables import paths, polynomial, relaxations
from benchmarks.motion_tables import calibration, collision_commands, collision_meshes, collision_routes, walking
from benchmarks.report import RESULTS, load
from benchmarks.service_tables import (
    bus,
    deadlines,
    dragging,
    endurance,
    features,
    footprint,
    loop,
    methods,
    tick,
    wire,
)
from benchmarks.solver_tables import costs, peers, success

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "calibration/README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


TABLES = {make.__name__: make for make in (tick, footprint, deadlines, wire, walking, endurance, methods, relaxations)}
TABLES |= {make.__name__: make for make in (polynomial, collision_commands, collision_meshes, collision_routes)}
TABLES |= {make.__name__: make for make in (paths, peers, success, costs, loop, dragging, features, calibration)}
# The file and the key of each table that does not have a file of its own name, with its "figures".
SOURCES = {
    "methods": ("methods", "methods"),
    "loop": ("methods", "loop"),
    "success": ("solver", "figures"),
    "costs": ("solver", "figures"),
}


def block_text(name):
    if name in ("headlines", "bus"):
        return headlines() if name == "headlines" else bus()
    source, key = SOURCES.get(name, (name, "figures"))
    if not (RESULTS / f"{source}.json").exists():
        return f"{NOT_MEASURED}.\n"
    saved = load(source)
    return TABLES[name](saved[key]) + machine(saved)


def refreshed(text):
    return BLOCK.sub(lambda block: block[1] + block_text(block[2]) + block[3], text)


def refresh():
    for page in PAGES:
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    refresh()
