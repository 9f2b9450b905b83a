"""A short run of what benchmarks/collisions.py does at length."""

import pytest

from elastiq.robot.load import load_robot
from elastiq.robot.presets import preset_paths
from tests.collision.test_scene import ON_A_TABLE, amended
from tests.support import sized

pytest.importorskip("mujoco")
from tests.collision.judge import campaign

LEGS = [[f"front_{side}", f"rear_{side}"] for side in ("left", "right")]
MOVES = sized(200, 80)


@pytest.mark.parametrize("preset", preset_paths())
def test_nothing_accepted_collides_and_what_is_clear_is_accepted(preset):
    counts = campaign(load_robot(preset), preset in ON_A_TABLE, MOVES)
    assert counts["colliding"] == 0 and counts["accepted"] > MOVES // 4
    assert counts["clear_poses_accepted"] == counts["clear_poses"] > 0


@pytest.mark.parametrize(("preset", "off"), [("braccio", "floor_mm = false"), ("spotmicro", f"allow = {LEGS}")])
def test_the_judge_sees_a_robot_that_is_not_protected(preset, off):
    assert campaign(amended(preset, f"[collision]\n{off}"), preset in ON_A_TABLE, MOVES)["colliding"] > 0
