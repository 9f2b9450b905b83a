"""How far the tips strayed from a drawing, worked out from the pulse widths in a trace."""

import csv
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elastiq.arrays import Floats
from elastiq.demo.drawing import Drawing
from elastiq.errors import ElastiqError
from elastiq.hardware.registers import count_us, prescale_for
from elastiq.robot.model import Robot

SAMPLE_M = 0.0001


class Verdict(NamedTuple):
    pen_m: Floats  # (n, 2), where the pen went
    strays_m: Floats  # on each tick, the tip that was furthest from where it belonged
    missed_m: float  # the furthest that the end of a stroke was from everywhere the tips went
    rounding_m: float  # the most that rounding pulses to whole counts can move a tip here
    allowed_m: float

    @property
    def passed(self) -> bool:
        return bool(max(self.strays_m.max(), self.missed_m) <= self.allowed_m)


def read_pulses_us(trace: Path, robot: Robot) -> Floats:
    """A row a tick, from when every servo was on until parking began."""
    with trace.open(newline="", encoding="utf-8") as file:
        ticks = itertools.takewhile(lambda row: row["state"] != "Parking", csv.DictReader(file))
        rows = [[row[f"{servo.name}_us"] for servo in robot.servos] for row in ticks]
    return np.array([row for row in rows if all(row)], dtype=float).reshape(-1, len(robot.servos))


def judge(robot: Robot, drawing: Drawing, pulses_us: Floats) -> Verdict:
    def tips_m(widths_us: Floats) -> Floats:
        joints = robot.joints_at(widths_us)
        return np.stack([limb.chain.forward(joints[:, limb.columns])[:, :3, 3] for limb in drawing.limbs], axis=1)

    doubts = doubts_us(robot)
    start_deg = robot.coupling @ drawing.start
    start_us = [np.interp(deg, s.degrees, s.pulses_us) for deg, s in zip(start_deg, robot.servos, strict=True)]
    # Rounding may go inward by a whole count at the end of a servo's travel.
    arrived = (np.abs(pulses_us - start_us) <= 2 * doubts).all(axis=1)
    if not arrived.any():
        raise ElastiqError("the robot never reached the start of the drawing.")
    pulses_us = pulses_us[arrived.argmax() :]
    went_m = tips_m(pulses_us)

    wanted_m = _densely(drawing)
    strays_m = np.array([_gaps_m(wanted_m, tips).min() for tips in went_m])
    between_ticks_m = np.linspace(went_m[:-1], went_m[1:], 8).reshape(-1, *went_m.shape[1:])
    missed_m = max(_gaps_m(between_ticks_m, drawing.tips_m(stroke)).min(initial=np.inf) for stroke in drawing.strokes)
    nudged_m = (np.linalg.norm(tips_m(pulses_us + nudge) - went_m, axis=2) for nudge in np.diag(doubts))
    rounding_m = float(np.max(sum(nudged_m)))
    planning_m = robot.motion.corner_tolerance_mm / 1000 + max(limb.tolerance_m for limb in drawing.limbs)
    to_top_m = _gaps_m(between_ticks_m, drawing.tips_m(drawing.strokes[0]))
    at_top = np.flatnonzero(to_top_m <= max(rounding_m, to_top_m.min()))  # the pen is up on its way there and back
    pen_m = drawing.pen_m(between_ticks_m[at_top[0] : at_top[-1] + 1])
    return Verdict(pen_m, strays_m, missed_m, rounding_m, rounding_m + planning_m)


def doubts_us(robot: Robot) -> Floats:
    """How far each pulse may be from the exact one: half a count, and half of any backlash."""
    doubts = []
    for servo in robot.servos:
        board = robot.boards[servo.board]
        one_count_us = count_us(prescale_for(board.pwm_hz, board.oscillator_hz), board.oscillator_hz)
        doubts.append((one_count_us + servo.backlash_deg * servo.steepest_us_deg) / 2)
    return np.array(doubts)


def _densely(drawing: Drawing) -> Floats:
    samples = []
    for start, end in itertools.pairwise([np.zeros(6), *drawing.strokes]):
        length_m = _gaps_m(drawing.tips_m(start)[None], drawing.tips_m(end))[0]
        samples += [drawing.tips_m(stroke) for stroke in np.linspace(start, end, 2 + int(length_m / SAMPLE_M))]
    return np.array(samples)


def _gaps_m(many_m: Floats, tips_m: Floats) -> Floats:
    """For each of (n, limbs, 3), the largest distance of a tip from its place in `tips_m`."""
    apart_m = many_m - tips_m
    squares = np.einsum("nlk,nlk->ln", apart_m, apart_m, order="C")  # NumPy reduces a short last axis slowly
    gaps: Floats = np.sqrt(squares.max(axis=0))
    return gaps
