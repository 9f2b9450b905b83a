"""The page's text, as HTML. Names and reasons come from files and from the wire, so each is escaped."""

from html import escape

import numpy as np

from elastiq.client import RobotInfo, Status
from elastiq.robot.model import Robot
from elastiq.view.geometry import servo_degrees, servo_travel

BLUE, GREEN, AMBER, RED, GREY = "#1c64d6", "#1f8a47", "#b86e00", "#d61f1f", "#5c6570"
NEAR_LIMIT = 0.03  # of a servo's travel


def note(text: str, colour: str = GREY) -> str:
    return (
        f'<div style="padding:0.2em 0.75em 0.5em;font-size:0.8em;color:{colour}">{escape(text)}</div>' if text else ""
    )


def banner(info: RobotInfo) -> str:
    text, colour = ("SIMULATED: no servo moves", BLUE) if info.simulated else ("REAL ROBOT: servos will move", RED)
    style = "margin-bottom:0.5em;padding:0.3em;border-block:2px solid;text-align:center"
    return f'<div style="{style};background:{colour}18;color:{colour}"><b>{text}</b></div>'


def state(status: Status, message: str) -> str:
    if status.alarm is not None:
        servos = "The servos are holding." if status.enabled else "The servos are off."
        title, colour, advice = "Alarm", RED, f"{_sentence(status.alarm)} {servos} Press Clear alarm to go on."
    elif status.activity.startswith("Hold"):
        title, colour, advice = "On hold", AMBER, "Resume goes on; Stop drops the remaining moves."
    elif not status.enabled:
        title, colour, advice = "Servos off", GREY, "Press Enable to switch them on, at the park pose."
    else:
        title, colour, advice = "Ready" if status.at_rest else "Moving", GREEN, "The servos are on."
    return headline(title, colour, advice) + note(_sentence(message), RED)


def headline(title: str, colour: str, advice: str) -> str:
    return f'<div style="padding:0 0.6em;color:{colour}"><b>{title}</b></div>{note(advice)}'


def servos(robot: Robot, status: Status) -> str:
    """A bar for each servo, from one end of its travel to the other."""
    rows = []
    angles = servo_degrees(robot, np.array(list(status.joints.values())))
    for servo, angle, (lower, upper) in zip(robot.servos, angles, servo_travel(robot), strict=True):
        share = (angle - lower) / (upper - lower)
        colour = GREY if not status.enabled else GREEN if NEAR_LIMIT < share < 1 - NEAR_LIMIT else RED
        mark = f"position:absolute;left:{100 * share:.1f}%;top:-3px;width:6px;height:12px;margin-left:-3px"
        rows.append(
            f'<tr><td>{escape(servo.name)}</td><td align="right" style="min-width:3.4em"><b>{angle:z.1f}°</b></td>'
            f'<td align="right" style="color:{GREY};padding-left:0.6em">{lower:z.0f}</td>'
            '<td width="100%" style="padding:0 5px"><div style="position:relative;height:6px;background:#dde1e6">'
            f'<div style="{mark};background:{colour}"></div></div></td><td style="color:{GREY}">{upper:z.0f}</td></tr>'
        )
    table = f'<table style="font-size:0.8em;white-space:nowrap">{"".join(rows)}</table>'
    return (
        note("Each servo's commanded angle, between the ends of its travel.")
        + f'<div style="padding:0 0.5em 0.5em">{table}</div>'
    )


def _sentence(text: str) -> str:
    return text and f"{text.rstrip('.')}."
