"""Moves that would tip the robot are refused, and `check` knows what the servos bear. MuJoCo judges both."""

import numpy as np
import pytest

from elastiq.client import TargetRefused
from elastiq.motion.balance import Balance, Loads
from elastiq.motion.edge import plan_to_edge
from elastiq.motion.moves import Line, Target
from elastiq.robot.load import load_robot
from elastiq.service.offline import check_job
from tests.walking.rig import Walker
from tests.walking.robots import legged

ON_STAND = "\n[safety]\non_stand = true\n"
BACK = (-0.11, 0, 0)


@pytest.fixture
def tipping():
    pytest.importorskip("mujoco")
    from tests.walking import tipping

    return tipping


def shifted(walker, step, legs=range(4)):
    return {walker.robot.limbs[leg].name: walker.feet[-1][leg] + step for leg in legs}


@pytest.mark.parametrize(
    "ask",
    [
        lambda walker: walker.client.send("G101 X110 F6000"),
        lambda walker: walker.client.line(shifted(walker, BACK), 0.1),
        lambda walker: walker.client.move(shifted(walker, BACK)),
        lambda walker: walker.client.move_joints({f"{limb.name}_thigh": 1.8 for limb in walker.robot.limbs}),
    ],
)
def test_a_move_that_would_tip_it_is_refused_with_the_way_and_the_mend_unless_it_is_on_a_stand(ask):
    walker, held = Walker("spotmicro").standing(), Walker("spotmicro", ON_STAND).standing()
    with pytest.raises(TargetRefused, match=r"tip over forward: .* shift the body back\. .*on_stand = true"):
        ask(walker)
    ask(held)
    walker.settle(), held.settle()
    assert not np.ptp(walker.joints, axis=0).any() and np.ptp(held.joints, axis=0).max() > 0.3


@pytest.mark.parametrize(("legs", "lift_m"), [([0, 3], 0.07), ([1, 2], 0.07), ([0], 0.03), ([2], 0.03)])
def test_a_diagonal_pair_may_be_lifted_high_and_any_foot_a_little(legs, lift_m):
    walker = Walker("spotmicro").standing()
    walker.client.line(shifted(walker, (0, 0, lift_m), legs), 0.1)
    walker.settle()
    assert (walker.feet[-1] - walker.feet[0])[legs, 2] == pytest.approx(lift_m, abs=1e-4)


def test_a_paw_may_be_lifted_high_only_once_the_body_leans_away():
    walker = Walker("spotmicro").standing()
    walker.client.body((0.03, 0.02, 0), 0.1)
    walker.settle()
    with pytest.raises(TargetRefused, match="tip over forward and left"):
        walker.client.line(shifted(walker, (0, 0, 0.08), [0]), 0.1)
    walker.client.unlock()
    walker.client.body((-0.02, -0.02, 0), 0.1)
    walker.settle()
    walker.client.line(shifted(walker, (0, 0, 0.08), [0]), 0.1)


def test_streams_may_go_anywhere_and_a_planned_move_may_come_back():
    walker = Walker("spotmicro").standing()
    stand, far = shifted(walker, 0), shifted(walker, BACK)
    for _ in range(40):
        walker.client.stream(far)
        walker.tick()
    walker.settle()
    assert walker.feet[-1] == pytest.approx(np.array(list(far.values())), abs=1e-4)
    walker.client.line(stand, 0.1)
    walker.settle()
    walker.client.stream_joints({f"{limb.name}_thigh": 1.8 for limb in walker.robot.limbs})


def test_a_jog_ends_just_before_the_centre_of_mass_is_over_the_front_feet(tipping):
    planner, start = tipping.standing(robot := legged("spotmicro"))
    line = Line(tuple(Target(leg, tuple(np.add(tip.xyz, BACK))) for leg, tip in enumerate(start.tips)), 0.05)
    plan, cause = plan_to_edge(planner, line, start)
    world = tipping.World(robot, tipping.EmulatedBuses(), 0.02)
    world._stand_on_floor(plan.end.point)
    assert "tip over" in cause and 0.008 < plan.end.tips[0].xyz[0] - world.data.subtree_com[1, 0] < 0.02


def test_arms_and_single_legs_have_no_balance_to_lose():
    assert [Balance.of(load_robot(name)) is None for name in ("braccio", "leg", "hexapod")] == [True, True, False]


@pytest.mark.parametrize("name", ["spotmicro", "hexapod"])
def test_what_is_accepted_stands_and_what_is_refused_falls(tipping, name):
    counts = tipping.tally(name)
    assert counts["accepted", "stood"] and (counts["refused", "fell"] or name == "hexapod")
    # The planner's test only estimates sag and momentum, so it can err within a few millimetres of the edge.
    assert counts["accepted", "fell"] + counts["refused", "stood"] <= counts.total() // 20, counts


@pytest.mark.parametrize("name", ["braccio", "mearm", "eezybotarm", "arm6", "leg"])
def test_an_arm_s_loads_are_those_of_mujoco_s_inverse_dynamics(tipping, name):
    robot = load_robot(name)
    loads, world = Loads(robot), tipping.World(robot, tipping.EmulatedBuses(), 0.02)
    for joints in robot.park + np.random.default_rng(0).uniform(-1, 1, (10, len(robot.park))):
        world._stand_on_floor(joints)
        efforts = np.zeros(len(joints))
        for hinge, torque in zip(world._hinges, world.data.qfrc_bias, strict=True):
            efforts[hinge.column] += hinge.multiplier * torque
        assert efforts.any()
        assert loads.torques_nm(joints[None])[0] @ np.radians(robot.coupling) == pytest.approx(efforts, abs=1e-6)


@pytest.mark.parametrize(("name", "pose"), [("spotmicro", "stand"), ("spotmicro", "sit"), ("hexapod", "stand")])
def test_a_leg_s_loads_are_what_mujoco_s_servos_exert_on_a_slippery_floor(tipping, name, pose):
    robot = legged(name)
    world = tipping.world_at(robot, robot.pose(pose), tipping.AS_WRITTEN._replace(friction=0.02))
    tipping.hold(world, robot, robot.pose(pose), 3.0)
    exerted = world.data.actuator_force
    assert Loads(robot).torques_nm(robot.pose(pose)[None])[0] == pytest.approx(exerted, abs=0.15 * abs(exerted).max())


def test_check_names_the_servo_that_would_stall_and_when(tmp_path):
    from tests.service.rig import write_desk

    extra = "[links.tip]\nmass_g = 500\n"
    robot = load_robot(write_desk(tmp_path, extra, servo="stall_torque_nm = 0.6"))
    (job := tmp_path / "job.nc").write_text("$MOVE=j2:30@1\nG4 P2\n$MOVE=j2:90@1\n")
    loads = check_job(robot, job).loads
    assert loads.worst()[2].torque_nm == pytest.approx(0.5 * 9.81 * 0.13, rel=1e-3)
    assert "elbow      0.64 of 0.6 N m  106 %  at 4." in loads.report() and "it would stall" in loads.report()
