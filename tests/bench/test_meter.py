import pytest

from elastiq.bench.machine import describe_machine
from elastiq.bench.meter import Meter
from elastiq.bench.methods import Stint
from elastiq.bench.results import Power
from elastiq.hardware.power import Hwmon, Throttling


class Bench:
    """A hwmon sensor in a folder, and a clock."""

    def __init__(self, folder, throttling=lambda: None):
        self.file, self.now = folder / "power1_input", 0.0
        self.meter = Meter(Hwmon("ina260", self.file), throttling, lambda: self.now)
        self.file.write_text("3000000\n")
        self.meter.measure_idle(1.0, self.sleep)

    def sleep(self, seconds):
        self.now += seconds

    def draw(self, microwatts, seconds):
        self.file.write_text(f"{microwatts}\n")
        began = self.now
        for _ in range(4):
            self.sleep(seconds / 4)
            self.meter.read()
        return Stint(began, self.now, 1000)


def test_joules_are_those_above_idle_during_the_stint(tmp_path):
    bench = Bench(tmp_path)
    bench.draw(9_000_000, 1.0)
    stint = bench.draw(5_000_000, 2.0)
    bench.draw(9_000_000, 1.0)
    power = bench.meter.complete(Power(7.0), stint)
    assert (power.watts, power.idle_watts, power.joules_per_solve) == pytest.approx((5.0, 3.0, 0.004))
    assert (power.source, power.cpu_us_per_solve, power.throttling) == ("hwmon ina260", 7.0, None)


def test_without_a_sensor_there_are_no_watts():
    meter = Meter(None, lambda: None)
    meter.measure_idle(1000.0)
    meter.read()
    power = meter.complete(Power(7.0), Stint(0.0, float("inf"), 10))
    assert (power.watts, power.joules_per_solve, power.source) == (None, None, "no sensor")


def test_a_sensor_that_fails_is_named_and_gives_no_figure(tmp_path):
    bench = Bench(tmp_path)
    began = bench.draw(5_000_000, 1.0).began
    power = bench.meter.complete(Power(7.0), bench.draw("garbled", 1.0)._replace(began=began))
    assert power.watts is None
    assert "ina260 failed" in power.source


def test_only_throttling_during_the_run_is_flagged(tmp_path):
    earlier, later = Throttling((), ("throttled",), ""), Throttling((), ("throttled", "under-voltage"), "")
    bench = Bench(tmp_path, iter([earlier, later, later]).__next__)
    flags = [bench.meter.complete(Power(1.0), bench.draw(4_000_000, 1.0)).throttling for _ in range(2)]
    assert flags == [["under-voltage"], []]


def test_a_pi_is_named_by_its_device_tree(tmp_path):
    (tmp_path / "proc/device-tree").mkdir(parents=True)
    (tmp_path / "proc/device-tree/model").write_bytes(b"Raspberry Pi Zero 2 W Rev 1.0\0")
    assert describe_machine(root=tmp_path).board == "Raspberry Pi Zero 2 W Rev 1.0"
