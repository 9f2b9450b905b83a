"""Which method to put in the robot file, and what else the figures call for."""

from elastiq.bench.methods import METHODS
from elastiq.bench.results import Method, Results

SUCCESS_MARGIN = 0.005
ERROR_MARGIN = 1.1  # of the error that PWM rounding leaves anyway
SPEED_MARGIN = 1.2  # two runs differ by this much, so less is no reason to leave the default
WELL_SOLVED = 0.95


def recommend(results: Results) -> str:
    return " ".join([_choose_method(results), *_warnings(results)])


def _choose_method(results: Results) -> str:
    """The quickest of those that solve as many targets as any, and as well as the servos can show."""
    if not results.limb:
        return "This robot has no limb, so it needs no solver."
    methods = {name: results.methods[name] for name in METHODS if name in results.methods}
    most_solved = max((method.success for method in methods.values()), default=0.0)
    if not most_solved:
        return "No method solved any target. Check the limb's goal and limits."
    reliable = {name: method for name, method in methods.items() if method.success >= most_solved - SUCCESS_MARGIN}
    least_mm = min(method.rounded_tip_error_mm.p99 for method in reliable.values())
    sound = [name for name, method in reliable.items() if method.rounded_tip_error_mm.p99 <= ERROR_MARGIN * least_mm]
    name = min(sound, key=lambda name: _cost_us(methods[name]) / (SPEED_MARGIN if name == METHODS[0] else 1.0))
    best = methods[name]
    advice = (
        f'Use method = "{name}" for {results.limb}. It solves {100 * best.success:.1f} % of targets. The median call '
        f"takes {best.latency_us.p50:.3g} us from cold and {best.tracking_latency_us.p50:.3g} us when tracking, and "
        f"misses by {best.tip_error_mm.p50:.2g} mm, which PWM rounding makes {best.rounded_tip_error_mm.p50:.2g} mm."
    )
    if best.success < WELL_SOLVED:
        advice += " Every target was reachable, so the limb's goal or tolerance may be asking too much."
    return advice


def _cost_us(method: Method) -> float:
    """By medians: one call that another process interrupts would outweigh a thousand others in a mean."""
    return method.latency_us.p50 + method.tracking_latency_us.p50


def _warnings(results: Results) -> list[str]:
    warnings = []
    if flags := sorted({flag for method in results.methods.values() for flag in method.power.throttling or ()}):
        warnings.append(f"The board was held back ({', '.join(flags)}): check its supply and cooling, then run again.")
    if (loop := results.loop) and (missed := loop.idle.missed + loop.moving.missed + loop.flooded.missed):
        mend = "lower pwm_hz" if loop.real_time_priority else "the systemd unit gives it real-time priority"
        warnings.append(f"The loop missed {missed} tick{'s' * (missed > 1)}; {mend}.")
    return warnings
