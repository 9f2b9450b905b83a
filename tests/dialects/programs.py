"""Seeded programs in the styles of CAM posts, plotters, lasers and slicers, rounded as those programs round."""

import cmath
import math
import random
from typing import NamedTuple

DEFAULT_FEED_MM_MIN = 1500
PLANES = {"G17": (0, 1, 2), "G18": (2, 0, 1), "G19": (1, 2, 0)}

# Lines that must be refused, and a pattern for what the refusal must say.
TRAPS = {
    "G4 P500": "500 milliseconds",
    "G04 X1.5": "Fanuc",
    "G4 P1 S2": "both P and S",
    "G1 X1 Y1 E0.42": "extruder",
    "M104 S210": "no heater",
    "G43.1 Z12.5": "tool length",
    "G41 G1 X1": "G41 is not supported",
    "G81 X1 Y1 Z-1 R1": "G81 is not supported",
    "G80 X1": "G80",
    "G93": "G93 is not supported",
    "G2 X1 I1 P2": "P needs",
    "G1 X1,5": "decimal comma",
    "M21 G90 G0 X1": "joint angles",
    "G90 G0 X9000": "out of reach|would be exceeded",
}


class Line(NamedTuple):
    text: str
    for_rs274: str  # the same but for what only Grbl or Marlin knows


class Writer:
    """Keeps the exact place, as a CAM program does, and writes it rounded."""

    def __init__(self, rng, inches=False):
        self.rng, self.lines, self.here = rng, [], [0.0, 0.0, 0.0]
        self.set_units(inches)
        self.gap, self.terse = rng.choice([" ", " ", ""]), rng.random() < 0.5
        self.zero, self.numbered = rng.choice(["", "0"]), rng.random() < 0.25
        self.case, self.trims = rng.choice([str.upper] * 5 + [str.lower]), rng.random() < 0.5
        self.plane, self.relative, self.absolute_centres, self.motion = "G17", False, False, None

    def set_units(self, inches):
        self.mm, self.places = (25.4, self.rng.choice([3, 4, 4])) if inches else (1, self.rng.choice([2, 3, 3, 3, 4]))

    def say(self, *texts, for_rs274=None):
        for text in texts:
            label = f"N{10 * len(self.lines)} " if self.numbered and text[0] not in "%O(;" else ""
            self.lines.append(Line(self.case(label + text), text if for_rs274 is None else for_rs274))

    def rounded(self, value_mm):
        return round(value_mm / self.mm, self.places)

    def word(self, letter, value):
        digits = f"{value:.{self.places}f}"
        return letter + (digits.rstrip("0").replace("-0.", "-.") if self.trims and value else digits)

    def feed(self):
        return f"F{self.rng.choice([600, 1200, 2400, 6000]) / self.mm:.1f}"

    def move(self, motion, end, *more, whole=False):
        steps = [self.rounded(new) - self.rounded(old) for new, old in zip(end, self.here, strict=True)]
        values = steps if self.relative else map(self.rounded, end)
        words = [self.word(*pair) for *pair, step in zip("XYZ", values, steps, strict=True) if step or whole]
        words = words or [self.word("X", 0 if self.relative else self.rounded(end[0]))]
        code = [] if self.terse and motion == self.motion else [f"G{self.zero}{motion}"]
        self.say(self.gap.join([*code, *words, *more]))
        self.here, self.motion = list(end), motion

    def start_afresh(self, z=5.0):
        """After a change of units or offsets, a post says where to go in full."""
        self.say("G90")
        self.relative, self.motion = False, None
        self.move(0, [self.rng.uniform(-80, 80), self.rng.uniform(-80, 80), z], whole=True)

    def to_height(self, motion, z, *more):
        self.move(motion, [*self.here[:2], z], *more)

    def line(self, motion, *more):
        step = cmath.rect(10 ** self.rng.uniform(-3, 1.6), self.rng.uniform(0, math.tau))
        self.move(motion, [self.here[0] + step.real, self.here[1] + step.imag, self.here[2]], *more)

    def arc(self, *more, helix=False):
        """From 20 micrometres to 5 metres in radius, and from below the last digit to a whole turn in length."""
        rng, (u, v, normal) = self.rng, PLANES[self.plane]
        radius = 10 ** rng.choice(
            [rng.uniform(-1.7, 0), rng.uniform(0, 1.6), rng.uniform(0, 1.6), rng.uniform(1.6, 3.7)]
        )
        digit = self.mm * 10**-self.places / radius
        tiny, quarters = digit * 10 ** rng.uniform(0, 2), math.pi / 2 * rng.randint(1, 4)
        sweep = rng.choice([tiny, tiny, quarters, quarters, math.tau - tiny, *[rng.uniform(0, math.tau)] * 4])
        sweep = min(abs(sweep), math.tau) if radius < 40 else min(abs(sweep), 60 / radius)
        if rng.random() < 0.01:
            sweep = digit * rng.random()
        motion, bearing = rng.choice([2, 3]), rng.choice([math.pi / 2 * rng.randrange(4), rng.uniform(0, math.tau)])
        centre = complex(self.here[u], self.here[v]) - cmath.rect(radius, bearing)
        last, end = centre + cmath.rect(radius, bearing + (sweep if motion == 3 else -sweep)), list(self.here)
        if sweep < math.tau:
            end[u], end[v] = last.real, last.imag
        end[normal] -= helix * rng.uniform(0, 2)
        if rng.random() < 0.25 and sweep < 6 and abs(sweep - math.pi) > 0.1 * (rng.random() < 0.9):
            words = [self.word("R", self.rounded(radius if sweep <= math.pi else -radius))]
        else:
            offsets = {u: centre.real, v: centre.imag}
            if not self.absolute_centres:  # posts take the difference before rounding, or after
                start = [self.rounded(value) * self.mm for value in self.here] if self.trims else self.here
                offsets = {axis: value - start[axis] for axis, value in offsets.items()}
            values = {axis: self.rounded(value) for axis, value in sorted(offsets.items())}
            omits = self.terse and not self.absolute_centres and any(values.values())
            words = [self.word("IJK"[axis], value) for axis, value in values.items() if value or not omits]
        self.move(motion, end, *words, *more, whole=not self.terse)

    def contour(self, arc_share, *more):
        for _ in range(self.rng.randint(2, 6)):
            self.arc(*more) if self.rng.random() < arc_share else self.line(1, *more)

    def sometimes(self, chance, *texts, for_rs274=None):
        if happens := self.rng.random() < chance:
            self.say(self.rng.choice(texts), for_rs274=for_rs274)
        return happens

    def choose_distance(self):
        self.relative = self.sometimes(0.2, "G91")

    def place(self, letters="XYZ"):
        return " ".join(self.word(letter, self.rounded(self.rng.uniform(-40, 40))) for letter in letters)


def cam_post(w):
    w.sometimes(0.5, "%", "O1001 (bracket)", for_rs274="")
    w.say("(T1 D=3.175 CR=0. - flat end mill)", w.rng.choice(["G90 G94 G17", "G17 G40 G49 G80 G90", "G90 G91.1"]))
    for tool in range(1, w.rng.randint(2, 3)):
        w.set_units(w.rng.random() < 0.3)
        w.say("G21" if w.mm == 1 else "G20")
        w.sometimes(0.5, "G28 G91 Z0.", "G91 G30 Z0", f"G90 G53 G0 Z{450 / w.mm:.1f}")
        w.say(f"T{tool} M6", "S12000 M3", "G90")
        w.sometimes(0.3, f"G10 L2 P{w.rng.randint(0, 6)} {w.place()}", f"G10 L20 P1 {w.place('XY')}")
        w.sometimes(0.6, "G54", "G54", "G55", "G56", "G59")
        if w.rng.random() < 0.2:
            w.start_afresh()
            w.say(w.rng.choice([f"G92 {w.place()}", f"G92 {w.place('Z')}", "G92.1"]))
        w.sometimes(0.3, "G64 P0.01", "G61", "M8", f"G43 H{tool}", "G4 P2.5")
        w.start_afresh()
        w.absolute_centres = w.rng.random() < 0.15
        w.say("G90.1" if w.absolute_centres else "G91.1")
        if not w.absolute_centres:
            w.choose_distance()
        w.to_height(1, -1.0, w.feed())
        for _ in range(w.rng.randint(0, 2)):
            w.plane = w.rng.choice(list(PLANES))
            w.say(w.plane)
            w.arc(helix=w.rng.random() < 0.5)
        w.plane = "G17"
        w.say("G17")
        w.contour(0.6)
        w.to_height(0, 15.0)
        w.sometimes(0.3, "M9", "M5", "M1")
    if w.sometimes(0.5, "G28 G91 Z0."):
        w.sometimes(0.7, "G28 G91 X0. Y0.")
    w.say(w.rng.choice(["M30", "M2"]))


def plotter(w):
    w.say("G21", "G17", "; drawn with a 0.5 mm pen")
    w.lines.append(Line("", f"F{DEFAULT_FEED_MM_MIN}"))
    w.sometimes(0.3, "G92 X-150 Y-100", "G92 X-150 Y-100 Z50")
    w.sometimes(0.5, w.feed())
    down, up = w.rng.choice([("M3 S90", "M5"), ("M300 S30", "M300 S50"), ("M280 P0 S10", "M280 P0 S80 T200")])
    for _ in range(w.rng.randint(1, 3)):
        w.start_afresh(z=0.0)
        w.choose_distance()
        w.say(down, for_rs274="")
        w.sometimes(0.5, "G4 P0.15") or w.sometimes(0.5, "G4 S1", for_rs274="G4 P1")
        w.contour(0.4)
        w.say(up, for_rs274="")
        w.sometimes(0.1, "M0 Swap the marker", "M0", for_rs274="M0")
    w.sometimes(0.5, "M2")


def laser(w):
    w.say("; Bounds: X-80 Y-80 to X80 Y80", "G00 G17 G40 G21 G54", w.rng.choice(["M4", "M3 S0", "M4 S0"]))
    for _ in range(w.rng.randint(1, 3)):
        w.start_afresh(z=0.0)
        w.choose_distance()
        w.line(1, "S0", w.feed())
        for _ in range(w.rng.randint(0, 5)):
            w.move(1, [w.here[0] + w.rng.uniform(0.05, 3), *w.here[1:]], f"S{w.rng.randrange(1001)}")
        w.contour(0.4, *w.rng.choice([(), ("S800",)]))
    w.say("M9", "G1 S0", "M5", "G90", "G0 X0 Y0")
    w.sometimes(0.5, "M2")


def slicer(w):
    habits = ["M140 S0", "M104 T0 S0", "M107", "M82", "M73 P0 R12", "M201 X500 Y500", "M117 Layer 1", "M84 S600"]
    w.say(";FLAVOR:Marlin", *w.rng.sample(habits, 3), "G92 E0", for_rs274="")
    w.say("G21 ;metric values", "G90")
    w.say(w.rng.choice(["G28", "G28 X0 Y0 Z0", "G28 X Y Z"]), for_rs274="G28")
    for layer in range(1, w.rng.randint(2, 4)):
        w.say(f";LAYER:{layer}")
        w.start_afresh(z=0.2 * layer)
        w.line(0, w.feed())
        w.sometimes(0.3, "M106 S255", "M204 S800", "M400", "M220 S120", for_rs274="")
        w.contour(0.3)
    w.say("G91", "G1 Z10 F600", "G90")
    w.sometimes(0.7, "G28 X0 Y0", "G28 X Y", for_rs274="G91 G28 X0 Y0")
    w.sometimes(0.7, "M84", for_rs274="G28")


STYLES = (cam_post, plotter, laser, slicer)


def program(seed):
    """The lines, and the index and cause of the trap that one program in ten has."""
    rng = random.Random(seed)
    writer = Writer(rng)
    STYLES[seed % len(STYLES)](writer)
    if rng.random() > 0.1:
        return writer.lines, None
    index, trap = rng.randrange(1, len(writer.lines)), rng.choice(list(TRAPS))
    return [*writer.lines[:index], Line(trap, ""), *writer.lines[index:]], (index, TRAPS[trap])
