"""Streams that slide as near as they can to a target that would be refused."""

import numpy as np
import pytest

from elastiq.client.client import Client
from elastiq.client.errors import TargetRefused
from elastiq.motion.moves import PoseMove, Refused, Target
from tests.service.rig import Rig, desk_tips, line
from tests.service.test_angles import Arm
from tests.service.test_moves import POST, within_limits
from tests.service.wire import serving

SHOULDER, REACH_M = np.array([0.0, 0.0, 0.06]), 0.25


def slide(rig, places):
    for xyz in places:
        rig.controller.stream([Target(0, tuple(xyz))], slide=True)
        rig.tick()


def test_the_tip_slides_along_the_edge_of_reach_and_comes_back(desk):
    rig, angles = desk().enabled(line(160, 0, 100)), np.linspace(0.0, 1.0, 200)
    ways = np.column_stack([0.8 * np.cos(angles), 0.8 * np.sin(angles), 0.6 + 0.0 * angles])
    slide(rig, SHOULDER + 0.4 * ways[[0] * 100 + list(range(200)) + [-1] * 30])
    tips = desk_tips(rig.joints[100:])
    assert np.linalg.norm(tips - SHOULDER, axis=1) == pytest.approx(REACH_M, abs=2e-4)
    assert tips[-1] == pytest.approx(SHOULDER + REACH_M * ways[-1], abs=5e-4)
    slide(rig, [(0.16, 0.0, 0.1)] * 150)
    assert desk_tips(rig.joints[-1]) == pytest.approx([0.16, 0.0, 0.1], abs=1e-6)
    within_limits(rig)


def test_it_slides_along_the_table_and_a_limit(desk):
    rig = desk().enabled(line(200, 0, 60))
    slide(rig, [(0.2, y, -0.05) for y in np.linspace(0.0, 0.08, 150).clip(max=0.06)])
    tips = desk_tips(rig.joints)
    assert tips[:, 2].min() > -0.0021 and tips[-1] == pytest.approx([0.2, 0.06, 0.0], abs=0.003)
    slide(rig, [(-0.05, 0.2, 0.1)] * 150)
    assert np.degrees(rig.joints[-1, 0]) == pytest.approx(85, abs=0.01)
    assert desk_tips(rig.joints[-1])[2] == pytest.approx(0.1, abs=1e-3)
    within_limits(rig)


def test_wild_targets_are_never_refused_and_touch_nothing(desk):
    rig, rng = desk(POST, limb="link_radius_mm = 5").enabled(), np.random.default_rng(1)
    for _ in range(60):
        slide(rig, [rng.normal([0.16, 0.0, 0.11], 0.1)] * rng.integers(1, 25))
    rig.settle()
    gaps = np.linalg.norm(desk_tips(rig.joints) - [0.16, 0.0, 0.1], axis=1)
    assert gaps.min() > 0.015 and desk_tips(rig.joints)[:, 2].min() > -0.0021
    assert not any(map(rig.controller.planner.scene.contact_at, rig.joints[::5]))
    within_limits(rig)


@pytest.mark.parametrize("target", [Target(0, (np.nan, 0.0, 0.1)), Target(0, (0.5, 0.0, 0.1), (0.0, 0.0, 0.0))])
def test_a_target_that_makes_no_sense_is_still_refused(desk, target):
    with pytest.raises(Refused, match=r"not a number|no orientation"):
        desk().enabled().controller.stream([target], slide=True)


@pytest.mark.parametrize("preset", ["braccio", "arm6"])
def test_a_slope_that_is_left_out_is_kept(preset):
    arm = Arm(preset)
    arm.go("G0 X240 Y0 Z60 B30")
    for words in "X600 Y0 Z200", "X400 Y400 Z100", "X240 Y0 Z60":
        for _ in range(100):
            arm.host.do(f"G102.1 {words}")
            arm.bench.tick(2)
            assert arm.slope == pytest.approx(30, abs=1.5)
        if words.startswith("X600"):  # the wrist is as far out as it goes, on the way to where the target wants it
            out, up, upper, fore, hand = arm.lengths
            tool = hand * np.array([0.5, 0.0, -np.sqrt(0.75)]) + [out, 0.0, up]
            way = [600, 0, 200] - tool
            assert arm.tool()[0] == pytest.approx(tool + (upper + fore) * way / np.linalg.norm(way), abs=3.0)
    assert arm.slope == pytest.approx(30, abs=0.01) and arm.tool()[0] == pytest.approx([240, 0, 60], abs=0.01)


def test_a_plain_stream_after_a_slide_is_refused_as_ever():
    arm = Arm()
    arm.host.do("G102.1 X600 Y0 Z60 B60")
    assert arm.host.ask("G102 X600 Y0 Z60")[-1].startswith("error:")
    assert arm.host.ask("G102.1 X1,5")[-1].startswith("error:")
    arm.go("G102.1 X240 Y0 Z60 B30")
    assert arm.tool()[0] == pytest.approx([240, 0, 60], abs=0.01)


def test_a_client_asks_for_it(tmp_path):
    with serving(tmp_path, "braccio") as bench, Client(bench.socket) as client:
        client.enable()
        client.pose("ready")
        before = client.wait().tips["arm"]
        with pytest.raises(TargetRefused):
            client.stream((0.7, 0.0, 0.1))
        client.stream((0.7, 0.0, 0.1), slide=True)
        assert client.wait().tips["arm"][0] > before[0]


def test_a_tool_that_slides_can_still_swing_through_the_vertical():
    arm = Arm()
    arm.go("G0 X150 Y0 Z450 B160")
    for words in ["X300 Y0 Z700"] * 40 + ["X30 Y0 Z480 B-170"] * 150:
        arm.host.do(f"G102.1 {words}")
        arm.bench.tick(2)
    assert arm.slope == pytest.approx(190, abs=0.01) and arm.tool()[0] == pytest.approx([30, 0, 480], abs=0.01)


def test_two_legs_that_block_each_other_hold_up_no_other():
    rig = Rig("hexapod").enabled(PoseMove("stand", 0.0))
    crossing = [Target(0, (0.13, 0.2, -0.1)), Target(2, (0.14, 0.2, -0.1))]
    x, y, z = rig.controller.planned(5)[:3]
    for lift_m in 0.0, 0.03, 0.01:
        for _ in range(40):
            rig.controller.stream([*crossing, Target(5, (x, y, z + lift_m))], slide=True)
            rig.tick()
        tips = [limb.chain.forward(rig.joints[-1, limb.columns])[:3, 3] for limb in rig.robot.limbs]
        assert tips[5] == pytest.approx([x, y, z + lift_m], abs=5e-4)
        assert np.linalg.norm(tips[0] - tips[2]) > 0.03
    assert not any(map(rig.controller.planner.scene.contact_at, rig.joints))
    within_limits(rig)
