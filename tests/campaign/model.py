"""The rules of jobs and stops. The judge knows what the hosts sent, what they were told, and the chip's registers.

Host 0 moves only X, host 1 only Y and host 2 only Z, so every step of a servo must be explained by a line of one host.
The judge says what may happen, not what must: where the order of two links' bytes is open, it allows either.
"""

import math
from collections import Counter, deque
from dataclasses import dataclass
from enum import Enum

from tests.campaign.pumps import Pumps
from tests.campaign.servos import PARK, PERIOD_S, SERVOS_HALT_S, Braking, Limits, require
from tests.campaign.wheels import Wheels

PLANNER_TIMEOUT_TICKS = math.ceil(0.5 / PERIOD_S)
LONG_LOOP_STALL_S, LONG_PLANNER_STALL_S = 1.0, 2.0
CORNER_COUNTS = 2

Kind = Enum("Kind", "MOVE JOG TRACK SPIN SWITCH WAIT END ENABLE PARK BAD UNLOCK NUMBER QUERY NOISE")
Signal = Enum("Signal", "HOLD RESUME CANCEL RESET EMERGENCY LEAVE")
Answer = Enum("Answer", "OK BUSY REFUSED RESEND")
LIVE = {Kind.JOG, Kind.TRACK}
PROGRAM = {Kind.MOVE, Kind.SPIN, Kind.SWITCH, Kind.WAIT, Kind.END, Kind.ENABLE, Kind.PARK, Kind.BAD}


@dataclass(eq=False)
class Line:
    text: str
    kind: Kind
    target: float | None = None  # in counts, a wheel's percent, or 1 for an output that is to be on
    number: int | None = None
    damaged: bool = False
    overtaken: bool = False  # by a stop
    cancelled: bool = False
    hold: Braking | None = None  # since a hold overtook it
    accepted_at: int = 0
    braking: Braking | None = None  # since it was stopped


class Job:
    """One connection's, as far as its lines have been answered."""

    def __init__(self):
        self.waiting, self.moves = deque(), []
        self.ended = None  # Answer.BUSY if it was only turned away
        self.under_way = self.driving = False
        self.next_number = None

    def stop(self):
        for line in self.waiting:
            line.overtaken = True
        if self.under_way:
            self.ended = Answer.REFUSED

    def may_run(self, line):
        return not (line.overtaken or self.ended)

    def note(self, line, answer):
        kind = line.kind
        if answer is not Answer.OK:
            self.driving = False
            if kind in PROGRAM:
                self.ended = Answer.REFUSED if line.overtaken else self.ended or answer
        elif kind is Kind.UNLOCK or (kind is Kind.NUMBER and self.ended is Answer.BUSY):
            self.ended, self.under_way, self.driving, self.moves = None, False, False, []
        elif kind in PROGRAM:
            self.under_way = kind is not Kind.END
            self.driving = bool(self.waiting) and self.under_way and (self.driving or kind is Kind.MOVE)
        self.driving &= bool(self.waiting)


class Judge:
    def __init__(self, releases_in_emergency, met: Counter):
        self.met, self._releases_in_emergency = met, releases_in_emergency
        self.jobs = [Job(), Job(), Job()]
        self.path, self.speeds = [(None, None, None)], [0.0]
        self._limits = [Limits(), Limits(), Limits()]
        self._allowed = [[], [], []]  # each axis's lines that may still move it, in order
        self._powers = []  # and the lines that may enable or park the robot
        self._braking = self._hold = self._release_due = None
        self._locked = self._away = self._moved = False
        self._unheard_ticks, self._held_lines, self._wheels = 0, [], Wheels()
        self.pumps = Pumps()

    @property
    def tick(self):
        return len(self.path) - 1

    @property
    def moving(self):
        return self.speeds[-1] > 0

    @property
    def turning(self):
        return self._wheels.turning

    # What the hosts send.

    def deliver(self, sent, unread_s):
        """`sent` has each host's lines and signals, which the planner now reads after `unread_s` of not reading."""
        if unread_s > LONG_PLANNER_STALL_S:
            for job in self.jobs:
                if job.driving:
                    job.stop()
                    self.met["job ended by a long stall of the planner"] += 1
        if unread_s > LONG_PLANNER_STALL_S or self._unheard_ticks >= PLANNER_TIMEOUT_TICKS:
            self._lift_holds()  # a stop ends a hold, and there may have been one
        self._unheard_ticks = 0
        if not any(sent):
            return
        self._obey({item for items in sent for item in items if isinstance(item, Signal)})
        for host, items in enumerate(sent):
            for item in items:
                self._arrive(host, item)

    def _obey(self, signals):
        for signal in signals if self.moving else ():
            self.met[f"{signal.name.lower()} while moving"] += 1
        for signal in signals if any(self.pumps.on) else ():
            self.met[f"{signal.name.lower()} with an output on"] += 1
        for signal in signals if self._wheels.turning else ():
            self.met[f"{signal.name.lower()} while turning"] += 1
        jogging = any(line.kind is Kind.JOG for lines in self._allowed for line in lines)
        if signals & {Signal.HOLD, Signal.CANCEL}:
            self._cancel(range(3))
        if Signal.RESUME in signals:
            self._lift_holds()
        elif Signal.HOLD in signals:
            for job, allowed, spins in zip(self.jobs, self._allowed, self._wheels.lines, strict=True):
                for line in (*job.waiting, *allowed, *spins):
                    line.hold = line.hold or Braking(self.tick)
                    self._held_lines.append(line)
            if not jogging:  # a hold cancels a jog, and then holds nothing that is sent later
                self._hold = self._hold or Braking(self.tick)
        if signals & {Signal.RESET, Signal.EMERGENCY}:
            self.stop()
        if Signal.EMERGENCY in signals:
            self._locked = True
            if self._releases_in_emergency:
                self._release_due = self._release_due or self.tick + 2

    def _arrive(self, host, item):
        job = self.jobs[host]
        if isinstance(item, Line):
            job.waiting.append(item)
        elif item is Signal.RESET:
            self.jobs[host] = Job()
        elif item is Signal.EMERGENCY:
            job.stop()
        elif item is Signal.LEAVE:
            self._leave(host)
        elif item is not Signal.RESUME:
            for line in job.waiting:
                line.cancelled = line.kind in LIVE
        if isinstance(item, Line) and item.kind is Kind.UNLOCK:
            self._locked = False

    def _leave(self, host):
        """Its whole lines may still run, with nobody to hear the answers."""
        job = self.jobs[host]
        self._cancel([host])
        for line in job.waiting:
            if self._in_sequence(job, line):
                refused = line.kind is Kind.BAD or line.overtaken
                if job.may_run(line) and line.kind not in LIVE:
                    self._allow(host, line)
                job.note(line, Answer.BUSY if refused else Answer.OK)
        self.met["left lines to run"] += bool(job.waiting)
        self.jobs[host] = Job()

    def _cancel(self, hosts):
        for host in hosts:
            for line in (*self.jobs[host].waiting, *self._allowed[host]):
                if line.kind in LIVE:
                    line.cancelled = True
            self._brake(line for line in self._allowed[host] if line.cancelled)

    def stop(self):
        """Every job ends, whatever it has sent."""
        for job in self.jobs:
            job.stop()
        self._brake(line for lines in (*self._allowed, *self._wheels.lines, self._powers) for line in lines)
        self._brake(self.pumps.all_lines())
        self._lift_holds()
        if self.moving:
            self._braking = self._braking or Braking(self.tick)

    def _lift_holds(self):
        for line in self._held_lines:
            line.hold = None
        self._hold, self._held_lines = None, []

    def _brake(self, lines):
        for line in lines:
            line.braking = line.braking or Braking(self.tick)

    def restart(self, counts, keeps_holding):
        if keeps_holding and None not in self.path[-1] and self._moved:
            require(counts == self.path[-1], "a restart moved or dropped the servos", counts)
        self.jobs, self._allowed, self._powers = [Job(), Job(), Job()], [[], [], []], []
        self._braking = self._hold = self._release_due = None
        self._locked, self._moved, self._wheels = False, False, Wheels()
        self.pumps = Pumps()
        self.observe(counts, SERVOS_HALT_S)

    # What they are told.

    def answer(self, host, answer):
        """Returns the line that was answered."""
        job = self.jobs[host]
        require(job.waiting, "an answer to no line", host, answer)
        line = job.waiting.popleft()
        require(self._in_sequence(job, line) == (answer is not Answer.RESEND), "wrong about damage", line, answer)
        if answer is Answer.RESEND:
            self.met["resend"] += 1
            job.driving &= bool(job.waiting)
            return line
        if line.kind in PROGRAM | LIVE and answer is Answer.OK and not line.cancelled:
            require(job.may_run(line) and line.kind is not Kind.BAD, "an ended job went on", host, line)
            require(not self._locked, "an emergency stop was not latched", host, line)
            self._accept(host, job, line)
        elif line.kind is Kind.UNLOCK:
            require(answer is not Answer.OK or not line.overtaken, "an unlock outlived a stop", host, line)
        elif line.kind is Kind.MOVE:
            why = "overtaken" if line.overtaken else "of an ended job" if job.ended else answer.name.lower()
            self.met[f"move {why}"] += 1
        job.note(line, answer)
        return line

    def _in_sequence(self, job, line):
        if line.number is None:
            return True
        if line.damaged or (line.kind is not Kind.NUMBER and line.number != job.next_number):
            return False
        job.next_number = line.number + 1
        return True

    def _accept(self, host, job, line):
        if line.kind is not Kind.PARK:
            self._allow(host, line)
        if line.kind is Kind.SWITCH:
            self.pumps.answered(host, line)
        if line.kind is Kind.MOVE:
            job.moves.append(line)
        elif line.kind in (Kind.WAIT, Kind.END, Kind.PARK):
            require(line.kind is not Kind.PARK or self.path[-1][host] is None, "done too soon", line)
            self._require_run(host, job.moves)
            self.met["job done"] += bool(job.moves)
            job.moves = []
        self.met[f"{line.kind.name.lower()} accepted"] += 1

    def _allow(self, host, line):
        line.accepted_at = self.tick
        if line.kind in (Kind.ENABLE, Kind.PARK):
            self._powers.append(line)
            self._away &= line.text != "M17 P1"
        elif line.kind is Kind.SWITCH:
            self.pumps.allow(host, line)
        elif line.kind is Kind.SPIN:
            self._wheels.lines[host].append(line)
        elif line.target is not None:
            self._allowed[host].append(line)

    def _require_run(self, axis, moves):
        """The axis has passed each target in turn, and stood on the last."""
        tick = 0
        for line in moves:
            tick, near = max(tick, line.accepted_at), 0.51 if line is moves[-1] else CORNER_COUNTS
            while True:
                require(tick < self.tick, "done, but not all of it ran", axis, line)
                ends = self.path[tick][axis], self.path[tick + 1][axis]
                passes = None not in ends and min(ends) - near <= line.target <= max(ends) + near
                if passes and (line is not moves[-1] or ends[0] == ends[1]):
                    break
                tick += 1

    # What the servos do.

    def observe(self, counts, gap_s):
        """The three axes' counts after a tick, which came `gap_s` after the one before."""
        if gap_s > LONG_LOOP_STALL_S:
            self._lift_holds()
            if self.moving:
                self.stop()
                self.met["long stall while moving"] += 1
        if gap_s >= SERVOS_HALT_S:
            self.met["stall while moving"] += self.moving
            self.rest()
        before, steps = self.path[-1], [0, 0, 0]
        self.path.append(counts)
        for axis, (old, new) in enumerate(zip(before, counts, strict=True)):
            self._limits[axis].check(new)
            if old is not None and new is not None:
                steps[axis] = new - old
        self.speeds.append(math.hypot(*steps))
        if self.moving:
            self._judge_motion(counts, steps)
        else:
            self._braking = None
        if counts.count(None) != before.count(None) or self._release_due:
            self._judge_power(before, counts)
        self._unheard_ticks += 1
        if self._unheard_ticks == PLANNER_TIMEOUT_TICKS and self.moving:
            self.stop()
            self.met["planner hung while moving"] += 1

    def observe_pumps(self, levels):
        """A line is set before its command is answered."""
        for host, job in enumerate(self.jobs):
            if job.waiting and (line := job.waiting[0]).kind is Kind.SWITCH and job.may_run(line):
                self.pumps.allow(host, line)
        self.pumps.observe(levels, self.tick)

    def observe_wheels(self, widths_us, gap_s):
        """After `observe`."""
        if self._wheels.turning and (gap_s > LONG_LOOP_STALL_S or self._unheard_ticks == PLANNER_TIMEOUT_TICKS):
            self._brake(self._wheels.all_lines())
            self._lift_holds()
            self.met["stall while turning"] += 1
        self._wheels.observe(widths_us, self.tick, self._hold)

    def rest(self):
        for limits in self._limits:
            limits.rest()

    def _judge_motion(self, counts, steps):
        self._moved = True
        require(not self._braking or self._braking.allows(self.speeds), "braked late", self.speeds[-9:])
        require(not self._hold or self._hold.allows(self.speeds), "moved on hold", self.speeds[-9:])
        for axis, step in enumerate(steps):
            if step and not (self._heads_for(PARK, counts[axis], step) and self._may_park()):
                lines = self._allowed[axis]
                while lines and not (self._heads_for(lines[0].target, counts[axis], step) and self._lives(lines[0])):
                    del lines[0]
                require(lines, "moved with no line to run", axis, self.path[-9:])

    def _heads_for(self, target, count, step):
        return (target - count) * math.copysign(1, step) > -0.51

    def _lives(self, line):
        return all(since is None or since.allows(self.speeds) for since in (line.braking, line.hold))

    def _may_park(self):
        """M18 is answered only once it is over."""
        for job in self.jobs:
            if job.waiting and (line := job.waiting[0]).kind is Kind.PARK and job.may_run(line):
                self._powers += [line] * (line not in self._powers)
        return any(line.kind is Kind.PARK and self._lives(line) for line in self._powers)

    def _judge_power(self, before, counts):
        if counts.count(None) < before.count(None):
            lines = [line for line in self._powers if not line.braking or self.tick <= line.braking.tick + 2]
            texts = {line.text for line in lines}
            require("M17 P1" in texts or ("M17" in texts and not self._away), "enabled with no line to run", texts)
            self._moved = False
        elif counts.count(None) > before.count(None):
            parked = set(before) == {PARK} and self._may_park()
            require(self._release_due or parked or not self._moved, "dropped the servos", before)
            self._away = any(count is not None and abs(count - PARK) > 2 for count in before)
            self.met["release"] += 1
            self.met["stop while enabling"] += None in before
        if self._release_due:
            require(self.tick < self._release_due or counts.count(None) == 3, "released late")
            self._release_due = None if counts.count(None) == 3 else self._release_due
