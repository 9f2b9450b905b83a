"""MuJoCo as the judge of what touches. The model is built from the manual's account, with none of the scene's code."""

import dataclasses
import itertools
import math

import msgspec
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from elastiq.control.virtual import VirtualController
from elastiq.motion.moves import BodyMove, JointMove, Line, PoseMove, Rapid, Refused, Target

CLEAR_M, PRESS_M = 0.005, 0.002


def _words(numbers):
    return " ".join(repr(float(number)) for number in numbers)


class Judge:
    """For robots whose links are all rods."""

    def __init__(self, robot, has_floor):
        self.robot, self._geoms = robot, {}
        for limb in robot.limbs:
            for joint in limb.chain.joints:
                mounts_a_leg = limb.planted and joint.parent == limb.chain.base
                if any(joint.xyz) and not mounts_a_leg:
                    self._add_rod(joint.parent, (0, 0, 0), joint.xyz, limb.link_radius_m)
        base, hips = robot.limbs[0].chain.base, [limb.chain.joints[0].xyz for limb in robot.limbs if limb.planted]
        hips.sort(key=lambda hip: math.atan2(hip[1], hip[0]))
        for step, index in itertools.product((1, len(hips) // 2), range(len(hips))):
            self._add_rod(base, hips[index], hips[(index + step) % len(hips)], robot.limbs[0].link_radius_m)
        rods = [name for geoms in self._geoms.values() for name, _ in geoms]
        tip = robot.limbs[0].chain.tip
        self._geoms.setdefault(tip, []).append(("tip", '<geom name="tip" size="1e-6"/>'))
        pairs = list(itertools.combinations(rods, 2))
        self._compile(base, pairs)
        for pose in robot.poses:
            touching = {names for names, gap_m in self._gaps(robot.pose(pose)) if gap_m <= 0}
            pairs = [pair for pair in pairs if frozenset(pair) not in touching]
        # The column stands on the floor, and the tool touches it with its tip.
        self._compile(base, pairs + [("floor", name) for name in [*rods[1:-1], "tip"] * has_floor])

    def _add_rod(self, link, start, end, radius_m):
        geoms = self._geoms.setdefault(link, [])
        name = f"{link} {len(geoms)}"
        geoms.append(
            (name, f'<geom name="{name}" type="capsule" fromto="{_words([*start, *end])}" size="{radius_m}"/>')
        )

    def _inside(self, link):
        xml = "".join(geom for _, geom in self._geoms.get(link, ()))
        for joint in self.robot.tree.joints:
            if joint.parent == link:
                turn = Rotation.from_euler("xyz", joint.rpy).as_quat(scalar_first=True)
                xml += f'<body pos="{_words(joint.xyz)}" quat="{_words(turn)}">'
                if joint.kind != "fixed":
                    xml += f'<joint name="{joint.name}" axis="{_words(joint.axis)}"/>'
                xml += f'<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>{self._inside(joint.child)}</body>'
        return xml

    def _compile(self, base, pairs):
        listed = "".join(f'<pair geom1="{a}" geom2="{b}" margin="{CLEAR_M}"/>' for a, b in pairs)
        self._model = mujoco.MjModel.from_xml_string(
            '<mujoco><default><geom contype="0" conaffinity="0"/></default><worldbody>'
            f'<geom name="floor" type="plane" size="0 0 1"/>{self._inside(base)}</worldbody>'
            f"<contact>{listed}</contact></mujoco>"
        )
        self._data = mujoco.MjData(self._model)
        self._names = [self._model.geom(index).name for index in range(self._model.ngeom)]
        self._drive = np.zeros((self._model.nq, len(self.robot.joint_names)))
        for joint in self.robot.tree.joints:
            if joint.kind != "fixed":
                leader, weight = (joint.mimic.leader, joint.mimic.multiplier) if joint.mimic else (joint.name, 1.0)
                self._drive[self._model.joint(joint.name).id, self.robot.joint_names.index(leader)] = weight

    def _gaps(self, q):
        self._data.qpos[:] = self._drive @ q
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_collision(self._model, self._data)
        if not self._data.ncon:
            return []
        contacts = self._data.contact
        names = (frozenset(self._names[geom] for geom in pair) for pair in contacts.geom.tolist())
        return list(zip(names, contacts.dist.tolist(), strict=True))

    def is_well_clear(self, q):
        return not self._gaps(q)

    def collides(self, q):
        pressed_m = PRESS_M + self.robot.motion.corner_tolerance_mm / 1000
        return any(gap_m < (-pressed_m if "tip" in names else 0.0) for names, gap_m in self._gaps(q))


def legal_joints(robot, rng):
    while robot.broken_limit(q := rng.uniform(*robot.joint_bounds)):
        pass
    return q


def campaign(robot, has_floor, commands, planner=None):
    """Seeded commands of every kind, with each tick judged. Returns the counts.

    A legged robot is on a stand, as it is in the judge's model: on a floor, most random poses would tip it over.
    """
    robot = dataclasses.replace(robot, safety=msgspec.structs.replace(robot.safety, on_stand=True))
    judge, rng = Judge(robot, has_floor), np.random.default_rng(16)
    controller = VirtualController(robot, planner, point=np.concatenate([robot.park, [0, 0, 0, 1, 0, 0, 0]]))
    counts = dict.fromkeys(("accepted", "blocked", "ticks", "colliding", "clear_poses", "clear_poses_accepted"), 0)

    def watch(rows):
        counts["ticks"] += len(rows)
        counts["colliding"] += sum(map(judge.collides, rows))

    def stream(targets):
        for _ in range(rng.integers(1, 15)):
            controller.stream(targets)
            controller.tick()
            watch([controller.machine.trajectory.point[: len(robot.park)]])

    for _ in range(commands):
        kind = rng.choice(["rapid", "line", "jog", "joints", "pose", "body", "stream", "stream"])
        while not controller.loop.at_rest and not (
            kind == "stream" and controller.accepts_stream and rng.random() < 0.9
        ):
            watch(controller.fast_forward())
        here, q = controller.queue_end(), legal_joints(robot, rng)
        tips = controller.planner.waypoint(np.concatenate([q, here.point[len(q) :]])).tips
        whole = [
            Target(i, tip.xyz, None if robot.limbs[i].goal == "position" else tip.rpy) for i, tip in enumerate(tips)
        ]
        share = rng.uniform(0.05, 0.7)
        toward = tuple(
            Target(i, tuple(np.add(old.xyz, share * np.subtract(new.xyz, old.xyz)).tolist()))
            for i, (old, new) in enumerate(zip(here.tips, tips, strict=True))
            if len(tips) == 1 or i == 0 or rng.random() < 0.4
        )
        counts["clear_poses"] += (is_clear := bool(kind == "rapid" and judge.is_well_clear(q)))
        try:
            if kind == "stream":
                stream(toward)
            elif kind == "jog":
                controller.jog_to_edge(Line(tuple(target._replace(rpy=None) for target in whole[:1]), 0.5))
            else:
                moves = {
                    "rapid": Rapid(tuple(whole)),
                    "line": Line(toward, 0.5),
                    "joints": JointMove(dict(enumerate(q.tolist()))),
                    "pose": PoseMove(str(rng.choice(list(robot.poses)))),
                    "body": BodyMove(tuple(rng.normal(0, 0.02, 3)), tuple(rng.normal(0, 0.1, 3)), 0.5),
                }
                controller.submit(moves[kind])
            counts["accepted"] += 1
            counts["clear_poses_accepted"] += is_clear
        except Refused as refusal:
            counts["blocked"] += "would touch" in str(refusal)
    while not controller.loop.at_rest:
        watch(controller.fast_forward())
    return counts
