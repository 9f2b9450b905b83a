"""Obstacles, judged by distances from many points along each link."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from elastiq import Box, Capsule, Floor, Solver, Sphere, Unreachable
from tests.ik import robots
from tests.ik.robots import are_answers, random_joints, tip_poses

PANDA, RADIUS = robots.panda(), 0.04
OBSTACLES = [
    Sphere((0.3, 0.1, 0.6), 0.15),
    Capsule((0.3, -0.5, 0.4), (0.2, 0.5, 0.8), 0.05),
    Box((0.35, 0.0, 0.5), (0.2, 0.5, 0.05), (0.3, -0.4, 0.5)),
    Floor(0.25),
]


def link_points(chain, q_rows, count=100):
    """[row, link, point, xyz]"""
    origins = robots.link_frames(chain, q_rows)[..., :3, 3]
    return origins[:, :-1, None] + np.linspace(0, 1, count)[:, None] * np.diff(origins, axis=1)[:, :, None]


def distances(points, obstacle):
    if isinstance(obstacle, Floor):
        return points[..., 2] - obstacle.height
    if isinstance(obstacle, Sphere):
        return np.linalg.norm(points - obstacle.centre, axis=-1) - obstacle.radius
    if isinstance(obstacle, Box):
        local = (points - obstacle.centre) @ Rotation.from_euler("xyz", obstacle.rpy).as_matrix()
        outside = abs(local) - np.array(obstacle.size) / 2
        return np.linalg.norm(outside.clip(0), axis=-1) + outside.max(axis=-1).clip(None, 0)
    along, offsets = np.subtract(obstacle.end, obstacle.start), points - obstacle.start
    feet = (offsets @ along / (along @ along)).clip(0, 1)[..., None] * along
    return np.linalg.norm(offsets - feet, axis=-1) - obstacle.radius


def clearance(q_rows, obstacle):
    return distances(link_points(PANDA, q_rows)[:, 1:], obstacle).min(axis=(1, 2)) - RADIUS  # less the fixed column


@pytest.mark.parametrize("obstacle", OBSTACLES, ids=repr)
def test_a_redundant_arm_bends_around_and_never_through(obstacle):
    q = random_joints(PANDA, 1000)
    targets, free = tip_poses(PANDA, q), clearance(q, obstacle) > 1e-4
    assert (clearance(Solver(PANDA).solve_many(targets[free]).q, obstacle) < 0.0).any()
    found = Solver(PANDA, obstacles=[obstacle], link_radius=RADIUS).solve_many(targets)
    assert found.solved[free].mean() >= 0.995
    assert found.solved[~free].any()
    assert clearance(found.q[found.solved], obstacle).min() >= -1e-9
    assert are_answers(PANDA, found.q[found.solved], targets[found.solved]).all()


@pytest.mark.parametrize("obstacle", OBSTACLES, ids=repr)
def test_contact_is_reported_where_the_judge_finds_it(obstacle):
    solver, q = Solver(PANDA, obstacles=[obstacle], link_radius=RADIUS), random_joints(PANDA, 500)
    touching, gaps = np.array([solver.first_contact(row[None]) is not None for row in q]), clearance(q, obstacle)
    assert touching[gaps < 0.0].all()
    assert not touching[gaps > 2e-3].any()


def test_an_elbow_is_pushed_aside_rather_than_flipped():
    start = np.array([0.0, 0.3, 0.0, -1.8, 0.0, 2.0, 0.0])
    elbow = robots.link_frames(PANDA, start[None])[0, 4, :3, 3]
    obstacle = Sphere(elbow + np.array([0.0, 0.06, 0.0]), 0.05)
    q = Solver(PANDA, obstacles=[obstacle], link_radius=RADIUS).solve(PANDA.forward(start), start)
    assert 0.0 <= clearance(q[None], obstacle)[0] < 0.005
    assert abs(q - start).max() < 0.5


def test_a_thin_obstacle_between_two_free_poses_is_found():
    chain = robots.hobby_arm()
    solver = Solver(chain, "position", obstacles=[Capsule((0.25, 0, -1), (0.25, 0, 1), 0.0005, "wire")])
    left, right, upright = [0.9, 1.5, 0, 0], [-0.7, 1.5, 0, 0], [0, 0, 0, 0]
    assert solver.first_contact([left, upright, right]) is None
    assert solver.first_contact([upright, left, right]) == "link 'l4' would touch the capsule 'wire'"
    assert Solver(chain).first_contact([left, right]) is None


@pytest.mark.parametrize("ground", [Floor(0.0), Box((0, 0, -0.05), (1, 1, 0.1))], ids=repr)
@pytest.mark.parametrize("radius", [0.0, 0.02, 0.08])
def test_standing_on_the_ground_is_no_collision_but_reaching_into_it_is(ground, radius):
    solver = Solver(robots.hobby_arm(), "position", "elastic", [ground], radius)
    q = solver.solve((0.2, 0.05, radius + 0.001))
    assert solver.first_contact([np.zeros(4), q * [1, 0, 0, 0]]) is None
    with pytest.raises(Unreachable, match="would touch"):
        solver.solve((0.2, 0.05, radius - 0.001))


def test_a_pen_may_slide_on_the_floor():
    solver = Solver(robots.hobby_arm(), "position", obstacles=[Floor(0.0)])
    start = solver.solve((0.2, 0.0, 0.0), (0.0, 0.8, 1.2, 0.6))
    poses, out = np.linspace((0.2, 0, 0, 1, 0, 0, 0), (0.15, 0.1, 0, 1, 0, 0, 0), 100), np.empty((100, 4))
    assert solver.track(poses, start[None], out) == 100


def test_an_arm_inside_an_obstacle_has_no_answer():
    with pytest.raises(Unreachable, match="obstacle 1, a sphere"):
        Solver(robots.hobby_arm(), "position", obstacles=[Sphere((0, 0, 0), 2.0)]).solve((0.2, 0.0, 0.1))


def test_links_keep_off_each_other_when_asked():
    chain, radius = robots.serial([((0.2, 0, 0), robots.ZERO, robots.Z, -2.9, 2.9)] * 5, (0.2, 0, 0)), 0.02

    def self_clearance(q_rows):
        points = link_points(chain, q_rows, 30)
        pairs = [(a, b) for a, b in itertools.combinations(range(6), 2) if b > a + 1]
        gaps = [np.linalg.norm(points[:, a, :, None] - points[:, b, None], axis=-1).min(axis=(1, 2)) for a, b in pairs]
        return np.min(gaps, axis=0) - 2 * radius

    q = random_joints(chain, 300)
    targets = tip_poses(chain, q[self_clearance(q) > 0.002])
    careless, careful = (Solver(chain, "pose", "elastic", (), radius, asked) for asked in (False, True))
    assert self_clearance(careless.solve_many(targets).q).min() < 0.0
    found = careful.solve_many(targets)
    assert found.solved.all()
    assert self_clearance(found.q).min() >= -1e-9
    assert "would touch link" in careful.first_contact([[0.0, 0.0, 2.5, 2.5, 0.0]])
