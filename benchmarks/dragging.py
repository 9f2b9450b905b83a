"""Does the loop miss a tick while a browser drags the target? It needs Chromium and the view and test extras.

    python -m benchmarks.dragging

The service, the view and Chromium all run on this machine. Chromium, which draws in software and would fill every
core, gets the lowest priority: a user's browser is on another machine. The figures come from the service's trace.
"""

import contextlib
import csv
import math
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.report import save
from tests.view.browser import User, chromium, running_view

ROBOTS = {"braccio": ("ready", 50), "spotmicro": ("stand", 20)}  # a pose, and the pixels to swing about it
DRAG_S, PERIOD_S = 10.0, 0.02


def lower_chromiums_priority() -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            if "chrom" in process.name():
                for thread in process.threads():
                    os.setpriority(os.PRIO_PROCESS, thread.id, 19)


def drag(browser, robot: str, trace: Path) -> dict[str, float]:
    pose, swing_px = ROBOTS[robot]
    with running_view(robot, "--trace", trace) as (page, client):
        user = User(browser, page.url)
        lower_chromiums_priority()
        user.enable()
        client.pose(pose)
        client.wait()
        time.sleep(0.5)  # for the picture to arrive too
        along, began, moves, at_px = user.grab("Y arrow"), time.monotonic(), 0, 0.0
        while (elapsed_s := time.monotonic() - began) < DRAG_S:
            was_px, at_px = at_px, swing_px * math.sin(2.0 * elapsed_s)
            user.slide((at_px - was_px) * along, steps=1)
            moves += 1
        user.close()
    with trace.open() as file:
        rows = list(csv.DictReader(file))
    streaming = [index for index, row in enumerate(rows) if row["state"].lower().startswith("stream")]
    gaps_s = np.diff([float(row["time_s"]) for row in rows[streaming[0] : streaming[-1] + 1]])
    return {
        "pointer_moves": moves,
        "ticks": len(gaps_s),
        "ticks_streaming": len(streaming),
        "missed_ticks": int(np.maximum(gaps_s // PERIOD_S - 1, 0).sum()),
        "longest_gap_ms": 1000 * float(gaps_s.max()),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        figures = {robot: drag(browser, robot, Path(folder, "trace.csv")) for robot in ROBOTS}
    print(*figures.items(), sep="\n")
    save("dragging", figures, ["websockets"])


if __name__ == "__main__":
    main()
