"""The 3D picture, as a list of solids in the base frame for the page to draw.

Links are the capsules that the service checks for collisions. `World` then stands the base on the floor.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from elastiq.arrays import Floats
from elastiq.client import Status
from elastiq.collision.obstacles import Box, Capsule, Floor, Sphere
from elastiq.gcode.modes import SYSTEMS
from elastiq.kinematics.frames import link_poses, rotation_from_rpy, transform, unit_axis
from elastiq.motion.sheet import sheet_of
from elastiq.robot.model import Limb, Robot
from elastiq.robot.surroundings import assumed_floors, parts_of, skeleton_of
from elastiq.view.geometry import joint_range
from elastiq.view.standing import UP, levelled, up_from_feet
from elastiq.view.visuals import link_triangles

Solid = dict[str, Any]  # a `paint`, and either `ends` and `radius`, or a `mesh` and its `pose`

JAW_OPENING_RAD = 0.6
_GRIPPER = re.compile("grip|claw|jaw|hand|finger", re.IGNORECASE)


def listed(values: Floats) -> Any:
    return (np.round(values, 5) + 0.0).tolist()


def rod(paint: str, start: Floats, end: Floats, radius_m: float, flat: bool = False) -> Solid:
    return {"paint": paint, "ends": listed(np.array([start[:3], end[:3]])), "radius": radius_m, "flat": flat}


def placed(paint: str, mesh: str, pose: Floats) -> Solid:
    return {"paint": paint, "mesh": mesh, "pose": listed(pose)}


class Scene:
    def __init__(self, robot: Robot) -> None:
        self._robot, skeleton = robot, skeleton_of(robot)
        self._base = next(iter(skeleton.places))
        # A link that each rigid body can be placed by, and the body's pose in that link.
        self._bodies = {body: (link, np.linalg.inv(pose)) for link, (body, pose) in skeleton.places.items()}
        self._parts = parts_of(robot, skeleton)[0]
        self._joints = [joint for joint in robot.tree.joints if joint.child in skeleton.places]
        triangles, self.note = link_triangles(robot)
        self._meshes = {link: f"mesh{index}" for index, link in enumerate(triangles) if link in skeleton.places}
        self.files = {name: triangles[link].astype("<f4").tobytes() for link, name in self._meshes.items()}
        self._jaws = _grippers(robot)
        poses = (self.link_poses(robot.pose(name)) for name in robot.poses or ["park"])
        points = np.array([pose[:3, 3] for each in poses for pose in each.values()])
        self.middle = (points.min(axis=0) + points.max(axis=0)) / 2
        self.span_m = max(float(np.ptp(points, axis=0).max()), 0.05)
        self.size_m = max([self.span_m, *(limb.chain.reach_m for limb in robot.limbs)])
        self._thin_m, self._jaw_m = self.size_m / 120, self.size_m / 8

    def link_poses(self, q: Floats) -> dict[str, Floats]:
        poses = link_poses(self._robot.tree, dict(zip(self._robot.joint_names, q.tolist(), strict=True)))
        from_root = np.linalg.inv(poses.get(self._base, np.eye(4)))
        return {self._base: np.eye(4)} | {link: from_root @ pose for link, pose in poses.items()}

    def ghost(self, q: Floats) -> list[Solid]:
        return [solid for solid in self.solids(q) if solid["paint"] != "shell"]

    def solids(self, q: Floats) -> list[Solid]:
        poses, gripping = self.link_poses(q), {limb.chain.tip for limb in self._jaws.values()}
        bodies = {body: poses[link] @ within for body, (link, within) in self._bodies.items()}
        solids = [placed("link", mesh, poses[link]) for link, mesh in self._meshes.items()]
        for part in self._parts:  # seen through, to the joints and meshes inside
            start, end = (bodies[point.body] @ [*point.xyz, 1.0] for point in (part.start, part.end))
            solids.append(rod("shell", start, end, part.radius_m))
        for joint in self._joints:
            parent, child = poses[joint.parent], poses[joint.child]
            end = child[:3, 3]
            if joint.child in gripping and (length_m := float(np.linalg.norm(end - parent[:3, 3]))):
                end = end + (parent[:3, 3] - end) * min(self._jaw_m / length_m, 1.0)  # the jaws are the rest
            if joint.parent not in self._meshes:
                solids.append(rod("link", parent[:3, 3], end, self._thin_m))
            if joint.kind != "fixed" and joint.child not in self._meshes:
                half = 2.5 * self._thin_m * child[:3, :3] @ unit_axis(joint)
                solids.append(rod("joint", child[:3, 3] - half, child[:3, 3] + half, 2 * self._thin_m, flat=True))
        for joint_index, limb in self._jaws.items():
            solids += self._gripper(limb, poses, joint_index, q[joint_index])
        return solids

    def obstacles(self) -> Iterator[Solid]:
        for each in self._robot.obstacles:
            if isinstance(each, Sphere):
                yield rod("obstacle", np.array(each.centre), np.array(each.centre), each.radius)
            elif isinstance(each, Capsule):
                yield rod("obstacle", np.array(each.start), np.array(each.end), each.radius)
            elif isinstance(each, Box):
                yield placed("obstacle", "box", transform(rotation_from_rpy(each.rpy) * each.size, each.centre))

    def frames(self, work_offsets: Mapping[tuple[int, int], tuple[float, ...]]) -> list[dict[str, Any]]:
        """Each work frame that is not simply the base's: its name, its origin, and a rod along each axis."""
        robot, frames = self._robot, []
        for (limb, number), offset in sorted(work_offsets.items()):
            if any(offset):
                code, origin, sheet = SYSTEMS[number - 1], np.array(offset[:3]), sheet_of(offset)
                names = [name for name, its_code in robot.frames.items() if its_code == code]
                owner = [robot.limbs[limb].name] if len(robot.limbs) > 1 else []
                ends = origin + self.size_m / 8 * (np.eye(3) if sheet is None else np.array(sheet.axes))
                rods = [rod(axis, origin, end, self._thin_m / 3) for axis, end in zip("xyz", ends, strict=True)]
                frames.append({"name": " ".join([*owner, code, *names]), "at": listed(origin), "solids": rods})
        return frames

    def _gripper(self, limb: Limb, poses: Mapping[str, Floats], joint: int, value: float) -> Iterator[Solid]:
        """Two jaws that meet at the tip. The file gives no shape, so they open toward the servo's lower angle."""
        tool, (lower, upper) = poses[limb.chain.tip], joint_range(self._robot, joint)
        backs = (poses[link][:3, 3] - tool[:3, 3] for link in reversed(limb.chain.links))
        back = next((each for each in backs if np.linalg.norm(each) > 1e-6), -tool[:3, 2])
        along = -back / np.linalg.norm(back)
        across = np.cross(along, tool[:3, 0] if abs(along @ tool[:3, 0]) < 0.7 else tool[:3, 2])
        across, length_m = across / np.linalg.norm(across), self._jaw_m
        hinge, angle = tool[:3, 3] - length_m * along, JAW_OPENING_RAD * (upper - value) / (upper - lower)
        for side in across, -across:
            knuckle = hinge + 0.45 * length_m * (math.cos(angle + 0.5) * along + math.sin(angle + 0.5) * side)
            finger = hinge + length_m * (math.cos(angle) * along + math.sin(angle) * side)
            yield from (rod("jaw", a, b, self._thin_m) for a, b in ((hinge, knuckle), (knuckle, finger)))


def _grippers(robot: Robot) -> dict[int, Limb]:
    """By joint: the plain servos that are named as one and have no link of their own, with the limb that bears each."""
    modelled, arms = {joint.name for joint in robot.tree.joints}, [limb for limb in robot.limbs if not limb.planted]
    return {
        index: limb
        for index, name in enumerate(robot.joint_names)
        for limb in arms
        if name not in modelled and _GRIPPER.search(name) and (len(arms) == 1 or limb.name in name)
    }


class World:
    """A level frame that travels with the robot, so that the floor slides by under a walk.

    `base` is the base frame's pose in it, and `floor` the floor's, if the robot has one.
    """

    def __init__(self, robot: Robot) -> None:
        self._feet = [limb for limb in robot.limbs if limb.planted]
        heights = [each.height for each in (*robot.obstacles, *assumed_floors(robot)) if isinstance(each, Floor)]
        self.base = np.eye(4)
        self.floor = transform(np.eye(3), (0.0, 0.0, max(heights))) if heights else None
        self._up: Floats | None = None

    def follow(self, status: Status, solids: list[Solid], cell_m: float) -> None:
        if len(self._feet) < 2:
            return
        if (pose := status.simulated_pose) is not None:
            self.base, travel = (
                transform(rotation_from_rpy((*pose[3:5], 0.0)), (0.0, 0.0, pose[2])),
                pose[:2] + pose[5:],
            )
        else:
            self.base, travel = self._stand(status, solids), status.odometry or (0.0, 0.0, 0.0)
        turn = rotation_from_rpy((0.0, 0.0, -travel[2]))
        self.floor = transform(turn, -turn @ [math.remainder(travel[0], cell_m), math.remainder(travel[1], cell_m), 0])

    def _stand(self, status: Status, solids: list[Solid]) -> Floats:
        body = status.body or (0.0,) * 6
        rotation = rotation_from_rpy(body[3:])
        if self._up is None or any(status.velocity or ()):  # a gait holds the body in its pose
            self._up = UP @ rotation
        if not any(status.velocity or ()):
            self._up = up_from_feet(np.array([status.tips[limb.name][:3] for limb in self._feet]), self._up)
        shells = (solid for solid in solids if solid["paint"] == "shell")
        lowest_m = min(float(np.min(solid["ends"] @ self._up)) - solid["radius"] for solid in shells)
        return transform(levelled(rotation, self._up), (*body[:2], -lowest_m))
