"""Draws the pictures in this folder again: `make images`. It needs Chromium."""

import io
import time
from pathlib import Path

from PIL import Image

import elastiq
from elastiq.view.plots_solve import relaxation_figure
from examples.patent_arm import FINISH, START, patent_arm
from tests.view.browser import DESK, PHONE, User, chromium, running_view

FOLDER = Path(__file__).parent
SCENES = {
    "view-arm.png": (
        "braccio",
        DESK,
        "Move",
        ["$POSE=ready", "G1 X305 Y0 Z70 F9000", "G3 X305 Y0 I-25 J0", "G1 X265 Y-90 Z85"],
    ),
    "view-quadruped.png": ("spotmicro", PHONE, "Walk", ["$POSE=stand", "G101 B-6 F3000"]),
}


def save_small(png: bytes, name: str) -> None:
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(FOLDER / name, optimize=True)


def main() -> None:
    arm, png = patent_arm(), io.BytesIO()
    solver = elastiq.Solver(arm, method="elastic", relaxation="force", position_tolerance=1e-4, angle_tolerance=1e-3)
    relaxation_figure(solver.history(arm.forward(FINISH), START)).savefig(png)
    save_small(png.getvalue(), "relaxing.png")
    with chromium() as browser:
        for name, (robot, size, tab, lines) in SCENES.items():
            with running_view(robot) as (page, client):
                user = User(browser, page.url, size, sharpness=1)
                user.choose(tab)
                for line in ["M17", *lines, "M400"]:
                    client.send(line)
                user.state_is("Ready")
                time.sleep(2.0)  # for the last frames to be drawn
                save_small(user.tab.screenshot(), name)
                user.close()


if __name__ == "__main__":
    main()
