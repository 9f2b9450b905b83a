"""The body's pose is derived from the feet, so it combines with whatever else moves them."""

import numpy as np
import pytest

from tests.walking.rig import Walker


def by_name(walker, feet):
    return {limb.name: foot for limb, foot in zip(walker.robot.limbs, feet, strict=True)}


def stream(walker, feet, seconds):
    for _ in range(round(seconds / walker.period_s)):
        walker.client.stream(by_name(walker, feet))
        walker.tick()


@pytest.mark.parametrize("waits", [True, False])
def test_streaming_the_feet_back_zeroes_the_pose(waits):
    walker = Walker("spotmicro").standing()
    stand = walker.feet[-1]
    walker.client.body((0, 0, -0.02), 0.05)
    walker.settle()
    stream(walker, stand, 0.5)
    if waits:
        walker.settle()
    assert walker.client.status().body == pytest.approx([0] * 6, abs=1e-4)
    walker.client.body((0, 0, 0), 0.05)
    walker.settle()
    assert walker.feet[-1] == pytest.approx(stand, abs=1e-4)


def test_a_body_move_goes_on_top_of_a_stream_at_its_feed():
    walker = Walker("spotmicro").standing()
    stand = walker.feet[-1]
    stream(walker, stand, 0.2)
    walker.client.body((0, 0, -0.02), 0.02)
    stream(walker, stand, 0.5)
    assert walker.feet[-1] == pytest.approx(stand + (0, 0, 0.01), abs=0.0015)
    lifted = stand + np.outer([1, 0, 0, 0], [0, 0, 0.015])
    stream(walker, lifted, 1.5)
    assert walker.feet[-1] == pytest.approx(lifted + (0, 0, 0.02), abs=1e-4)
    walker.client.body((0, 0, 0.01), 0.02)  # and it gets there though the stream has ended
    walker.settle()
    assert walker.feet[-1] == pytest.approx(lifted - (0, 0, 0.01), abs=1e-4)


@pytest.mark.parametrize(("name", "raised"), [("spotmicro", [0]), ("spotmicro", [0, 3]), ("hexapod", [0, 3, 4])])
def test_raised_feet_leave_the_pose_as_it_was(name, raised):
    walker, pose = Walker(name).standing(), (0.005, 0, -0.01, 0.1, 0, 0.05)
    walker.client.body(pose, 0.05)
    walker.settle()
    feet = walker.feet[-1]
    feet[raised] += 0.01, 0, 0.02
    stream(walker, feet, 0.3)
    walker.settle()
    assert walker.client.status().body == pytest.approx(pose, abs=1e-4)


def test_a_tilt_that_a_host_made_with_the_feet_is_known_and_can_be_undone():
    walker = Walker("hexapod").standing()
    stand, (c, s) = walker.feet[-1], (np.cos(0.1), np.sin(0.1))
    walker.client.line(by_name(walker, stand @ [[1, 0, 0], [0, c, -s], [0, s, c]]), 0.05)
    walker.settle()
    assert walker.client.status().body == pytest.approx((0, 0, 0, 0.1, 0, 0), abs=1e-4)
    walker.client.body([0] * 6, 0.05)
    walker.settle()
    assert walker.feet[-1] == pytest.approx(stand, abs=1e-4)


def test_a_named_pose_is_the_zero_unless_a_stop_dropped_it():
    walker = Walker("spotmicro").standing()
    walker.client.body((0, 0, 0.02), 0.01)
    walker.client.pose("sit")
    walker.wait(1.0)
    walker.client.stop()
    walker.settle()
    assert walker.client.status().body == pytest.approx((0, 0, 0.01, 0, 0, 0), abs=0.001)
    walker.client.unlock()
    walker.client.pose("sit")
    walker.settle()
    assert walker.client.status().body == (0,) * 6
