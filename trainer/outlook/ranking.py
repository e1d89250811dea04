"""Which asset to look at first: by severity, then by growth, with a reason each."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edge.basics.arrays import Doubles
from edge.basics.clock import DAY_S
from edge.domain.messages import SEVERITY_NAMES
from trainer.outlook.cleaning import firsts, means
from trainer.outlook.forecast import NoForecast
from trainer.outlook.history import Course, Event, History, title
from trainer.outlook.outlooks import Outlook, outlooks
from trainer.outlook.wording import date

_SKETCH_POINTS = 60


@dataclass(frozen=True)
class Standing:
    """An asset at the end of its history. Times are Unix seconds."""

    address: str  # STATION/GATEWAY
    asset: str
    severity: int  # 0 to 4
    reason: str
    alarms: tuple[Event, ...]  # active, as last raised; the gravest first
    outlooks: tuple[Outlook, ...]  # the one that matters most first
    no_forecast: NoForecast | None  # why there are none
    growth: float  # of the deviation over the last quarter of the history, in medium steps
    sketch: Course | None  # the deviation in a few points, for a small plot
    model: str | None
    last_s: float | None  # of the newest diagnosis or hour

    @property
    def outlook(self) -> Outlook | None:
        return self.outlooks[0] if self.outlooks else None

    @property
    def urgency(self) -> tuple[float, ...]:
        """Sorts the most urgent first. A machine's alarm goes before an instrument's."""
        is_instrument = bool(self.alarms) and self.alarms[0].kind == "instrument"
        reached_s = self.outlook.forecast.likely_s if self.outlook else math.inf
        is_past = self.no_forecast is NoForecast.PAST_LIMITS
        return -self.severity, is_instrument, not is_past, reached_s, -self.growth


def ranked(standings: Iterable[Standing]) -> list[Standing]:
    return sorted(standings, key=lambda own: own.urgency)


def standing(address: str, asset: str, history: History) -> Standing:
    alarms = active_alarms(history.events)
    severity = max([history.lasting_severity, *(alarm.grade for alarm in alarms)])
    found = outlooks(history, alarms)
    # A limit that would raise the severity matters more than one that would not.
    ahead = sorted(
        [] if isinstance(found, NoForecast) else found,
        key=lambda own: (
            SEVERITY_NAMES.index(own.forecast.level.severity) <= severity,
            own.forecast.likely_s,
        ),
    )
    sketch = _sketch(history.deviation)
    models = [event.model for event in history.events if event.event == "model"]
    return Standing(
        address=address,
        asset=asset,
        severity=severity,
        reason=_reason(history, severity, alarms, ahead),
        alarms=tuple(alarms),
        outlooks=tuple(ahead),
        no_forecast=found if isinstance(found, NoForecast) else None,
        growth=_growth(sketch),
        sketch=sketch,
        model=models[-1] if models else None,
        last_s=history.span_s[1] if history.span_s else None,
    )


def active_alarms(events: Iterable[Event]) -> list[Event]:
    last = {event.alarm: event for event in events if event.event in ("raised", "cleared")}
    active = [event for event in last.values() if event.event == "raised"]
    return sorted(active, key=lambda own: (-own.grade, own.kind == "instrument"))


def cause(alarm: Event) -> str:
    """In words."""
    if alarm.alarm == "fault":
        return f"diagnosed as {alarm.detail}"
    if alarm.kind == "instrument":
        return f"{(alarm.alarm or '').replace('_', ' ')}: {alarm.detail}"
    return alarm.detail or alarm.alarm or ""


def _reason(history: History, severity: int, alarms: list[Event], ahead: list[Outlook]) -> str:
    if alarms and alarms[0].grade == severity:
        # An alarm's words are of the moment that raised it, and the machine may be worse by now.
        is_old = history.span_s is not None and history.span_s[1] - alarms[0].time_s > DAY_S
        return cause(alarms[0]) + f" (as raised on {date(alarms[0].time_s)})" * is_old
    if severity:
        return f"its last diagnoses are all {SEVERITY_NAMES[severity]} or worse, with no such alarm"
    if ahead:
        return f"no alarm yet, but {title(ahead[0].quantity)} is {ahead[0].way}"
    return "no alarm" if history.span_s else "no diagnosis has been pulled"


def _sketch(course: Course | None) -> Course | None:
    if course is None or (known := np.isfinite(course.values)).sum() < 2:
        return None
    time_s, values = course.time_s[known], course.values[known].astype(float)
    ages_s: Doubles = np.linspace(0, time_s[-1] - time_s[0], _SKETCH_POINTS, endpoint=False)
    first = firsts(time_s, ages_s)
    return Course(course.quantity, means(time_s, first), means(values, first))


def _growth(sketch: Course | None) -> float:
    if sketch is None:
        return 0.0
    quarter = sketch.values[-max(len(sketch.values) // 4, 2) :]
    step = min((level.value for level in sketch.quantity.levels if level.value > 0), default=1.0)
    return float(quarter[-1] - quarter[0]) / step
