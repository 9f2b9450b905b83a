"""What is in a robot's scene with no setting at all, and the keys that change it."""

import csv
import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from elastiq.cli.solve import command as solve
from elastiq.collision.sweep import may_touch
from elastiq.control.virtual import VirtualController
from elastiq.errors import ElastiqError, InputError
from elastiq.ik.unreachable import Unreachable
from elastiq.motion.moves import JointMove, Line, PoseMove, Rapid, Refused, Target
from elastiq.motion.planner import Planner
from elastiq.robot.load import load_robot, parse_robot
from elastiq.robot.presets import preset_paths
from elastiq.robot.surroundings import assumed_floors, floor_warning, scene_of
from elastiq.service.offline import check_job
from tests.service.rig import desk_tips, line, write_desk
from tests.support import ROOT

ON_A_TABLE = ("arm6", "braccio", "eezybotarm", "mearm")
BELOW_THE_TABLE = JointMove(dict(zip((1, 2, 3), np.radians([75, 60, 40]), strict=True)))
NO_FLOOR = "[collision]\nfloor_mm = false\n"
FEET_TOGETHER = Rapid((Target(0, (0.093, 0.0, -0.17)), Target(1, (0.093, 0.0, -0.17))))


def amended(preset, extra="", limb=""):
    path = preset_paths()[preset]
    return parse_robot(path.read_text().replace("\ngoal =", f"\n{limb}\ngoal =") + f"\n{extra}\n", path)


def plan(robot, *moves):
    planner = Planner(robot)
    at = planner.waypoint(planner.park)
    for move in moves:
        at = planner.plan(move, at).end
    return at


def test_an_arm_does_not_go_through_its_table():
    with pytest.raises(Refused, match=r"would touch the floor.*collision\.floor_mm"):
        plan(load_robot("braccio"), BELOW_THE_TABLE)


@pytest.mark.parametrize("floor", ["false", "-200"])
def test_one_key_lifts_the_floor(floor):
    assert plan(amended("braccio", f"[collision]\nfloor_mm = {floor}"), BELOW_THE_TABLE).tips[0].xyz[2] < -0.17


@pytest.mark.parametrize(
    ("extra", "table_mm"),
    [("", 0), ("[collision]\nfloor_mm = 30", 30), ('[obstacles.table]\nshape = "floor"\nheight_mm = 30', 30)],
)
def test_a_pen_may_press_on_the_floor_but_only_slightly(extra, table_mm):
    robot, above = amended("braccio", extra), Rapid(line(320, 0, table_mm + 20).targets)
    for z_mm in table_mm, table_mm - 1.8:
        assert plan(robot, above, line(320, 0, z_mm), line(320, 50, z_mm)).tips[0].xyz[1] == 0.05
    with pytest.raises(Refused, match="would touch the floor"):
        plan(robot, above, line(320, 0, table_mm - 2.2))


def test_only_an_arm_that_stands_above_z_0_gets_a_floor():
    files = {**preset_paths(), "gantry": ROOT / "tests/service/gantry.toml"}
    assert {name for name, path in files.items() if assumed_floors(load_robot(path))} == set(ON_A_TABLE)


def test_a_mistyped_pose_does_not_lower_the_assumed_floor():
    robot = amended("braccio", "[poses.low]\nshoulder = 60\nelbow = 60\nwrist = 30")
    for move in PoseMove("low"), BELOW_THE_TABLE:
        with pytest.raises(Refused, match="floor"):
            plan(robot, move)


def test_two_feet_cannot_go_to_one_point():
    with pytest.raises(Refused, match=r"front_right_\w+' would touch link 'front_left_\w+'.*collision\.allow"):
        plan(load_robot("spotmicro"), FEET_TOGETHER)
    plan(amended("spotmicro", '[collision]\nallow = [["front_left", "front_right"]]'), FEET_TOGETHER)


def test_an_arm_keeps_off_its_own_base_unless_told_that_it_need_not():
    folded = JointMove(dict(zip((1, 2, 3), np.radians([-10, 135, 100]), strict=True)))
    with pytest.raises(Refused, match=r"link 'roll' would touch link '(base|shoulder)'"):
        plan(load_robot("arm6"), folded)
    plan(amended("arm6", limb="self_collision = false"), folded)


def fold(wrist_deg):
    return JointMove(dict(zip((1, 2, 3), np.radians([-10, 135, wrist_deg]), strict=True)))


def test_a_named_pose_excuses_two_links_only_as_deep_as_it_takes_them():
    with pytest.raises(Refused, match="would touch link"):
        plan(amended("arm6", NO_FLOOR), fold(70))
    robot = amended("arm6", NO_FLOOR + "[poses.folded]\nshoulder = -10\nelbow = 135\nwrist = 70")
    plan(robot, PoseMove("folded"))
    with pytest.raises(Refused, match="would touch link"):
        plan(robot, fold(74))


def test_a_pose_that_puts_one_link_through_another_excuses_nothing():
    robot = amended("arm6", NO_FLOOR + "[poses.folded]\nshoulder = -10\nelbow = 135\nwrist = 100")
    for move in PoseMove("folded"), fold(70):
        with pytest.raises(Refused, match=r"would touch link.*collision\.allow"):
            plan(robot, move)


def test_a_tool_that_dips_below_z_0_at_park_keeps_the_floor_and_is_warned_of(tmp_path):
    robot = load_robot(path := write_desk(tmp_path, limb="tool_xyz_mm = [200, 0, 0]"))
    assert plan(robot).tips[0].xyz[2] == pytest.approx(-0.02)
    with pytest.raises(Refused, match="would touch the floor"):
        plan(robot, JointMove({1: math.radians(10)}))
    (job := tmp_path / "job.gcode").write_text("M17\n")
    assert any("Z-20, so the tool may go that far" in note for note in check_job(robot, job).notes)
    path.write_text(path.read_text() + "\n[collision]\nfloor_mm = -50\n")
    assert not any(floor_warning(load_robot(each)) for each in (path, *preset_paths()))


def test_an_arm_whose_joints_hang_below_z_0_is_told_that_it_has_no_floor():
    robot = load_robot("braccio")
    assert "no floor is assumed" in floor_warning(replace(robot, park=np.radians([0, 75, 80, 0, 0, 0])))


@pytest.mark.parametrize("move", [line(320, 0, -20), Rapid(line(320, 0, -20).targets)])
@pytest.mark.parametrize(
    ("extra", "mend"),
    [
        ("[collision]\nfloor_mm = 0", "not at Z0, set collision.floor_mm"),
        ('[obstacles.table]\nshape = "floor"\nheight_mm = 5', "not at Z5, set obstacles.table.height_mm"),
        ('[obstacles.b]\nshape = "sphere"\ncentre_mm = [320, 0, -40]\nradius_mm = 30', "correct it in the robot file"),
    ],
)
def test_a_refusal_at_a_named_obstacle_gives_the_mend(move, extra, mend):
    with pytest.raises(Refused, match=f"would touch.*{mend}$"):
        plan(amended("braccio", extra), Rapid(line(320, 0, 25).targets), move)


def test_solve_gives_only_answers_that_the_service_takes(tmp_path):
    with pytest.raises(Unreachable, match=r"would touch the floor.*collision\.floor_mm"):
        solve("braccio", ["250", "0", "-30"])
    robot, rng = load_robot("arm6"), np.random.default_rng(0)
    limb, scene = robot.limbs[0], scene_of(robot)
    poses = [q for q in rng.uniform(*robot.joint_bounds, (600, len(robot.park))) if not robot.broken_limit(q)]
    places_mm = 1000 * limb.chain.forward(np.array(poses)[:, limb.columns])[:, :3, 3]
    np.savetxt(tmp_path / "targets.csv", places_mm, delimiter=",", header="x,y,z", comments="")
    with pytest.raises(ElastiqError, match="not solved"):
        solve("arm6", [str(tmp_path / "targets.csv")], output=tmp_path / "answers.csv")
    with (tmp_path / "answers.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    for q, row in zip(poses, rows, strict=True):
        if row[-2] == "1":
            q[limb.columns] = np.radians([float(cell) for cell in row[3:-2]])
        assert bool(scene.contact_at(q)) == (row[-2] == "0")


def test_a_leg_keeps_off_the_body_that_the_file_gives():
    belly = "[links.base_link]\ncapsules = [{ start_mm = [-90, 0, -80], end_mm = [90, 0, -80], radius_mm = 40 }]"
    inward = (PoseMove("stand"), JointMove({0: math.radians(-25)}))
    plan(load_robot("spotmicro"), *inward)
    with pytest.raises(Refused, match="would touch the body"):
        plan(amended("spotmicro", belly), *inward)


def test_a_links_capsules_are_copied_and_mirrored():
    robot = amended(
        "spotmicro", '[links."*_knee"]\ncapsules = [{ start_mm = [1, 2, 3], end_mm = [0, 0, 0], radius_mm = 9 }]'
    )
    assert [robot.shapes[f"front_{side}_knee"][0].start[1] for side in ("left", "right")] == [0.002, -0.002]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("[links.elbw]\ncapsules = []", 'links.elbw.*Did you mean "elbow"'),
        ("[links.elbow]\ncapsules = [{ radius_mm = 3 }]", "links.elbow.capsules.start_mm: missing"),
        ("[links.elbow]\ncapsules = 3", "links.elbow.capsules.*a list of up to 16"),
        ('[collision]\nallow = [["elbow", "wrst"]]', 'collision.allow.*Did you mean "wrist"'),
        ('[collision]\nfloor_mm = "no"', "collision.floor_mm.*false for no floor"),
        ("[collision]\nfloor_mm = nan", "collision.floor_mm"),
    ],
)
def test_a_mistake_names_its_key(extra, message):
    with pytest.raises(InputError, match=message):
        amended("braccio", extra)


def test_a_robot_found_in_contact_may_leave_but_not_go_deeper():
    planner = Planner(load_robot("braccio"))
    sunk = planner.park.copy()
    sunk[1:4] = np.radians([60, 50, 30])
    assert planner.scene.contact_at(sunk)
    planner.plan_parking(planner.waypoint(sunk))
    with pytest.raises(Refused, match="floor"):
        planner.plan(JointMove({1: math.radians(61)}), planner.waypoint(sunk))


@pytest.mark.parametrize("preset", preset_paths())
def test_each_presets_poses_lead_to_one_another(preset):
    planner = Planner(robot := load_robot(preset))
    for first, second in itertools.permutations(robot.poses, 2):
        start = planner.waypoint(np.concatenate([robot.pose(first), planner.park[-7:]]))
        assert len(planner.plan(PoseMove(second), start).path) == 1


@pytest.mark.parametrize("preset", ["arm6", "spotmicro"])
def test_a_sweep_agrees_with_looking_at_many_poses_whatever_it_has_carried(preset):
    scene, rng = scene_of(robot := load_robot(preset)), np.random.default_rng(0)
    still, here, blocked = scene_of(robot), robot.park, 0
    for _ in range(400):
        there = here + rng.choice([0.03, 0.3, 1.0]) * (rng.uniform(*robot.joint_bounds) - here)
        touching = any(map(still.contact_at, np.linspace(here, there, 300)))
        assert bool(scene.contact(here, there[None])) == may_touch(scene.lookout, here, there[None]) == touching
        here, blocked = here if touching else there, blocked + touching
    assert 10 < blocked < 300


def test_a_stream_slides_along_the_floor_and_never_sinks_into_it(tmp_path):
    planner, rng = Planner(robot := load_robot(write_desk(tmp_path))), np.random.default_rng(0)
    start = planner.plan(Line((Target(0, (0.18, 0.0, 0.01)),), 0.1), planner.waypoint(planner.park)).end
    controller, joints = VirtualController(robot, planner, point=start.point), []
    for _ in range(150):
        target = Target(0, (rng.uniform(0.13, 0.22), rng.uniform(-0.06, 0.06), rng.choice([-0.001, -0.001, 0.03])))
        for _ in range(rng.integers(2, 25)):
            controller.stream([target])
            controller.tick()
            joints.append(controller.machine.trajectory.point.copy())
    assert -0.00206 < desk_tips(joints)[:, 2].min() < -0.0009
