import json
import signal
import subprocess
import sys

import pytest

from elastiq.bench import fresh, run
from elastiq.bench.boards import Drive
from elastiq.bench.loop import Phases
from elastiq.bench.results import save, to_json
from elastiq.errors import ElastiqError
from elastiq.robot.load import load_robot
from tests.bench.samples import method, results
from tests.command import in_process
from tests.service.rig import write_desk

TINY = run.Effort(20, 60.0, 0.01, 0.01, Phases(0.05, 0.05, 2))


def elastiq_bench(*arguments, folder):
    command = [sys.executable, "-m", "elastiq", "bench", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=300, check=False)


def test_a_whole_run_reports_every_figure_and_carries_on_past_a_method_that_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "RELAXATIONS", ("elastic-unknown", *run.RELAXATIONS))
    monkeypatch.setattr(run, "find_sensor", lambda: None)
    robot = load_robot(write_desk(tmp_path))
    saved = json.loads(to_json(run.run_bench(robot, robot.limbs[0], Drive.EMULATION, TINY)))

    relaxations = [f"elastic-{name}" for name in ("gradient", "force", "correction", "piecewise")]
    assert list(saved["methods"]) == ["hybrid", "elastic", "polynomial", *relaxations]
    assert list(saved["not_measured"]) == ["elastic-unknown"]
    for figures in saved["methods"].values():
        assert 0 < figures["latency_us"]["p50"] <= figures["latency_us"]["p99"] <= figures["latency_us"]["max"]
        assert figures["success"] == 1.0
        assert figures["tip_error_mm"]["max"] <= figures["tolerance_mm"]
        assert 0.05 < figures["rounded_tip_error_mm"]["p50"] < 2.0
        assert 0 < figures["memory_mb"]["uss"] < figures["memory_mb"]["rss"] <= figures["memory_mb"]["peak"]
        assert figures["power"]["watts"] is None
        assert figures["power"]["cpu_us_per_solve"] > 0
    assert saved["loop"]["rate_hz"] == pytest.approx(50, abs=0.1)
    assert saved["loop"]["flood_lines_per_s"] > 0
    assert saved["loop"]["serial_to_i2c_ms"]["count"] == 2
    assert saved["loop"]["streaming"]["cost_us"]["count"] >= 2
    planner, loop = saved["loop"]["memory_mb"], saved["loop"]["loop_memory_mb"]
    assert 0 < loop["uss"] < loop["pss"] < loop["rss"] < planner["rss"]  # a fork, which shares most of its pages
    assert saved["loop"]["service_pss_mb"] == pytest.approx(planner["pss"] + loop["pss"], abs=0.02)
    assert "Use method" in saved["recommendation"]


def test_a_fresh_process_has_loaded_neither_numba_nor_the_tests():
    modules = fresh.call(eval, "set(__import__('sys').modules)")
    assert "elastiq" in modules
    assert not modules & {"numba", "pytest"}


def test_a_fresh_process_that_dies_is_an_error():
    with pytest.raises(ElastiqError, match="memory"):
        fresh.call(signal.raise_signal, signal.SIGKILL)


def test_two_result_files_are_compared(tmp_path):
    save(results(hybrid=method(2.0)), tmp_path / "a.json")
    save(results(hybrid=method(7.0)), tmp_path / "b.json")
    assert "3.50" in elastiq_bench("--compare", "a.json", "b.json", folder=tmp_path).stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "Name a robot"),
        (["desk.toml", "--simulate", "--move"], "one of the two"),
        (["desk.toml", "--simulate", "--limb", "leg"], "Choose from arm"),
        (["desk.toml", "--simulate", "--json", "desk.toml"], "not a result file"),
        (["desk.toml", "--simulate", "--json", "nowhere/a.json"], "folder that exists"),
        (["desk.toml", "--simulate", "--plot", "a.txt"], ".png"),
        (["desk.toml", "--compare", "a.json", "b.json"], "measures nothing"),
        (["far.toml"], "--simulate"),
    ],
)
def test_mistakes_are_refused_before_the_wait(tmp_path, arguments, complaint):
    (tmp_path / "far.toml").write_text(write_desk(tmp_path).read_text().replace("bus = 1", "bus = 97"))
    done = in_process("bench", *arguments, cwd=tmp_path)
    assert done.returncode == 1
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr
