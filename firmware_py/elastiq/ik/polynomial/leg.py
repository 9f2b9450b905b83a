"""Models of three-joint legs and arms: a turret that carries two links in a plane.

Such a limb has up to four answers to a position: the foot reaches out or back across the turret's axis, and the knee
bends either way. Each is a piece. They share one polynomial, since the inputs already tell them apart.
"""

import math
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.ik.polynomial.inputs import INPUTS, LEG, SETTINGS, SIDE_OFFSET, centred_inputs
from elastiq.ik.polynomial.parts import Parts
from elastiq.ik.polynomial.regression import Moments
from elastiq.ik.polynomial.task import Task
from elastiq.ik.polynomial.whole import gathered
from elastiq.kinematics.frames import link_poses

_SAMPLES = 4000
_MOST_SKEW = 0.2  # radians between an axis and its ideal direction


class Leg(NamedTuple):
    """The nearest ideal limb. Points of its plane are complex: outward + i * along the turret's axis."""

    side_offset: float
    hip: complex
    upper: complex  # each link with the joints at zero...
    lower: complex
    upper_turn: Floats  # ...and how far it turns per unit of each joint
    lower_turn: Floats


def find_leg(task: Task) -> Leg | None:
    chain = task.chain
    if task.goal != "position" or len(task.middle) != 3 or not task.has_turret or task.slides.any():
        return None
    poses = link_poses(chain.tree, {})
    frames = [poses[link] @ np.linalg.inv(frame) for link, frame in zip(chain.links, chain.link_frames, strict=True)]
    bodies = np.array(list(dict(zip(chain.link_bodies, frames, strict=True)).values())[1:])
    up, axes = bodies[0, :3, 2], bodies[1:, :3, 2]
    if abs(axes[0] @ up) > _MOST_SKEW or np.linalg.norm(np.cross(axes, axes[0]), axis=1).max() > _MOST_SKEW:
        return None
    outward = np.cross(axes[0], up) / np.linalg.norm(np.cross(axes[0], up))
    side = np.cross(up, outward)
    spans = np.diff([*bodies[:, :3, 3], poses[chain.tip][:3, 3]], axis=0)
    turns = np.cumsum([np.zeros(3), *(-np.sign(axes @ side)[:, None] * task.drives[1:])], axis=0)
    links: dict[tuple[float, ...], complex] = {}  # spans that turn together, as a linkage's do, act as one
    for turn, span in zip(turns, spans, strict=True):
        links[tuple(turn)] = links.get(tuple(turn), 0j) + complex(span @ outward, span @ up)
    hip = links.pop((0.0, 0.0, 0.0))
    swinging = [(link, np.array(turn)) for turn, link in links.items() if abs(link) > 1e-6]
    if len(swinging) != 2:
        return None
    (upper, upper_turn), (lower, lower_turn) = swinging
    return Leg(float(spans.sum(axis=0) @ side), hip, upper, lower, upper_turn, lower_turn)


def fit_leg(task: Task, leg: Leg) -> Parts:
    settings = task.settings(LEG, degree=1)
    settings[SIDE_OFFSET:SETTINGS] = leg.side_offset, leg.hip.real, leg.hip.imag, abs(leg.upper), abs(leg.lower)
    q = np.vstack([task.middle, task.sample(_SAMPLES, seed=0)])
    upper, lower = leg.upper * np.exp(1j * q @ leg.upper_turn), leg.lower * np.exp(1j * q @ leg.lower_turn)
    centres = np.zeros((len(q), INPUTS))
    centres[:, 0], centres[:, 1] = np.angle(upper[0]), np.angle(lower[0] / upper[0])
    centres[:, 2], centres[:, 3] = np.copysign(1.0, [(leg.hip + upper + lower).real, (lower / upper).imag])
    turns, offsets = centred_inputs(settings, task.chain.poses(q), centres)
    q[:, 0] = gathered(q[:, 0] - turns)
    projection = np.eye(2, INPUTS) / math.pi
    weights = Moments.of(offsets @ projection.T, q, degree=1).solve()
    branches, counts = np.unique(centres, axis=0, return_counts=True)
    branches = branches[np.argsort(-counts, kind="stable")]
    shared = (np.repeat([part], len(branches), axis=0) for part in (task.middle, projection, weights))
    return task.parts(settings, branches, *shared)
