import pytest
from adafruit_ina219 import INA219
from adafruit_ina260 import INA260

from elastiq.errors import ElastiqError
from elastiq.hardware.buses import EmulatedBuses
from elastiq.hardware.power import Ina219, Rapl, find_sensor, read_throttling
from tests.hardware.rig import WordChip, fake_vcgencmd, make_tree, one_board

# The last current has another number than its place suggests, and EXT5V has no current at all.
PMIC = """\
 3V7_WL_SW_A current(0)=0.10000000A
  VDD_CORE_A current(7)=2.50000000A
   0V8_AON_A current(16)=0.50000000A
 3V7_WL_SW_V volt(8)=3.70000000V
  VDD_CORE_V volt(15)=0.90000000V
   0V8_AON_V volt(19)=0.80000000V
     EXT5V_V volt(24)=5.10000000V
      BATT_V volt(25)=3.00000000V"""


@pytest.fixture(autouse=True)
def older_pi(tmp_path, monkeypatch):
    fake_vcgencmd(tmp_path, monkeypatch)


def bus_with(address, words):
    """A servo board at 0x40, and a sensor."""
    buses = EmulatedBuses()
    one_board(buses)
    buses.bus(1).chips[address] = WordChip(words)
    return buses.bus(1)


def rapl_zone(zone, name, energy_uj):
    files = {"name": name, "energy_uj": energy_uj, "max_energy_range_uj": 262143328850}
    return {f"sys/class/powercap/intel-rapl:{zone}/{file}": f"{text}\n" for file, text in files.items()}


def test_no_sensor_is_none(tmp_path, monkeypatch):
    make_tree(tmp_path, {"sys/class/hwmon/hwmon0/name": "amdgpu\n", "sys/class/hwmon/hwmon0/power1_input": "9\n"})
    assert find_sensor(tmp_path) is None
    monkeypatch.setenv("PATH", "")
    assert find_sensor(tmp_path, bus_with(0x48, {0: 0x8583})) is None
    assert read_throttling(tmp_path) is None


def test_pmic_rails_are_paired_by_name(tmp_path, monkeypatch):
    fake_vcgencmd(tmp_path, monkeypatch, pmic_read_adc=PMIC)
    sensor = find_sensor(tmp_path)
    assert "PMIC" in sensor.source
    assert sensor.watts() == pytest.approx(1.1451 * (0.37 + 2.25 + 0.4) + 0.5879)


@pytest.mark.parametrize(("name", "file"), [("ina226", "power1_input"), ("power_meter", "power1_average")])
def test_hwmon_is_in_microwatts(tmp_path, name, file):
    make_tree(tmp_path / "sys/class/hwmon", {"hwmon0/name": "cpu_thermal\n", "hwmon1/name": f"{name}\n"})
    make_tree(tmp_path / "sys/class/hwmon", {f"hwmon1/{file}": "3250000\n"})
    sensor = find_sensor(tmp_path)
    assert (sensor.source, sensor.watts()) == (f"hwmon {name}", 3.25)


@pytest.mark.parametrize("sign", [1, -1])
def test_ina219_agrees_with_adafruits_driver(tmp_path, sign):
    bus = bus_with(0x41, {0: 0x399F, 1: sign * 6000, 2: 1275 << 3 | 2})  # 60 mV, 5.1 V
    sensor = find_sensor(tmp_path, bus)
    assert sensor.source == "INA219 at 0x41 (0.1 ohm shunt)"
    driver = INA219(bus, 0x41)
    assert sensor.watts() == pytest.approx(abs(driver.shunt_voltage) / 0.1 * driver.bus_voltage)
    assert find_sensor(tmp_path, bus).watts() == pytest.approx(3.06)  # still found once that driver has set it up


def test_ina219_past_its_range_gives_no_figure():
    with pytest.raises(ElastiqError, match="beyond the range"):
        Ina219(bus_with(0x41, {1: 32000, 2: 1275 << 3}), 0x41).watts()


def test_ina260_agrees_with_adafruits_driver(tmp_path):
    bus = bus_with(0x44, {0: 0x6127, 3: 412, 0xFE: 0x5449, 0xFF: 0x2270})
    sensor = find_sensor(tmp_path, bus)
    assert sensor.source == "INA260 at 0x44"
    assert sensor.watts() == pytest.approx(INA260(bus, 0x44).power / 1000) == 4.12


def test_rapl_counts_each_package_once_and_survives_a_wrap(tmp_path):
    make_tree(tmp_path, rapl_zone("0", "package-0", 262142328850) | rapl_zone("0:0", "core", 5))
    make_tree(tmp_path, rapl_zone("1", "psys", 5))
    found = find_sensor(tmp_path)
    assert "RAPL" in found.source
    make_tree(tmp_path, rapl_zone("0:0", "core", 9_000_000) | rapl_zone("1", "psys", 9_000_000))
    assert found.watts() == 0

    sensor = Rapl([tmp_path / "sys/class/powercap/intel-rapl:0"], clock=iter([10.0, 10.5]).__next__)
    make_tree(tmp_path, rapl_zone("0", "package-0", 5_000_000))
    assert sensor.watts() == pytest.approx(12.0)


@pytest.mark.parametrize(
    ("word", "now", "since_boot"),
    [
        ("0x0", (), ()),
        ("0x50005", ("under-voltage", "throttled"), ("under-voltage", "throttled")),
        ("0xa0008", ("soft temperature limit",), ("frequency capped", "soft temperature limit")),
    ],
)
def test_throttling_flags(tmp_path, monkeypatch, word, now, since_boot):
    fake_vcgencmd(tmp_path, monkeypatch, get_throttled=f"throttled={word}")
    found = read_throttling(tmp_path)
    assert (found.now, found.since_boot) == (now, since_boot)


def test_under_voltage_is_known_without_vcgencmd(tmp_path):
    make_tree(tmp_path / "sys/class/hwmon/hwmon1", {"name": "rpi_volt\n", "in0_lcrit_alarm": "1\n"})
    assert read_throttling(tmp_path).now == ("under-voltage",)
