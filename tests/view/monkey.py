"""A user who clicks, types and drags at random, and then presses Stop. The service's trace is the judge."""

import csv
import os
import random

import numpy as np

from elastiq.robot.load import load_robot
from tests.view.browser import at_rest, stays_still
from tests.view.waiting import wait_until

ROUNDS = int(os.environ.get("ELASTIQ_MONKEY_ROUNDS", "2"))
ACTS = 7
TYPED = "8", "-20", "88", "3,5", "", "-", "1e9", "five", "12.25"
QUIET_TICKS = 15

# What a pointer can reach, but for the browser's own file dialog, and the slow search for the area in reach.
_PLACES = """() => [...document.querySelectorAll("button:enabled, input:enabled, .track, .pad, .grip circle")]
    .filter((each) => !each.matches("#stop, #open, [data-do=reach], [aria-disabled=true]")).flatMap((each) => {
        const { x, y, width, height } = each.getBoundingClientRect(), at = [x + width / 2, y + height / 2];
        const kind = each.matches(".number") ? "type" : each.matches("button, input") ? "click" : "drag";
        const weight = each.closest("#power") && !each.matches(".go, .warn") ? 1 : 4;
        return width && each.contains(document.elementFromPoint(...at)) ? [{ kind, at, weight }] : [];
    })"""


def rows_of(trace):
    return list(csv.DictReader(trace.read_text().split("\n")[:-1]))


def act(user, chance, is_last):
    """Returns whether the pointer is still down. The last act is a drag, if there is one to make."""
    places = user.tab.evaluate(_PLACES)
    places = [place for place in places if is_last and place["kind"] == "drag"] or places
    if not places:  # a question that takes no answer yet
        return False
    (place,) = chance.choices(places, [place["weight"] for place in places])
    if place["kind"] == "drag":
        user.down(place["at"])
        user.slide(np.array([chance.uniform(-60, 60), chance.uniform(-40, 40)]) / (4 if is_last else 1))
        if not is_last:
            user.up()
        return is_last
    user.tab.mouse.click(*place["at"], click_count=chance.choice([1, 1, 2]))
    if place["kind"] == "type":
        user.tab.keyboard.type(chance.choice(TYPED))
        user.tab.keyboard.press(chance.choice(["Enter", "Enter", "Tab", "Backspace"]))
    return False


def reach_enable(user):
    user.press("Stop (Esc)")
    user.catch_up()
    status = at_rest(user.robot)
    if status.alarm:
        user.press("Clear alarm")
    if status.enabled:
        user.press("Release here", "Release the servos")
    user.press("Enable")
    wait_until(lambda: user.robot.status().enabled or user.tab.locator("#question").is_visible())
    if not user.robot.status().enabled:
        user.press("It is at park: enable")
    user.state_is("Ready")


def run(user, rig, seed):
    chance, robot, moved = random.Random(seed), load_robot(rig.path), 0
    columns = [f"{servo.name}_us" for servo in robot.servos]
    braking_s = max(servo.max_speed_dps / servo.max_accel_dps2 for servo in robot.servos) + robot.motion.smoothing_s
    user.enable()
    for _ in range(ROUNDS):
        began = len(rows_of(rig.trace))
        if not user.tab.get_by_role("tab", name="Move").is_visible():
            user.press("Fold the panel")
        user.choose("Move")
        user.press(f"Go to {list(robot.poses)[1]}")
        for count in range(1, ACTS + 1):
            is_down = act(user, chance, count == ACTS)
        if is_down and chance.random() < 0.3:
            user.up()
            is_down = False
        user.tab.keyboard.press("Escape") if is_down else user.press("Stop (Esc)")
        user.catch_up()
        stopped, may_step = len(rows_of(rig.trace)), user.robot.status().velocity is not None
        if is_down:
            user.slide([8, -4])
        resting = at_rest(user.robot)
        user.robot.unlock()  # so that it is not the alarm that keeps it still
        rig.page.driver.poll()
        if is_down:
            user.slide([-16, 10])
            user.up()
        user.tab.keyboard.press("Tab")  # out of any box
        assert stays_still(user, rig.page).joints == resting.joints
        still = len(rows_of(rig.trace))
        rows = wait_until(lambda: (rows := rows_of(rig.trace))[still + QUIET_TICKS :] and rows)  # noqa: B023
        pulses = np.array([[float(row[column] or 0) for column in columns] for row in rows])
        changes = 1 + np.flatnonzero(np.diff(pulses, axis=0).any(axis=1))
        states = [row["state"] for row in rows]
        # The trace is written late, so the stop is the last time that it began to brake.
        braking = [i for i in range(max(began, 1), len(rows)) if states[i] == "Stopping" != states[i - 1]]
        last_s = float(rows[changes[-1]]["time_s"]) - float(rows[max([stopped, *braking[-1:]])]["time_s"])
        assert last_s <= braking_s + 1.0 * may_step + 0.2, f"a pulse changed {last_s:.2f} s after Stop"
        assert states[-1] in ("Idle", "Off")
        moved += np.count_nonzero(changes > began)
        reach_enable(user)
    assert moved > ROUNDS
