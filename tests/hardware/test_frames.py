"""What a servo gets while the loop's ticks and the chip's frames drift apart. The figures are the manual's."""

import re

import numpy as np
import pytest

from elastiq.hardware.buses import EmulatedBuses
from elastiq.hardware.emulated_frames import Frames
from tests.hardware.rig import frame, one_board
from tests.support import ROOT


def rows_of_the_manual():
    text = (ROOT / "docs/hardware.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| ([\d.]+) % (fast|slow).* \| ([\d.]+) ms \| (\d+) \| (\d+) \|$", text, re.MULTILINE)
    assert len(rows) == 4
    for percent, way, late_ms, repeats, doubles in rows:
        yield float(percent) / (100 if way == "fast" else -100), float(late_ms) / 1000, int(repeats), int(doubles)


@pytest.mark.parametrize(("error", "late_s", "repeats", "doubles"), [(0, 0, 0, 0), *rows_of_the_manual()])
def test_a_beat_repeats_a_pulse_or_doubles_a_step(error, late_s, repeats, doubles):
    buses, rng, now_s = EmulatedBuses(), np.random.default_rng(0), 0.0
    chip = buses.chip(1, 0x40)
    chip.oscillator_hz = 25e6 * (1 + error)
    bank = one_board(buses, channels=[0])
    frames = Frames(chip, lambda: now_s)
    for tick in range(3000):  # a count a tick, so that a pulse's width names its tick
        now_s = (tick + 0.5) * bank.period_s + rng.uniform(0, late_s)
        bank.write(frame(100 + tick))

    starts_s, widths_us = np.array(frames.pulses(0)).T
    assert np.diff(starts_s) == pytest.approx(4096 * 122 / chip.oscillator_hz)
    ticks = np.rint(widths_us * chip.oscillator_hz / 122e6).astype(int) - 100
    steps = np.diff(ticks)
    assert set(steps) <= {0, 1, 2}
    assert ((steps == 0).sum(), (steps == 2).sum()) == (repeats, doubles)
    ages_s = starts_s - (ticks + 0.5) * bank.period_s
    assert ages_s.min() >= 0 and ages_s.max() <= bank.period_s + late_s


def test_frames_go_on_without_the_host_and_end_with_a_release():
    buses, now_s = EmulatedBuses(), 0.0
    bank = one_board(buses)
    frames = Frames(buses.chip(1, 0x40), lambda: now_s)
    bank.write(frame(300, 0, 400))
    now_s = 10 * bank.period_s
    bank.release(parked=False)
    now_s = 20 * bank.period_s
    assert [pulse.width_us for pulse in frames.pulses(2)] == pytest.approx([400 * 4.88] * 10)
    assert frames.pulses(1) == []
