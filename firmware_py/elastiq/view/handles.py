"""What the user drags: the target, the joints and the body. Left alone, each follows the robot.

Callbacks are coroutines because viser runs those in the order of the events. Plain functions go to a pool of threads.
"""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import viser

from elastiq.arrays import Floats
from elastiq.gcode.reports import POSE_SCALE
from elastiq.kinematics.frames import rotation_from_quaternion, rpy_from_rotation, transform
from elastiq.motion.facing import Facing
from elastiq.motion.moves import Angles
from elastiq.motion.tool_angles import UPRIGHT
from elastiq.robot.model import Robot
from elastiq.view import readout
from elastiq.view.controls import add_button, set_slider
from elastiq.view.driver import Aim, Driver
from elastiq.view.geometry import joint_range
from elastiq.view.scene import BAD, BASE, GOOD, Scene, place
from elastiq.view.stance import Stance, matrix_of, pose_of

LINGER_S = 1.0  # a handle stays where it was put for this long, so that the robot does not fight the pointer for it
JUMP_SHARE, TYPING_S = 0.1, 0.7  # a jump across this much of a slider waits: "8" may be on its way to "80"
MAX_TILT_DEG = 25.0
SLIP_M = 0.002  # feet that have strayed this far from a stance have left it


class TargetHandle:
    def __init__(self, server: viser.ViserServer, scene: Scene, robot: Robot, driver: Driver) -> None:
        self._driver, self._goals = driver, {limb.name: limb.goal for limb in robot.limbs}
        self._facings = {limb.name: Facing(robot, limb) for limb in robot.limbs if limb.goal in ("pitch", "axis")}
        self._follows_from = 0.0
        self._dragged = False
        server.gui.add_html(
            readout.note(
                "Once the servos are on, drag the arrows on the green ball. It turns red where the tip cannot go. "
                "Drag elsewhere to look around."
            )
        )
        self._limb = server.gui.add_dropdown("Limb", list(self._goals), visible=len(self._goals) > 1)
        self._turning = server.gui.add_checkbox("Turn the tool", False, hint="Show rings that turn the target.")
        self._place = server.gui.add_html("")
        add_button(server.gui, "Clear the blue trail", lambda _: scene.clear_trail(), color="gray")
        self._gizmo = server.scene.add_transform_controls(
            f"{BASE}/target", scale=scene.size_m / 4, disable_sliders=True, depth_test=False
        )
        self._ball = server.scene.add_icosphere(f"{BASE}/target/ball", 1.8 * scene.radius_m, GOOD, opacity=0.8)
        self._gizmo.on_update(self._on_drag)

    @property
    def _turns(self) -> bool:
        return self._turning.value and self._goals[self._limb.value] != "position"

    def _angles(self) -> Angles:
        """A hand cannot keep the rings on a heading that the limb can take, so a `pitch` limb is sent none."""
        roll, pitch, yaw = rpy_from_rotation(rotation_from_quaternion(self._gizmo.wxyz))
        goal, facing = self._goals[self._limb.value], self._facings.get(self._limb.value)
        if facing is None or (goal == "axis" and facing.twister is not None):
            return roll, pitch, yaw
        tool = transform(rotation_from_quaternion(self._gizmo.wxyz), self._gizmo.position)
        _, slope, heading = facing.untwisted(tool)
        if goal == "axis":
            return None, slope, heading if abs(math.sin(slope)) > UPRIGHT else None
        return None, slope, None

    async def _on_drag(self, event: viser.TransformControlsEvent) -> None:
        self._dragged, self._follows_from = event.phase != "end", time.monotonic() + LINGER_S
        if event.phase == "update" and event.client is not None:
            rpy = self._angles() if self._turns else ()
            self._driver.aim(
                Aim(event.client.client_id, targets={self._limb.value: (*self._gizmo.position.tolist(), *rpy)})
            )

    def refresh(self) -> None:
        driver, tip = self._driver, self._driver.status.tips[self._limb.value]
        in_hand = self._dragged or time.monotonic() < self._follows_from
        if in_hand and driver.aiming:
            self._follows_from = time.monotonic() + LINGER_S
        if not in_hand:  # without the rings, the arrows lie along the base's axes
            place(self._gizmo, matrix_of(tip if self._turns else (*tip[:3], 0.0, 0.0, 0.0)))
        self._gizmo.visible, self._gizmo.disable_rotations = driver.can_move or self._dragged, not self._turns
        self._ball.color = BAD if in_hand and driver.out_of_reach else GOOD
        self._turning.visible = self._goals[self._limb.value] != "position"
        x, y, z = (1000 * value for value in tip[:3])
        self._place.content = readout.note(f"The tip is at X {x:z.1f}, Y {y:z.1f}, Z {z:z.1f} mm.")


class _Sliders:
    """`ranges` maps labels to their ends as shown, and `scale` holds the shown units in one SI unit."""

    def __init__(
        self,
        gui: viser.GuiApi,
        driver: Driver,
        ranges: dict[str, tuple[float, float]],
        scale: Floats,
        on_move: Callable[[int, int], None],
    ) -> None:
        self._driver, self._scale, self._on_move = driver, scale, on_move
        self._follows_from = 0.0
        self._sliders = []
        self._accepted = [0.0] * len(ranges)
        for label, (lower, upper) in ranges.items():
            lower, upper = math.ceil(10 * lower - 1e-9) / 10, math.floor(10 * upper + 1e-9) / 10
            self._sliders.append(gui.add_slider(label, lower, max(upper, lower + 0.1), 0.1, lower, marks=()))
            self._sliders[-1].on_update(self._on_update)

    @property
    def values(self) -> list[float]:
        return [float(value / scale) for value, scale in zip(self._accepted, self._scale, strict=True)]

    @property
    def in_hand(self) -> bool:
        return time.monotonic() < self._follows_from

    async def _on_update(self, event: viser.GuiEvent[Any]) -> None:
        # `follow` causes events too, from no page. And a disabled slider's box can still be typed in.
        if event.client_id is not None and self._driver.can_move:
            self._follows_from = time.monotonic() + LINGER_S
            slider, halts = event.target, self._driver.halts
            index, value = self._sliders.index(slider), slider.value
            if abs(value - self._accepted[index]) > JUMP_SHARE * (slider.max - slider.min):
                await asyncio.sleep(TYPING_S)
            if slider.value == value and self._driver.halts == halts:
                self._accepted[index], self._follows_from = value, time.monotonic() + LINGER_S
                self._on_move(event.client_id, index)

    def follow(self, values: Sequence[float]) -> None:
        if self.in_hand and self._driver.aiming:
            self._follows_from = time.monotonic() + LINGER_S
        shown = ((self._scale * values).round(1) + 0.0).tolist()
        if not self.in_hand:
            self._accepted = shown
        for slider, value in zip(self._sliders, shown, strict=True):
            slider.disabled = not self._driver.can_move
            if not self.in_hand and slider.value != value:
                set_slider(slider, value)


class JointHandles:
    def __init__(self, gui: viser.GuiApi, robot: Robot, driver: Driver) -> None:
        self._names, self._driver = robot.joint_names, driver
        ranges = {}
        for joint, (name, scale) in enumerate(zip(robot.joint_names, robot.joint_scale.tolist(), strict=True)):
            lower, upper = joint_range(robot, joint)
            ranges[f"{name} ({robot.joint_unit(joint).replace('deg', '°')})"] = scale * lower, scale * upper
        self._sliders = _Sliders(gui, driver, ranges, robot.joint_scale, self._on_move)

    def _on_move(self, page: int, joint: int) -> None:
        self._driver.aim(Aim(page, joints={self._names[joint]: self._sliders.values[joint]}))

    def refresh(self) -> None:
        self._sliders.follow(list(self._driver.status.joints.values()))


class BodyHandles:
    def __init__(self, gui: viser.GuiApi, robot: Robot, driver: Driver) -> None:
        self._robot, self._driver = robot, driver
        self._stance: Stance | None = None
        shift_mm = 10 * round(30 * max(limb.chain.reach_m for limb in robot.limbs if limb.planted)) or 10
        ranges = dict.fromkeys(["Forward (mm)", "Left (mm)", "Up (mm)"], (-float(shift_mm), float(shift_mm)))
        ranges |= dict.fromkeys(["Roll (°)", "Pitch (°)", "Yaw (°)"], (-MAX_TILT_DEG, MAX_TILT_DEG))
        gui.add_html(readout.note("Shift and tilt the body. The feet stay where they stand."))
        self._sliders = _Sliders(gui, driver, ranges, np.array(POSE_SCALE), self._on_move)

    def _on_move(self, page: int, _: int) -> None:
        self._stance = stance = self._stance or Stance(self._robot, self._driver.status.tips)
        self._driver.aim(Aim(page, targets=stance.targets(self._sliders.values)))

    def refresh(self) -> Floats:
        """Returns the body's pose."""
        body, slip_m = self._stance.body(self._driver.status.tips) if self._stance else (np.eye(4), 0.0)
        if slip_m > SLIP_M and not self._sliders.in_hand:
            self._stance, body = None, np.eye(4)
        self._sliders.follow(pose_of(body))
        return body
