"""Which alarm conditions a verdict and its measured values show."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from edge.assets.alarms import Cause
from edge.config import Limit
from edge.decision import UNKNOWN, Classes, Quality, Verdict
from edge.mqtt.messages import SEVERITIES

_DEADBAND = 0.05


def verdict_conditions(verdict: Verdict, classes: Classes | None) -> dict[str, Cause | None]:
    found: dict[str, Cause | None] = {}
    quality = verdict.quality
    if classes and verdict.state != UNKNOWN:
        found["fault"] = _fault(verdict.predicted, classes) if verdict.predicted else None
    if quality is Quality.UNFAMILIAR:
        found["unfamiliar"] = Cause("medium", "the input is unlike the training data")
    elif classes and quality is Quality.GOOD:
        found["unfamiliar"] = None
    if quality is Quality.SENSOR_FAULT:
        found["sensor_fault"] = Cause("medium", "an input is flat, clipped, missing or no number")
    elif quality is not Quality.STALE:
        found["sensor_fault"] = None
    return found


def _fault(index: int, classes: Classes) -> Cause:
    """Any fault is high. Among ranked faults the worst is critical, and the mildest medium."""
    worst = len(classes.names) - 1
    step = (index == worst) - (index == 1) if classes.ordered else 0
    return Cause(SEVERITIES[2 + step], classes.names[index])


def limit_alarms(limits: Mapping[str, Limit]) -> Iterator[tuple[str, str, float, int]]:
    """(alarm, quantity, bound, +1 for a high bound or -1 for a low one)."""
    for quantity, limit in limits.items():
        if limit.high is not None:
            yield f"limit:{quantity}:high", quantity, limit.high, 1
        if limit.low is not None:
            yield f"limit:{quantity}:low", quantity, limit.low, -1


def limit_conditions(
    limits: Mapping[str, Limit],
    readings: Mapping[str, Sequence[float]],
    active: Collection[str],
    stopped: bool,
) -> dict[str, Cause | None]:
    """`readings` has a value for each channel, NaN where it is broken.

    An active alarm holds until every value is a deadband inside its bound.
    """
    found: dict[str, Cause | None] = {}
    for alarm, quantity, bound, sign in limit_alarms(limits):
        limit, values = limits[quantity], readings.get(quantity, ())
        deadband = abs(bound) * _DEADBAND if limit.deadband is None else limit.deadband
        beyond = [v for v in values if sign * (v - bound) > -deadband * (alarm in active)]
        if stopped and sign < 0:  # a machine at rest is meant to read low
            found[alarm] = None
        elif beyond:
            worst, side = (max(beyond), "above") if sign > 0 else (min(beyond), "below")
            found[alarm] = Cause(limit.severity, f"{quantity} is {worst:.4g}, {side} {bound:g}")
        elif values and all(value == value for value in values):
            found[alarm] = None
    return found
