import numpy as np
import pytest

from elastiq.bench.boards import Drive, open_boards
from elastiq.bench.loop import Log, response_times_s, summarise
from elastiq.control.virtual import VirtualController
from elastiq.errors import ElastiqError
from elastiq.hardware.buses import EmulatedBuses
from elastiq.motion.moves import JointMove
from elastiq.realtime.outputs import open_bank
from elastiq.robot.load import load_robot
from tests.service.rig import Rig, write_desk

# Began, ended, lateness, the loop's CPU time, the planner's, moved. The fourth tick comes 45 ms late.
TICKS = [
    (0.000, 0.001, 0.000, 0.000, 0.000, 0),
    (0.020, 0.021, 0.000, 0.001, 0.010, 0),
    (0.040, 0.043, 0.000, 0.002, 0.020, 1),
    (0.105, 0.106, 0.045, 0.003, 0.030, 0),
    (0.125, 0.126, 0.000, 0.004, 0.040, 1),
]
LOG = Log(np.array(TICKS), 0.02, False)


def test_a_stall_that_outlasts_the_window_is_counted():
    ticks = summarise(LOG, (0.01, 0.07))
    assert ticks.missed == 2
    assert (ticks.cost_us.max, ticks.lateness_us.max, ticks.gap_periods.max) == pytest.approx((3000, 45_000, 3.15))
    assert (ticks.loop_cpu_percent, ticks.cpu_percent) == pytest.approx((100 * 0.002 / 0.085, 100 * 0.022 / 0.085))
    assert summarise(LOG, (0.0, 0.03)).missed == 0


def test_a_command_is_timed_to_the_end_of_the_first_tick_that_moves():
    assert response_times_s(LOG, [0.010, 0.100]) == pytest.approx([0.033, 0.026])


@pytest.mark.parametrize("dropped_before", [False, True])
def test_on_the_real_bus_no_servo_gets_a_pulse_and_the_park_mark_is_kept(tmp_path, dropped_before):
    robot, buses = load_robot(write_desk(tmp_path)), EmulatedBuses()
    if dropped_before:
        earlier = Rig(robot, buses).enabled(JointMove({0: 0.3}))
        earlier.controller.release()
        earlier.tick()
    controller = VirtualController(robot, bank=open_boards(robot, Drive.BUS, buses))
    for command in controller.enable, lambda: controller.submit(JointMove({0: 0.1})), controller.park_and_release:
        command()
        before, ticks = buses.bus(1).transactions, 0
        while not controller.loop.at_rest:
            controller.tick()
            ticks += 1
            assert all(buses.chip(1, 0x40).pulse_us(channel) is None for channel in range(16))
        assert buses.bus(1).transactions - before >= ticks > 0
    assert open_bank(robot, buses).left_away_from_park == dropped_before


@pytest.mark.parametrize("drive", [Drive.BUS, Drive.SERVOS])
def test_boards_that_hold_a_robot_up_are_left_alone(tmp_path, drive):
    rig = Rig(write_desk(tmp_path)).enabled()
    with pytest.raises(ElastiqError, match="would drop"):
        open_boards(rig.robot, drive, rig.buses)
    assert not rig.is_off


def test_servos_with_nominal_pulses_are_not_moved():
    with pytest.raises(ElastiqError, match="nominal"):
        open_boards(load_robot("braccio"), Drive.SERVOS, EmulatedBuses())
