"""`elastiq calibrate`: each board's oscillator, then each servo in turn."""

from collections.abc import Sequence

import numpy as np

from elastiq.calibrate.editor import REHEARSAL_NOTE, Changes, RobotEditor, new_points
from elastiq.calibrate.nudge import NUDGE_RANGE_US, Nudger
from elastiq.calibrate.progress import Notes, Progress, ProgressFile
from elastiq.calibrate.rig import Rig, open_rig
from elastiq.calibrate.servo_dialogue import HELP, ServoDialogue
from elastiq.calibrate.terminal import ask, ask_number, confirm, number
from elastiq.errors import ElastiqError
from elastiq.hardware.registers import CHANNELS, COUNTS
from elastiq.robot.points import longest_pulse_us
from elastiq.robot.schema import FASTEST_OSCILLATOR_HZ, SLOWEST_OSCILLATOR_HZ

TEST_PULSE_US = 1500.0


class Dialogue:
    def __init__(self, editor: RobotEditor, servo_names: Sequence[str], simulate: bool) -> None:
        self._editor, self._simulate = editor, simulate
        self._file = ProgressFile(editor.path, simulate)
        robot, saved = editor.robot, self._file.load()
        every = [servo.name for servo in robot.servos]
        nominal = [servo.name for servo in robot.servos if servo.nominal]
        self._progress = progress = saved or Progress()
        if saved is None and not servo_names:
            progress.boards_left, progress.servos_left = list(robot.boards), nominal or every
        progress.boards_left = [name for name in progress.boards_left if name in robot.boards]
        progress.servos_left = [name for name in dict.fromkeys([*servo_names, *progress.servos_left]) if name in every]
        self._asked_for, self._resuming = list(servo_names), saved is not None and not servo_names
        self._helped = False

    def run(self) -> None:
        progress = self._progress
        with open_rig(self._editor.robot, self._simulate):  # so that a missing or busy board is the first thing said
            print(f"{'Resuming the calibration of' if self._resuming else 'Calibrating'} {self._editor.path}.")
        print("Only one servo has power at a time, so support the robot. Ctrl-C lets go and keeps every answer.")
        if self._simulate:
            print(REHEARSAL_NOTE)
        for board in [] if self._asked_for else list(progress.boards_left):
            self._measure_oscillator(board)
            progress.boards_left.remove(board)
            self._file.save(progress)
        with open_rig(self._editor.robot, self._simulate) as rig:
            for name in list(dict.fromkeys(self._asked_for or progress.servos_left)):
                self._calibrate_servo(rig, [servo.name for servo in self._editor.robot.servos].index(name))
                self._finish(name)
        if self._editor.backup is not None:
            print(f"\nSaved {self._editor.path}. The old file is {self._editor.backup}.")

    def _finish(self, name: str) -> None:
        self._progress.servos_left = [other for other in self._progress.servos_left if other != name]
        self._progress.notes.pop(name, None)
        self._file.save(self._progress)

    def _measure_oscillator(self, name: str) -> None:
        robot = self._editor.robot
        board, servos = robot.boards[name], [servo for servo in robot.all_servos if servo.board == name]
        channel = max(set(range(CHANNELS)) - {servo.channel for servo in servos}, default=CHANNELS - 1)
        print(f"\nBoard {name} ({board.address:#x}). Its clock may be 8 % off, which a meter with a Hz range can show.")
        print("This is optional: the servos' points make up for it, as long as they stay with this board.")
        if not confirm(f"Measure it? Nothing may be plugged into channel {channel}"):
            return
        with open_rig(robot, self._simulate, [(name, channel)]) as rig:
            count_us = float(rig.bank.count_us[0])
            hz_per_oscillator_hz = 1e6 / (COUNTS * count_us * board.oscillator_hz)
            rig.bank.write(np.array([round(min(TEST_PULSE_US, longest_pulse_us(board)) / count_us)]))
            lowest_hz, highest_hz = hz_per_oscillator_hz * np.array([SLOWEST_OSCILLATOR_HZ, FASTEST_OSCILLATOR_HZ])
            measured_hz = ask_number(f"Hz between channel {channel}'s signal pin and GND", lowest_hz, highest_hz)
        if measured_hz is None:
            return
        oscillator_hz = int(round(measured_hz / hz_per_oscillator_hz, -3))
        changes: Changes = {("boards", name, "oscillator_hz"): oscillator_hz}
        for servo in servos:
            if not servo.nominal:  # they were found with the old rate, and must go on getting the same real pulses
                changes |= new_points(
                    servo, servo.degrees, np.array(servo.pulses_us) * board.oscillator_hz / oscillator_hz
                )
            self._progress.notes.pop(servo.name, None)
        self._editor.save(self._editor.draft(changes))
        print(f"Its oscillator runs at {oscillator_hz / 1e6:.3f} MHz.")

    def _calibrate_servo(self, rig: Rig, index: int) -> None:
        robot, progress = self._editor.robot, self._progress
        servo = robot.servos[index]
        print(
            f"\nServo {servo.name} ({index + 1} of {len(robot.servos)}): board {servo.board}, channel {servo.channel}."
        )
        nudger = self._nudger(rig, index)
        start_us = self._ask_for_start(index, nudger)
        if start_us is None:
            return
        if not self._helped:
            print(HELP)
            self._helped = True
        nudger.start(start_us)
        notes = progress.notes.setdefault(servo.name, Notes())
        calibrated = {other.name for other in robot.servos if not other.nominal}.union(progress.measured)
        talk = ServoDialogue(self._editor, index, nudger, notes, lambda: self._file.save(progress), calibrated)
        self._editor.save(talk.run())
        progress.measured.append(servo.name)
        self._finish(servo.name)
        nudger.glide(nudger.nearest_count(self._park_us(index)))
        rig.bank.release(parked=False)

    def _ask_for_start(self, index: int, nudger: Nudger) -> float | None:
        servo = self._editor.robot.servos[index]
        start_us = sum(servo.range_us) / 2 if servo.nominal else self._park_us(index)
        where = "the middle of its travel" if servo.nominal else "park"
        print(f"Hold its joint near {where}: it jumps to the first pulse. Or type another pulse, `skip`, or `keep` to")
        print(f"accept the file's points as they are ({min(servo.pulses_us):.0f} to {max(servo.pulses_us):.0f} us).")
        while answer := ask(f"Enter starts {servo.name} at {start_us:.0f} us"):
            if answer == "keep" and servo.nominal:
                self._editor.save(self._editor.draft({("servos", servo.name, "nominal"): False}))
            if answer in ("keep", "skip"):
                return None
            shortest_us, longest_us = nudger.range_us
            if (typed_us := number(answer)) is not None and shortest_us <= typed_us <= longest_us:
                return typed_us
            print(f"Type Enter, skip, keep, or a pulse from {shortest_us:.0f} to {longest_us:.0f} us.")
        return start_us

    def _park_us(self, index: int) -> float:
        robot = self._editor.robot
        return robot.servos[index].pulse_at(robot.coupling[index] @ robot.park)

    def _nudger(self, rig: Rig, index: int) -> Nudger:
        robot, bank = self._editor.robot, rig.bank
        servo, counts = robot.servos[index], np.zeros(len(robot.servos), dtype=np.int64)

        def send(count: int) -> None:
            if rig.stop_pressed is not None and rig.stop_pressed():
                raise ElastiqError("The emergency stop is pressed. Let it go, and run the same command to resume.")
            counts[index] = count
            bank.write(counts)
            bank.verify()

        shortest_us = min(NUDGE_RANGE_US[0], *servo.pulses_us)
        longest_us = max(min(NUDGE_RANGE_US[1], longest_pulse_us(robot.boards[servo.board])), *servo.pulses_us)
        return Nudger(send, float(bank.count_us[index]), bank.period_s, shortest_us, longest_us)
