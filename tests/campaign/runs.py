"""Random runs. A shift is several in a row on one robot, and all that happens in it follows from its seed."""

import atexit
import contextlib
import functools
import math
import random
import select
import shutil
import tempfile
from collections import deque
from pathlib import Path

from elastiq.control.virtual import warm_up
from elastiq.hardware.buses import EmulatedBuses
from elastiq.motion.planner import Planner
from elastiq.robot.load import load_robot
from tests.campaign import pumps, servos, wheels
from tests.campaign.hosts import Host
from tests.campaign.model import Judge, Kind, Line, Signal
from tests.campaign.processes import Service, in_lockstep
from tests.campaign.servos import PERIOD_S, counts_at, require
from tests.support import ROOT

RUNS_A_SHIFT = 20
STALLS_S = {"short": (0.02, 0.07), "medium": (0.2, 0.45), "long": (0.6, 2.6)}
NOISE = [b"\x7e\x00\x78\xf0\x7e", b"pi@arm:~$ ", b"AT\r", b"\xff\x00", b"ok\r\nerror:9\r\n[MSG:send ~ or $X]\r\n"]
BAD_LINES = ["G1 {}900 F600", "G1 {}1,5", "G38.2 {}0", "$H{}"]
IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None  # where storing the state waits for no disk


@functools.cache
def gantry(emergency, hold_through_crash, tables="", program=""):
    text = (ROOT / "tests/service/gantry.toml").read_text()
    text = text.replace("dps = 200\n", f"dps = {servos.SPEED_MM_S}\n")
    text = text.replace("dps2 = 2000\n", f"dps2 = {servos.ACCELERATION_MM_S2}\n")
    text += f'emergency = "{emergency}"\nhold_through_crash = {str(hold_through_crash).lower()}\n'
    atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp()))
    (folder / "programs").mkdir()
    (folder / "programs/job.gcode").write_text(program)
    (folder / "gantry.toml").write_text(f"{text}{wheels.TABLES}{pumps.TABLES}[motion]\nsmoothing_s = 0.04\n{tables}")
    robot = load_robot(folder / "gantry.toml")
    warm_up(robot, planner := Planner(robot))
    return robot, planner


def run_shift(seed, met):
    """Returns the servos' path. `met` counts what happened."""
    with in_lockstep(), tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
        with contextlib.closing(Shift(seed, Path(folder), met)) as shift:
            try:
                for _ in range(RUNS_A_SHIFT):
                    shift.run()
            except AssertionError as error:
                error.add_note("\n".join([f"ELASTIQ_SEED={seed} repeats this. It ended:", *map(str, shift.diary)]))
                raise
        return shift.judge.path


class Shift:
    def __init__(self, seed, folder, met):
        self._rng = rng = random.Random(seed)
        self._folder, self._met, self.diary = folder, met, deque(maxlen=40)
        self._serial, emergency = rng.choice(["pty", "uart"]), rng.choice(["stop", "stop", "release"])
        self._robot, self._planner = gantry(emergency, rng.random() < 0.5)
        self._chip = EmulatedBuses(folder / "chips").chip(1, 0x40)
        self.judge = Judge(emergency == "release", met)
        self._hosts = [Host(index, link, self.judge, rng) for index, link in enumerate([self._serial, *["socket"] * 2])]
        self._targets_mm, self._now, self._slow_rounds = [0, 0, 0], 0.0, 0
        self._start()

    def close(self):
        for host in self._hosts:
            host.forget_service()
        service, self._service = self._service, None
        return service and service.close()

    def _start(self):
        self._service = Service(self._robot, self._planner, self._folder, self._serial, self._now)
        self._served_at = self._ticked_at = self._planner_wakes_at = self._loop_wakes_at = self._now

    def run(self):
        rng, hosts = self._rng, self._hosts
        for host in hosts:
            host.damage_rate, host.pace = rng.choice([0.0, 0.05, 0.2]), rng.choice([1.0, 1.0, 0.25])
        self._send_job(rng.choice(hosts), unlock=True)
        rate = rng.choice([0.03, 0.1, 0.3])
        for _ in range(rng.randrange(30, 150)):
            while rng.random() < rate:
                self._act(rng.choice(hosts))
            self._round()
        if rng.random() < 0.12:
            self._kill()
        elif rng.random() < 0.3:
            self._drain()
        self._recover(rng.choice(hosts))
        self._met["run"] += 1
        self._met[f"run on a {self._serial}"] += 1

    # Time.

    def _round(self):
        """A period passes, or more of them while the loop is stalled. Either process may come first."""
        self._now += max(min(self._loop_wakes_at - self._now, 0.1), PERIOD_S)
        for host in self._hosts:
            host.speak()
        for step in (self._tick, self._serve) if self._rng.random() < 0.1 else (self._serve, self._tick):
            step()

    def _serve(self):
        if self._now < self._planner_wakes_at:
            return
        sent = [host.sent for host in self._hosts]
        if any(sent):
            self.diary.append((self.judge.tick, [[getattr(item, "text", item) for item in items] for items in sent]))
        self.judge.deliver(sent, self._now - self._served_at)
        self._met["stop while planning"] += self._service.planning and any(
            Signal.RESET in items or Signal.EMERGENCY in items for items in sent
        )
        reads = max([host.deliver(self._service) for host in self._hosts])
        self._slow_rounds -= self._service.planning
        self._service.serve(self._now, reads, self._slow_rounds > 0)
        self._served_at = self._now
        for host in select.select([host for host in self._hosts if host.fileno() is not None], [], [], 0)[0]:
            host.listen()

    def _tick(self):
        if self._now >= self._loop_wakes_at:
            require(self._service.tick(self._now), "the loop's process ended")
            self._observe()

    def _observe(self):
        gap_s, self._ticked_at = self._now - self._ticked_at, self._now
        self.judge.observe(self._counts(), gap_s)
        self._observe_wheels(gap_s)

    def _observe_wheels(self, gap_s):
        self.judge.observe_wheels(map(self._chip.pulse_us, wheels.CHANNELS), gap_s)
        self.judge.observe_pumps([(self._folder / f"chips/gpio-{gpio}.level").read_bytes() for gpio in pumps.GPIOS])

    def _counts(self):
        widths_us = map(self._chip.pulse_us, range(3))
        return tuple([width_us and round(width_us / servos.COUNT_US) for width_us in widths_us])

    # What can happen.

    def _act(self, host):
        choices = [
            (10, self._send_job),
            (4, self._send_jogs),
            (3, self._send_stream),
            (4, self._send_spin),
            (5, lambda host: host.script.append(Line(self._rng.choice(["$X", "M999"]), Kind.UNLOCK))),
            (4, lambda host: host.signal(Signal.HOLD)),
            (5, lambda host: host.signal(Signal.RESUME)),
            (2, lambda host: host.signal(Signal.CANCEL)),
            (3, lambda host: host.signal(Signal.RESET)),
            (2, lambda host: host.signal(Signal.EMERGENCY)),
            (2, self._hang_up),
            (3, self._send_job_and_hang_up),
            (4, self._stall),
            (3, self._plan_slowly),
            (2, self._make_noise),
            (0.1, self._flood),
            (0.3, self._leave_line_to_go_stale),
        ]
        if host.can_speak:
            weights, actions = zip(*choices, strict=True)
            self._rng.choices(actions, weights)[0](host)

    def _line(self, host, kind, form, reach_mm):
        rng, last_mm = self._rng, self._targets_mm[host.index]
        step_mm = rng.randint(3, reach_mm) * rng.choice([-1, 1])
        mm = self._targets_mm[host.index] = last_mm + step_mm if abs(last_mm + step_mm) < 100 else last_mm - step_mm
        axis = "XYZ"[host.index]
        feed = rng.choice([36_000, 36_000, 300 * abs(step_mm)])
        return Line(form.format(axis=axis, joint=axis.lower(), mm=mm, feed=feed), kind, counts_at(mm))

    def _move(self, host, reach_mm=90):
        forms = ["G1 {axis}{mm} F{feed}"] * 4 + ["G0 {axis}{mm}", "$MOVE={joint}:{mm}"]
        return self._line(host, Kind.MOVE, self._rng.choice(forms), reach_mm)

    def _begin(self, host, unlock=False):
        rng = self._rng
        if host.framing != "grbl" and rng.random() < 0.5:
            host.script.append(Line("M110", Kind.NUMBER))
        if unlock or rng.random() < 0.5:
            host.script.append(Line("$X", Kind.UNLOCK))
        if None in self.judge.path[-1]:
            host.script.append(Line(rng.choice(["M17", "M17 P1", "M17 P1"]), Kind.ENABLE))

    def _send_job(self, host, unlock=False, spin_chance=0.3):
        rng = self._rng
        self._begin(host, unlock)
        if rng.random() < spin_chance:
            self._send_spin(host)
        if rng.random() < spin_chance:
            on = int(rng.random() < 0.8)
            host.script.append(Line(pumps.OFF_AND_ON[host.index][on], Kind.SWITCH, on))
        lines = [self._move(host, rng.choice([10, 90])) for _ in range(rng.choice([1, 1, 2, 2, 3, 3, 5, 5, 22]))]
        for chance, line in (
            (0.12, Line(rng.choice(BAD_LINES).format("XYZ"[host.index]), Kind.BAD)),
            (0.15, Line(rng.choice(["G4 P0.1", "M400"]), Kind.WAIT)),
        ):
            if rng.random() < chance:
                lines.insert(rng.randrange(len(lines)), line)
        endings = [[("M400", Kind.WAIT)], [("M2", Kind.END)], [("M18", Kind.PARK)], []]
        host.script += lines + [Line(*ending) for ending in rng.choices(endings, [6, 3, 1, 2])[0]]

    def _send_jogs(self, host):
        self._begin(host)
        for _ in range(self._rng.randint(1, 3)):
            host.script.append(self._line(host, Kind.JOG, "$J=G90 {axis}{mm} F{feed}", 90))
        if self._rng.random() < 0.3:
            host.script.append(self._move(host))

    def _send_stream(self, host):
        self._begin(host)
        form = self._rng.choice(["G102 {axis}{mm}", "$TRACK={joint}:{mm}"])
        host.script += [self._line(host, Kind.TRACK, form, 90) for _ in range(self._rng.randint(1, 4))]

    def _send_spin(self, host):
        percent, time = self._rng.choice([-100, -40, 30, 100]), self._rng.choice(["", "", "@0.5"])
        host.script.append(Line(f"$SPIN=wheel{host.index}:{percent}{time}", Kind.SPIN, percent))

    def _hang_up(self, host):
        if host.link != "uart" and self._rng.random() < 0.3:
            host.leave_half_line(self._move(host).text.encode())
        host.signal(Signal.LEAVE)

    def _send_job_and_hang_up(self, host):
        host.window, host.pace = math.inf, 1.0
        self._send_job(host)
        host.speak()
        self._hang_up(host)

    def _flood(self, host):
        """More than one read takes, and a stop behind it."""
        if host.link == "socket" and host.framing == "grbl":
            host.window, host.pace = math.inf, 1.0
            host.script += [self._line(host, Kind.MOVE, "G0 {axis}{mm}" + " " * 400, 90) for _ in range(60)]
            host.speak()
            host.signal(self._rng.choice([Signal.HOLD, Signal.RESET, Signal.EMERGENCY]))
            self._met["flood"] += 1

    def _make_noise(self, _):
        if (host := self._hosts[0]).can_speak:
            if self._hosts[1].can_speak and self._rng.random() < 0.5:
                self._hosts[1].signal(Signal.HOLD)
            host.write_slowly(Line("noise", Kind.NOISE), self._rng.choice(NOISE), 5, b"\r\n$G\n")
            self._met["noise"] += 1

    def _leave_line_to_go_stale(self, host):
        if host.link != "socket" and host.framing == "grbl":
            host.write_slowly(Line("stale", Kind.BAD), self._move(host).text.encode(), round(2.2 / PERIOD_S), b"\n")
            self._met["stale half line"] += 1

    def _plan_slowly(self, _):
        self._slow_rounds = self._rng.randint(1, 8)

    def _stall(self, _):
        rng = self._rng
        length, who = rng.choice(list(STALLS_S)), rng.choice(["loop", "planner", "both"])
        if self._served_at == self._ticked_at == self._now or (who == "loop" and self._ticked_at == self._now):
            wakes_at = self._now + PERIOD_S + rng.uniform(*STALLS_S[length])
            self._loop_wakes_at = self._loop_wakes_at if who == "planner" else wakes_at
            self._planner_wakes_at = self._planner_wakes_at if who == "loop" else wakes_at
            self.diary.append((self.judge.tick, "stall", who, wakes_at - self._now))
            self._met[f"{length} stall of {who}"] += 1

    def _kill(self):
        victim = self._rng.choice(["loop", "planner"])
        self._send_job(self._rng.choice(self._hosts), unlock=True, spin_chance=0.8)
        for _ in range(self._rng.randrange(15)):
            self._round()
        self.diary.append((self.judge.tick, "kill", victim))
        self._met[f"{victim} killed while moving"] += self.judge.moving
        self._met["killed while turning"] += self.judge.turning
        self._met["killed with an output on"] += any(self.judge.pumps.on)
        if victim == "loop":
            self._service.kill_loop()
            self._loop_wakes_at = math.inf
            self._round()  # the planner answers on until it notices
            self._round()
            self.close()
        else:
            self._service.kill_planner()
            self.judge.stop()
            self._now = max(self._now, self._loop_wakes_at - PERIOD_S)
            for _ in range(12):
                self._now += PERIOD_S
                if not self._service.tick(self._now):
                    break
                self._observe()
            require(not self.judge.moving and self.close() == 0, "the orphaned loop did not brake and end")
        self._start()
        self.judge.restart(self._counts(), self._robot.safety.hold_through_crash)
        self._observe_wheels(0.0)

    def _run_until(self, done, rounds):
        for _ in range(rounds):
            if done():
                return
            self._round()
        require(False, "stuck", [host.unanswered for host in self._hosts])

    def _all_is_heard(self):
        awake = self._served_at == self._ticked_at == self._now
        return awake and all(host.can_speak and not host.sent for host in self._hosts)

    def _all_is_answered(self):
        return not any(host.script or host.unanswered for host in self._hosts)

    def _drain(self):
        """Left alone and not on hold, the service answers every line: no host waits for ever on another."""
        self._run_until(self._all_is_heard, 1000)
        self._hosts[1].signal(Signal.RESUME)
        for host in self._hosts:
            host.script.append(Line("M400", Kind.WAIT))
        self._run_until(self._all_is_answered, 3000)
        self._met["drain"] += 1

    def _recover(self, host):
        """Whatever has happened, a reset and an unlock bring the robot back."""
        for each in self._hosts:
            each.fall_silent()
        self._run_until(self._all_is_heard, 1000)
        self._round()  # an unlock that crosses the news of a fault is void, and rightly so
        host.signal(Signal.RESET)
        host.begin_afresh("grbl")
        host.window, host.pace = math.inf, 1.0
        self._targets_mm[host.index] = round(
            ((self.judge.path[-1][host.index] or servos.PARK) - servos.PARK) / servos.COUNTS_A_MM
        )
        host.script += [Line("$X", Kind.UNLOCK), Line("M17 P1", Kind.ENABLE)]
        host.script += [self._line(host, Kind.MOVE, "G0 {axis}{mm}", 5), Line("M2", Kind.END)]
        self._run_until(self._all_is_answered, 80)
        require(not host.refusals, "stuck", "a line was refused after a reset and an unlock")
