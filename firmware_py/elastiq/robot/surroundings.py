"""A robot's scene: what it is made of, what stands round it, and what its file leaves to be assumed."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from elastiq.collision.obstacles import Floor
from elastiq.collision.scene import Member, Scene
from elastiq.collision.skeleton import Part, Point, Skeleton
from elastiq.kinematics.frames import drive_of, link_poses
from elastiq.robot.geometry import BASE_LINK, MM_PER_M
from elastiq.robot.model import BODY, Limb, Robot, capsule_name

_LEVEL_M = 1e-3


@functools.lru_cache(maxsize=1)  # the scene, the balance and the gaits each ask for it
def skeleton_of(robot: Robot) -> Skeleton:
    joints = {joint.name: joint for joint in robot.tree.joints}
    moving = {
        name for name, j in joints.items() if j.kind != "fixed" and drive_of(j, joints).leader in robot.joint_names
    }
    ranges = dict(zip(robot.joint_names, map(tuple, robot.joint_bounds.T.tolist()), strict=True))
    roots = (joint.parent for joint in joints.values() if all(joint.parent != j.child for j in joints.values()))
    base = robot.limbs[0].chain.base if robot.limbs else next(roots, BASE_LINK)
    return Skeleton(robot.tree, base, moving, ranges)


def parts_of(robot: Robot, skeleton: Skeleton) -> tuple[list[Part], dict[str, Limb]]:
    """The capsules that the robot is made of, and the limb that each link belongs to."""
    parts, limb_of = skeleton.own_parts(robot.shapes), dict[str, Limb]()
    has_own_body = any(part.end.body == 0 for part in parts)
    for limb in robot.limbs:
        root = skeleton.places[limb.chain.moving_joints[0].child][0]
        limb_of |= {link: limb for link, (body, _) in skeleton.places.items() if root in skeleton.lineage(body)}
        for rod in skeleton.rods(limb.chain, limb.link_radius_m, robot.shapes):
            # An upright rod under a limb is its column. Any other says only where the origin was put.
            if rod.end.body or (math.dist(rod.start.xyz[:2], rod.end.xyz[:2]) < _LEVEL_M and not limb.planted):
                parts.append(rod)
    if not has_own_body:
        parts += _body_between_hips(robot, skeleton)
    return list(dict.fromkeys(parts)), limb_of


def scene_of(robot: Robot) -> Scene:
    skeleton = skeleton_of(robot)
    parts, limb_of = parts_of(robot, skeleton)
    margin_m, tips = robot.motion.corner_tolerance_mm / MM_PER_M, []
    for limb in robot.limbs:
        tip = skeleton.point(limb.chain.tip)
        name = "the tool" if len(robot.limbs) == 1 else f"the tip of {limb.name}"
        tips.append(Member(Part(limb.chain.tip, tip, tip, 0.0, True), name, 0.0))
    members = [
        Member(part, _name(robot, part, limb_of.get(part.link)), margin_m if part.end.body else 0.0) for part in parts
    ]
    allowed = {frozenset(pair) for pair in robot.collision.allow}

    def names(part: Part) -> set[str]:
        owner = limb_of[part.link].name if part.link in limb_of else BODY
        return {part.link, owner, capsule_name(part.link, part.number)}

    def may_meet(a: Member, b: Member) -> bool:
        limbs = {limb_of[member.part.link] for member in (a, b) if member.part.link in limb_of}
        if len(limbs) == 1 and limbs.pop().self_collision is False:
            return False
        return not allowed or allowed.isdisjoint(map(frozenset, itertools.product(names(a.part), names(b.part))))

    poses = np.array([robot.park, *map(robot.pose, robot.poses)])
    return Scene(skeleton, members, tips, robot.obstacles, assumed_floors(robot), poses, may_meet)


def assumed_floors(robot: Robot) -> tuple[Floor, ...]:
    """An arm that stands above Z 0 at park, and names no floor, is on a table there.

    So is one whose shoulder is raised and whose tool alone dips below: a long tool does not take the table away.
    """
    if not _leaves_floor_unsaid(robot):
        return ()
    shoulder_m, joints_m, links_m = _heights_at_park_m(robot)
    stands = min(links_m) >= -_LEVEL_M and max(links_m) >= _LEVEL_M
    if stands or (shoulder_m >= _LEVEL_M and min(joints_m) >= -_LEVEL_M):
        return (Floor(0.0, press=robot.collision.press_mm / MM_PER_M),)
    return ()


def floor_warning(robot: Robot) -> str | None:
    """If an arm looks as though it stands on a table, yet reaches under it at park: what follows, and the mend."""
    if not _leaves_floor_unsaid(robot):
        return None
    shoulder_m, _, links_m = _heights_at_park_m(robot)
    lowest_mm, has_floor = MM_PER_M * min(links_m), bool(assumed_floors(robot))
    if shoulder_m < _LEVEL_M or lowest_mm >= (-robot.collision.press_mm if has_floor else 0.0):
        return None
    outcome = "the tool may go that far into the floor at Z0" if has_floor else "no floor is assumed"
    return (
        f"poses.park reaches down to Z{lowest_mm:.0f}, so {outcome}. "
        "Raise poses.park, or set collision.floor_mm to the floor's height or to false"
    )


def _leaves_floor_unsaid(robot: Robot) -> bool:
    """Legs carry their origin along, and a gantry's slides already say how low it may go."""
    is_gantry = all(joint.kind == "prismatic" for limb in robot.limbs for joint in limb.chain.moving_joints)
    named = robot.collision.floor_mm is not True or any(isinstance(each, Floor) for each in robot.obstacles)
    return not (named or is_gantry or any(limb.planted for limb in robot.limbs))


def _heights_at_park_m(robot: Robot) -> tuple[float, list[float], list[float]]:
    """Of the highest among each limb's first two joints; of every joint that moves; and of every link."""
    poses = link_poses(robot.tree, dict(zip(robot.joint_names, robot.park.tolist(), strict=True)))
    chains = [limb.chain for limb in robot.limbs]
    links_m = {link: float(np.linalg.solve(poses[c.base], poses[link])[2, 3]) for c in chains for link in c.links}
    shoulder_m = max(links_m[joint.child] for chain in chains for joint in chain.moving_joints[:2])
    return shoulder_m, [links_m[joint.child] for c in chains for joint in c.moving_joints], list(links_m.values())


def _body_between_hips(robot: Robot, skeleton: Skeleton) -> Iterator[Part]:
    """Rods from hip to hip, round the outside, and across to the hip opposite."""
    legs = [limb for limb in robot.limbs if limb.planted]
    hips = [skeleton.point(joint.parent, joint.xyz).xyz for joint in (leg.chain.moving_joints[0] for leg in legs)]
    if len(hips) < 2:
        return
    x, y, _ = np.mean(hips, axis=0)
    hips.sort(key=lambda hip: math.atan2(hip[1] - y, hip[0] - x))
    for step, (index, hip) in itertools.product((1, len(hips) // 2), enumerate(hips)):
        ends = sorted([hip, hips[(index + step) % len(hips)]])
        yield Part(BODY, Point(0, ends[0]), Point(0, ends[1]), min(leg.link_radius_m for leg in legs), True)


def _name(robot: Robot, part: Part, limb: Limb | None) -> str:
    if part.end.body == 0:
        return "the body" if any(limb.planted for limb in robot.limbs) else "the base"
    says_whose = limb is None or len(robot.limbs) == 1 or limb.name in part.link
    return f"link '{part.link}'" + ("" if says_whose or limb is None else f" of {limb.name}")
