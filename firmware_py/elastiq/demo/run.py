"""Sending a drawing to a real service, as a host would."""

import time
from collections.abc import Callable

from elastiq.client.client import Client
from elastiq.demo.drawing import Drawing
from elastiq.demo.judge import Verdict, judge, read_pulses_us
from elastiq.demo.traced import trace_of
from elastiq.robot.model import Robot

POLL_S = 0.1


def draw(robot: Robot, drawing: Drawing, on_progress: Callable[[float], None]) -> Verdict:
    """`on_progress` is given the share of the drawing's time that has passed."""

    def drive(client: Client) -> None:
        client.move_joints(dict(zip(robot.joint_names, drawing.start, strict=True)))
        client.wait()
        started_at = time.monotonic()
        for stroke in drawing.strokes:
            if drawing.legged:
                body = drawing.body_at(stroke)
                client.body([*body.xyz, *body.rpy], drawing.speed_m_s)
            else:
                client.line(drawing.tips_m(stroke)[0], drawing.speed_m_s, drawing.limbs[0].name)
        while not client.status().at_rest:
            on_progress((time.monotonic() - started_at) / drawing.duration_s)
            time.sleep(POLL_S)

    with trace_of(robot, drive) as trace:
        return judge(robot, drawing, read_pulses_us(trace, robot))
