"""Lines that a seven-joint arm can follow only by moving its spare joint ahead of need."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from elastiq.motion.moves import JointMove, Line, Refused, Target
from tests.ik import robots
from tests.motion.judge import distances_to_polyline
from tests.service.rig import Rig
from tests.service.test_moves import within_limits

PANDA = robots.panda()


def write_panda(folder):
    def words(values):
        return " ".join(map(str, values))

    urdf, toml = '<robot name="panda"><link name="l0"/>', 'format = 1\nname = "panda"\nurdf = "panda.urdf"\n'
    toml += "[poses.park]\nj4 = -120\nj6 = 110\n[collision]\nfloor_mm = false\n"
    toml += '[limbs.arm]\ntip = "tip"\ngoal = "pose"\nself_collision = false\n'
    toml += "[boards.main]\nbus = 1\naddress = 0x40\npwm_hz = 50\noscillator_hz = 25_000_000\n"
    for channel, joint in enumerate(PANDA.tree.joints):
        urdf += f'<link name="{joint.child}"/><joint name="{joint.name}" type="{joint.kind}">'
        urdf += f'<parent link="{joint.parent}"/><child link="{joint.child}"/><axis xyz="0 0 1"/>'
        urdf += f'<origin xyz="{words(joint.xyz)}" rpy="{words(joint.rpy)}"/>'
        if joint.kind != "fixed":
            urdf += f'<limit lower="{joint.lower}" upper="{joint.upper}" effort="1" velocity="1"/>'
            low, high = np.degrees([joint.lower, joint.upper])
            toml += f'[servos.{joint.name}]\nboard = "main"\nchannel = {channel}\njoints = {{ {joint.name} = 1.0 }}\n'
            toml += f"points = [[{low}, 500], [{high}, 2500]]\nmax_speed_dps = 120\nmax_accel_dps2 = 600\n"
        urdf += "</joint>"
    (folder / "panda.urdf").write_text(urdf + "</robot>")
    (folder / "panda.toml").write_text(toml)
    return folder / "panda.toml"


@pytest.fixture(scope="module")
def panda_file(tmp_path_factory):
    return write_panda(tmp_path_factory.mktemp("panda"))


def line_to(joints):
    pose = robots.tip_poses(PANDA, [joints])[0]
    return Line((Target(0, tuple(pose[:3, 3]), tuple(Rotation.from_matrix(pose[:3, :3]).as_euler("xyz"))),), 0.2)


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ([-1.6, 0.5, 1.6, -1.3, -1.7, 0.5, 0.0], [-0.8, -0.2, 0.6, -1.2, -2.4, 0.0, 0.7]),
        ([-0.1, 0.2, -1.1, -1.7, -2.5, 3.0, 2.2], [0.5, 0.2, -0.3, -2.9, -2.1, 3.6, 1.8]),
        ([1.0, -0.7, -1.9, -2.4, -2.6, 2.5, 2.7], [0.0, -1.5, -1.2, -2.1, -1.5, 2.2, 2.5]),
    ],
)
def test_a_line_that_the_least_movement_cannot_follow_is_still_straight(panda_file, start, end):
    rig = Rig(panda_file).enabled(JointMove(dict(enumerate(start))))
    with pytest.raises(Refused, match="cannot follow the path"):
        rig.controller.planner.plan_quickly(line_to(end), rig.controller.queue_end())
    rig.run(line_to(end))
    tips, ends = robots.tip_poses(PANDA, rig.joints), robots.tip_poses(PANDA, [start, end])
    assert tips[-1] == pytest.approx(ends[1], abs=1e-4)
    assert distances_to_polyline(tips[:, :3, 3], ends[:, :3, 3]).max() < rig.robot.motion.corner_tolerance_mm / 1000
    within_limits(rig)


def test_a_line_that_no_posture_follows_is_refused_with_the_walk_s_reason(panda_file):
    rig = Rig(panda_file).enabled(JointMove(dict(enumerate([0.7, -0.8, -2.5, -2.9, 1.7, 3.3, 0.6]))))
    with pytest.raises(Refused, match=r"cannot follow the path beyond X.* joint j5"):
        rig.submit(line_to([1.3, -0.7, -1.5, -2.1, 0.5, 3.7, -0.5]))
    assert rig.controller.loop.at_rest
