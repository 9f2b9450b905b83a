"""Each line's path is LinuxCNC's, or the line is refused for a cause that is true of it.

ELASTIQ_PROGRAMS says how many programs to run; `make dialects` runs 10,000.
"""

import math
import os
import re
from collections import Counter

import numpy as np
import pytest
from pytest import approx

from elastiq.control.virtual import VirtualController
from elastiq.gcode import arcs
from elastiq.gcode.commands import parse
from elastiq.gcode.interpreter import Interpreter
from elastiq.gcode.rejection import Rejected
from elastiq.motion.planner import Planner
from elastiq.programs.survey import survey_job
from elastiq.robot.load import parse_robot
from tests.dialects.programs import DEFAULT_FEED_MM_MIN, STYLES, program
from tests.dialects.rs274 import RS274, Spiral, interpret
from tests.service.wire import GANTRY

pytestmark = pytest.mark.skipif(RS274 is None, reason="needs LinuxCNC's rs274: make dialects")

PROGRAMS = int(os.environ.get("ELASTIQ_PROGRAMS", "120"))
TOLERANCE_MM, TRAVEL_MM = 0.01, 500
HOME_MM = (-300, -200, TRAVEL_MM)  # at the top, as a mill's is

# Our cause, and how rs274 words the same one.
SHARED_CAUSES = {
    "from its centre but ends": "Radius to end of arc differs",
    "R is too small": "radius too small",
    "R cannot give a full circle": "Current point same as end point",
    "centre is on one of its ends": "Zero-radius arc",
}


class Recorder(VirtualController):
    """Keeps each move with the path that was queued for it: rows of x, y, z in mm, and the seconds since the last."""

    def __init__(self, robot, planner):
        super().__init__(robot, planner, point=planner.park)
        self.queued, self._move, post = [], None, self.loop.post

        def record(event, path, duration_s):
            self.queued.append((self._move, np.column_stack([1000 * path[:, :3], path[:, -1]])))
            post(event, path, duration_s)

        self.loop.post = record

    def submit(self, move, jog=False):
        self._move = move
        super().submit(move, jog)


@pytest.fixture(scope="module")
def mill():
    """The gantry, larger, and planned finely enough that its chords are within the tolerance too."""
    text = GANTRY.read_text().replace("-100,", f"-{TRAVEL_MM},").replace("100]", f"{TRAVEL_MM}]")
    text = text.replace("[100,", f"[{TRAVEL_MM},").replace('tip = "z"', 'tip = "z"\ntolerance_mm = 0.0001')
    text = text.replace("[poses.park]", "[poses.park]\nx = {}\ny = {}\nz = {}".format(*HOME_MM))
    text += f"[motion]\ncorner_tolerance_mm = 0.02\n[gcode]\ndefault_feed_mm_min = {DEFAULT_FEED_MM_MIN}\n"
    robot = parse_robot(text, GANTRY)
    return robot, Planner(robot)


def miss_mm(start, queued, effect):
    """How far the line's path is from the oracle's. A rapid's way is not defined, so only its end counts."""
    end = queued[-1][1][-1, :3] if queued else start
    if not effect.moves:
        return max((np.linalg.norm(path[:, :3] - start, axis=1).max() for _, path in queued), default=0.0)
    theirs = effect.moves[-1]
    if theirs.feed_mm_min is None:
        lowest = min((path[:, 2].min() for _, path in queued), default=start[2])
        return max(np.linalg.norm(end - theirs.end), min(start[2], theirs.end[2]) - lowest)
    if not queued:  # to LinuxCNC, a G1 with no axis words is a move of no length
        return np.linalg.norm(theirs.at(np.linspace(0, 1, 9)) - start, axis=1).max()
    ((move, path),) = queued
    assert move.feed_m_s * 60_000 == approx(theirs.feed_mm_min, rel=1e-3)
    points, times = np.vstack([start, path[:, :3]]), np.append(0.0, path[:, 3].cumsum())
    shares = times / times[-1] if times[-1] else np.linspace(0, 1, len(times))
    between = np.union1d(np.linspace(0, 1, 9), np.append(shares, (shares[1:] + shares[:-1]) / 2))
    ours = np.column_stack([np.interp(between, shares, column) for column in points.T])
    return np.linalg.norm(ours - theirs.at(between), axis=1).max()


def true_cause(reason, effect, complaint):
    """The kind of a refusal that no trap explains, judged by the oracle alone."""
    if effect is None:
        (cause,) = [ours for ours, theirs in SHARED_CAUSES.items() if ours in reason and theirs in complaint]
        return cause
    move = effect.moves[-1]
    if "differ only in radius" in reason or "from its centre but ends" in reason:
        (r0, a0), (r1, a1) = move.polar(move.start), move.polar(move.end)
        if "from its centre" in reason:  # LinuxCNC allows a large arc any number of millimetres
            assert abs(r1 - r0) > 0.5
            return "from its centre but ends"
        assert abs(math.remainder(a1 - a0, math.tau)) * r0 < 1e-9 < abs(r1 - r0)
        return "ends differ only in radius"
    assert np.abs(move.at(np.linspace(0, 1, 2000))).max() > TRAVEL_MM - TOLERANCE_MM
    assert "reach" in reason or "exceeded" in reason or "over an hour" in reason
    return "out of reach"


def compare(mill, folder, seed, tally):
    """Returns how the program ended, and the largest miss."""
    lines, trap = program(seed)
    effects, complaint = interpret([line.for_rs274 for line in lines], folder, HOME_MM)
    (folder / "job.nc").write_text("".join(f"{line.text}\n" for line in lines))
    controller, here, worst_mm = Recorder(*mill), np.array(HOME_MM, float), 0.0
    interpreter = Interpreter(controller)
    for line in survey_job(folder / "job.nc").lines():
        index = line.number - 1
        effect, where = (
            effects[index] if index < len(effects) else None,
            f"seed {seed}, line {line.number}: {line.text}",
        )
        controller.queued, dwell_began = [], controller.now
        try:
            for joints in interpreter.rehearse(parse(line.code)[0]):
                dwell_began = controller.now if len(joints) else dwell_began
        except Rejected as rejection:
            assert not controller.queued, where
            if trap and trap[0] == index:
                assert re.search(trap[1], str(rejection)), where
                return "refused: a trap", worst_mm
            try:
                return f"refused: {true_cause(str(rejection), effect, complaint)}", worst_mm
            except (AssertionError, AttributeError, IndexError, ValueError):
                raise AssertionError(f"{where} was refused: {rejection}. rs274 says: {complaint}") from None
        assert not trap or trap[0] != index, where
        if effect is None:  # we allow an arc a little more rounding
            assert any(cause in complaint for cause in SHARED_CAUSES.values()), f"{where}: {complaint}"
            return "rs274 alone refused an arc's rounding", worst_mm
        worst_mm = max(worst_mm, miss_mm(here, controller.queued, effect))
        assert worst_mm <= TOLERANCE_MM, f"{where} leaves the path"
        assert controller.now - dwell_began == approx(effect.dwell_s, abs=1e-6), where
        here = controller.queued[-1][1][-1, :3] if controller.queued else here
        tally.update(kind_of(move) for move in effect.moves)
    for _ in interpreter.rehearse(parse("M400")[0]):
        pass
    assert 1000 * controller.status().joints[:3] == approx(here, abs=1e-3), f"seed {seed}"
    return f"matched: {STYLES[seed % len(STYLES)].__name__}", worst_mm


def kind_of(move):
    if not isinstance(move, Spiral):
        return "straight moves"
    gap_mm, across_mm = np.linalg.norm(move.at(np.array([1.0, 0.5])) - move.start, axis=1)
    return "tiny arcs" if across_mm < 0.005 else "circles" if gap_mm < 0.005 else "other arcs"


def test_paths_are_linuxcncs_or_refused_with_a_true_cause(mill, tmp_path):
    moves = Counter()
    endings, misses_mm = zip(*(compare(mill, tmp_path, seed, moves) for seed in range(PROGRAMS)), strict=True)
    endings = Counter(endings)
    print(f"\n{PROGRAMS} programs; the largest miss is {max(misses_mm):.4f} mm")
    print(*(f"{count:8} {what}" for what, count in sorted(endings.items()) + sorted(moves.items())), sep="\n")
    for style in STYLES:
        assert endings[f"matched: {style.__name__}"] >= 0.7 * PROGRAMS / len(STYLES)
    assert endings["refused: a trap"] >= 0.05 * PROGRAMS
    assert endings["rs274 alone refused an arc's rounding"] <= 0.03 * PROGRAMS
    assert min(moves["tiny arcs"], moves["circles"], moves["other arcs"]) >= 0.1 * PROGRAMS


def test_the_comparison_notices_a_tiny_arc_that_grows_into_a_circle(mill, tmp_path, monkeypatch):
    sweep_rad = arcs.sweep_rad

    def grown(*arguments):
        angle = sweep_rad(*arguments)
        return math.copysign(math.tau, angle) if abs(angle) < 1e-3 else angle

    monkeypatch.setattr(arcs, "sweep_rad", grown)
    with pytest.raises(AssertionError, match=r"(?i)[IJKR][-.\d]+.* (leaves the path|was refused)"):
        for seed in range(120):
            compare(mill, tmp_path, seed, Counter())
