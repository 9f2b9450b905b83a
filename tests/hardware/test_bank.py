import errno

import pytest
from adafruit_pca9685 import PCA9685

from elastiq.errors import ElastiqError, InputError
from elastiq.hardware import board
from elastiq.hardware.bank import BusFault, ChipReset
from elastiq.hardware.buses import EmulatedBuses, RealBuses
from tests.hardware.rig import frame, one_board, pulsing, two_boards


@pytest.fixture
def buses():
    return EmulatedBuses()


def left_by_another_program(buses, pwm_hz=60):
    driver = PCA9685(buses.connect(1, 0x40))
    driver.frequency = pwm_hz
    for channel in (1, 9):
        driver.pwm_regs[channel] = (0, 300)
    return driver


def watch(buses, look):
    """Call `look` after every write to the first chip, and collect what it returns."""
    chip, seen = buses.chip(1, 0x40), []
    write = chip.write
    chip.write = lambda data: (write(data), seen.append(look()))
    return seen


def test_starting_sends_no_pulse_on_any_channel(buses):
    seen = watch(buses, lambda: pulsing(buses))
    bank = one_board(buses)
    assert seen and not any(seen)
    assert bank.sent_us() == [None] * 3


def test_starting_does_not_wake_the_pulses_of_a_sleeping_chip(buses):
    left_by_another_program(buses).mode1_reg = 0x30
    seen = watch(buses, lambda: pulsing(buses))
    one_board(buses)
    assert not any(seen)


def test_a_tick_is_one_burst_that_keeps_the_channels_between_off(buses):
    bank = one_board(buses, channels=(9, 2, 15))
    before = buses.bus(1).transactions
    bank.write(frame(300, 200, 400))
    assert buses.bus(1).transactions == before + 1
    assert pulsing(buses) == [2, 9, 15]
    assert bank.sent_us() == pytest.approx([300 * 4.88, 200 * 4.88, 400 * 4.88])
    bank.write(frame(300, 0, 400))
    assert pulsing(buses) == [9, 15]


@pytest.mark.parametrize("oscillator_hz", [23e6, 25e6, 27e6])
@pytest.mark.parametrize("pwm_hz", [30, 50, 60, 200, 330])
def test_timing_follows_the_prescaler_in_the_chip_and_the_boards_own_clock(buses, pwm_hz, oscillator_hz):
    chip = buses.chip(1, 0x40)
    chip.oscillator_hz = oscillator_hz
    bank = one_board(buses, pwm_hz=pwm_hz, oscillator_hz=oscillator_hz)
    count_us = (chip.registers[0xFE] + 1) / oscillator_hz * 1e6
    assert bank.period_s == pytest.approx(4096 * count_us / 1e6)
    assert bank.period_s == pytest.approx(1 / pwm_hz, rel=0.03)
    bank.write(frame(*(round(1500 / step) for step in bank.count_us)))
    assert chip.pulse_us(0) == pytest.approx(1500, abs=count_us / 2)


@pytest.mark.parametrize("pwm_hz", [24, 50, 100, 200, 300, 320])
def test_pulses_are_staggered_never_wrap_and_never_move_their_start(buses, pwm_hz):
    bank = one_board(buses, channels=range(16), pwm_hz=pwm_hz)
    starts = set()
    for width_us in (400, 1500, 3000):
        bank.write(frame(*[int(width_us / bank.count_us[0])] * 16))
        words = [buses.chip(1, 0x40).words(channel) for channel in range(16)]
        assert all(on < off < 4096 for on, off in words)
        starts.add(tuple(on for on, _ in words))
    assert len(starts) == 1
    assert len(set(starts.pop())) == 16


@pytest.mark.parametrize("count", [-1, 4095, 5000])
def test_a_pulse_that_does_not_fit_is_refused_and_nothing_is_sent(buses, count):
    bank = one_board(buses)
    with pytest.raises(InputError, match="does not fit"):
        bank.write(frame(300, count, 300))
    assert pulsing(buses) == []


def test_off_is_a_low_line_even_if_the_outputs_were_left_inverted(buses):
    left_by_another_program(buses).mode2_reg = 0x14
    bank = one_board(buses)
    assert pulsing(buses) == []
    bank.write(frame(300, 300, 300))
    bank.release(parked=True)
    assert [buses.chip(1, 0x40).words(channel) for channel in range(16)] == [(0, 0x1000)] * 16


def test_the_oscillator_never_stops_under_a_pulse(buses, monkeypatch):
    left_by_another_program(buses, pwm_hz=40)
    waits = []
    monkeypatch.setattr(board.time, "sleep", lambda seconds: waits.append((seconds, pulsing(buses))))
    bank = one_board(buses)
    assert waits[0][0] > 1 / 40 and waits[0][1] == []  # the last pulse ends before the rate is changed
    bank.write(frame(300, 300, 300))
    bank.release(parked=False)
    bank.close()
    assert buses.chip(1, 0x40).cut_pulses == 0
    assert not buses.chip(1, 0x40).registers[0] & 0x10


@pytest.mark.parametrize("number", [121, errno.EIO, errno.EAGAIN])
def test_a_passing_error_is_retried_and_a_lasting_one_raised(buses, number):
    bank = one_board(buses)
    buses.bus(1).fail(number, 2)
    bank.write(frame(300, 300, 300))
    buses.bus(1).fail(number, 2)
    bank.verify()
    assert pulsing(buses) == [0, 1, 2]
    buses.bus(1).fail(number)
    with pytest.raises(BusFault, match="'main'"):
        bank.write(frame(310, 310, 310))
    with pytest.raises(BusFault):
        bank.recover()
    buses.bus(1).fail(number, 0)
    assert bank.recover() is False
    assert bank.sent_us() == pytest.approx([300 * 4.88] * 3)


def test_a_stuck_bus_is_not_waited_for_twice(buses):
    bank = one_board(buses)
    buses.bus(1).fail(errno.ETIMEDOUT, 1)
    with pytest.raises(BusFault, match="stuck"):
        bank.write(frame(300, 300, 300))


def test_a_reset_chip_is_noticed_and_recovery_leaves_every_board_off(buses):
    bank = two_boards(buses)
    bank.write(frame(300, 300, 300))
    buses.chip(1, 0x41).reset()
    bank.write(frame(300, 300, 300))
    bank.verify()
    with pytest.raises(ChipReset, match=r"'right'.*supply"):
        bank.verify()
    assert bank.recover() is True
    assert bank.sent_us() == [None] * 3
    bank.write(frame(300, 300, 300))
    assert bank.sent_us() == pytest.approx([300 * 4.88] * 3)


def test_a_reset_in_motion_is_not_taken_for_a_release_at_park(buses):
    bank = one_board(buses)
    bank.write(frame(300, 300, 300))
    buses.chip(1, 0x40).reset()
    bank.recover()
    assert one_board(buses).left_away_from_park


def test_release_tries_every_board(buses):
    bank = two_boards(buses)
    bank.write(frame(300, 300, 300))
    buses.chip(1, 0x40).plugged_in = False
    with pytest.raises(BusFault, match="'left'"):
        bank.release(parked=False)
    assert pulsing(buses, 0x41) == []


@pytest.mark.parametrize(("ending", "away"), [("parked", False), ("dropped", True), ("crashed", True)])
def test_the_chip_remembers_how_it_was_left_through_any_number_of_starts(buses, ending, away):
    bank = one_board(buses, channels=[0])
    assert not bank.left_away_from_park
    bank.write(frame(255))  # OFF is 256, whose low byte is 0
    if ending != "crashed":
        bank.release(parked=ending == "parked")
    for _ in range(3):
        bank = one_board(buses, channels=[0])
        assert bank.left_away_from_park == away
        assert pulsing(buses) == []
        bank.write(frame(0))
        bank.release(parked=False)


def test_taking_over_running_boards_changes_no_pulse(buses):
    first = two_boards(buses)
    first.write(frame(300, 310, 320))
    seen = watch(buses, first.sent_us)
    expected = first.sent_us()
    second = two_boards(buses, keep_running=True)
    assert second.found_counts.tolist() == [300, 310, 320]
    assert seen and all(widths == expected for widths in seen)


@pytest.mark.parametrize(("counts", "pwm_hz"), [((300, 0, 320), 50), ((300, 310, 320), 100)])
def test_half_a_pose_or_another_rate_is_not_taken_over(buses, counts, pwm_hz):
    two_boards(buses).write(frame(*counts))
    bank = two_boards(buses, keep_running=True, pwm_hz=pwm_hz)
    assert bank.found_counts is None
    assert bank.sent_us() == [None] * 3


def test_taking_over_turns_off_a_channel_that_no_servo_uses(buses):
    one_board(buses, channels=(0, 1, 7)).write(frame(300, 300, 300))
    one_board(buses, channels=(0, 1), keep_running=True)
    assert pulsing(buses) == [0, 1]


def test_the_oe_pin_is_low_only_while_driving_and_works_when_the_bus_does_not(buses):
    bank = two_boards(buses, output_enable_gpio=17)
    bank.write(frame(0, 0, 0))
    assert not buses.pins[17].enabled
    bank.write(frame(300, 0, 0))
    assert buses.pins[17].enabled
    buses.bus(1).fail(errno.EIO)
    with pytest.raises(BusFault):
        bank.release(parked=False)
    assert not buses.pins[17].enabled


def test_a_rate_that_the_bus_cannot_carry_is_refused():
    with pytest.raises(InputError, match=r"111 times a second.*i2c_arm_baudrate=400000"):
        one_board(EmulatedBuses(clock_hz=100_000), channels=(0, 15), pwm_hz=200)
    one_board(EmulatedBuses(clock_hz=400_000), channels=(0, 15), pwm_hz=200)


def test_a_rate_that_the_chip_cannot_make_is_refused(buses):
    with pytest.raises(InputError, match="cannot run at 20 Hz"):
        one_board(buses, pwm_hz=20)


def test_a_missing_board_explains_the_wiring(buses):
    buses.chip(1, 0x40).plugged_in = False
    with pytest.raises(BusFault, match=r"No answer from board 'main'.*0x40.*SDA to pin 3"):
        one_board(buses)


def test_another_kind_of_chip_is_not_written_to(buses):
    registers = buses.chip(1, 0x40).registers
    registers[2:6] = bytes(4)
    before = bytes(registers)
    with pytest.raises(BusFault, match="not a PCA9685"):
        one_board(buses)
    assert bytes(registers) == before


def test_a_missing_bus_explains_how_to_enable_i2c(tmp_path):
    with pytest.raises(ElastiqError, match="raspi-config nonint do_i2c 0"):
        one_board(RealBuses(tmp_path))


def test_a_board_has_one_owner_and_a_refused_one_disturbs_nothing(tmp_path):
    buses = EmulatedBuses(tmp_path)
    first = one_board(buses, address=0x41)
    first.write(frame(300, 300, 300))
    with pytest.raises(ElastiqError, match=r"process \d+.*systemctl stop elastiq"):
        two_boards(EmulatedBuses(tmp_path))
    assert pulsing(buses, 0x41) == [0, 1, 2]
    one_board(EmulatedBuses(tmp_path)).close()  # the refused bank gave back the lock that it did get
    first.close()
    assert two_boards(EmulatedBuses(tmp_path)).left_away_from_park is False  # its channels were never driven


def test_the_rate_is_set_as_adafruits_driver_does_with_the_datasheets_wait(buses, monkeypatch):
    def writes(buses):
        chip, seen = buses.chip(1, 0x40), []
        write = chip.write
        chip.write = lambda data: (write(data), len(data) == 2 and data[0] in (0x00, 0xFE) and seen.append(bytes(data)))
        return seen

    theirs = writes(others := EmulatedBuses())
    PCA9685(others.connect(1, 0x40)).frequency = 50
    ours = writes(buses)
    monkeypatch.setattr(board.time, "sleep", ours.append)
    one_board(buses)
    assert ours == [*theirs[:-1], 500e-6, theirs[-1]]
