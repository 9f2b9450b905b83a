"""The cost of a tick, beside the same work done with ikpy and ServoKit. Both write to a bus that takes no time.

    pip install '.[peers]'
    python -m benchmarks.tick

Each figure is the mean over a path, in the quickest of some interleaved rounds. ikpy starts from its last answer. Its
backends, optimisers and tolerances are tried, with and without the orientation, and the quickest that keeps the tip
within 0.01 mm is the one compared.
"""

import gc
import math
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.peer_solvers import Case, ikpy_chain
from benchmarks.peers import urdf_of
from benchmarks.report import save, show
from elastiq.control.controller import Controller
from elastiq.control.virtual import warm_up
from elastiq.demo.drawing import fit_drawing
from elastiq.hardware.buses import EmulatedBuses
from elastiq.motion.moves import JointMove, PoseMove, Target
from elastiq.motion.planner import Planner
from elastiq.realtime.machine import Machine
from elastiq.realtime.outputs import open_bank
from elastiq.robot.load import load_robot

ROUNDS, STREAMED_TICKS, PEER_TICKS = 7, 400, 20
CIRCLE_M, CIRCLE_S = 0.015, 2.0
TOLERANCE_M = 1e-5
IKPY_SETTINGS = [
    {"backend": "numpy", "tol": tol, "optimizer_kwargs": {"method": method}, "orientation_mode": mode}
    for tol in (1e-2, 1e-4, 1e-6)
    for method in ("trf", "dogbox")
    for mode in (None, "Z", "all")
] + [{"backend": "jax", "tol": 1e-4, "scipy_method": method} for method in ("trf", "dogbox")]


def make_null(bus):
    """From now on writes go nowhere, and reads give the registers as they are now."""
    registers = {address: bytes(chip.registers) for address, chip in bus.chips.items()}

    def read(address, request, reply, *, in_start=0, **_):
        reply[in_start] = registers[address][request[0]]

    bus.writeto, bus.writeto_then_readfrom = lambda address, data, start=0, end=None: None, read


class Ours:
    def __init__(self, robot, joints):
        buses, self.now, self.joints = EmulatedBuses(), 0.0, joints
        warm_up(robot, planner := Planner(robot))
        self.machine = Machine(robot, open_bank(robot, buses), planner.scene.lookout, stance=planner.stance)
        self.controller = Controller(robot, planner, self.machine, lambda: self.now)
        make_null(buses.bus(1))
        self.controller.enable()
        self.settle()
        self.go_to_start()

    def tick(self):
        self.now += self.controller.period_s
        self.machine.tick(self.now)
        self.controller.poll()

    def settle(self):
        path = []
        while not self.controller.loop.at_rest:
            self.tick()
            path.append(self.controller.status().joints)
        return np.array(path)

    def go_to_start(self):
        self.settle()
        self.controller.submit(PoseMove("park"))  # which also zeroes the body's pose
        self.controller.submit(JointMove(dict(enumerate(self.joints))))
        self.settle()

    def run(self, moves):
        self.go_to_start()
        self.queue(moves)
        return self.settle()

    def queue(self, moves):
        for move in moves:
            self.controller.submit(move)
            if not self.controller.accepts_moves:
                self.machine.run_ahead(0)
                self.controller.poll()

    def programmed(self, moves, ticks):
        self.go_to_start()
        controller, machine, period_s = self.controller, self.machine, self.controller.period_s
        times = (self.now + period_s * np.arange(1, ticks + 1)).tolist()
        began = time.perf_counter()
        self.queue(moves)
        planned = time.perf_counter()
        for self.now in times:
            machine.tick(self.now)
            controller.poll()
        ended = time.perf_counter()
        return {"tick": (ended - planned) / ticks, "with_planning": (ended - began) / ticks}

    def streamed(self, tips_m):
        self.go_to_start()
        controller, machine, ticking_s = self.controller, self.machine, 0.0
        lines = [[Target(limb, tuple(xyz)) for limb, xyz in enumerate(row)] for row in tips_m.tolist()]
        for targets in lines:  # a pass of its own, since reading the clock would count in the whole
            controller.poll()
            controller.stream(targets)
            self.now += controller.period_s
            accepted = time.perf_counter()
            machine.tick(self.now)
            ticking_s += time.perf_counter() - accepted
        self.go_to_start()
        times = (self.now + controller.period_s * np.arange(1, len(lines) + 1)).tolist()
        began = time.perf_counter()
        for self.now, targets in zip(times, lines, strict=True):
            controller.poll()
            controller.stream(targets)
            machine.tick(self.now)
        ended = time.perf_counter()
        self.settle()
        miss_m = np.abs(np.array(controller.status().tips)[:, :3] - tips_m[-1]).max()
        assert miss_m < TOLERANCE_M, f"the stream ended {miss_m} m from its last target"
        return {"tick": ticking_s / len(lines), "with_planning": (ended - began) / len(lines)}


def position_only(case):
    """An ikpy chain, compiled as ikpy would, but for one of its nine modes: all of them take a minute."""
    import jax

    chain = ikpy_chain(case, jax_precompile=False)
    cache, links = chain.jax_cache, len(chain.links)
    examples = jax.numpy.zeros(cache.n_active), jax.numpy.eye(4), jax.numpy.zeros(links)
    residuals = cache._create_residual_function(None, False)
    cache._ik_residuals[None, False] = jax.jit(residuals).lower(*examples).compile()
    cache._ik_jacobian[None, False] = jax.jit(jax.jacfwd(residuals)).lower(*examples).compile()
    return chain


class Theirs:
    """Angles go to ServoKit as they are, with none of Elastiq's calibration, limits on speed or checks."""

    def __init__(self, robot, joints, folder):
        from adafruit_servokit import ServoKit

        self.robot, self.joints, self.chains = robot, joints, []
        for limb in robot.limbs:
            (urdf := folder / f"{limb.name}.urdf").write_text(urdf_of(limb.chain))
            self.chains.append(position_only(Case(limb.chain, "position", urdf)))
        buses = EmulatedBuses()
        kits = {
            name: ServoKit(channels=16, i2c=buses.connect(board.bus, board.address), address=board.address)
            for name, board in robot.boards.items()
        }
        self.servos = [kits[servo.board].servo[servo.channel] for servo in robot.servos]
        self.lowest_deg = np.array([servo.degrees[0] for servo in robot.servos])
        make_null(buses.bus(1))

    def follow(self, frames, settings):
        """Seconds a tick, and the worst miss."""
        limbs, joints, answers = self.robot.limbs, self.joints.copy(), []
        starts = [
            chain.active_to_full(joints[limb.columns], np.zeros(len(chain.links)))
            for chain, limb in zip(self.chains, limbs, strict=True)
        ]
        began = time.perf_counter()
        for row in frames:
            for index, chain in enumerate(self.chains):
                starts[index] = chain.inverse_kinematics_frame(row[index], starts[index], **settings)
                joints[limbs[index].columns] = chain.active_from_full(starts[index])
            for servo, degrees in zip(
                self.servos, (self.robot.coupling @ joints - self.lowest_deg).tolist(), strict=True
            ):
                servo.angle = min(max(degrees, 0.0), 180.0)
            answers.append(joints.copy())
        took_s = time.perf_counter() - began
        misses_m = (frames_of(self.robot, np.array(answers)) - frames)[..., :3, 3]
        return took_s / len(frames), np.linalg.norm(misses_m, axis=-1).max()

    def best_settings(self, frames):
        can_turn, times_s = self.robot.limbs[0].goal != "position", []
        candidates = [settings for settings in IKPY_SETTINGS if can_turn or not settings.get("orientation_mode")]
        for settings in candidates:
            self.follow(frames[:1], settings)  # first calls are slow
            took_s, miss_m = self.follow(frames, settings)
            times_s.append(took_s if miss_m <= TOLERANCE_M else math.inf)
        assert min(times_s) < math.inf, "ikpy cannot follow this path"
        return candidates[int(np.argmin(times_s))]


def frames_of(robot, joints):
    return np.stack([limb.chain.forward(joints[:, limb.columns]) for limb in robot.limbs], axis=1)


def circles(robot, joints):
    """Every tip goes round an upright circle from where it is, with a point for each tick."""
    turns = np.arange(1, STREAMED_TICKS + 1) * math.tau / (50 * CIRCLE_S)
    offsets_m = CIRCLE_M * np.column_stack([np.sin(turns), 0 * turns, 1 - np.cos(turns)])
    frames = frames_of(robot, joints[None]).repeat(len(turns), axis=0)
    frames[..., :3, 3] += offsets_m[:, None]
    return frames


def compare(run_ours, theirs, frames):
    frames = frames[:PEER_TICKS]
    settings = theirs.best_settings(frames)
    rounds = [run_ours() | {"ikpy": theirs.follow(frames, settings)[0]} for _ in range(ROUNDS)]
    best_us = {name: 1e6 * min(each[name] for each in rounds) for name in rounds[0]}
    return {f"{name}_us": took for name, took in best_us.items()} | {
        "tick_ratio": best_us["ikpy"] / best_us["tick"],
        "with_planning_ratio": best_us["ikpy"] / best_us["with_planning"],
        "ikpy_settings": settings,
    }


def measure(name, folder):
    robot = load_robot(name)
    drawing = fit_drawing(robot)
    ours, theirs = Ours(robot, drawing.start), Theirs(robot, drawing.start, folder)
    gc.freeze()

    def programmed(moves):
        path = ours.run(moves)
        figures = compare(lambda: ours.programmed(moves, len(path)), theirs, frames_of(robot, path))
        return figures | {"ticks_a_move": len(path) / len(moves)}

    moves, frames = list(drawing.moves()), circles(robot, drawing.start)
    return {
        "star": programmed(moves[:6]),
        "drawing": programmed(moves),
        "streamed": compare(lambda: ours.streamed(frames[..., :3, 3]), theirs, frames),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        figures = {name: measure(name, Path(temporary)) for name in ("braccio", "hexapod")}
    show(figures)
    save("tick", figures, ["ikpy", "jax", "adafruit-circuitpython-servokit"])
