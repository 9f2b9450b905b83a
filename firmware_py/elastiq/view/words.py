"""What the page says of the robot's state. The service advises in G-code, and the page in its own buttons."""

import re
from typing import NamedTuple

from elastiq.realtime.states import Cause
from elastiq.view.driver import Driver

_IN_PLAIN_WORDS = {
    r"; (send \$X to begin another|clear it with \$X)": ". Press Clear alarm",
    r"; resume it with ~": ". Press Resume",
    r"; enable them with M17": ". Press Enable",
    r"(, clear any alarm with \$X, then|, and) send M17 P1": ", then press Enable",
    r"; take it up, saying .*": ". To take it up again, press Release here and then Enable",
    r"; send G28 first": ". Press Go to park first",
    r"then send \$RELOAD": "then restart it",
    r"slope is (kept at )?B(\S+);": r"slope is \1\2°;",
    r"with B(\S+) the target": r"at \1° the target",
    r"give another B, go round it, or use G0": "change it, or go round",
    r"; or give only B, for the slope": "",
    r"Go round it, or use G0": "Go round it",
    r"^cannot .* in the state \w+; wait for Idle": "the robot is still moving. Wait for it, or press Stop",
    r"^reset while moving.*": "it was stopped while moving, and its remaining moves were dropped",
}


class Headline(NamedTuple):
    title: str
    tone: str  # "good", "wait", "bad" or "off"
    advice: str


def plain(text: str) -> str:
    for pattern, words in _IN_PLAIN_WORDS.items():
        text = re.sub(pattern, words, text)
    if re.match(r"(the|an?|it|this|another|no|there|joint|servo|link|emergency) ", text):  # not a user's own name
        text = text[0].upper() + text[1:]
    return text and f"{text.rstrip('.')}."


def headline(driver: Driver, pause: str) -> Headline:
    """`pause` is the job's own reason for a hold, if it has one."""
    status = driver.status
    if status.alarm is not None:
        title = "Stopped" if status.alarm_code == Cause.RESET_WHILE_MOVING else "Alarm"
        servos = "The servos are holding." if status.enabled else "The servos are off."
        return Headline(title, "bad", f"{plain(status.alarm)} {servos} Press Clear alarm to go on.")
    if status.state == "Check":
        return Headline("Check mode", "wait", "Nothing moves in this mode. Press Clear alarm to leave it.")
    if driver.is_held:
        reason = driver.hold_reason or pause or "Another link or a stored program asked for it"
        return Headline("On hold", "wait", f"{reason}. Resume goes on; Stop drops the remaining moves.")
    if not status.enabled:
        return Headline("Servos off", "off", "Press Enable to switch them on, at the park pose.")
    notes = [f"{name} turns at {speed:.0%}." for name, speed in status.speeds.items() if speed]
    title = driver.task or ("Running a program" if status.program else "Walking" if driver.is_walking else "")
    title = title or ("Ready" if status.at_rest and not notes else "Moving")
    notes += [f"{name} has been let go." for name in status.let_go]
    if status.override_percent != 100:
        notes.append(f"The speed is set to {status.override_percent}%.")
    return Headline(title, "good", " ".join(["The servos are on.", *notes]))
