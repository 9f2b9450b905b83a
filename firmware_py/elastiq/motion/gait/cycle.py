"""Where the feet are on each tick of a walk.

A foot that is down moves backward through the carriage, exactly as the ground does. A foot that swings goes from ground
to ground on a cycloid, so it leaves and lands with no speed, and it lands half a stance ahead of its home.
"""

import math

from elastiq.kinematics.quaternion import add, dot, scale, subtract
from elastiq.kinematics.tree import Vector
from elastiq.motion.curves import norm
from elastiq.motion.gait.plane import ZERO, carried, follow, is_still, turned, velocity_at
from elastiq.motion.gait.state import ENDED, RETIRING, STOPPING, WALKING, Cycle, Foot
from elastiq.native import kernel

SHIFTING, BRAKING = 2.0, 3.0  # in multiples of the walk's acceleration
STROKE_SLACK = 1.1
LEAST_ROOM_STRIDES = 0.2
HOME_M = 0.001  # a foot this near its home need not step
SWAY_ROUNDS = 6
SWAYED_M = 0.003
QUICK_CYCLE_S = 1.5  # a gait that is slower does not step back home once its host has gone
RISE_RADII_S = 0.6
LEVELLING_PER_S, STEPPING_LEVELLING_PER_S = 2.0, 0.7  # any faster, and it would chase a trot's rocking
LEVEL_ENOUGH = 0.004  # so that a sensor's noise does not keep the servos busy
ROUNDING_S = 1e-9


@kernel()
def stance_s(cycle: Cycle) -> float:
    timing = cycle.timing
    return timing.beats * (timing.down_s + timing.swing_s) - timing.swing_s


@kernel()
def _fastest_foot_m_s(cycle: Cycle, velocity: Vector) -> float:
    fastest = 0.0
    for index in range(len(cycle.feet)):
        fastest = max(fastest, norm(velocity_at(cycle.feet[index].home, velocity)))
    return fastest


@kernel()
def _begin_beat(cycle: Cycle, beat: int) -> None:
    """A trot rocks less the longer its feet are all down, so it spends on that what its speed leaves of the stride."""
    new, timing = cycle.order.timing, cycle.timing
    cycle.beat, cycle.clock_s, cycle.swinging, cycle.margin_share = beat, 0.0, False, 1.0
    if new.pattern == timing.pattern:
        speed_m_s = max(_fastest_foot_m_s(cycle, cycle.velocity), _fastest_foot_m_s(cycle, cycle.order.velocity), 1e-9)
        spare_s = min((new.brisk_m_s / speed_m_s - 1.0) * (new.down_s + new.swing_s), new.calm_down_s - new.down_s)
        timing.down_s = new.down_s + cycle.period_s * math.floor(max(spare_s + ROUNDING_S, 0.0) / cycle.period_s)
        timing.trim = new.trim


@kernel()
def take_up_gait(cycle: Cycle) -> None:
    """The one that was last ordered."""
    new, timing = cycle.order.timing, cycle.timing
    timing.pattern, timing.beats, timing.swing_s, timing.lift_m = new.pattern, new.beats, new.swing_s, new.lift_m
    timing.stride_m, timing.accel_m_s2, timing.surge_s = new.stride_m, new.accel_m_s2, new.surge_s
    timing.margin_m, timing.steepest, timing.slope_rise_m = new.margin_m, new.steepest, new.slope_rise_m
    cycle.stepping = False
    _begin_beat(cycle, 0)


@kernel()
def beats_to_wait(cycle: Cycle, foot: int) -> int:
    return (cycle.patterns[cycle.timing.pattern][foot] - cycle.beat + cycle.timing.beats) % cycle.timing.beats


@kernel()
def until_lifted_s(cycle: Cycle, foot: int) -> float:
    timing = cycle.timing
    return beats_to_wait(cycle, foot) * (timing.down_s + timing.swing_s) + timing.down_s - cycle.clock_s


@kernel()
def _from_home(foot: Foot, point: Vector) -> Vector:
    return point[0] - foot.home[0], point[1] - foot.home[1], 0.0


@kernel()
def _room_m(cycle: Cycle, velocity: Vector) -> float:
    """How far from home a foot may be at this velocity."""
    half_stroke_m = _fastest_foot_m_s(cycle, velocity) * stance_s(cycle) / 2.0
    return max(STROKE_SLACK * half_stroke_m, LEAST_ROOM_STRIDES * cycle.timing.stride_m)


@kernel()
def _share_that_fits(cycle: Cycle, wanted: Vector) -> float:
    """The largest s up to 1 with |d - s e| <= room for each foot that is down, so that a change outruns none.

    d is its place, from home, and e is how far the ground would take it before its turn to swing.
    """
    room_m, share = max(_room_m(cycle, wanted), _room_m(cycle, cycle.velocity)), 1.0
    for index in range(len(cycle.feet)):
        foot, time_s = cycle.feet[index], until_lifted_s(cycle, index)
        if time_s > -ROUNDING_S:
            d, e = _from_home(foot, foot.at), scale(velocity_at(foot.home, wanted), max(time_s, cycle.period_s))
            along, squared = dot(d, e), dot(e, e)
            if squared > 0.0:
                spare = max(room_m * room_m - dot(d, d), 0.0)
                share = min(share, (along + math.sqrt(along * along + squared * spare)) / squared)
    return share


@kernel()
def _toward(cycle: Cycle, wanted: Vector, most_m_s: float) -> Vector:
    """The velocity after a change that is no more than `most_m_s` at any foot."""
    change = subtract(wanted, cycle.velocity)
    size = math.hypot(change[0], change[1]) + cycle.radius_m * abs(change[2])
    return wanted if size <= most_m_s else add(cycle.velocity, scale(change, most_m_s / size))


@kernel()
def _furthest_m(cycle: Cycle, only_next: bool) -> float:
    furthest_m = 0.0
    for index in range(len(cycle.feet)):
        foot, is_next = cycle.feet[index], beats_to_wait(cycle, index) == 0
        if is_next or not only_next:
            furthest_m = max(furthest_m, norm(_from_home(foot, foot.lead if is_next and cycle.swinging else foot.at)))
    return furthest_m


@kernel()
def sway_for_swing(cycle: Cycle) -> Vector:
    """To well inside the feet that stay down, as they will be halfway through the swing.

    The middle of the stance is pushed in from each edge in turn. No margin is so wide as to shut out those feet's own
    middle, so there is always such a place.
    """
    timing, feet, support, count = cycle.timing, cycle.feet, ZERO, 0
    if timing.margin_m == 0.0:
        return timing.trim
    ahead_s = timing.down_s - cycle.clock_s + timing.swing_s / 2.0
    for index in range(len(feet)):
        if beats_to_wait(cycle, index):
            support, count = add(support, feet[index].at), count + 1
    support, place = scale(support, 1.0 / count), carried(cycle.middle, cycle.velocity, ahead_s)
    for attempt in range(SWAY_ROUNDS * len(feet)):
        index = attempt % len(feet)
        if beats_to_wait(cycle, index):
            following = feet[index].following
            if not beats_to_wait(cycle, following):
                following = feet[following].following
            corner = feet[index].at
            x, y, _ = subtract(feet[following].at, corner)
            inward = scale((-y, x, 0.0), 1.0 / math.hypot(x, y))
            margin_m = cycle.margin_share * min(timing.margin_m, dot(subtract(support, corner), inward))
            place = add(place, scale(inward, max(margin_m - dot(subtract(place, corner), inward), 0.0)))
    return add(timing.trim, subtract(carried(place, cycle.velocity, -ahead_s), cycle.middle))


@kernel()
def body_shift(cycle: Cycle) -> Vector:
    """The sway, and a trot's surge: the body lingers over the line between two feet, as an inverted pendulum would."""
    timing = cycle.timing
    phase = math.tau * (cycle.clock_s - timing.down_s / 2.0) / (timing.down_s + timing.swing_s)
    surge_s = timing.surge_s * math.sin(phase)
    return add(cycle.sway.at, (surge_s * cycle.velocity[0], surge_s * cycle.velocity[1], 0.0))


@kernel()
def _lift_off(cycle: Cycle, wanted: Vector) -> None:
    timing, half_stance_s = cycle.timing, stance_s(cycle) / 2.0
    expected = _toward(cycle, wanted, timing.accel_m_s2 * (timing.swing_s + half_stance_s))
    for index in range(len(cycle.feet)):
        foot = cycle.feet[index]
        foot.left, foot.lead = foot.at, carried(foot.home, expected, half_stance_s)
    cycle.swinging = cycle.stepping = True


@kernel()
def _with_feet_down(cycle: Cycle, wanted: Vector) -> bool:
    """Lean for the next swing, and begin it when all is ready. Returns whether there are steps to take."""
    timing, travelling = cycle.timing, norm(wanted) > 0.0 or norm(cycle.velocity) > 0.0
    if not travelling and cycle.order.timing.pattern != timing.pattern:
        take_up_gait(cycle)
        return True
    posing = norm(subtract(cycle.order.xyz, cycle.xyz.at)) + norm(subtract(cycle.order.rpy, cycle.rpy.at)) > 0.0
    tidies = cycle.mode == WALKING or posing or stance_s(cycle) + timing.swing_s <= QUICK_CYCLE_S
    if not tidies or cycle.mode == STOPPING:
        cycle.sway_goal = ZERO
        return False
    if not travelling:
        if _furthest_m(cycle, False) < HOME_M:
            cycle.sway_goal, cycle.stepping = ZERO, False
            return False
        while _furthest_m(cycle, True) < HOME_M:
            cycle.beat = (cycle.beat + 1) % timing.beats
    if not cycle.stepping:
        timing.trim = cycle.order.timing.trim
    cycle.sway_goal = sway_for_swing(cycle)
    ready = norm(subtract(cycle.sway_goal, cycle.sway.at)) < SWAYED_M and norm(cycle.settling.at) == 0.0
    if ready and cycle.clock_s > timing.down_s - ROUNDING_S:
        _lift_off(cycle, wanted)
    return True


@kernel()
def _move_feet(cycle: Cycle) -> None:
    timing, velocity, period_s = cycle.timing, cycle.velocity, cycle.period_s
    cycle.clock_s = min(cycle.clock_s + period_s, timing.down_s + (timing.swing_s if cycle.swinging else 0.0))
    left_s = timing.down_s + timing.swing_s - cycle.clock_s
    angle = math.tau * (1.0 - left_s / timing.swing_s)
    along, lift_m = (angle - math.sin(angle)) / math.tau, timing.lift_m * (1.0 - math.cos(angle)) / 2.0
    for index in range(len(cycle.feet)):
        foot = cycle.feet[index]
        if cycle.swinging and beats_to_wait(cycle, index) == 0:
            foot.left = carried(foot.left, velocity, -period_s)
            x, y, _ = add(foot.left, scale(subtract(carried(foot.lead, velocity, left_s), foot.left), along))
            foot.at = x, y, foot.home[2] + lift_m
        else:
            x, y, _ = carried(foot.at, velocity, -period_s)
            foot.at = x, y, foot.home[2] + foot.astray * cycle.settling.at[0]
    if left_s < ROUNDING_S:
        _begin_beat(cycle, (cycle.beat + 1) % timing.beats)
    turn = velocity[2] * period_s
    was = subtract(cycle.sway.at, scale(cycle.sway.rate, period_s))
    x, y, _ = turned(subtract(carried(cycle.sway.at, velocity, period_s), was), cycle.odometry[2])
    cycle.odometry, cycle.slope.at = add(cycle.odometry, (x, y, turn)), turned(cycle.slope.at, -turn)


@kernel()
def _level(cycle: Cycle, accel_m_s2: float) -> bool:
    """Take the ground to slope more, the more the carriage tilts. Returns whether it is still."""
    goal, steepest = add(cycle.slope.at, cycle.tilt), cycle.timing.steepest
    gain = STEPPING_LEVELLING_PER_S if cycle.stepping else LEVELLING_PER_S
    rate = gain * max(norm(cycle.tilt) - LEVEL_ENOUGH, 0.0) if cycle.mode == WALKING else 0.0
    if norm(goal) > steepest:
        goal = scale(goal, steepest / norm(goal))
    follow(cycle.slope, goal, rate, accel_m_s2 / cycle.radius_m, cycle.period_s)
    return is_still(cycle.slope)


@kernel()
def _move_body(cycle: Cycle, wanted: Vector) -> bool:
    """Returns whether it is still. A new pose may allow only shorter steps, so it waits until the feet take those."""
    order, period_s, stopping = cycle.order, cycle.period_s, cycle.mode == STOPPING
    accel = cycle.timing.accel_m_s2 * (BRAKING if stopping else SHIFTING)
    rise_m_s = 0.0 if stopping and not cycle.landing else RISE_RADII_S * cycle.radius_m
    follow(cycle.settling, ZERO, rise_m_s, accel, period_s)
    follow(cycle.sway, cycle.sway_goal, 0.0 if stopping else math.inf, accel, period_s)
    go = 0.0 if stopping or _furthest_m(cycle, False) > STROKE_SLACK * _room_m(cycle, wanted) else 1.0
    follow(cycle.xyz, order.xyz, go * order.pose_speed_m_s, accel / SHIFTING, period_s)
    follow(cycle.rpy, order.rpy, go * order.pose_speed_rad_s, accel / SHIFTING / cycle.radius_m, period_s)
    still = _level(cycle, accel) and is_still(cycle.settling) and is_still(cycle.sway)
    return still and is_still(cycle.xyz) and is_still(cycle.rpy)


@kernel()
def advance_cycle(cycle: Cycle) -> None:
    """One tick. A change of gait passes through a standstill, and the walk ends only with every foot down."""
    same_gait = cycle.order.timing.pattern == cycle.timing.pattern
    wanted = cycle.order.velocity if cycle.mode == WALKING and same_gait else ZERO
    has_steps = cycle.swinging or _with_feet_down(cycle, wanted)
    allowed = scale(wanted, _share_that_fits(cycle, wanted)) if cycle.stepping else ZERO
    accel = cycle.timing.accel_m_s2 * (1.0 if has_steps and cycle.mode != STOPPING else BRAKING)
    cycle.velocity = _toward(cycle, allowed, accel * cycle.period_s)
    still = _move_body(cycle, wanted) and norm(cycle.velocity) == 0.0
    _move_feet(cycle)
    if still and not has_steps and (cycle.mode == RETIRING or cycle.mode == STOPPING):
        cycle.mode, cycle.stepping = ENDED, False
