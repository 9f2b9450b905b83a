import itertools
import math

import numpy as np
import pytest

from elastiq.client.keys import Keys
from elastiq.motion.easing import limited, through_keys
from elastiq.robot.load import load_robot
from elastiq.service.offline import check_job
from tests.animation.puppet import HEAD, TICK_S, assert_within_limits, enabled, sixteen, ticks_to_rest
from tests.service.rig import write_desk


def lines(times_s, **joints):
    return [line for line, _ in Keys(",".join(joints), times_s, list(joints.values())).lines()]


def play(bench, host, times_s, **joints):
    host.do(*lines(times_s, **joints))
    return ticks_to_rest(bench)


def refusal(times_s, robot=HEAD, **joints):
    bench, host = enabled(robot)
    said = host.ask(*lines(times_s, **joints))
    bench.tick(5)
    assert said.count("error:33") == 1
    assert (bench.path == bench.path[0]).all()
    return " ".join(said)


def waves(seconds):
    """Within the head's limits, and from rest at park."""
    times_s = np.arange(30 * seconds + 1) / 30
    swing = 1 - np.cos(np.outer([2.5, 1.5, 0.5], 2 * np.pi * times_s))
    return times_s, {"jaw": 20 * swing[0], "eyes": -20 * swing[1], "neck": 18 * swing[2]}


def test_it_passes_through_each_key_on_its_tick_with_no_overshoot():
    times_s, jaw = np.array([0, 0.2, 0.3, 1.3, 1.5, 2.5]), [0, 40, 45, 45, 0, 0]
    path = play(*enabled(), times_s, jaw=jaw)[:, 0]
    assert len(path) == 126
    ticks = np.rint(times_s / TICK_S).astype(int)
    assert path[ticks] == pytest.approx(jaw, abs=1e-5)
    for first, last in itertools.pairwise(ticks):
        assert (np.diff(path[first : last + 1]) * np.sign(path[last] - path[first]) >= 0).all()
    assert (path[15:66] == 45).all()


def test_between_keys_it_is_scipys_monotone_cubic():
    from scipy.interpolate import PchipInterpolator

    random = np.random.default_rng(0)
    times_s, keys = np.cumsum(random.uniform(0.1, 1, 40)), random.normal(size=40).cumsum()
    at_s = np.linspace(times_s[1], times_s[-2], 1000)
    assert through_keys(times_s, keys, at_s, np.inf) == pytest.approx(PchipInterpolator(times_s, keys)(at_s))


@pytest.mark.parametrize("seed", range(20))
def test_easing_keeps_both_bounds_and_the_range(seed):
    random = np.random.default_rng(seed)
    curve = np.pad(np.repeat(random.normal(size=60).cumsum(), random.integers(1, 6)), 200, "edge")
    step, bend = random.uniform(0.1, 2), random.uniform(0.02, 1)
    eased = limited(curve, step, bend)
    assert np.abs(np.diff(eased)).max() <= step + 1e-9
    assert np.abs(np.diff(eased, 2)).max() <= bend + 1e-9
    assert curve.min() - 1e-9 <= eased.min() <= eased.max() <= curve.max() + 1e-9


def test_frames_that_were_rounded_to_whole_degrees_play_smoothly():
    bench, host = enabled()
    times_s, joints = waves(4)
    path = play(bench, host, times_s, neck=joints["neck"].round())
    assert_within_limits(bench.controller.robot, path)
    assert path[:201, 2] == pytest.approx(18 * (1 - np.cos(np.pi * np.arange(201) * TICK_S)), abs=0.7)


def test_keys_that_start_and_end_at_speed_get_a_run_up():
    bench, host = enabled()
    path = play(bench, host, [0, 0.5, 1], neck=[0, 22, 44])
    assert_within_limits(bench.controller.robot, path)
    assert path[-1, 2] == 44
    assert 51 <= len(path) <= 57


def test_it_goes_to_the_first_key_within_the_limits_and_then_starts_its_clock():
    bench, host = enabled()
    path = play(bench, host, [0, 1, 2], neck=[-50, -50, -30], jaw=[30, 0, 0])
    assert_within_limits(bench.controller.robot, path)
    assert path[[-101, -51, -1]].tolist() == [[30, 0, -50], [0, 0, -50], [0, 0, -30]]


def test_time_before_the_first_key_is_spent_on_the_way_there_if_that_is_enough():
    assert play(*enabled(), [2], neck=[40])[[50, 100], 2].tolist() == [20, 40]
    assert play(*enabled(), [0.1, 1.1], neck=[40, 30])[[-56, -51, -1], 2].tolist() == [40, 40, 30]


@pytest.mark.parametrize(
    ("times_s", "joints", "words"),
    [
        ([0, 3, 4], {"neck": [0, -40, 40]}, "from 3 s to 4 s, servo neck would need 80 deg/s, and can do 60"),
        ([0, 2, 2.05, 3], {"jaw": [0, 0, 40, 40], "neck": [0] * 4}, "from 2 s to 2.05 s, servo jaw would need 800"),
        ([0, 1, 1.1, 1.2, 2], {"neck": [0, 0, 5, 0, 0]}, "at 1.1 s, servo neck cannot change speed fast enough"),
        ([0, 1, 2.5], {"jaw": [0, 10, 46]}, "at 2.5 s, servo jaw would be at 46 deg, outside 0 to 45"),
        ([0, 4000], {"jaw": [0, 1]}, "the limit is 3600 s"),
    ],
)
def test_what_a_servo_cannot_follow_is_refused_with_the_time(times_s, joints, words):
    assert words in refusal(times_s, **joints)


def test_a_collision_between_two_clear_keys_is_refused_with_the_time(tmp_path):
    robot = write_desk(tmp_path, '[obstacles.cup]\nshape = "sphere"\ncentre_mm = [92, 92, 180]\nradius_mm = 5')
    said = refusal([0, 10, 14], robot, j0=[0, 0, 80])
    assert "cup" in said
    # The forearm, 20.5 mm from the centre of a ball 130 mm out at 45 degrees, on a cubic that eases in and out.
    share = (45 - math.degrees(math.asin(20.5 / 130.1))) / 80
    assert float(said.split("at ")[1].split()[0]) == pytest.approx(
        12 - 4 * math.sin(math.asin(1 - 2 * share) / 3), abs=0.03
    )


def test_two_servos_on_one_joint_keep_the_weakers_limits(tmp_path):
    twin = "[servos.twin]\nchannel = 9\njoints = { j1 = -1 }\npoints = [[-85, 600], [85, 2400]]"
    bench, host = enabled(write_desk(tmp_path, twin))
    times_s, joints = waves(2)
    assert_within_limits(bench.controller.robot, play(bench, host, times_s, j1=joints["neck"].round()))


@pytest.mark.parametrize(
    "bad", ["$KEY=0:1", "$KEYS=nose", "$KEYS=jaw,JAW", "$KEYS=jaw $PLAY", "$KEYS=jaw $KEY=0:", "$KEYS=jaw $KEY=0:1,2",
            "$KEYS=jaw $KEY=1:1/1:2", "$KEYS=jaw $KEY=-1:1", "$KEYS=jaw $KEY=0:NAN", "$KEYS=0@FEET", "$KEYS=7@US"]
)  # fmt: skip
def test_a_bad_line_leaves_nothing_to_play(bad):
    bench, host = enabled()
    assert host.acks(*bad.split())[-1].startswith("error")
    assert host.acks("$X", "$PLAY")[-1].startswith("error")
    assert not bench.settle().any()


@pytest.mark.parametrize("seed", range(6))
def test_holds_and_overrides_keep_the_path_and_the_limits(seed):
    (bench, host), random = enabled(), np.random.default_rng(seed)
    times_s, joints = waves(6)
    host.do(*lines(times_s, **joints))
    first = len(bench.path) - 1
    for byte in random.choice([b"!", b"~", b"~", b"\x92" * 4, b"\x91" * 9, b"\x90"], 25):
        bench.tick(random.integers(1, 20))
        host.write(bytes(byte))
    host.write(b"~\x90")
    assert not bench.settle().any()
    path = bench.path[first:]
    assert len(path) > 310
    assert_within_limits(bench.controller.robot, path)
    phase = np.arccos(1 - path[:, 2].clip(0, 36) / 18)
    assert path[:, 1] == pytest.approx(-20 * (1 - np.cos(3 * phase)), abs=1.0)


def test_a_hold_stops_the_clock_and_a_stop_drops_the_rest():
    bench, host = enabled()
    times_s, joints = waves(400)
    host.do(*lines(times_s, **joints))
    bench.tick(125)
    host.write("!")
    bench.tick(25)
    held_s = bench.controller.playback.played_s
    bench.tick(50)
    assert (host.state(), bench.controller.playback.played_s) == ("Hold:0", held_s)
    assert 2.5 <= held_s < 2.8
    host.write("~")
    bench.tick(40)
    host.write(b"\x18")
    assert len(ticks_to_rest(bench)) < 30
    assert (host.state(), bench.controller.playback) == ("Alarm", None)
    assert_within_limits(bench.controller.robot, bench.path)


@pytest.mark.parametrize("late_s", [0.007, 0.06, 0.3])
def test_time_that_late_ticks_lose_is_made_up(late_s):
    bench, host = enabled()
    times_s, joints = waves(6)
    host.do(*lines(np.append(times_s, 120), **{name: np.append(values, 0) for name, values in joints.items()}))
    began = bench.now
    for _ in range(2):
        bench.tick(33)
        bench.now += late_s
    path = ticks_to_rest(bench)
    assert 120 <= round(bench.now - TICK_S - began, 6) < 120 + TICK_S  # on the first tick that is due
    assert_within_limits(bench.controller.robot, path if late_s > 0.1 else bench.path)


def test_a_last_key_between_ticks_is_met_on_the_next_even_after_a_late_one():
    bench, host = enabled()
    host.do(*lines([0, 5.002], neck=[0, 10]))
    began = bench.now
    bench.tick(2)
    bench.now += 0.005
    assert bench.settle()[2] == 10
    assert bench.now - TICK_S - began == pytest.approx(5.005)


def test_a_watched_host_takes_its_keys_with_it_and_another_leaves_them_to_run():
    for watched in (True, False):
        bench, host = enabled()
        host.session.watched = watched
        host.do(*lines([0, 4], neck=[0, 40]))
        bench.tick(50)
        host.session.hang_up()
        assert (bench.settle()[2] == 40) != watched


def test_a_move_waits_for_the_keys_and_a_dry_run_moves_nothing():
    bench, host = enabled()
    host.ask("$C")
    host.do(*lines([0, 300], jaw=[0, 40]), "$MOVE=jaw:0")
    host.ask("$C")
    assert not bench.path.any()
    host.do(*lines([0, 1], jaw=[0, 40]), "$MOVE=neck:5")
    assert bench.settle().tolist() == [40, 0, 5]


def test_ten_minutes_of_sixteen_servos_end_within_a_tick(tmp_path):
    robot, job, angles_deg = sixteen(tmp_path, 600)
    batches = []
    outcome = check_job(load_robot(robot), job, batches.append)
    assert (outcome.bad_line, outcome.keys) == (None, 18001)
    path = np.degrees(np.vstack(batches))
    assert np.flatnonzero(np.diff(path, axis=0).any(axis=1))[-1] + 2 == pytest.approx(600 / TICK_S, abs=1)
    peak_deg = 30 * (2 * np.pi / 30) ** 2 / 8  # how far the quickest wave can rise above the keys on either side
    assert np.abs(path[:30000] - angles_deg(np.arange(1, 30001) * TICK_S)).max() < peak_deg
