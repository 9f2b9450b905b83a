"""A battery on the emulated bus, read by the real drivers."""

import numpy as np
import pytest

from elastiq.client import Client, RobotLocked
from elastiq.control.wishes import Wish
from elastiq.errors import ElastiqError, InputError
from elastiq.hardware.buses import EmulatedBuses
from elastiq.hardware.emulated_ina import EmulatedIna
from elastiq.motion.curves import ZERO, Pose
from elastiq.motion.moves import Line, PoseMove, Refused, Target
from elastiq.realtime.battery import Gauge
from elastiq.realtime.states import Cause, State
from tests.service.processes import Served
from tests.service.rig import Rig
from tests.service.wire import GANTRY, eventually
from tests.walking.rig import planner_of
from tests.walking.robots import legged

TABLE = '\n[battery]\nchip = "{}"\naddress = 0x44\nlow_v = 6.6\ndip_s = 1\n'
CHIPS = pytest.mark.parametrize("chip", ["ina219", "ina260"])


class OnBattery(Rig):
    def __init__(self, chip="ina219", volts=8.0):
        robot, buses = legged("spotmicro", TABLE.format(chip)), EmulatedBuses()
        self.ina = buses.bus(1).sensors[0x44] = EmulatedIna(chip, volts)
        planner = planner_of(robot)
        super().__init__(robot, buses, planner, stance=planner.stance, gauge=Gauge(robot.battery, buses))

    def at(self, volts, seconds):
        self.ina.volts = volts
        self.tick(round(seconds / 0.02))

    @property
    def unevenness_m(self):
        """Between the highest foot and the lowest, on each tick."""
        heights = [leg.chain.forward(self.joints[:, leg.columns])[:, 2, 3] for leg in self.robot.limbs]
        return np.ptp(heights, axis=0)

    def assert_parked(self):
        assert self.is_off and self.controller.is_parked and self.controller.alarm.code is Cause.LOW_BATTERY


@pytest.fixture
def rig():
    return OnBattery().enabled(PoseMove("stand"))


@CHIPS
def test_our_reading_and_adafruit_s_agree(chip):
    rig = OnBattery(chip, 7.432)
    if chip == "ina219":
        theirs = pytest.importorskip("adafruit_ina219").INA219(rig.bus, 0x44).bus_voltage
    else:
        theirs = pytest.importorskip("adafruit_ina260").INA260(rig.bus, 0x44).voltage
    assert [rig.controller.battery.volts, theirs] == pytest.approx([7.432] * 2, abs=0.002)
    assert Gauge(rig.robot.battery, rig.buses).millivolts() in (7432, 7433)  # as their driver has left it


def test_dips_pass_but_a_battery_that_is_mostly_low_does_not(rig):
    for _ in range(10):
        rig.at(4.0, 0.7), rig.at(6.7, 1.0)
    assert rig.controller.alarm is None
    for _ in range(12):
        rig.at(6.5, 0.36), rig.at(6.7, 0.12)
    rig.assert_parked()


@CHIPS
def test_it_stays_parked_until_the_voltage_is_really_back(chip):
    rig = OnBattery(chip).enabled(PoseMove("stand"))
    rig.at(6.4, 3.0)
    for volts, seconds in (6.4, 1), (7.0, 5), (8.0, 0.5), (7.0, 0.2), (8.0, 0.7):
        rig.at(volts, seconds)
        rig.controller.reset()
        for attempt in rig.controller.unlock, rig.controller.enable:
            with pytest.raises(Refused, match=r"fell to 6\.40 V, below 6\.6 V.*above 7\.13 V"):
                attempt()
    rig.at(8.0, 0.6)
    rig.assert_parked()
    rig.controller.unlock()
    assert not rig.enabled().is_off and rig.controller.alarm is None


@pytest.mark.parametrize("doing", ["lifting", "walking"])
def test_the_feet_are_down_before_it_parks(rig, doing):
    controller = rig.controller
    if doing == "lifting":
        tips = controller.queue_end().tips
        rig.run(Line(tuple(Target(leg, tuple(np.add(tips[leg].xyz, (0, 0, 0.03)))) for leg in (0, 3)), 0.1))
    while controller.alarm is None:
        if doing == "walking":
            controller.legs.walk(Wish((0.1, 0, 0), Pose(ZERO, ZERO)))
        rig.at(6.0, 0.02)
    rig.at(6.0, 3.0)
    rig.assert_parked()
    lowest_m = np.min([leg.chain.forward(rig.joints[:, leg.columns])[:, 2, 3] for leg in rig.robot.limbs], axis=0)
    sinking = lowest_m > lowest_m[0] + 0.005
    assert rig.unevenness_m.max() > 0.01 and rig.unevenness_m[sinking].max() < 0.004


@pytest.mark.parametrize("stop", ["hold", "emergency_stop"])
def test_it_does_not_move_a_robot_that_somebody_has_stopped(rig, stop):
    getattr(rig.controller, stop)()
    rig.at(6.0, 3.0)
    assert not np.ptp(rig.joints, axis=0).any() and not rig.is_off
    with pytest.raises(Refused, match="battery is low"):
        rig.controller.unlock()


def test_a_stop_on_the_way_to_park_is_obeyed(rig):
    while rig.controller.loop.state is not State.PARKING:
        rig.at(6.0, 0.02)
    rig.tick(3)
    rig.controller.reset()
    rig.at(6.0, 3.0)
    assert not rig.is_off and not rig.controller.is_parked


def test_a_sensor_that_stops_answering_parks_it_too(rig):
    rig.ina.plugged_in = False
    rig.at(8.0, 3.0)
    rig.assert_parked()
    assert "INA219 at 0x44 does not answer" in rig.controller.alarm.reason


def test_a_battery_that_is_low_at_the_start_allows_no_pulse():
    rig = OnBattery(volts=6.0)
    rig.tick()
    with pytest.raises(Refused, match="battery is low"):
        rig.controller.enable()


def test_it_takes_at_most_ten_transactions_a_second(rig):
    plain = Rig("spotmicro", planner=planner_of(rig.robot)).enabled(PoseMove("stand"))
    extra = plain.bus.transactions - rig.bus.transactions
    rig.tick(500), plain.tick(500)
    assert 80 <= extra + rig.bus.transactions - plain.bus.transactions <= 101


def test_a_wrong_chip_a_missing_one_and_a_bad_table_are_refused():
    rig = OnBattery("ina260")
    with pytest.raises(ElastiqError, match="Another kind of chip"):
        Gauge(legged("spotmicro", TABLE.format("ina219")).battery, rig.buses)
    rig.ina.plugged_in = False
    with pytest.raises(ElastiqError, match="no answer from the battery's INA260"):
        Gauge(rig.robot.battery, rig.buses)
    with pytest.raises(InputError, match='board "main" is also at 0x40'):
        legged("spotmicro", TABLE.format("ina219").replace("0x44", "0x40"))
    with pytest.raises(InputError, match="above low_v"):
        legged("spotmicro", TABLE.format("ina219") + "recovered_v = 6")


def test_the_whole_service_parks_and_tells_its_host(tmp_path):
    (robot := tmp_path / "robot.toml").write_text(GANTRY.read_text() + TABLE.format("ina260"))
    with Served(tmp_path, robot=robot, chips=tmp_path) as served, Client(served.socket, timeout=30) as client:
        client.enable()
        park = client.wait().joints
        client.send("G91 G0 X5")
        assert client.wait().battery_v > 7.2
        (tmp_path / "battery.volts").write_text("6.2")
        eventually(lambda: not client.status().enabled)
        status = client.status()
        assert (status.alarm_code, status.battery_v) == (33, 6.2) and status.joints == pytest.approx(park)
        with pytest.raises(RobotLocked, match="battery is low"):
            client.unlock()
