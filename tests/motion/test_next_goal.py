"""A target that `NextGoal` accepts gets the very answer that the planner would have given."""

import contextlib
from unittest import mock

import numpy as np
import pytest

from elastiq.motion.moves import PoseMove, Refused, Target
from elastiq.robot.load import load_robot
from tests.control.test_streams import planning
from tests.service.wire import Bench


def wander(preset, pose, seed, quickly):
    """What a drifting stream with jumps, slides and gaps does, and how many of its targets were planned."""
    bench, rng, answers = Bench(preset), np.random.default_rng(seed), []
    controller = bench.controller
    controller.enable()
    bench.settle()
    controller.submit(PoseMove(pose))
    bench.settle()
    tips = controller.queue_end().tips
    heading, offset = rng.normal(size=3) * 0.003 * [1, seed % 2, 1], np.zeros(3)
    slowly = mock.patch.object(controller._next_goal, "find", return_value=None)
    with planning(controller) as aim, contextlib.nullcontext() if quickly else slowly:
        for _ in range(60):
            offset += heading * (12 if rng.random() < 0.03 else 1)
            limbs = rng.permutation(len(tips))[:2] if rng.random() < 0.1 else range(len(tips))
            pitch = rng.choice([0.0, 0.0, 0.0, 0.01]) if len(tips) == 1 and rng.random() < 0.3 else None
            rpy = None if pitch is None else (None, controller.queue_end().tips[0].rpy[1] + pitch, None)
            try:
                targets = [Target(int(limb), tuple((tips[limb].xyz + offset).tolist()), rpy) for limb in limbs]
                controller.stream(targets, slide=rng.random() < 0.1)
                answers.append(controller.queue_end().tips)
            except Refused as refusal:
                answers.append(str(refusal))
                heading *= -1
            bench.tick(rng.choice([0, 1, 1, 1, 1, 1, 1, 1, 2]))
    return answers, bench.path, aim.call_count


@pytest.mark.parametrize("goal", ["pitch", "axis", "pose", "position"])
def test_a_stream_is_the_same_without_it(goal, tmp_path):
    preset, pose = "hexapod", "stand"
    if goal != "position":
        preset, pose = tmp_path / "arm.toml", "ready"
        preset.write_text(load_robot("braccio").path.read_text().replace('goal = "pitch"', f'goal = "{goal}"'))
    refusals = spared = 0
    for seed in range(6):
        answers, path, plans = wander(preset, pose, seed, quickly=True)
        right_answers, right_path, all_plans = wander(preset, pose, seed, quickly=False)
        assert answers == right_answers and np.array_equal(path, right_path)
        refusals, spared = refusals + sum(type(answer) is str for answer in answers), spared + all_plans - plans
    assert refusals and spared > 60
