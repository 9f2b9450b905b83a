"""`elastiq check --plot`: a job's path, and each servo's angle and speed against its limits."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from elastiq.view.geometry import bones, servo_degrees, servo_travel, tip_paths
from elastiq.view.plots import BLUE, GREY, MM, RED, draw_obstacles, frame_space, new_figure
from elastiq.view.rehearsal import Rehearsal


def job_figure(name: str, rehearsal: Rehearsal) -> Figure:
    robot, outcome, bad = rehearsal.robot, rehearsal.outcome, rehearsal.outcome.bad_line
    verdict = (
        f"line {bad.number} fails after {outcome.duration_s:.1f} s\n{bad.reason}"
        if bad and bad.number
        else bad.reason
        if bad
        else f"{outcome.duration_s:.1f} s"
    )
    figure = new_figure(13, max(5.5, 1.2 + 0.75 * len(robot.servos)), f"{name} on {robot.name}: {verdict}")
    charts: Any = figure
    if robot.tree.joints:
        space, charts = figure.subfigures(1, 2, squeeze=False, width_ratios=(2, 3)).flat
        _draw_path(space.add_subplot(projection="3d"), rehearsal)
    rows = charts.subplots(len(robot.servos), 2, sharex=True, squeeze=False)
    angles, times_s = servo_degrees(robot, rehearsal.q), rehearsal.times_s
    for index, (servo, travel, (angle, speed)) in enumerate(zip(robot.servos, servo_travel(robot), rows, strict=True)):
        angle.set_ylabel(servo.name, rotation=0, ha="right", va="center", fontsize=9, parse_math=False)
        charted = (
            (angle, angles, travel, travel),
            (speed, rehearsal.speeds_dps, [servo.max_speed_dps], [0, servo.max_speed_dps]),
        )
        for axes, values, limits, ticks in charted:
            axes.plot(times_s, values[:, index], color=BLUE, linewidth=1)
            for limit in limits:
                axes.axhline(limit, color=GREY, linestyle="--", linewidth=0.9)
            if bad:
                axes.plot(times_s[-1], values[-1, index], "o", color=RED, markersize=4)
            axes.set_yticks(ticks, [f"{tick:.0f}" for tick in ticks])
            axes.margins(y=0.15)
            axes.tick_params(labelsize=8)
    for column, title in enumerate(["Angle (degrees); travel dashed", "Speed (degrees/s); limit dashed"]):
        rows[0, column].set_title(title, fontsize=10)
        rows[-1, column].set_xlabel("seconds")
    return figure


def _draw_path(axes: Any, rehearsal: Rehearsal) -> None:
    robot, bad = rehearsal.robot, rehearsal.outcome.bad_line
    paths, skeleton = tip_paths(robot, rehearsal.q), bones(robot, rehearsal.q[-1])
    for index, bone in enumerate(skeleton):
        label = None if index else "the robot, where it stops"
        axes.plot(*(MM * bone.T), "o-", color=GREY, linewidth=3, markersize=4, alpha=0.6, label=label)
    for index, path in enumerate(paths):
        axes.plot(
            *(MM * path.T), color=BLUE, linewidth=1.2, label=None if index else "path of the tip, from the square"
        )
        axes.plot(*(MM * path[:1].T), "s", color=BLUE, markersize=5)
    refused = [np.array([paths[limb][-1], xyz]) for limb, xyz in rehearsal.refused_targets]
    points = np.concatenate([np.zeros((1, 3)), skeleton.reshape(-1, 3), *paths, *refused])
    if bad:
        for index, line in enumerate(refused):
            axes.plot(
                *(MM * line.T),
                "X:",
                markevery=[1],
                color=RED,
                markersize=9,
                label=None if index else f"target of line {bad.number}",
            )
        for index, path in enumerate(paths):
            axes.plot(*(MM * path[-1:].T), "o", color=RED, markersize=6, label=None if index else "last good point")
    draw_obstacles(axes, robot.obstacles, points)
    frame_space(axes, points)
    axes.figure.legend(loc="outside lower center", ncols=2, fontsize=9, frameon=False)
