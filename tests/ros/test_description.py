import io

import numpy as np
import pytest

from elastiq.robot.description import urdf_text
from elastiq.robot.load import load_robot
from elastiq.robot.presets import presets_folder

PRESETS = sorted(path.stem for path in presets_folder().glob("*.toml"))


def poses(robot):
    rng = np.random.default_rng(0)
    for q in robot.park + rng.uniform(-0.5, 0.5, (20, len(robot.park))):
        tips = {limb.chain.tip.replace(" ", "_"): limb.chain.forward(q[limb.columns]) for limb in robot.limbs}
        yield dict(zip(robot.joint_names, q, strict=True)), tips


@pytest.mark.parametrize("name", PRESETS)
def test_yourdfpy_agrees_with_the_chains(name):
    yourdfpy, robot = pytest.importorskip("yourdfpy"), load_robot(name)
    theirs = yourdfpy.URDF.load(io.BytesIO(urdf_text(robot).encode()), load_meshes=False)
    assert sorted(theirs.actuated_joint_names) == sorted(robot.joint_names)
    for joint, at_park in zip(robot.joint_names, robot.park, strict=True):
        assert theirs.joint_map[joint].limit.lower - 1e-9 <= at_park <= theirs.joint_map[joint].limit.upper + 1e-9
    for joints, tips in poses(robot):
        theirs.update_cfg(joints)
        for tip, ours in tips.items():
            assert theirs.get_transform(tip) == pytest.approx(ours, abs=1e-12)


@pytest.mark.ros
@pytest.mark.parametrize("name", PRESETS)
def test_pinocchio_agrees_with_the_chains(name):
    pinocchio, robot = pytest.importorskip("pinocchio"), load_robot(name)
    model = pinocchio.buildModelFromXML(urdf_text(robot), mimic=True)
    data = model.createData()
    assert model.nq == len(robot.joint_names)
    for joints, tips in poses(robot):
        q = np.zeros(model.nq)
        for joint, value in joints.items():
            q[model.joints[model.getJointId(joint)].idx_q] = value
        pinocchio.framesForwardKinematics(model, data, q)
        for tip, ours in tips.items():
            assert data.oMf[model.getFrameId(tip, pinocchio.BODY)].homogeneous == pytest.approx(ours, abs=1e-12)
